//! pprof's protocol buffer. A location keeps the names that it has, and gets those that it lacks.

mod functions;
mod prune;
mod strings;
mod text_limit;
mod unmapped;
mod unnamed;

use std::sync::Arc;

use foldhash::HashMap;
use functions::NamedFunctions;
use prune::Pruner;
use strings::{Strings, dangling};
use text_limit::TextLimit;
use unnamed::UnnamedLocations;

use crate::address::{RuntimeAddress, parse_hex};
use crate::diagnostic::Tool;
use crate::format::maps::{Mapping, without_deleted_suffix};
use crate::format::pprof::{self, Comment};
use crate::format::stacks::{check_depth, check_totals};
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::{AddressSpace, NamedModule};
use crate::profile::{Builder, FrameId, HeapSampling, Labels, Metric, Profile, Unit};
use crate::text::shortened;
use crate::{Error, ErrorKind, Result};

const MAX_METRICS: usize = 256;
/// The most values in all samples. A report also has this many for the functions, twice over.
const MAX_VALUES: usize = 1 << 25;
/// The most labels in all distinct sets of them.
const MAX_LABELS: usize = 1 << 21;

/// The frames of each location, by its id.
type Locations = HashMap<u64, Vec<FrameId>>;

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let bytes = job.file.bytes();
    let message = pprof::parse(bytes)?;
    let strings = Strings::of(&message);
    let mut text_limit = TextLimit::new(&strings);
    text_limit.count_records(&message)?;
    let mut builder = start_profile(job, &message, &strings)?;

    let mut unnamed = UnnamedLocations::of(&message, &strings, bytes)?;
    let unmapped_space = unmapped::address_space(job, &unnamed)?;
    let locator = match unmapped_space {
        Some(_) => &unmapped::locator_for_mappings(job, &message, &strings)?,
        None => job.locator,
    };
    let (mut space, modules) =
        address_space(Job { locator, ..job }, &message, &strings, &mut unnamed)?;
    let mut locations = Locations::default();
    if let Some(unmapped_space) = &unmapped_space {
        locations = unmapped::look_up(job, &mut builder, &message, &unnamed, unmapped_space)?;
        space.leave_binaries_to(unmapped_space);
    }

    let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
    let mut functions = NamedFunctions::new(&message, &strings, &space);
    for location in &message.location {
        if locations.contains_key(&location.id) {
            continue;
        }
        let module = modules.get(&location.mapping_id).copied();
        let unnamed_address = unnamed.addresses.get(&location.id).copied();
        let named = match unnamed_address {
            Some(_) => None,
            None => functions.frames(&mut builder, location, module)?,
        };
        let address = unnamed_address.unwrap_or(RuntimeAddress(location.address));
        let frames =
            named.unwrap_or_else(|| names.frames_in(&mut builder, module, address).to_vec());
        locations.insert(location.id, frames);
    }
    check_value_count(2 * builder.functions.len(), &builder)?;

    let pruner = Pruner::new(&mut builder, &message, &strings)?;
    add_samples(
        &mut builder,
        bytes,
        &strings,
        &locations,
        &pruner,
        text_limit,
    )?;
    builder.explain_empty_stacks(Tool::Pprof);
    Ok(vec![names.into_profile(builder)])
}

/// A profile with the file's metrics and what it says about the whole run, and no samples yet.
fn start_profile(job: Job<'_>, message: &pprof::Profile, strings: &Strings) -> Result<Builder> {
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

    let period_unit = message
        .period_type
        .and_then(|kind| strings.get(kind.unit).ok());
    if message.period > 1 && period_unit.is_some_and(|unit| Unit::named(unit) == Unit::Bytes) {
        builder.heap_sampling = Some(HeapSampling {
            interval: message.period as f64,
            profiler: Tool::Pprof,
        });
    }
    let comments = message
        .comment
        .iter()
        .filter_map(|&index| strings.get(index).ok());
    for comment in comments.filter_map(|text| Comment::parse(text)) {
        match comment {
            Comment::EstimatedStacks => builder.has_estimated_stacks = true,
            Comment::Runs(runs) => builder.runs = runs.max(1),
        }
    }
    Ok(builder)
}

/// The modules of the profile's mappings. Also returns the position among them of each mapping
/// that stands for a file, by the mapping's id.
fn address_space<'a>(
    job: Job<'a>,
    message: &pprof::Profile,
    strings: &Strings,
    unnamed: &mut UnnamedLocations,
) -> Result<(AddressSpace<'a>, HashMap<u64, usize>)> {
    let mut modules = Vec::new();
    for mapping in &message.mapping {
        let evidence = unnamed.by_mapping.remove(&mapping.id).unwrap_or_default();
        modules.push(NamedModule {
            mapping: to_mapping(mapping, strings, evidence.is_relative)?,
            instructions: evidence.instructions,
            returns: evidence.returns,
            has_names: evidence.has_names,
        });
    }
    let space = AddressSpace::of_named_modules(modules, job.locator, job.file.path())?;
    let positions = message.mapping.iter().map(|mapping| mapping.id).zip(0..);
    let is_file =
        |module: usize| !space.modules()[module].path().is_empty() || space.is_given(module);
    let positions = positions.filter(|&(_, module)| is_file(module)).collect();
    Ok((space, positions))
}

/// `is_relative` says that addresses count from the start of the module, whatever its bounds say.
fn to_mapping(mapping: &pprof::Mapping, strings: &Strings, is_relative: bool) -> Result<Mapping> {
    let path = strings.get(mapping.filename)?;
    // Go's own build IDs are not hex, and are not what a binary's note holds.
    let digits = strings.get(mapping.build_id)?.as_bytes().chunks(2);
    let build_id: Option<Vec<u8>> = digits
        .map(|pair| Some(parse_hex(str::from_utf8(pair).ok()?)? as u8))
        .collect();
    let mut known = Mapping::unbounded(without_deleted_suffix(path));
    if mapping.memory_start < mapping.memory_limit && !is_relative {
        known.range = RuntimeAddress(mapping.memory_start)..RuntimeAddress(mapping.memory_limit);
        known.offset = mapping.file_offset;
    }
    known.build_id = build_id.filter(|id| !id.is_empty());
    Ok(known)
}

/// Adds each sample of the profile in `bytes`.
fn add_samples(
    builder: &mut Builder,
    bytes: &[u8],
    strings: &Strings,
    locations: &Locations,
    pruner: &Pruner,
    mut text_limit: TextLimit<'_>,
) -> Result<()> {
    let (mut stack, mut values) = (Vec::new(), Vec::new());
    let (mut total_frames, mut total_labels) = (0, 0);
    pprof::for_each_sample(bytes, |sample| {
        stack.clear();
        for id in &sample.location_id {
            stack.extend_from_slice(locations.get(id).ok_or_else(|| dangling("location", id))?);
            check_depth(stack.len())?;
        }
        // A location may hold many frames, so the limits are checked again.
        total_frames += stack.len();
        let samples = builder.samples().len() + 1;
        check_totals(samples, total_frames)?;
        check_value_count(samples, builder)?;
        if sample.value.len() != builder.metrics.len() {
            let (values, types) = (sample.value.len(), builder.metrics.len());
            let cause = format!("a sample has {values} values for {types} sample types");
            return Err(Error::malformed(cause));
        }
        text_limit.count_labels(sample)?;
        let known_sets = builder.label_sets().len();
        let labels = builder.labels(text_labels(sample, strings)?);
        if builder.label_sets().len() > known_sets {
            total_labels += sample.label.len();
        }
        if total_labels > MAX_LABELS {
            let cause = "its distinct sets of labels pass the limit of 2,097,152 labels";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        values.clear();
        values.extend(sample.value.iter().map(|&value| value as f64));
        builder.sample(pruner.prune(&stack), &values, labels);
        Ok(())
    })
}

/// Refuses a profile that would need too many values for this many rows.
fn check_value_count(rows: usize, profile: &Profile) -> Result<()> {
    if rows * profile.metrics.len() > MAX_VALUES {
        let cause = "its samples or its functions pass the limit of 33,554,432 values";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// The labels of `sample`, without numeric ones such as the size of the blocks.
fn text_labels(sample: &pprof::Sample, strings: &Strings) -> Result<Labels> {
    const MAX_KEY_LENGTH: usize = 256;
    let mut labels = Labels::default();
    for label in sample.label.iter().filter(|label| label.str != 0) {
        let key = shortened(strings.get(label.key)?, MAX_KEY_LENGTH);
        labels = labels.with(&key, Arc::clone(strings.get(label.str)?));
    }
    Ok(labels)
}
