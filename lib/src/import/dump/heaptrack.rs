//! heaptrack's recording of every allocation: what leaked, the peak, and the heap over time.

use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, PartOfFile, Tool};
use crate::format::heap::{Amount, Counts};
use crate::format::heaptrack::{self, Moment, Recording, StackCost};
use crate::format::suppression::matches_suppression;
use crate::import::job::Job;
use crate::profile::{Builder, LabelsId, Metric, Profile, StackId, Unit, weigh_gaps_of_series};
use crate::symbolize::StackStart;
use crate::text::{counted, shortened};

/// What heaptrack does not count as leaked: blocks that the C library, the loader and GLib keep
/// for good. The list is that of `builtinSuppressions` in its `suppressions.cpp`.
const BUILT_IN_SUPPRESSIONS: [&str; 7] = [
    "__nss_module_allocate",
    "__gconv_read_conf",
    "__new_exitfn",
    "tzset_internal",
    "dl_open_worker",
    "g_main_context_new",
    "g_thread_self",
];

/// Makes one profile of what leaked, the peak and all allocations or, if a series is wanted, one of
/// the live heap at each moment.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut recording = heaptrack::read(job.file, job.wants_series)?;
    let mut builder = job.heap_builder(!job.wants_series);
    if !job.wants_series {
        builder.metrics.extend([
            Metric::new("peak_space", Unit::Bytes),
            Metric::new("peak_objects", Unit::Count),
            Metric::new("temporary_objects", Unit::Count),
        ]);
    }
    describe_run(&mut builder, &recording, job.wants_series);
    let stacks = std::mem::take(&mut recording.stacks);
    let stacks = job.name_unmapped_stacks(&mut builder, stacks, StackStart::AtMalloc)?;
    if job.wants_series {
        return Ok(series(&builder, &stacks, recording.replay.into_moments()));
    }
    add_costs(&mut builder, &stacks, &recording);
    builder.explain_empty_stacks(Tool::Heaptrack);
    Ok(vec![job.finish(builder)])
}

/// Adds a sample for each stack, with what it leaked, allocated, held at the peak and freed at once.
/// Leaks that match a suppression are left out of the live values, and summed in a figure and a note.
fn add_costs(builder: &mut Builder, stacks: &[StackId], recording: &Recording) {
    let is_suppressed = suppressed_frames(builder, recording);
    let mut suppressed = Amount::default();
    for (&stack, cost) in stacks.iter().zip(&recording.replay.costs) {
        let StackCost {
            mut live,
            allocated,
            at_peak,
            temporary,
            ..
        } = *cost;
        if live.objects > 0
            && builder[stack]
                .iter()
                .any(|frame| is_suppressed[frame.index()])
        {
            suppressed.add(std::mem::take(&mut live));
        }
        let values = [
            live.bytes,
            live.objects,
            allocated.bytes,
            allocated.objects,
            at_peak.bytes,
            at_peak.objects,
            temporary,
        ];
        builder.add_sample_of(stack, &values.map(|value| value as f64), LabelsId::NONE);
    }
    if suppressed.objects > 0 {
        builder.figure("suppressed", suppressed.bytes);
        builder.file_note(format!(
            "{} in {} match heaptrack's or the program's leak suppressions, and are not in `inuse_space`",
            Unit::Bytes.format(suppressed.bytes as f64),
            counted(suppressed.objects, "block"),
        ));
    }
}

/// For each frame of `profile`, whether one of the program's or heaptrack's built-in leak suppressions
/// matches its function, its source file or its module.
fn suppressed_frames(profile: &Profile, recording: &Recording) -> Vec<bool> {
    let own = recording.facts.suppressions.iter().map(|it| &**it);
    let patterns: Vec<&str> = own.chain(BUILT_IN_SUPPRESSIONS).collect();
    let mut known = foldhash::HashMap::<&str, bool>::default();
    let mut is_suppressed = Vec::new();
    for frame in &profile.frames {
        let function = &profile[frame.function];
        let module = function.module.map(|module| &*profile[module].path);
        let names = [Some(&*function.name), frame.file.as_deref(), module];
        is_suppressed.push(names.into_iter().flatten().any(|name| {
            let mut patterns = patterns.iter();
            *known
                .entry(name)
                .or_insert_with(|| patterns.any(|pattern| matches_suppression(pattern, name)))
        }));
    }
    is_suppressed
}

/// A finished profile of the live heap at each of `moments`, with the gaps in their names weighed as a
/// series. `builder` has the stacks, and no samples.
fn series(builder: &Builder, stacks: &[StackId], moments: Vec<Moment>) -> Vec<Profile> {
    let mut profiles = Vec::new();
    for moment in moments {
        let mut snapshot = builder.clone();
        snapshot.time = Some(moment.milliseconds as f64 / 1000.0);
        for (index, live) in moment.live {
            let allocated = Amount::default();
            snapshot.heap_sample(stacks[index as usize], Counts { live, allocated });
        }
        snapshot.explain_empty_stacks(Tool::Heaptrack);
        profiles.push(snapshot.finish());
    }
    weigh_gaps_of_series(&mut profiles);
    profiles
}

/// Notes what ran, for how long, how large its heap got and whether heaptrack attached, and gives the
/// peak resident size as a figure. Warns of a cut, unmatched frees, an empty file and skipped lines.
fn describe_run(builder: &mut Builder, recording: &Recording, is_series: bool) {
    const MAX_COMMAND: usize = 200;
    let Recording { facts, replay, .. } = recording;
    let command = facts.command.as_deref().unwrap_or("the program");
    let about_metrics = if is_series {
        ", and `inuse_space` is all that was live at each moment, with no leak suppressed"
    } else {
        " (`peak_space`), and `inuse_space` is what it never freed"
    };
    builder.file_note(format!(
        "`{}` ran for {}; its heap peaked at {}{about_metrics}",
        shortened(command, MAX_COMMAND),
        Unit::Seconds.format(replay.milliseconds as f64 / 1000.0),
        Unit::Bytes.format(replay.peak_bytes as f64),
    ));
    if facts.is_attached {
        builder.note(
            "heaptrack attached to a running process, so older blocks are not counted".into(),
        );
    }
    if facts.peak_resident_bytes > 0 {
        builder.figure("peak-resident", facts.peak_resident_bytes);
    }
    if let Some(line) = facts.cut_at {
        builder.warn(DumpWarning::CutShort(Cut::InHeaptrackLine(line)));
    } else if !facts.has_end {
        builder.warn(DumpWarning::CutShort(Cut::BeforeHeaptrackEnd));
    }
    if facts.unmatched_frees > 0 {
        builder.warn(DumpWarning::FreesOfDeadBlocks(facts.unmatched_frees));
    }
    if replay.costs.is_empty() {
        builder.warn(DumpWarning::Empty(Tool::Heaptrack));
    }
    builder.push_optional_warning(facts.skipped.warning(PartOfFile::Records));
}
