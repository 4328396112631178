//! pprof's `profile.proto`, gzipped, with static addresses and with names.

use std::io::{self, Write};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread;

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::ranges::lines_about_estimates;
use super::whole::{Rounder, WholeMetric};
use crate::format::pprof::{self, Comment, StringTable};
use crate::format::recording::WALL;
use crate::profile::{CALLS, FrameId, Function, FunctionId, Profile, Unit};
use crate::report::Report;
use crate::report::completeness::first_loss;
use crate::text::hex;

/// How many encoded bytes are gathered before they go to the compressor.
const CHUNK: usize = 64 << 10;
const QUEUED_CHUNKS: usize = 16;

/// Writes `report` as a gzipped pprof file. It is encoded on this thread while another compresses it.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (sender, chunks) = sync_channel::<Vec<u8>>(QUEUED_CHUNKS);
    let packed = thread::scope(|scope| {
        let compressing = thread::Builder::new().spawn_scoped(scope, move || {
            let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
            chunks
                .iter()
                .try_for_each(|chunk| packed.write_all(&chunk))?;
            packed.finish()
        })?;
        encode(report, sender)?;
        compressing
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    });
    out.write_all(&packed?)
}

/// Encodes the samples, arcs and tables of `report` as a pprof message, and sends that to `chunks` a
/// piece at a time. A baseline's values are negated.
fn encode(report: &Report, chunks: SyncSender<Vec<u8>>) -> io::Result<()> {
    let mut writer = PprofWriter {
        chunks,
        encoded: Vec::new(),
        tables: Tables::default(),
    };
    let columns = writer.start(report);
    let stacks = report.stacks();
    for (profile, sign) in stacks.iter().zip([1, -1]) {
        writer.samples(profile, &columns, sign, report.has_calls())?;
    }
    if report.has_calls() {
        for (profile, sign) in report.sides().profiles().zip([1, -1]) {
            writer.calls(profile, columns.len(), sign)?;
        }
    }
    // The last profile has the functions of both.
    let message = writer.tables.finish(report, &stacks[stacks.len() - 1]);
    writer.encoded.extend(message.encode_to_vec());
    writer.chunks.send(writer.encoded).map_err(io::Error::other)
}

/// Writes the sample types, then the samples as they are made, and then the tables that they use.
/// Encoded parts of a protocol buffer can simply follow each other.
struct PprofWriter {
    chunks: SyncSender<Vec<u8>>,
    encoded: Vec<u8>,
    tables: Tables,
}

/// The records that samples refer to.
#[derive(Default)]
struct Tables {
    message: pprof::Profile,
    strings: StringTable,
    /// A function of the profile, and the file that some of its lines are in.
    functions: IndexSet<(FunctionId, i64), RandomState>,
}

impl PprofWriter {
    /// Writes the sample types, the default one, the period's type and, only for a sampled heap,
    /// the period. Returns the metrics that samples have values of. `seconds` becomes pprof's `cpu`
    /// in nanoseconds, and a profile that counted calls has one more type for those.
    fn start<'r>(&mut self, report: &'r Report) -> Vec<WholeMetric<'r>> {
        let mut head = pprof::Profile::default();
        let mut columns = Vec::new();
        for (column, metric) in report.measured_metrics().iter().enumerate() {
            let (name, unit, scale) = match (&*metric.name, &metric.unit) {
                ("seconds", Unit::Seconds) => {
                    ("cpu", &Unit::Nanoseconds, Unit::NANOSECONDS_PER_SECOND)
                }
                (WALL, Unit::Seconds) => (WALL, &Unit::Nanoseconds, Unit::NANOSECONDS_PER_SECOND),
                (name, unit) => (name, unit, 1.0),
            };
            head.sample_type
                .push(self.tables.strings.value_type(name, &unit.to_string()));
            columns.push(WholeMetric {
                column,
                scale,
                name,
            });
        }
        if report.has_calls() {
            head.sample_type.push(
                self.tables
                    .strings
                    .value_type(CALLS, &Unit::Count.to_string()),
            );
        }
        let shown = head.sample_type[report.metric()];
        head.default_sample_type = shown.r#type;
        head.period_type = Some(shown);
        if let Some(sampling) = report.profile().heap_sampling {
            head.period_type = Some(
                self.tables
                    .strings
                    .value_type("space", &Unit::Bytes.to_string()),
            );
            head.period = sampling.interval as i64;
        }
        self.encoded = head.encode_to_vec();
        columns
    }

    /// Writes the samples of `profile`, with their values rounded to whole numbers and multiplied by
    /// `sign`. Those that round to nothing are left out, and `has_calls` adds a 0 for the column of
    /// calls.
    fn samples(
        &mut self,
        profile: &Profile,
        columns: &[WholeMetric<'_>],
        sign: i64,
        has_calls: bool,
    ) -> io::Result<()> {
        let rounders = columns.iter().map(|&column| Rounder::new(profile, column));
        let mut rounders: Vec<_> = rounders.collect();
        let mut locations = LocationIds::new(profile);
        let mut message = pprof::Sample::default();
        for sample in profile.samples() {
            message.clear();
            let values = rounders.iter_mut().map(|rounder| rounder.round(sample));
            message
                .value
                .extend(values.map(|value| value.saturating_mul(sign)));
            if message.value.iter().all(|&value| value == 0) {
                continue;
            }
            if has_calls {
                message.value.push(0);
            }
            locations.push_stack(sample.stack, &mut self.tables, &mut message.location_id);
            for (key, value) in sample.labels.iter() {
                message.label.push(self.tables.strings.label(key, value));
            }
            self.sample(&mut message, sign)?;
        }
        Ok(())
    }

    /// Writes each arc as a sample of its callee and any caller. Its first `columns` values are 0,
    /// and its last is the count of calls times `sign`.
    fn calls(&mut self, profile: &Profile, columns: usize, sign: i64) -> io::Result<()> {
        let mut locations = LocationIds::new(profile);
        let mut message = pprof::Sample::default();
        for arc in profile.arcs().unwrap_or_default() {
            message.clear();
            message.value.resize(columns, 0);
            message
                .value
                .push(sign * i64::try_from(arc.calls).unwrap_or(i64::MAX));
            for frame in [arc.callee].into_iter().chain(arc.caller) {
                locations.push_stack(&[frame], &mut self.tables, &mut message.location_id);
            }
            self.sample(&mut message, sign)?;
        }
        Ok(())
    }

    /// Encodes one sample, and sends the buffer to the compressor once it is full. A negative `sign`
    /// labels the sample as the baseline's.
    fn sample(&mut self, message: &mut pprof::Sample, sign: i64) -> io::Result<()> {
        if sign < 0 {
            // pprof marks a subtracted profile in this way, and gives shares of it.
            message
                .label
                .push(self.tables.strings.label("pprof::base", "true"));
        }
        pprof::encode_sample(message, &mut self.encoded);
        if self.encoded.len() >= CHUNK {
            let chunk = std::mem::replace(&mut self.encoded, Vec::with_capacity(CHUNK + CHUNK / 2));
            self.chunks.send(chunk).map_err(io::Error::other)?;
        }
        Ok(())
    }
}

/// The ids of the locations that have been made from the frames of one profile.
struct LocationIds<'a> {
    profile: &'a Profile,
    /// For each frame, the id of the location that is this frame alone, or 0.
    single: Vec<u32>,
    /// The id of each location that has inlined frames.
    inlined: HashMap<Vec<FrameId>, u64>,
}

impl<'a> LocationIds<'a> {
    fn new(profile: &'a Profile) -> Self {
        Self {
            profile,
            single: vec![0; profile.frames.len()],
            inlined: HashMap::default(),
        }
    }

    /// Appends the locations of `stack` to `ids`, and adds those that are new to `tables`. Inlined
    /// frames share one location with the frame that they are in.
    fn push_stack(&mut self, mut stack: &[FrameId], tables: &mut Tables, ids: &mut Vec<u64>) {
        let profile = self.profile;
        while let Some(first) = stack.first() {
            if let known @ 1.. = self.single[first.index()] {
                ids.push(known.into());
                stack = &stack[1..];
                continue;
            }
            let host = stack.iter().position(|&frame| !profile[frame].inlined);
            let frames;
            (frames, stack) = stack.split_at(host.map_or(stack.len(), |host| host + 1));
            if let Some(&known) = self.inlined.get(frames) {
                ids.push(known);
                continue;
            }
            let id = tables.location(profile, frames);
            if host == Some(0) {
                self.single[first.index()] = id as u32;
            } else {
                self.inlined.insert(frames.to_vec(), id);
            }
            ids.push(id);
        }
    }
}

impl Tables {
    /// Adds a location with a line for each of `frames`, and returns its id. It also registers
    /// their functions and files. The frames share an address: each but the last was inlined into
    /// the next.
    fn location(&mut self, profile: &Profile, frames: &[FrameId]) -> u64 {
        let lines = frames.iter().map(|&frame| {
            let frame = &profile[frame];
            let file = frame
                .file
                .as_ref()
                .or(profile[frame.function].file.as_ref());
            let file = self.strings.position(file.map_or("", |file| file));
            pprof::Line {
                function_id: self.functions.insert_full((frame.function, file)).0 as u64 + 1,
                line: frame.line.unwrap_or(0).into(),
            }
        });
        let line = lines.collect();
        let outer = &profile[frames[frames.len() - 1]];
        let function = &profile[outer.function];
        let id = self.message.location.len() as u64 + 1;
        self.message.location.push(pprof::Location {
            id,
            mapping_id: function.module.map_or(0, |at| at.index() as u64 + 1),
            address: outer.address.or(function.address).map_or(0, |at| at.0),
            line,
        });
        id
    }

    /// Completes the message with the functions, mappings and strings, the time, and comments such as
    /// that the stacks are estimated or the profile is incomplete. `profile` has all the functions that
    /// locations refer to.
    fn finish(mut self, report: &Report, profile: &Profile) -> pprof::Profile {
        self.add_functions(profile);
        self.add_mappings(profile);
        let mut comments = Vec::new();
        if report.lacks_stacks() || profile.has_estimated_stacks {
            comments.push(Comment::EstimatedStacks);
        } else if report.has_calls() {
            comments.push(Comment::CountedCalls);
        }
        if report.profile().runs > 1 {
            comments.push(Comment::Runs(report.profile().runs));
        }
        if report.profile().is_clean_leak_check && !report.is_difference() {
            comments.push(Comment::NothingLeaked);
        }
        let has_loss = |side| first_loss(side, &report.shown_metric().name).is_some();
        if report.sides().profiles().any(has_loss) {
            comments.push(Comment::Incomplete);
        }
        let comments = comments.iter().map(Comment::to_string);
        for comment in comments.chain(lines_about_estimates(report)) {
            let text = self.strings.position(&comment);
            self.message.comment.push(text);
        }
        let seconds = report.profile().time().unwrap_or(0.0);
        self.message.time_nanos = (seconds * Unit::NANOSECONDS_PER_SECOND) as i64;
        self.message.string_table = self.strings.into_bytes();
        self.message
    }

    /// Adds a record for each function that a location refers to. Its symbol is left out if that is
    /// the same as its name and has brackets, which pprof would cut.
    fn add_functions(&mut self, profile: &Profile) {
        for ((function, filename), id) in std::mem::take(&mut self.functions).into_iter().zip(1..) {
            let Function { name, symbol, .. } = &profile[function];
            // Where the two are equal, pprof takes brackets for C++ and cuts out what they hold.
            let symbol = symbol
                .as_ref()
                .filter(|&at| at != name || !at.contains(['<', '[', '(']));
            let function = pprof::Function {
                id,
                name: self.strings.position(name),
                system_name: self.strings.position(symbol.map_or("", |symbol| symbol)),
                filename,
                start_line: 0,
            };
            self.message.function.push(function);
        }
    }

    /// Adds a mapping for each module, which reaches from 0 to the last of its static addresses.
    fn add_mappings(&mut self, profile: &Profile) {
        for (module, id) in profile.modules.iter().zip(1..) {
            let mapping = pprof::Mapping {
                id,
                filename: self.strings.position(&module.path),
                build_id: self
                    .strings
                    .position(&hex(module.build_id.as_deref().unwrap_or_default())),
                has_functions: true,
                ..pprof::Mapping::default()
            };
            self.message.mapping.push(mapping);
        }
        for location in &self.message.location {
            if let Some(index) = location.mapping_id.checked_sub(1) {
                let limit = &mut self.message.mapping[index as usize].memory_limit;
                *limit = location.address.saturating_add(1).max(*limit);
            }
        }
    }
}
