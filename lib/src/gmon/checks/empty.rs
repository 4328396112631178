//! Why a report would have no times, no calls or no names. A cause is stated only where the file
//! or the binary shows it; otherwise the possible ones are listed.

use crate::Warning;
use crate::address::StaticAddress;
use crate::diagnostic::{BinaryWarning, GmonWarning, LostNames, WhyNoCalls, WhyNoSamples};
use crate::format::gmon::{Gmon, USUAL_RATE};
use crate::gmon::binary::BinaryFacts;
use crate::gmon::producer::{self, ArcKind, Producer, ThreadSupport};
use crate::image::Image;

/// So many calls take about one tick, at some nanoseconds each.
const CALLS_IN_A_TICK: u64 = 1_000_000;
/// So many calls cannot all fall between ticks.
const CALLS_IN_MANY_TICKS: u64 = 30 * CALLS_IN_A_TICK;

/// The warning for a file that has no samples. It infers the cause from the number of calls, and says
/// whether a fork or an unsampled thread may be to blame.
pub(crate) fn no_samples_warning(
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
    let cause = if gmon.histograms.is_empty() {
        WhyNoSamples::NoHistogram
    } else if *producer == producer::RECORDER && calls < CALLS_IN_MANY_TICKS {
        WhyNoSamples::LessThanATick
    } else if calls < CALLS_IN_A_TICK {
        WhyNoSamples::ShortRun
    } else if calls < CALLS_IN_MANY_TICKS {
        WhyNoSamples::FewTicks
    } else {
        WhyNoSamples::NoTimer { calls }
    };
    Warning::new(GmonWarning::NoSamples {
        cause,
        may_be_forked_child: producer.child_repeats_parent
            && binary.is_some_and(|binary| binary.can_fork),
        samples_one_thread: producer.threads == ThreadSupport::SamplesOneThread
            && calls >= CALLS_IN_A_TICK,
    })
}

/// Warns of a histogram that does not say how often it was sampled.
pub(crate) fn assumed_rate_warning(gmon: &Gmon<'_>) -> Option<Warning> {
    let mut histograms = gmon.histograms.iter();
    histograms
        .any(|histogram| histogram.rate().is_none())
        .then(|| Warning::new(GmonWarning::RateAssumed { rate: USUAL_RATE }))
}

/// The warning for a file that has no arcs, with the cause as far as the producer and the binary show
/// it.
pub(crate) fn no_calls_warning(producer: &Producer, binary: Option<&BinaryFacts>) -> Warning {
    let cause = match (producer.arcs, producer.name) {
        (ArcKind::Plt, _) => WhyNoCalls::OnlyThroughPlt,
        (ArcKind::None, _) if *producer == producer::OPENOCD => WhyNoCalls::DebugProbe,
        (ArcKind::None | ArcKind::Sampled, Some(name)) => WhyNoCalls::OnlySamples(name),
        (ArcKind::None | ArcKind::Sampled, None) => WhyNoCalls::NoRuntime,
        (ArcKind::Hook, _) => match binary {
            Some(binary) if binary.has_hook => WhyNoCalls::NoProfiledCall,
            // A listing may be partial, but one that has the runtime would have the hook.
            Some(binary) if binary.has_monstartup => WhyNoCalls::NotCompiledWithPg,
            _ => WhyNoCalls::Unknown,
        },
    };
    Warning::new(GmonWarning::NoCalls(cause))
}

/// Warns if `image` is stripped, and says whether it lost all names or those of static functions.
/// There is no warning for a listing, or if it has a symbol table and a symbol's stated size covers
/// each of the `addresses` that ran in its code.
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
    let loss = match image.functions().first() {
        None => LostNames::All,
        Some(first) if !has_size(first) && image.unwind_ranges().is_empty() => {
            LostNames::StaticsAndBounds
        }
        Some(_) => LostNames::Statics,
    };
    Some(Warning::new(BinaryWarning::Stripped {
        binary: image.name().to_string(),
        loss,
        debug_file: image.debug_file_hint(),
    }))
}
