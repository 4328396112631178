//! The stacks that the recorder leaves beside a gmon.out.

use std::sync::Arc;

use super::build;
use crate::Result;
use crate::diagnostic::GapCause;
use crate::format::frame::RawFrame;
use crate::format::recording::GENERATED_CODE;
use crate::format::stacks::RawStacks;
use crate::gmon::RecordedStacks;
use crate::import::job::Job;
use crate::locate::Resolver;
use crate::profile::{Builder, Gap, GapKind};
use crate::symbolize::libraries::is_part_of_windows;
use crate::symbolize::{StackStart, StackSymbolizer};

/// A little generated code is usual, and needs no warning.
const TOLERATED_GENERATED: f64 = 0.05;

/// Starts the profile of the gmon.out of `job` with the samples of its `recorded` stacks. Its maps
/// file locates them, as it does the calls.
pub(crate) fn read_recorded(job: Job<'_>, recorded: &RecordedStacks) -> Result<Builder> {
    let resolver = Resolver::of_mappings(recorded.mappings.clone(), job.locator, job.file.path())?;
    let built = build(job, recorded.file.bytes(), |builder, stacks| {
        let stacks = with_generated_code_as_one(stacks, &resolver)?;
        let mut symbolizer = StackSymbolizer::new(resolver, job.detail);
        let named = symbolizer.symbolize(stacks, StackStart::Anywhere, builder);
        symbolizer.finish(builder);
        named.add_to(builder)
    });
    let mut builder = built.map_err(|error| error.in_file(recorded.file.path()))?;
    builder.convert_times_to_seconds();
    builder.inputs.push(recorded.file.path().to_owned());

    // Nobody can get names for these, and the row of each says as much as most people can use.
    (builder.gaps).retain(|gap| !is_part_of_windows(&gap.subject) && !gap.subject.starts_with('['));
    if builder
        .functions
        .iter()
        .any(|it| &*it.name == GENERATED_CODE)
    {
        let frames = vec![builder.named_frame(GENERATED_CODE)];
        builder.gaps.push(Gap {
            kind: GapKind::NamelessAbove {
                tolerated: TOLERATED_GENERATED,
            },
            subject: "outside every module".to_owned(),
            frames,
            cause: GapCause::GeneratedCode { may_be_wine: false },
        });
    }
    Ok(builder)
}

/// `stacks` without the modules that their frames name, and with one frame for all code that is in no
/// module and in no perf map. The recorder has seen every module, so nothing is left to infer.
fn with_generated_code_as_one(stacks: RawStacks, resolver: &Resolver) -> Result<RawStacks> {
    let (list, frames) = stacks.into_parts();
    let mut changed = RawStacks::default();
    for frame in frames {
        let is_known = |address| {
            resolver.space.module_at(address).is_some()
                || resolver.perf_map().name_at(address).is_some()
        };
        changed.add_frame(match (&frame.function, frame.address()) {
            (None, Some(address)) if is_known(address) => RawFrame {
                module: None,
                ..frame
            },
            (None, _) => RawFrame::named(GENERATED_CODE),
            (Some(function), _) => RawFrame {
                function: Some(Arc::clone(function)),
                ..RawFrame::default()
            },
        })?;
    }
    changed.list = list;
    Ok(changed)
}
