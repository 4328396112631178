//! massif's snapshots: the peak, or all that have stacks as a series.

use crate::Result;
use crate::diagnostic::{AT_PEAK_ONLY, Cut, DumpWarning, PartOfFile, Tool};
use crate::files::text::{self, FileLines};
use crate::format::massif::{Massif, Snapshot, SnapshotStacks};
use crate::import::job::Job;
use crate::profile::{Builder, LabelsId, Metric, Profile, Unit, weigh_gaps_of_series};
use crate::symbolize::StackStart;
use crate::text::{counted, grouped};

/// By how much the heap may have been larger than the largest snapshot with stacks, with no warning.
const TOLERATED_SHORTFALL: f64 = 0.05;

/// Makes one profile of a massif file's peak or, if a series is wanted, one of each snapshot with
/// stacks.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut warnings = Vec::new();
    let mut profiles = text::parse_lines(job.file, &mut warnings, |lines| read_lines(job, lines))?;
    if let Some(last) = profiles.last_mut() {
        last.warnings.extend(warnings);
    }
    Ok(profiles)
}

/// Makes a profile of the largest snapshot with stacks, topped up to the heap's peak, or of each such
/// snapshot if a series is wanted. If none has stacks, all count. An execution tree gives its first
/// snapshot.
fn read_lines(job: Job<'_>, lines: FileLines<'_>) -> Result<Vec<Profile>> {
    let massif = Massif::parse(lines)?;
    let mut builder = job.builder(vec![Metric::new("inuse_space", Unit::Bytes)], 0);
    warn_of_damage(&mut builder, &massif);
    if massif.is_execution_tree
        && let Some(live_bytes) = massif.snapshots.first()
    {
        builder.file_note(format!(
            "this is Valgrind's execution tree of `{}`; `inuse_space` is what was live when it was written",
            massif.command
        ));
        return Ok(vec![profile_of(job, builder, live_bytes)?]);
    }
    let mut candidates: Vec<&Snapshot<'_>> = massif.snapshots.iter().collect();
    if candidates.iter().any(|snapshot| snapshot.is_detailed()) {
        candidates.retain(|snapshot| snapshot.is_detailed());
    }
    // massif marks as `peak` only a snapshot that a free followed, which may be a small one.
    let Some(largest) = candidates
        .iter()
        .max_by_key(|it| (it.heap_bytes, it.stack_bytes))
    else {
        builder.warn(DumpWarning::Empty(Tool::Massif));
        return Ok(vec![builder.finish()]);
    };
    if job.wants_series {
        return series(job, builder, &massif, &candidates);
    }
    builder.file_note(format!(
        "snapshot {} of `{}`, at {}, is the largest of {}{}",
        largest.number,
        massif.command,
        time_in_words(&massif, largest),
        counted(candidates.len() as u64, "snapshot"),
        if largest.is_detailed() {
            " with stacks"
        } else {
            ""
        },
    ));
    if largest.stack_bytes > 0 {
        let size = Unit::Bytes.format(largest.stack_bytes as f64);
        builder.file_note(format!("the threads' stacks held {size} more"));
    }
    add_rest_of_peak(&mut builder, &massif, largest);
    Ok(vec![profile_of(job, builder, largest)?])
}

/// A profile for each of `snapshots`, with its number in its name, and a note if others were left out for
/// having no stacks. All are named at once, since the addresses of an early one may be too few to show where
/// a binary was loaded.
fn series(
    job: Job<'_>,
    mut builder: Builder,
    massif: &Massif<'_>,
    snapshots: &[&Snapshot<'_>],
) -> Result<Vec<Profile>> {
    if snapshots.len() < massif.snapshots.len() {
        builder.file_note(format!(
            "{} of {} have stacks, and are shown; with --detailed-freq=1, massif gives stacks to all",
            grouped(snapshots.len() as u64),
            counted(massif.snapshots.len() as u64, "snapshot"),
        ));
    }
    let mut stacks = SnapshotStacks::default();
    let mut sample_ranges = Vec::new();
    for snapshot in snapshots {
        let start = stacks.bytes.len();
        snapshot.add_stacks_to(&mut stacks)?;
        sample_ranges.push(start..stacks.bytes.len());
    }
    add_samples(job, &mut builder, stacks)?;

    let mut profiles = Vec::new();
    for (snapshot, samples) in snapshots.iter().zip(sample_ranges) {
        let mut excerpt = crate::profile::excerpt(&builder, samples);
        describe_snapshot(&mut excerpt, snapshot);
        let mut profile = excerpt.finish();
        profile.name = format!("{}, snapshot {}", profile.name, snapshot.number);
        if massif.time_unit == "ms" {
            profile.time = Some(snapshot.time as f64 / 1000.0);
        }
        profiles.push(profile);
    }
    weigh_gaps_of_series(&mut profiles);
    Ok(profiles)
}

/// Adds the named stacks and the figures of `snapshot` to `builder`, and finishes the profile.
fn profile_of(job: Job<'_>, mut builder: Builder, snapshot: &Snapshot<'_>) -> Result<Profile> {
    let mut stacks = SnapshotStacks::default();
    snapshot.add_stacks_to(&mut stacks)?;
    add_samples(job, &mut builder, stacks)?;
    describe_snapshot(&mut builder, snapshot);
    Ok(job.finish(builder))
}

/// Names `stacks`, and adds a sample for each of them in order.
fn add_samples(job: Job<'_>, builder: &mut Builder, stacks: SnapshotStacks) -> Result<()> {
    let named = job.name_unmapped_stacks(builder, stacks.stacks, StackStart::AtAllocation)?;
    for (stack, bytes) in named.into_iter().zip(stacks.bytes) {
        builder.add_sample_of(stack, &[bytes as f64], LabelsId::NONE);
    }
    Ok(())
}

/// Adds the allocator's overhead and the size of the threads' stacks in `snapshot` as figures, and explains
/// any samples that have no stack.
fn describe_snapshot(builder: &mut Builder, snapshot: &Snapshot<'_>) {
    builder.figure("heap-extra", snapshot.extra_bytes);
    builder.figure("stacks", snapshot.stack_bytes);
    builder.explain_empty_stacks(Tool::Massif);
}

fn time_in_words(massif: &Massif<'_>, snapshot: &Snapshot<'_>) -> String {
    match &*massif.time_unit {
        "i" => counted(snapshot.time, "instruction"),
        "B" => format!("{} allocated and freed", counted(snapshot.time, "byte")),
        unit => format!("{} {unit}", grouped(snapshot.time)),
    }
}

/// If a snapshot without stacks is larger than the one whose stacks are `shown`, adds a sample for the
/// difference, so that the total is the peak. A difference of over 5% gets a warning, and a smaller one
/// a note.
fn add_rest_of_peak(builder: &mut Builder, massif: &Massif<'_>, shown: &Snapshot<'_>) {
    let largest = massif.snapshots.iter().max_by_key(|it| it.heap_bytes);
    let Some(largest) = largest.filter(|it| it.heap_bytes > shown.heap_bytes) else {
        return;
    };
    let (bytes, snapshot) = (largest.heap_bytes, largest.number);
    let frame = builder.named_frame(AT_PEAK_ONLY);
    builder.sample(
        &[frame],
        &[(bytes - shown.heap_bytes) as f64],
        LabelsId::NONE,
    );
    if largest.heap_bytes as f64 > shown.heap_bytes as f64 * (1.0 + TOLERATED_SHORTFALL) {
        builder.warn(DumpWarning::PeakNotDetailed { bytes, snapshot });
    } else {
        let size = Unit::Bytes.format(bytes as f64);
        builder.file_note(format!(
            "the heap reached {size} in snapshot {snapshot}, which has no stacks"
        ));
    }
}

/// Warns of a snapshot that was cut short, and of skipped lines.
fn warn_of_damage(builder: &mut Builder, massif: &Massif<'_>) {
    if let Some(number) = massif.cut_snapshot {
        builder.warn(DumpWarning::CutShort(Cut::InSnapshot(number)));
    }
    builder.push_optional_warning(massif.skipped.warning(PartOfFile::Records));
}
