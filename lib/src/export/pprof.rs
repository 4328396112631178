//! pprof's `profile.proto`, gzipped, with static addresses and with names.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use prost::Message;

use super::whole::{Rounder, Whole};
use crate::format::pprof;
use crate::profile::{FrameId, Function, FunctionId, Profile, Unit};
use crate::report::Report;
use crate::text::hex;

pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let stacks = report.stacks();
    let mut writer = Writer::default();
    writer.string("");
    let wholes = writer.metrics(report);
    for (profile, sign) in stacks.iter().zip([1, -1]) {
        writer.samples(profile, &wholes, sign);
    }
    // The last has the functions of both.
    writer.tables(&stacks[stacks.len() - 1]);
    if report.has_calls() {
        let comment =
            writer.string("Stacks are estimated from call counts; self values are exact.");
        writer.message.comment.push(comment);
    }
    writer.message.time_nanos = (report.profile().time().unwrap_or(0.0) * 1e9) as i64;
    writer.message.string_table = writer.strings.into_iter().map(String::into_bytes).collect();
    let mut packed = GzEncoder::new(out, Compression::fast());
    packed.write_all(&writer.message.encode_to_vec())?;
    packed.try_finish()
}

#[derive(Default)]
struct Writer {
    message: pprof::Profile,
    strings: IndexSet<String, RandomState>,
    /// A function of the profile, and the file that some of its lines are in.
    functions: IndexSet<(FunctionId, i64), RandomState>,
}

impl Writer {
    fn string(&mut self, text: &str) -> i64 {
        let known = self.strings.get_index_of(text);
        known.unwrap_or_else(|| self.strings.insert_full(text.into()).0) as i64
    }

    fn metrics<'a>(&mut self, report: &'a Report) -> Vec<Whole<'a>> {
        let mut wholes = Vec::new();
        for (column, metric) in report.metrics().iter().enumerate() {
            let (name, unit, scale) = match (&*metric.name, &metric.unit) {
                ("seconds", Unit::Seconds) => ("cpu", &Unit::Nanoseconds, 1e9),
                (name, unit) => (name, unit, 1.0),
            };
            let (r#type, unit) = (self.string(name), self.string(&unit.to_string()));
            self.message
                .sample_type
                .push(pprof::ValueType { r#type, unit });
            wholes.push(Whole {
                column,
                scale,
                name,
            });
        }
        let shown = self.message.sample_type[report.metric()];
        self.message.default_sample_type = shown.r#type;
        self.message.period_type = Some(shown);
        wholes
    }

    fn samples(&mut self, profile: &Profile, wholes: &[Whole<'_>], sign: i64) {
        let mut rounders: Vec<_> = (wholes.iter())
            .map(|&whole| Rounder::new(profile, whole))
            .collect();
        let mut locations = foldhash::HashMap::default();
        for sample in profile.samples() {
            let values = rounders
                .iter_mut()
                .map(|at| at.round(sample).saturating_mul(sign));
            let value: Vec<i64> = values.collect();
            if value.iter().all(|&value| value == 0) {
                continue;
            }
            // pprof marks a subtracted profile in this way, and gives shares of it.
            let base = (sign < 0).then_some(("pprof::base", "true"));
            let labels = sample.labels.iter().chain(base);
            let label = labels.map(|(key, value)| pprof::Label {
                key: self.string(key),
                str: self.string(value),
                ..pprof::Label::default()
            });
            let label = label.collect();
            let places = sample.stack.split_inclusive(|&at| !profile[at].inlined);
            let location_id = places
                .map(|at| {
                    *locations
                        .entry(at)
                        .or_insert_with(|| self.location(profile, at))
                })
                .collect();
            self.message.sample.push(pprof::Sample {
                location_id,
                value,
                label,
            });
        }
    }

    /// `frames` share an address: each but the last was inlined into the next.
    fn location(&mut self, profile: &Profile, frames: &[FrameId]) -> u64 {
        let lines = frames.iter().map(|&frame| {
            let frame = &profile[frame];
            let file = frame
                .file
                .as_ref()
                .or(profile[frame.function].file.as_ref());
            let file = self.string(file.map_or("", |file| file));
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

    fn tables(&mut self, profile: &Profile) {
        for ((function, filename), id) in std::mem::take(&mut self.functions).into_iter().zip(1..) {
            let Function { name, symbol, .. } = &profile[function];
            // Where the two are equal, pprof takes brackets for C++ and cuts out what they hold.
            let symbol =
                (symbol.as_ref()).filter(|&at| at != name || !at.contains(['<', '[', '(']));
            let function = pprof::Function {
                id,
                name: self.string(name),
                system_name: self.string(symbol.map_or("", |symbol| symbol)),
                filename,
                start_line: 0,
            };
            self.message.function.push(function);
        }
        for (module, id) in profile.modules.iter().zip(1..) {
            let mapping = pprof::Mapping {
                id,
                filename: self.string(&module.path),
                build_id: self.string(&hex(module.build_id.as_deref().unwrap_or_default())),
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
