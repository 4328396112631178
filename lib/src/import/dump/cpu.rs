//! gperftools' CPU profile.

use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, Tool};
use crate::format::cpu::CpuProfile;
use crate::format::symbolized::AddressNames;
use crate::import::job::Job;
use crate::profile::{Builder, LabelsId, Metric, Profile, Unit};
use crate::symbolize::StackStart;
use crate::text::grouped;

/// The tick of most kernels, 250 times a second. The profiler's timer fires at most once in each.
const USUAL_TICK_MICROSECONDS: u64 = 4000;
/// No kernel ticks more often than this.
const SHORTEST_TICK_MICROSECONDS: u64 = 1000;

/// Makes one profile of a gperftools CPU profile, with its stacks named.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let profile = CpuProfile::parse(job.file)?;
    Ok(vec![import(job, profile, &AddressNames::default())?])
}

/// Reads a profile that came after the `carried` names.
pub(super) fn read_with_names(job: Job<'_>, carried: &AddressNames) -> Result<Profile> {
    let profile = CpuProfile::parse_after_names(job.file.bytes())?;
    import(job, profile, carried)
}

/// Names the stacks of a CPU profile, and makes a sample of each with its count and, unless pprof
/// converted the file, its seconds. `carried` has the names that came in the file. Warns if the file is
/// empty or cut short.
fn import(job: Job<'_>, profile: CpuProfile, carried: &AddressNames) -> Result<Profile> {
    let period = profile.period_microseconds;
    let mut builder = new_builder(job, &profile);
    warn_if_cut_short(&mut builder, &profile);
    if profile.counts.is_empty() && profile.mappings.is_some() {
        builder.warn(DumpWarning::Empty(Tool::GperftoolsCpu));
    }

    // pprof has taken the signal handler out of a file that it converted.
    let start = if profile.is_converted {
        StackStart::Anywhere
    } else {
        StackStart::AtSignal
    };
    let stacks = job.name_dump_stacks(
        &mut builder,
        profile.mappings,
        carried,
        profile.stacks,
        start,
    )?;
    for (stack, &count) in stacks.into_iter().zip(&profile.counts) {
        let samples = count as f64;
        let values = [samples, samples * period as f64 / 1e6];
        let metrics = builder.metrics.len();
        builder.add_sample_of(stack, &values[..metrics], LabelsId::NONE);
    }
    builder.explain_empty_stacks(Tool::GperftoolsCpu);
    Ok(job.finish(builder))
}

/// Warns of a file that lacks its trailer. One that pprof converted never has a trailer, so only an
/// incomplete record shows that it was cut.
fn warn_if_cut_short(builder: &mut Builder, profile: &CpuProfile) {
    let left_over = profile.dropped;
    if profile.is_converted && left_over > 0 {
        builder.warn(DumpWarning::CutShort(Cut::InConvertedCpuProfile {
            left_over,
        }));
    } else if !profile.is_converted && profile.mappings.is_none() {
        builder.warn(DumpWarning::CutShort(Cut::BeforeCpuTrailer { left_over }));
    }
}

/// An empty profile of samples and seconds or, for a file that pprof converted, of its one count. A
/// note gives the sampling period, or says that the unit is unknown. Seconds are shown only if the kernel is
/// likely to have kept that period, and are left out if none can.
fn new_builder(job: Job<'_>, profile: &CpuProfile) -> Builder {
    if profile.is_converted {
        let mut builder = job.builder(vec![Metric::new("count", Unit::Count)], 0);
        let text = "pprof left out the unit: `count` is samples for a CPU profile, and bytes for a heap dump";
        builder.note(text.to_owned());
        return builder;
    }
    let period = profile.period_microseconds;
    let mut metrics = vec![Metric::new("samples", Unit::Count)];
    if period >= SHORTEST_TICK_MICROSECONDS {
        metrics.push(Metric::new("seconds", Unit::Seconds));
    }
    if period < USUAL_TICK_MICROSECONDS {
        let mut builder = job.builder(metrics, 0);
        builder.warn(DumpWarning::DoubtfulRate(1_000_000 / period.max(1)));
        return builder;
    }
    let mut builder = job.builder(metrics, 1);
    builder.note(format!(
        "a sample every {} microseconds ({})",
        grouped(profile.period_microseconds),
        profile.word
    ));
    builder
}
