//! heaptrack's recording of every allocation: what leaked, the peak, and the heap over time.

use super::recorded::{self, NamedStacks};
use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, PartOfFile, Tool};
use crate::format::heap::{Amount, Counts};
use crate::format::heaptrack::{self, Moment, Recording, StackCost};
use crate::format::suppression::matches_suppression;
use crate::import::job::Job;
use crate::profile::libraries::{AllocatorRole, allocator_role};
use crate::profile::{Builder, FrameId, LabelsId, Metric, Profile, Unit};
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

pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let recording = heaptrack::read(job.file, job.wants_series)?;
    let mut builder = job.heap_builder(!job.wants_series);
    if !job.wants_series {
        builder.metrics.extend([
            Metric::new("peak_space", Unit::Bytes),
            Metric::new("peak_objects", Unit::Count),
            Metric::new("temporary_objects", Unit::Count),
        ]);
    }
    describe_run(&mut builder, &recording, job.wants_series);
    let stacks = ProgramStacks::new(job, &mut builder, &recording)?;
    if job.wants_series {
        return Ok(series(&builder, &stacks, recording.replay.all_moments()));
    }
    add_costs(&mut builder, &stacks, &recording);
    builder.explain_empty_stacks(Tool::Heaptrack);
    Ok(vec![recorded::finish(builder)])
}

/// The stacks of a recording, without `operator new` and the like at their start.
struct ProgramStacks<'a> {
    named: NamedStacks<'a>,
    /// Whether each frame of the profile is in a function through which programs allocate.
    is_allocator: Vec<bool>,
}

impl<'a> ProgramStacks<'a> {
    fn new(job: Job<'_>, builder: &mut Builder, recording: &'a Recording) -> Result<Self> {
        let named = NamedStacks::new(job, builder, &recording.stacks)?;
        let functions = builder.functions.iter();
        let roles: Vec<_> = functions.map(|it| allocator_role(&it.name)).collect();
        let frames = builder.frames.iter();
        let is_allocator = frames
            .map(|frame| roles[frame.function.index()] == Some(AllocatorRole::Entry))
            .collect();
        Ok(Self {
            named,
            is_allocator,
        })
    }

    /// The stack at `index`, which is put together in `buffer`.
    fn get<'b>(&self, index: usize, buffer: &'b mut Vec<FrameId>) -> &'b [FrameId] {
        self.named.fill(index, buffer);
        let frames = buffer.iter();
        let depth = frames
            .take_while(|it| self.is_allocator[it.index()])
            .count();
        &buffer[depth..]
    }
}

/// Adds a sample for each stack, with all that it did in the run.
fn add_costs(builder: &mut Builder, stacks: &ProgramStacks<'_>, recording: &Recording) {
    let is_suppressed = suppressed_frames(builder, recording);
    let (mut buffer, mut suppressed) = (Vec::new(), Amount::default());
    builder.reserve_samples(recording.stacks.len(), recording.stacks.total_frames());
    for (index, cost) in recording.replay.costs.iter().enumerate() {
        let stack = stacks.get(index, &mut buffer);
        let StackCost {
            mut live,
            allocated,
            at_peak,
            temporary,
            ..
        } = *cost;
        if live.objects > 0 && stack.iter().any(|frame| is_suppressed[frame.index()]) {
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
        builder.sample(stack, &values.map(|value| value as f64), LabelsId::NONE);
    }
    if suppressed.objects > 0 {
        builder.figure("suppressed", suppressed.bytes);
        builder.note(format!(
            "{} in {} match heaptrack's or the program's leak suppressions, and are not in `inuse_space`",
            Unit::Bytes.format(suppressed.bytes as f64),
            counted(suppressed.objects, "block"),
        ));
    }
}

/// Whether a suppression matches the function, the source file or the module of each frame.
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

/// A profile of the live heap at each of `moments`. `builder` has the frames, and no samples.
fn series(builder: &Builder, stacks: &ProgramStacks<'_>, moments: Vec<Moment>) -> Vec<Profile> {
    let mut buffer = Vec::new();
    let mut profiles = Vec::new();
    for moment in moments {
        let mut snapshot = builder.clone();
        snapshot.time = Some(moment.milliseconds as f64 / 1000.0);
        for (index, live) in moment.live {
            let allocated = Amount::default();
            snapshot.heap_sample(
                stacks.get(index as usize, &mut buffer),
                Counts { live, allocated },
            );
        }
        snapshot.explain_empty_stacks(Tool::Heaptrack);
        profiles.push(snapshot.finish());
    }
    Profile::weigh_gaps_of_series(&mut profiles);
    profiles
}

/// Says what ran and when its heap peaked, and warns of what the file lacks.
fn describe_run(builder: &mut Builder, recording: &Recording, is_series: bool) {
    const MAX_COMMAND: usize = 200;
    let Recording { facts, replay, .. } = recording;
    let command = facts.command.as_deref().unwrap_or("the program");
    let about_metrics = if is_series {
        ", and `inuse_space` is all that was live at each moment, with no leak suppressed"
    } else {
        " (`peak_space`), and `inuse_space` is what it never freed"
    };
    builder.note(format!(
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
    }
    if facts.unmatched_frees > 0 {
        builder.warn(DumpWarning::FreesOfDeadBlocks(facts.unmatched_frees));
    }
    if replay.costs.is_empty() {
        builder.warn(DumpWarning::Empty(Tool::Heaptrack));
    }
    builder.push_optional_warning(facts.skipped.warning(PartOfFile::Records));
}
