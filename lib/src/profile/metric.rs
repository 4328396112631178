use std::fmt;

use crate::text::grouped;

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
        self.format_beside(value, value.abs())
    }

    /// A value in the unit that suits `largest`, the largest size in its column.
    pub(crate) fn format_beside(&self, value: f64, largest: f64) -> String {
        let size = value.abs();
        let whole = || grouped(size.round() as u64);
        let text = match self {
            Self::Bytes if largest >= 10.0 * GIB => format!("{:.1} GiB", size / GIB),
            Self::Bytes if largest >= 10.0 * MIB => format!("{:.1} MiB", size / MIB),
            Self::Bytes => format!("{} B", whole()),
            Self::Seconds => format!("{size:.3} s"),
            Self::Nanoseconds => format!("{:.3} s", size / 1e9),
            _ if size < 1000.0 && (size - size.round()).abs() >= 0.005 => format!("{size:.2}"),
            _ => whole(),
        };
        if value < 0.0 {
            format!("-{text}")
        } else {
            text
        }
    }
}

const MIB: f64 = (1 << 20) as f64;
const GIB: f64 = (1 << 30) as f64;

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
