//! Whole numbers, for the formats that take no others.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::FixedState;
use indexmap::IndexMap;

use crate::profile::{FrameId, FunctionId, Profile, Sample, Unit};

/// A metric in a unit small enough for whole numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct WholeMetric<'a> {
    pub column: usize,
    pub scale: f64,
    /// What the numbers count.
    pub name: &'a str,
}

impl<'a> WholeMetric<'a> {
    /// The metric in `column`, which is in seconds.
    pub(super) fn milliseconds(column: usize) -> Self {
        Self {
            column,
            scale: 1e3,
            name: "milliseconds",
        }
    }

    /// The metric in `column`. Seconds are scaled to microseconds, and other units are kept.
    pub(super) fn new(profile: &'a Profile, column: usize) -> Self {
        let metric = &profile.metrics()[column];
        let (scale, name) = match metric.unit {
            Unit::Seconds => (1e6, "microseconds"),
            _ => (1.0, &*metric.name),
        };
        Self {
            column,
            scale,
            name,
        }
    }
}

/// Rounds samples so that the errors do not add up: neither the total, nor any function's own sum,
/// nor the sum of any stack of functions is off by a whole unit.
pub(super) struct Rounder<'a> {
    profile: &'a Profile,
    whole: WholeMetric<'a>,
    /// For each stack of functions, the error that its next sample must make up for.
    carries: IndexMap<StackKey, f64, FixedState>,
}

/// A stack's innermost function, and a hash of all its functions.
type StackKey = (FunctionId, u64);

impl<'a> Rounder<'a> {
    /// Prepares to round the samples of `profile` so that their rounding errors cancel out.
    pub(super) fn new(profile: &'a Profile, whole: WholeMetric<'a>) -> Self {
        let mut this = Self {
            profile,
            whole,
            carries: IndexMap::default(),
        };
        for sample in profile.samples() {
            this.round(sample);
        }
        // Each stack starts with the error that those before it leave. The hash orders the stacks
        // of one function, so that no caller wins every tie.
        this.carries.sort_unstable_keys();
        let mut carry = 0.0;
        for own in this.carries.values_mut() {
            let sum = carry + std::mem::replace(own, carry);
            carry = sum - sum.round();
        }
        this
    }

    /// The value of `sample` as a whole number, whose rounding error is carried to the next sample of
    /// the same stack. Each of the profile's samples must be given once.
    pub(super) fn round(&mut self, sample: Sample<'_>) -> i64 {
        let value = sample.values[self.whole.column] * self.whole.scale;
        // Bytes and counts are whole already, and leave no error to make up for.
        if value as i64 as f64 == value {
            return value as i64;
        }
        let Some(key) = self.key_of(sample.stack) else {
            return value.round() as i64;
        };
        let carry = self.carries.entry(key).or_default();
        let rounded = (value + *carry).round().clamp(value.floor(), value.ceil());
        *carry += value - rounded;
        rounded as i64
    }

    /// What a stack's rounding error is kept under: its innermost function, and a hash of all its
    /// functions. `None` for an empty stack.
    fn key_of(&self, stack: &[FrameId]) -> Option<StackKey> {
        let innermost = self.profile.functions_of(stack).next()?;
        let mut hasher = FixedState::default().build_hasher();
        for function in self.profile.functions_of(stack) {
            function.hash(&mut hasher);
        }
        Some((innermost, hasher.finish()))
    }
}
