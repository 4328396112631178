//! pprof's protocol buffer. A location keeps the names that it has, and gets those that it lacks.

mod stand_ins;

use std::sync::Arc;

use foldhash::HashMap;
use stand_ins::StandIns;

use crate::address::{RuntimeAddress, StaticAddress, parse_hex};
use crate::format::maps::Mapping;
use crate::format::pprof;
use crate::format::stacks::check_depth;
use crate::image::names::demangle;
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::AddressSpace;
use crate::profile::{
    Builder, Frame, FrameId, Function, FunctionId, Labels, Metric, Module, Profile, Unit,
};
use crate::{Error, ErrorKind, Result};

/// Locations hold lines and samples hold locations, so a small file could ask for terabytes.
const MAX_TOTAL_FRAMES: usize = 1 << 28;
const MAX_METRICS: usize = 256;

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let message = pprof::parse(job.file.bytes())?;
    let strings = message.string_table.iter();
    let strings = Strings(
        strings
            .map(|text| String::from_utf8_lossy(text).into())
            .collect(),
    );
    let mut builder = builder(job, &message, &strings)?;

    let mut stand_ins = StandIns::of(&message, &strings);
    let mappings = message.mapping.iter().map(|at| {
        let returns = stand_ins.returns.remove(&at.id);
        let mapping = mapping(at, &strings, returns.is_some())?;
        Ok((mapping, returns.unwrap_or_default()))
    });
    let mappings = mappings.collect::<Result<Vec<_>>>()?;
    let space = AddressSpace::of_named_modules(mappings.into_iter(), job.locator, job.file.path())?;
    let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
    let modules: HashMap<u64, usize> = message.mapping.iter().map(|at| at.id).zip(0..).collect();
    let mut functions = Functions {
        strings: &strings,
        space: &space,
        by_id: message.function.iter().map(|at| (at.id, at)).collect(),
        known: HashMap::default(),
    };
    let mut locations: HashMap<u64, Vec<FrameId>> = HashMap::default();
    for location in &message.location {
        let module = modules.get(&location.mapping_id).copied();
        let module = module
            .filter(|&module| !space.modules()[module].path().is_empty() || space.is_given(module));
        let (named, address) = match stand_ins.offsets.get(&location.id) {
            Some(&offset) => (None, offset),
            None => (
                functions.frames(&mut builder, location, module)?,
                RuntimeAddress(location.address),
            ),
        };
        let frames =
            named.unwrap_or_else(|| names.frames_in(&mut builder, module, address).to_vec());
        locations.insert(location.id, frames);
    }

    let is_dropped = dropped_frames(
        &mut builder,
        &message,
        &strings,
        locations.values().flatten(),
    )?;
    let (mut stack, mut total_frames) = (Vec::new(), 0);
    for sample in &message.sample {
        stack.clear();
        for id in &sample.location_id {
            stack.extend_from_slice(locations.get(id).ok_or_else(|| dangling("location", id))?);
            check_depth(stack.len())?;
        }
        total_frames += stack.len();
        if total_frames > MAX_TOTAL_FRAMES {
            return Err(Error::new(
                ErrorKind::Limit,
                "its stacks pass the limit of 268,435,456 frames in all",
            ));
        }
        if sample.value.len() != builder.metrics.len() {
            let (values, types) = (sample.value.len(), builder.metrics.len());
            return Err(Error::malformed(format!(
                "a sample has {values} values for {types} sample types"
            )));
        }
        let values: Vec<f64> = sample.value.iter().map(|&value| value as f64).collect();
        let labels = builder.labels(labels(sample, &strings)?);
        builder.sample(pruned(&stack, &is_dropped), &values, labels);
    }
    Ok(vec![names.into_profile(builder)])
}

fn dangling(what: &str, id: impl std::fmt::Display) -> Error {
    Error::malformed(format!("it refers to {what} {id}, which it does not have"))
}

struct Strings(Vec<Arc<str>>);

impl Strings {
    fn get(&self, index: i64) -> Result<&Arc<str>> {
        let text = usize::try_from(index)
            .ok()
            .and_then(|index| self.0.get(index));
        text.ok_or_else(|| dangling("string", index))
    }

    fn unless_empty(&self, index: i64) -> Result<Option<Arc<str>>> {
        Ok(Some(self.get(index)?)
            .filter(|text| !text.is_empty())
            .cloned())
    }
}

fn builder(job: Job<'_>, message: &pprof::Profile, strings: &Strings) -> Result<Builder> {
    if !(1..=MAX_METRICS).contains(&message.sample_type.len()) {
        return Err(Error::malformed("it must have from 1 to 256 sample types"));
    }
    let mut metrics: Vec<Metric> = Vec::new();
    for kind in &message.sample_type {
        let mut name = strings.get(kind.r#type)?.to_string();
        while metrics
            .iter()
            .any(|known| known.name.eq_ignore_ascii_case(&name))
        {
            name.push('\'');
        }
        metrics.push(Metric::new(name, Unit::named(strings.get(kind.unit)?)));
    }
    let default = strings.get(message.default_sample_type)?;
    let default = metrics.iter().position(|metric| *metric.name == **default);
    let default = default.unwrap_or(metrics.len() - 1);
    let mut builder = job.builder(metrics, default);
    builder.time = (message.time_nanos > 0).then(|| message.time_nanos as f64 / 1e9);
    Ok(builder)
}

/// `is_relative` says that addresses count from the start of the module, whatever its bounds say.
fn mapping(mapping: &pprof::Mapping, strings: &Strings, is_relative: bool) -> Result<Mapping> {
    let path = strings.get(mapping.filename)?;
    // Go's own build IDs are not hex, and are not what a binary's note holds.
    let digits = strings.get(mapping.build_id)?.as_bytes().chunks(2);
    let build_id: Option<Vec<u8>> = digits
        .map(|pair| Some(parse_hex(str::from_utf8(pair).ok()?)? as u8))
        .collect();
    let mut known = Mapping::unbounded(path.strip_suffix(" (deleted)").unwrap_or(path));
    if mapping.memory_start < mapping.memory_limit && !is_relative {
        known.range = RuntimeAddress(mapping.memory_start)..RuntimeAddress(mapping.memory_limit);
        known.offset = mapping.file_offset;
    }
    known.build_id = build_id.filter(|id| !id.is_empty());
    Ok(known)
}

/// Numeric labels, such as the size of the blocks, are left out.
fn labels(sample: &pprof::Sample, strings: &Strings) -> Result<Labels> {
    let mut texts = sample.label.iter().filter(|label| label.str != 0);
    texts.try_fold(Labels::default(), |labels, label| {
        let key = crate::text::shortened(strings.get(label.key)?, 256);
        Ok(labels.with(&key, Arc::clone(strings.get(label.str)?)))
    })
}

/// The functions that the file names itself.
struct Functions<'a> {
    strings: &'a Strings,
    space: &'a AddressSpace<'a>,
    by_id: HashMap<u64, &'a pprof::Function>,
    known: HashMap<(u64, Option<usize>), Option<FunctionId>>,
}

impl Functions<'_> {
    /// `None` if the location has no names.
    fn frames(
        &mut self,
        builder: &mut Builder,
        location: &pprof::Location,
        module: Option<usize>,
    ) -> Result<Option<Vec<FrameId>>> {
        let offset =
            |module: usize| self.space.modules()[module].offset(RuntimeAddress(location.address));
        let address = module
            .filter(|_| location.address != 0)
            .map(offset)
            .map(StaticAddress);
        let mut frames = Vec::new();
        for (depth, line) in location.line.iter().enumerate() {
            let Some(function) = self.function(builder, line.function_id, module)? else {
                return Ok(None);
            };
            let frame = Frame {
                function,
                address,
                file: builder[function].file.clone(),
                line: u32::try_from(line.line).ok().filter(|&line| line > 0),
                inlined: depth + 1 < location.line.len(),
            };
            frames.push(builder.frame(frame));
        }
        Ok(Some(frames).filter(|frames| !frames.is_empty()))
    }

    fn function(
        &mut self,
        builder: &mut Builder,
        id: u64,
        module: Option<usize>,
    ) -> Result<Option<FunctionId>> {
        if let Some(&known) = self.known.get(&(id, module)) {
            return Ok(known);
        }
        let function = self
            .by_id
            .get(&id)
            .ok_or_else(|| dangling("function", id))?;
        let symbol = self.strings.unless_empty(function.system_name)?;
        let file = self.strings.unless_empty(function.filename)?;
        let name = self.strings.unless_empty(function.name)?.or(symbol.clone());
        let function = name.map(|name| {
            let module = module
                .map(|module| &self.space.modules()[module])
                .map(|loaded| {
                    builder.module(Module {
                        path: loaded.path().into(),
                        build_id: loaded.build_id().map(Vec::from),
                    })
                });
            builder.function(Function {
                name: demangle(&name).into(),
                symbol,
                module,
                address: None,
                file,
            })
        });
        self.known.insert((id, module), function);
        Ok(function)
    }
}

/// The frames that the profile's `drop_frames` and `keep_frames` patterns say to leave out.
#[cfg(feature = "policy")]
fn dropped_frames<'a>(
    builder: &mut Builder,
    message: &pprof::Profile,
    strings: &Strings,
    frames: impl Iterator<Item = &'a FrameId>,
) -> Result<foldhash::HashSet<FrameId>> {
    let (drop, keep) = (
        strings.get(message.drop_frames)?,
        strings.get(message.keep_frames)?,
    );
    if drop.is_empty() {
        return Ok(Default::default());
    }
    let [Ok(drop), Ok(keep)] =
        [drop, keep].map(|pattern| regex::Regex::new(&format!("^(?:{pattern})$")))
    else {
        builder.caution(
            "bad-pattern",
            "its pattern of frames to drop does not compile, so all are kept",
        );
        return Ok(Default::default());
    };
    let is_dropped = |frame: &FrameId| {
        let name = &builder[builder[*frame].function].name;
        let bare = name.split('(').next().unwrap_or(name);
        !bare.is_empty() && drop.is_match(bare) && !keep.is_match(bare)
    };
    Ok(frames.copied().filter(is_dropped).collect())
}

#[cfg(not(feature = "policy"))]
fn dropped_frames<'a>(
    _: &mut Builder,
    _: &pprof::Profile,
    _: &Strings,
    _: impl Iterator<Item = &'a FrameId>,
) -> Result<foldhash::HashSet<FrameId>> {
    Ok(Default::default())
}

/// As pprof does it: cuts at the outermost dropped frame that the program's own code called.
fn pruned<'a>(stack: &'a [FrameId], dropped: &foldhash::HashSet<FrameId>) -> &'a [FrameId] {
    if dropped.is_empty() {
        return stack;
    }
    let own = stack.iter().rposition(|frame| !dropped.contains(frame));
    let cut = stack[..own.unwrap_or(0)]
        .iter()
        .rposition(|frame| dropped.contains(frame));
    &stack[cut.map_or(0, |cut| cut + 1)..]
}
