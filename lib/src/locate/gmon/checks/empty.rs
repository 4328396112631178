//! Why a report would have no times, no calls or no names. A cause is stated only where the file
//! or the binary shows it; otherwise the possible ones are listed.

use crate::Warning;
use crate::address::StaticAddress;
use crate::format::gmon::{Gmon, USUAL_RATE};
use crate::image::Image;
use crate::locate::gmon::binary::BinaryFacts;
use crate::locate::gmon::producer::{self, ArcKind, Producer, ThreadSupport};
use crate::text::counted;

/// So many calls take about one tick, at some nanoseconds each.
const CALLS_IN_A_TICK: u64 = 1_000_000;
/// So many calls cannot all fall between ticks.
const CALLS_IN_MANY_TICKS: u64 = 30 * CALLS_IN_A_TICK;

/// The warning for a file that has no samples.
pub(crate) fn no_samples(
    gmon: &Gmon<'_>,
    producer: &Producer,
    binary: Option<&BinaryFacts>,
) -> Warning {
    // Without a binary that shows the system, the high halves of counts may be Win64's garbage.
    let may_be_garbage = binary.is_none_or(|binary| binary.image.is_listing());
    let calls = if may_be_garbage {
        gmon.arcs
            .iter()
            .map(|arc| arc.count & u64::from(u32::MAX))
            .sum()
    } else {
        gmon.calls()
    };
    let mut cause = if gmon.histograms.is_empty() {
        "it has no histogram".to_owned()
    } else if *producer == producer::RECORDER && calls < CALLS_IN_MANY_TICKS {
        "the process used less processor time than one tick".to_owned()
    } else if calls < CALLS_IN_A_TICK {
        "the run was shorter than one tick, or its time went to another module, another thread or the kernel".to_owned()
    } else if calls < CALLS_IN_MANY_TICKS {
        "the few ticks of the run fell in other modules, or the timer never fired".to_owned()
    } else {
        format!(
            "{} take many ticks, so the timer never fired for this code, as on WSL 1 and some boards",
            counted(calls, "call")
        )
    };
    if producer.child_repeats_parent && binary.is_some_and(|binary| binary.can_fork) {
        cause += "; a forked child also has no timer";
    }
    if producer.threads == ThreadSupport::SamplesOneThread && calls >= CALLS_IN_A_TICK {
        cause += "; only the first thread is sampled";
    }
    Warning::new(
        "no-samples",
        format!("it has no samples, so no times: {cause}"),
    )
}

/// Warns of a histogram that does not say how often it was sampled.
pub(crate) fn assumed_rate(gmon: &Gmon<'_>) -> Option<Warning> {
    let mut histograms = gmon.histograms.iter();
    let message = format!("it states no sampling rate; times assume {USUAL_RATE} Hz");
    histograms
        .any(|histogram| histogram.rate().is_none())
        .then(|| Warning::new("rate-assumed", message))
}

/// The warning for a file that has no arcs.
pub(crate) fn no_calls(producer: &Producer, binary: Option<&BinaryFacts>) -> Warning {
    let cause = match (producer.arcs, producer.name) {
        (ArcKind::Plt, _) => "LD_PROFILE counts only calls through the PLT".to_owned(),
        (ArcKind::None, _) if *producer == producer::OPENOCD => {
            "a debug probe such as OpenOCD only samples, and records no calls".to_owned()
        }
        (ArcKind::None | ArcKind::Sampled, Some(name)) => {
            format!("{name} only samples, and records no calls")
        }
        (ArcKind::None | ArcKind::Sampled, None) => {
            "the binary has no profiling runtime, and a probe that samples it records no calls"
                .to_owned()
        }
        (ArcKind::Hook, _) => why_the_hook_counted_nothing(binary).to_owned(),
    };
    Warning::new(
        "no-calls",
        format!("it has no arcs, so no call counts: {cause}"),
    )
}

fn why_the_hook_counted_nothing(binary: Option<&BinaryFacts>) -> &'static str {
    match binary {
        Some(binary) if binary.has_hook => {
            "the code was compiled with -pg, but no profiled function called another; the optimizer may have inlined them"
        }
        // A listing may be partial, but one that has the runtime would have the hook.
        Some(binary) if binary.has_monstartup => {
            "the code was linked with -pg but not compiled with it"
        }
        _ => {
            "either no profiled function called another, or the code was linked with -pg but not compiled with it, or the profiler only samples"
        }
    }
}

/// Warns if `image` has lost names. One that has a symbol table and merely no static function is
/// complete, as long as a symbol's stated size covers each of the `addresses` that ran.
pub(crate) fn stripped_warning(
    image: &Image,
    mut addresses: impl Iterator<Item = StaticAddress>,
) -> Option<Warning> {
    if !image.is_stripped() || image.is_listing() {
        return None;
    }
    let has_size = |function| image.symbol_of(function).size().is_some();
    let is_named = |address| image.function_at(address).is_some_and(has_size);
    if image.has_symbol_table() && addresses.all(|at| image.code_at(at).is_none() || is_named(at)) {
        return None;
    }
    let effect = match image.functions().first() {
        None => "no function has a name",
        Some(first) if !has_size(first) && image.unwind_ranges().is_empty() => {
            "a static function counts toward the export before it"
        }
        Some(_) => "static functions have no names",
    };
    let message = format!("{} is stripped, so {effect}", image.name());
    Some(Warning::new("stripped", message).with_hint(image.debug_file_hint()))
}
