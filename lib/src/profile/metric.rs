//! What samples measure, and how their values are written.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::text::{grouped, size_in_column, with_sign};

/// One thing that samples measure.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metric {
    /// Such as `samples`, `seconds`, `inuse_space` or `alloc_objects`.
    pub name: String,
    /// What its values count.
    pub unit: Unit,
}

/// What a metric's values count.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Unit {
    /// Things, such as samples or blocks.
    Count,
    /// Bytes.
    Bytes,
    /// Seconds.
    Seconds,
    /// Nanoseconds.
    Nanoseconds,
    /// A unit that a file named itself.
    Other(String),
}

impl Metric {
    /// A metric with this name, whose values are in `unit`.
    pub fn new(name: impl Into<String>, unit: Unit) -> Self {
        Self {
            name: name.into(),
            unit,
        }
    }
}

impl Unit {
    pub(crate) const NANOSECONDS_PER_SECOND: f64 = 1e9;

    /// The inverse of `to_string`.
    pub(crate) fn named(name: &str) -> Self {
        let known = [Self::Count, Self::Bytes, Self::Seconds, Self::Nanoseconds];
        known
            .into_iter()
            .find(|unit| unit.to_string() == name)
            .unwrap_or_else(|| Self::Other(name.to_owned()))
    }

    /// A value as a table shows it: `0.17 s`, `409,600 B`, `1.5 GiB`, `3,550`.
    pub fn format(&self, value: f64) -> String {
        self.format_in_column(value, value.abs())
    }

    /// Formats `value` with its unit. Bytes get the multiple that suits `largest`, the largest size
    /// in their column, and times are in seconds, or in milliseconds if that is under 0.01 s. Other values
    /// are rounded to whole numbers, but fractions below 1,000 keep two decimals.
    pub(crate) fn format_in_column(&self, value: f64, largest: f64) -> String {
        let size = value.abs();
        let text = match self {
            Self::Bytes => size_in_column(size, largest),
            Self::Seconds => time_in_column(size, largest),
            Self::Nanoseconds => time_in_column(size / 1e9, largest / 1e9),
            _ if size < 1000.0 && (size - size.round()).abs() >= 0.005 => format!("{size:.2}"),
            _ => grouped(size.round() as u64),
        };
        if value < 0.0 {
            with_sign('-', text)
        } else {
            text
        }
    }
}

/// Formats `seconds` in the unit that suits the `largest` time of their column.
fn time_in_column(seconds: f64, largest: f64) -> String {
    /// Just under one tick of the usual timer, whose figures need no finer unit.
    const LEAST_IN_SECONDS: f64 = 0.0099;
    if largest > 0.0 && largest < LEAST_IN_SECONDS {
        format!("{:.3} ms", seconds * 1e3)
    } else {
        format!("{seconds:.3} s")
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Count => "count",
            Self::Bytes => "bytes",
            Self::Seconds => "seconds",
            Self::Nanoseconds => "nanoseconds",
            Self::Other(name) => name,
        })
    }
}

/// A value that is written as an integer where it is one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Number(pub f64);

impl Number {
    /// The value as an integer, if it is one.
    fn whole(self) -> Option<i64> {
        let whole = self.0 as i64;
        (whole as f64 == self.0).then_some(whole)
    }
}

impl Serialize for Number {
    /// Writes the value as an integer if it is whole, and otherwise as a float.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.whole() {
            Some(whole) => serializer.serialize_i64(whole),
            None => serializer.serialize_f64(self.0),
        }
    }
}

impl fmt::Display for Number {
    /// Writes the value as an integer if it is whole, and otherwise as a float.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.whole() {
            Some(whole) => whole.fmt(f),
            None => self.0.fmt(f),
        }
    }
}

/// A row of values, written as a map from the names of their metrics.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Values<'a>(pub &'a [Metric], pub &'a [f64]);

impl Serialize for Values<'_> {
    /// Writes a map from each metric's name to its value, which is an integer if it is whole.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(
            self.0
                .iter()
                .zip(self.1)
                .map(|(metric, &value)| (&metric.name, Number(value))),
        )
    }
}
