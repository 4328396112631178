//! The heap profiles of gperftools, jemalloc and Go.

use super::sampling::Estimator;
use super::totals;
use crate::Result;
use crate::diagnostic::{DumpWarning, PartOfFile, Tool};
use crate::format::heap::{Counts, Dump, Producer, go};
use crate::format::maps::Mappings;
use crate::format::symbolized::AddressNames;
use crate::import::job::Job;
use crate::profile::{Builder, HeapSampling, Profile};
use crate::symbolize::StackStart;
use crate::text::grouped;

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    Ok(vec![read_with_names(job, &AddressNames::default())?])
}

/// Makes a profile of a heap dump: notes how it was recorded, warns if its totals do not add up, names its
/// stacks without the allocator's frames, and scales sampled counts up to estimates. Go's names come from its
/// comments, and `carried` has any that came before the dump.
pub(super) fn read_with_names(job: Job<'_>, carried: &AddressNames) -> Result<Profile> {
    let mut warnings = Vec::new();
    let mut dump = Dump::parse_with_warnings(job.file, &mut warnings)?;
    let go_stacks = go::named_stacks(&dump)?;
    if go_stacks.as_ref().is_some_and(|go| go.is_whole) {
        // Go writes no mappings, so their absence is no sign of a cut.
        dump.mappings = Some(Mappings::default());
    }
    let tool = match dump.producer {
        Producer::Gperftools => Tool::GperftoolsHeap,
        Producer::Jemalloc => Tool::Jemalloc,
    };
    let mut builder = job.heap_builder(records_freed_blocks(&dump));
    builder.warnings.extend(warnings);
    describe_recording(&mut builder, &dump, tool);
    totals::check(&mut builder, &dump, job.file.bytes().len());

    let estimator = Estimator::new(&dump);
    let stacks = match go_stacks {
        Some(go) => job.name_unmapped_stacks(&mut builder, go.stacks, StackStart::AtAllocation)?,
        None => {
            let start = StackStart::of_dump(&dump);
            job.name_dump_stacks(&mut builder, dump.mappings, carried, dump.stacks, start)?
        }
    };
    for (stack, &counts) in stacks.into_iter().zip(&dump.counts) {
        builder.heap_sample(stack, estimator.estimate_both(counts));
    }
    builder.explain_empty_stacks(tool);
    Ok(job.finish(builder))
}

/// Whether the second pair of columns counts all that was ever allocated. It does not if it has no
/// objects, or if a sampled dump of gperftools only repeats the live counts there.
fn records_freed_blocks(dump: &Dump) -> bool {
    // tcmalloc's sampler knows only live blocks, and repeats them there.
    let repeats_live = dump.producer != Producer::Jemalloc
        && dump.sample_interval().is_some()
        && dump
            .counts
            .iter()
            .all(|counts| counts.allocated == counts.live);
    let mut all_counts = dump.counts.iter().chain([&dump.totals]);
    !repeats_live && all_counts.any(|counts| counts.allocated.objects > 0)
}

/// Notes how the dump was sampled, and sets the profile's sampling interval. Warns of an empty dump, a
/// sampler that was off, the profiler's own notice, and skipped lines.
fn describe_recording(builder: &mut Builder, dump: &Dump, tool: Tool) {
    let kind = &dump.kind;
    let has_no_rows = dump.counts.is_empty() && dump.totals == Counts::default();
    let is_sampler_off = has_no_rows && dump.sample_interval().is_none() && kind.ends_with("_v2");
    match dump.sample_interval() {
        Some(interval @ 2..) => {
            let bytes = grouped(interval);
            builder.note(format!(
                "sizes are estimated from a sample every {bytes} bytes ({kind})"
            ));
            builder.heap_sampling = Some(HeapSampling {
                interval: interval as f64,
                profiler: tool,
            });
        }
        _ if has_no_rows => {}
        _ => builder.note(format!("every allocation is counted ({kind})")),
    }
    if is_sampler_off && dump.producer == Producer::Gperftools {
        builder.warn(DumpWarning::TcmallocSamplingOff);
    } else if has_no_rows {
        builder.warn(DumpWarning::Empty(tool));
    } else if !dump.notice.is_empty() {
        builder.warn(DumpWarning::ProfilerNotice(dump.notice.clone()));
    }
    builder.push_optional_warning(dump.skipped.warning(PartOfFile::Records));
}
