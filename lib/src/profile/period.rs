//! Finds how much one sample weighs in a profile that has weights and no count of its samples.
//!
//! The scripts that fold perf's stacks add up periods, so 100 samples may read as 1,010,101,000.

use foldhash::HashSet;

use super::{Profile, Unit};

/// A few counts have a smaller divisor in common by chance too often.
const LEAST_PERIOD_OF_FEW: u64 = 1000;
/// So many different counts have no divisor in common by chance.
const MANY_WEIGHTS: usize = 20;
/// No profiler takes so many samples of a typical stack.
const LEAST_WEIGHT: u64 = 100_000;

/// Infers and sets what one sample weighs in each of `sides`, which are a profile and perhaps its
/// baseline. That is the divisor that the values share, or else an estimate if they are very large.
/// Only a profile whose one metric may be a sum of periods gets one.
pub(crate) fn find_periods(sides: &mut [&mut Profile]) {
    let weights = Vec::from_iter(sides.iter().map(|side| weights_of(side)));
    // The few weights of one side often share a multiple of the period.
    let shared = fixed_period(&weights.concat());
    for (side, weights) in sides.iter_mut().zip(weights) {
        if !weights.is_empty() {
            let period = shared.or_else(|| fixed_period(&weights));
            side.period = period
                .or_else(|| varying_period(weights))
                .map(|it| it as f64);
        }
    }
}

/// The values of `profile` that are not zero, if they are whole and may be sums of periods.
fn weights_of(profile: &Profile) -> Vec<u64> {
    let may_be_periods = matches!(&profile.metrics[..],
        [only] if only.name == "samples" || only.unit == Unit::Nanoseconds);
    let values = profile.samples().map(|sample| sample.values[0].abs());
    if !may_be_periods || values.clone().any(|value| value.fract() != 0.0) {
        return Vec::new();
    }
    let weights = values.map(|value| value as u64);
    weights.filter(|&weight| weight > 0).collect()
}

/// The period of a timer, which is the greatest common divisor of `weights`. `None` if that is 1, or if
/// it is so small and the distinct weights so few that it may be chance.
fn fixed_period(weights: &[u64]) -> Option<u64> {
    let divisor = weights.iter().copied().reduce(greatest_common_divisor)?;
    let distinct = HashSet::from_iter(weights).len();
    // A number that is alone divides itself, which shows nothing.
    let is_evident = distinct > 1 && (divisor >= LEAST_PERIOD_OF_FEW || distinct >= MANY_WEIGHTS);
    (is_evident && divisor > 1).then_some(divisor)
}

/// Estimates a period that the profiler kept adjusting, as perf does for cycles, as the lower quartile
/// of the large `weights`: many stacks are seen only once. `None` if the median is below
/// `LEAST_WEIGHT`, as counts of samples are.
fn varying_period(mut weights: Vec<u64>) -> Option<u64> {
    weights.sort_unstable();
    if weights[weights.len() / 2] < LEAST_WEIGHT {
        return None;
    }
    // perf starts with tiny periods, until it has found the one for its frequency.
    weights.retain(|&weight| weight >= LEAST_WEIGHT);
    Some(weights[weights.len() / 4])
}

fn greatest_common_divisor(mut one: u64, mut other: u64) -> u64 {
    while other > 0 {
        (one, other) = (other, one % other);
    }
    one
}
