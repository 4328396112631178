//! What was found out about one file, whatever its kind.

use std::collections::BTreeMap;

use serde::Serialize;

use super::binary::ImageFacts;
use crate::address::{Endian, RuntimeAddress};
use crate::format::gmon::{Dialect, Histogram};
use crate::locate::Placement;
use crate::profile::Number;
use crate::{Hint, Warning};

/// What a description says of a file, for a person and for the JSON.
#[derive(Debug, Serialize)]
pub(super) struct Findings {
    /// What the file is, in a line.
    pub summary: String,
    #[serde(flatten)]
    pub facts: Facts,
    /// The further lines of the text.
    #[serde(skip)]
    pub details: Vec<String>,
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// What to do with the file next.
    #[serde(skip)]
    pub hint: Option<Hint>,
}

impl Findings {
    /// Findings that so far only say what kind of file it is.
    pub(super) fn new(summary: String) -> Self {
        Self {
            summary,
            facts: Facts::Other {},
            details: Vec::new(),
            warnings: Vec::new(),
            hint: None,
        }
    }
}

/// The fields of the JSON that depend on the kind of file.
#[derive(Debug, Serialize)]
#[serde(untagged)]
pub(super) enum Facts {
    Gmon {
        dialect: Dialect,
        bits: u32,
        endian: Endian,
        samples: u64,
        arcs: usize,
        basic_blocks: usize,
        histograms: Vec<HistogramFacts>,
        modules: Vec<Placement>,
        #[serde(skip_serializing_if = "Option::is_none")]
        candidates: Option<Vec<String>>,
    },
    Stacks {
        stacks: usize,
        total: BTreeMap<String, Number>,
        modules: Vec<ModuleFacts>,
    },
    Binary(ImageFacts),
    #[cfg(feature = "leaks")]
    Core {
        machine: &'static str,
        /// The kernel's name for the process.
        command: Option<String>,
        threads: usize,
        /// The bytes of memory that the file holds, if it is a core.
        #[serde(skip_serializing_if = "Option::is_none")]
        memory: Option<u64>,
        crash: Option<Box<crate::stacks::Crash>>,
        modules: Vec<ModuleFacts>,
    },
    Other {},
}

#[derive(Debug, Serialize)]
pub(super) struct ModuleFacts {
    pub path: String,
}

#[derive(Debug, Serialize)]
pub(super) struct HistogramFacts {
    low: RuntimeAddress,
    high: RuntimeAddress,
    bins: usize,
    rate: Option<u32>,
}

impl HistogramFacts {
    pub(super) fn of(histogram: &Histogram<'_>) -> Self {
        Self {
            low: histogram.low,
            high: histogram.high,
            bins: histogram.bins(),
            rate: histogram.rate(),
        }
    }
}
