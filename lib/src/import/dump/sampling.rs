//! Estimates a whole heap from the blocks that a profiler sampled.

use crate::format::heap::{Amount, Counts, Dump, Producer};

/// Scales the rows of one dump.
#[derive(Clone, Copy)]
pub(super) struct Estimator {
    /// The mean number of bytes between samples; `None` if every block was recorded.
    interval: Option<u64>,
    round: fn(f64) -> f64,
}

impl Estimator {
    /// Takes the dump's sampling interval, and rounds as the profiler's own tool does.
    pub(super) fn new(dump: &Dump) -> Self {
        Self {
            interval: dump.sample_interval(),
            // jemalloc rounds counts so that this scaling restores them. pprof truncates gperftools'.
            round: if dump.producer == Producer::Jemalloc {
                f64::round
            } else {
                f64::trunc
            },
        }
    }

    /// Scales the sampled amount `seen` up to an estimate of the true one, in whole numbers, by the mean size
    /// of its blocks. A block of `size` bytes is sampled with the probability `1 - exp(-size / interval)`. An
    /// amount that is empty or was not sampled stays as it is.
    pub(super) fn estimate(self, seen: Amount) -> Amount {
        let Some(interval) = self.interval.filter(|_| seen.objects > 0 && seen.bytes > 0) else {
            return seen;
        };
        let size = seen.bytes as f64 / seen.objects as f64;
        let scale = -1.0 / (-size / interval as f64).exp_m1();
        let scaled = |value: u64| (self.round)(value as f64 * scale) as u64;
        Amount {
            objects: scaled(seen.objects),
            bytes: scaled(seen.bytes),
        }
    }

    /// Estimates what is live and what was ever allocated.
    pub(super) fn estimate_both(self, seen: Counts) -> Counts {
        Counts {
            live: self.estimate(seen.live),
            allocated: self.estimate(seen.allocated),
        }
    }

    /// The most bytes by which the estimate is off because jemalloc rounded the count of objects.
    pub(super) fn rounding_error(self, seen: Amount) -> u64 {
        let one_more = Amount {
            objects: seen.objects.saturating_add(1),
            ..seen
        };
        self.estimate(one_more)
            .bytes
            .abs_diff(self.estimate(seen).bytes)
            .saturating_add(1)
    }
}
