//! Whole numbers, for the formats that take no others.

use crate::profile::{Profile, Sample, Unit};

/// A metric in a unit small enough for whole numbers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Whole<'a> {
    pub column: usize,
    pub scale: f64,
    /// What the numbers count.
    pub name: &'a str,
}

impl<'a> Whole<'a> {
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

/// Rounds samples so that the errors do not add up: neither the total nor any function's own sum
/// is off by a whole unit.
pub(super) struct Rounder<'a> {
    profile: &'a Profile,
    whole: Whole<'a>,
    /// For each function, the error that its next sample must make up for.
    carries: Vec<f64>,
}

impl<'a> Rounder<'a> {
    pub(super) fn new(profile: &'a Profile, whole: Whole<'a>) -> Self {
        let mut this = Self {
            profile,
            whole,
            carries: vec![0.0; profile.functions.len()],
        };
        for sample in profile.samples() {
            this.round(sample);
        }
        // Each function starts with the error that those before it leave.
        let mut carry = 0.0;
        for own in &mut this.carries {
            let sum = carry + std::mem::replace(own, carry);
            carry = sum - sum.round();
        }
        this
    }

    /// Takes each of the profile's samples once.
    pub(super) fn round(&mut self, sample: Sample<'_>) -> i64 {
        let value = sample.values[self.whole.column] * self.whole.scale;
        // Bytes and counts are whole already, and leave no error to make up for.
        if value as i64 as f64 == value {
            return value as i64;
        }
        let Some(function) = self.profile.functions_of(sample.stack).next() else {
            return value.round() as i64;
        };
        let carry = &mut self.carries[function.index()];
        let rounded = (value + *carry).round().clamp(value.floor(), value.ceil());
        *carry += value - rounded;
        rounded as i64
    }
}
