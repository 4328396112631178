//! Samples by stack, from folded stacks and from the text of `perf script`.

use crate::Result;
use crate::diagnostic::{Cut, DumpWarning, PartOfFile, Tool};
use crate::files::text;
use crate::format::folded;
use crate::format::perf_script::{self, PerfScript};
use crate::format::stacks::RawStacks;
use crate::import::job::Job;
use crate::locate::Resolver;
use crate::profile::{Builder, Labels, LabelsId, Metric, Profile, Unit};
use crate::symbolize::{Detail, StackStart};
use crate::text::listed;

const MAX_LISTED_EVENTS: usize = 8;
const HOW_TO_GET_LINES: &str = "the frames that perf has named have no source lines; to get those, \
    use `perf script -F +srcline` or, which is faster, `perf script -F comm,tid,time,period,event,ip,dso`";

/// Makes one profile of a file of folded stacks, whose counts are taken as samples. Addresses among its
/// frames are named, and a last line that was cut gets a warning.
pub(crate) fn read_folded(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut builder = job.builder(vec![Metric::new("samples", Unit::Count)], 0);
    let folded = text::parse(job.file, &mut builder.warnings, folded::parse)?;
    warn_of_cut(&mut builder, folded.cut_at);
    builder.push_optional_warning(folded.skipped.warning(PartOfFile::Samples));
    let stacks = job.name_unmapped_stacks(&mut builder, folded.stacks, StackStart::Anywhere)?;
    for (stack, count) in stacks.into_iter().zip(folded.counts) {
        builder.add_sample_of(stack, &[count], LabelsId::NONE);
    }
    Ok(vec![job.finish(builder)])
}

/// Makes one profile of the text that `perf script` printed.
pub(crate) fn read_perf_script(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut warnings = Vec::new();
    let script = text::parse_lines(job.file, &mut warnings, perf_script::parse)?;
    let mut profile = profile_of_script(job, script)?;
    profile.warnings.extend(warnings);
    Ok(vec![profile])
}

/// Names the stacks of `script`, and makes samples labelled by thread. There is a metric for each event
/// if there are several, or if they have periods. Warns of a cut and of skipped lines.
fn profile_of_script(job: Job<'_>, script: PerfScript) -> Result<Profile> {
    // `samples` comes first, and then a metric for each event, unless that would say the same.
    let mut metrics = vec![Metric::new("samples", Unit::Count)];
    let has_event_metrics = script.has_periods || script.events.len() > 1;
    if has_event_metrics {
        for event in &script.events {
            metrics.push(metric_of_event(event, script.has_periods, &metrics));
        }
    }
    let default_metric = usize::from(has_event_metrics);
    let mut builder = job.builder(metrics, default_metric);
    if script.events.len() > 1 {
        let events = listed(&script.events, MAX_LISTED_EVENTS);
        builder.note(format!(
            "each event has its own metric, and `samples` is of all: {events}"
        ));
    }
    warn_of_cut(&mut builder, script.cut_at);
    builder.push_optional_warning(script.skipped.warning(PartOfFile::Samples));

    let frames = script.stacks.frames();
    if job.detail == Detail::Lines
        && frames.iter().any(|frame| frame.function.is_some())
        && frames.iter().all(|frame| frame.line.is_none())
    {
        builder.note(HOW_TO_GET_LINES.to_owned());
    }

    let resolver = job.resolver(Vec::new())?;
    let stacks = with_callers_as_unwound(script.stacks, &resolver);
    let stacks = job.name_stacks(&mut builder, resolver, stacks, StackStart::Anywhere)?;
    let threads = script.threads.iter();
    let labels = Vec::from_iter(
        threads.map(|it| builder.labels(Labels::default().with(Labels::THREAD, &**it))),
    );
    let mut values = vec![0.0; builder.metrics.len()];
    for (kind, sum) in script.sums {
        values.fill(0.0);
        values[0] = sum.samples as f64;
        if has_event_metrics {
            let metric = 1 + kind.event;
            values[metric] = sum.period as f64;
            if builder.metrics[metric].unit == Unit::Seconds {
                values[metric] /= Unit::NANOSECONDS_PER_SECOND;
            }
        }
        builder.add_sample_of(stacks[kind.stack], &values, labels[kind.thread]);
    }
    builder.explain_empty_stacks(Tool::Perf);
    Ok(job.finish(builder))
}

/// Returns `stacks` with the kind of address that the binaries bear out. perf prints return addresses if it
/// followed frame pointers, and the byte before each if it unwound by DWARF, and does not say which.
fn with_callers_as_unwound(stacks: RawStacks, resolver: &Resolver) -> RawStacks {
    let unplaced_callers = |stacks: &RawStacks| {
        let mut resolver = resolver.clone();
        resolver.add_frames(stacks.frames());
        let callers = stacks.frames().iter().filter(|frame| {
            frame.function.is_none() && frame.code.is_some_and(|code| code.kind.is_at_call())
        });
        let places = callers.map(|frame| resolver.place_in(resolver.module_of(frame), frame));
        places.filter(|place| place.in_binary().is_none()).count()
    };
    let after_calls = unplaced_callers(&stacks);
    if after_calls == 0 {
        return stacks;
    }
    let mut in_calls = stacks.clone();
    // The kernel unwinds its own part of a stack.
    in_calls.mark_in_call(|address| address.0.cast_signed() >= 0);
    if unplaced_callers(&in_calls) < after_calls {
        in_calls
    } else {
        stacks
    }
}

/// The metric that counts `event`. The first clock with periods is `seconds`, and a later one is in
/// nanoseconds. An empty name, or one that an `earlier` metric has, becomes `eventN`.
fn metric_of_event(event: &str, has_periods: bool, earlier: &[Metric]) -> Metric {
    // The periods of the kernel's two timers are nanoseconds.
    let is_clock =
        has_periods && (event.starts_with("cpu-clock") || event.starts_with("task-clock"));
    let seconds = Metric::new("seconds", Unit::Seconds);
    if is_clock && !earlier.contains(&seconds) {
        return seconds;
    }
    let unit = if is_clock {
        Unit::Nanoseconds
    } else {
        Unit::Count
    };
    let is_taken = earlier.iter().any(|it| it.name.eq_ignore_ascii_case(event));
    if event.is_empty() || is_taken {
        return Metric::new(format!("event{}", earlier.len()), unit);
    }
    Metric::new(event, unit)
}

fn warn_of_cut(builder: &mut Builder, line: Option<usize>) {
    if let Some(line) = line {
        builder.warn(DumpWarning::CutShort(Cut::InSampleLine(line)));
    }
}
