//! The range in which a figure is known to be.

use std::iter::Sum;
use std::ops::AddAssign;

use serde::{Serialize, Serializer};

use crate::profile::Number;

/// Sums that differ by no more than this share were only added up in another order.
pub(super) const ROUNDING: f64 = 1e-11;

/// The least and the most that a figure can be. They are equal if it was measured.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Bounds {
    /// The least.
    pub low: f64,
    /// The most.
    pub high: f64,
}

impl Bounds {
    pub(crate) fn exact(value: f64) -> Self {
        Self {
            low: value,
            high: value,
        }
    }

    /// Whether the two differ, so that the figure is only an estimate.
    pub fn is_estimate(self) -> bool {
        self.high - self.low > ROUNDING * self.high.abs()
    }

    /// The value within these bounds that is nearest to `estimate`.
    pub(super) fn nearest_to(self, estimate: f64) -> f64 {
        estimate.min(self.high).max(self.low)
    }

    /// The bounds of any part of the figure.
    pub(super) fn of_part(self) -> Self {
        Self { low: 0.0, ..self }
    }

    /// The bounds of the only one of `sides`, or else those of the first less the second. `None` if
    /// there is no side.
    pub(super) fn less_baseline(sides: impl Iterator<Item = Self>) -> Option<Self> {
        sides.reduce(|new, old| Self {
            low: new.low - old.high,
            high: new.high - old.low,
        })
    }
}

impl AddAssign for Bounds {
    fn add_assign(&mut self, other: Self) {
        self.low += other.low;
        self.high += other.high;
    }
}

impl Sum for Bounds {
    fn sum<Parts: Iterator<Item = Self>>(parts: Parts) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

impl Serialize for Bounds {
    /// Writes `low` and `high`, each as an integer if it is whole.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("low", Number(self.low)), ("high", Number(self.high))])
    }
}
