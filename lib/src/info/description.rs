//! What a file is and holds, and why a report of it would be empty.

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

#[cfg(feature = "leaks")]
use super::core;
use super::{binary, gmon};
use crate::address::Endian;
use crate::diagnostic::{Failure, LeakWarning};
use crate::files::Input;
use crate::format::gmon::Dialect;
use crate::format::{Format, not_a_profile};
use crate::gmon::Batch;
use crate::import::{Detail, Symbolizer};
use crate::locate::{Locator, Placement};
use crate::profile::{Metric, Number, Profile, Repeats, merge};
use crate::text::{counted, printable};
use crate::{Hint, Result, Warning};

/// What a file is and holds. It displays as text, and serializes to the documented JSON.
#[derive(Debug, Serialize)]
pub struct Description {
    path: String,
    format: &'static str,
    pub(super) summary: String,
    #[serde(flatten)]
    pub(super) facts: Facts,
    #[serde(skip)]
    pub(super) details: Vec<String>,
    #[serde(skip)]
    pub(super) warnings: Vec<Warning>,
    #[serde(skip)]
    pub(super) hint: Option<Hint>,
}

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
        histograms: Vec<gmon::HistogramFacts>,
        modules: Vec<Placement>,
        #[serde(skip_serializing_if = "Option::is_none")]
        candidates: Option<Vec<String>>,
    },
    Stacks {
        stacks: usize,
        total: BTreeMap<String, Number>,
        modules: Vec<ModuleFacts>,
    },
    Binary(binary::ImageFacts),
    #[cfg(feature = "leaks")]
    Core(core::CoreFacts),
    Other {},
}

#[derive(Debug, Serialize)]
pub(super) struct ModuleFacts {
    pub path: String,
}

impl Description {
    /// Describes a file of any known format. With binaries, it also says whether they fit.
    pub fn new(file: &Input, locator: &Locator) -> Result<Self> {
        locator.check(std::slice::from_ref(file))?;
        let mut batch = Batch::new(1);
        let mut description = Self::in_batch(file, locator, &mut batch)?;
        description
            .warnings
            .extend(batch.warnings(&locator.binaries));
        Ok(description)
    }

    /// Describes one of the files of a job, whose locations have been checked.
    pub(super) fn in_batch(file: &Input, locator: &Locator, batch: &mut Batch) -> Result<Self> {
        let path = file.path().display().to_string();
        let format = Format::detect(file.bytes()).ok_or_else(|| not_a_profile(file, None))?;
        let mut description = Self {
            path,
            format: format.name(),
            summary: format.to_string(),
            facts: Facts::Other {},
            details: Vec::new(),
            warnings: Vec::new(),
            hint: None,
        };
        match format {
            Format::Gmon => description.gmon(file, locator, batch)?,
            Format::Core => description.core(file),
            Format::Binary => description.binary(file, locator)?,
            _ => {
                let series = Symbolizer::new(locator, Detail::Functions).import(file)?;
                if let Some(all) = merge(series.into_iter().map(Ok), Repeats::Keep)? {
                    description.stacks(all);
                }
            }
        }
        Ok(description)
    }

    /// What is wrong with the file, or missing from it.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// What to do with the file next. It continues the last line of the text.
    pub fn hint(&self) -> Option<&Hint> {
        self.hint.as_ref()
    }

    fn binary(&mut self, file: &Input, locator: &Locator) -> Result<()> {
        let image = locator.binaries.parse(file.clone())?;
        let facts = binary::ImageFacts::of(&image);
        self.summary += &facts.summary();
        self.details = facts.details();
        self.warnings = image.warnings().to_vec();
        self.facts = Facts::Binary(facts);
        self.hint = Some(Hint::ListSymbols(file.path().to_owned()));
        Ok(())
    }

    /// That a core cannot be read, as one of another processor cannot, is an answer here.
    fn core(&mut self, file: &Input) {
        #[cfg(feature = "leaks")]
        match core::CoreFacts::of(file.bytes()) {
            Ok(facts) => {
                self.summary += &facts.summary();
                self.details = facts.details();
                self.warnings.extend(facts.warning());
                self.facts = Facts::Core(facts);
            }
            Err(error) => {
                return self.warnings.push(Warning::new(LeakWarning::UnreadableCore(
                    Failure::from(&error),
                )));
            }
        }
        self.hint = Some(Hint::ScanCore(file.path().to_owned()));
    }

    fn stacks(&mut self, mut profile: Profile) {
        let (stacks, totals) = (profile.samples().len(), profile.totals());
        self.summary += &format!(", {}", counted(stacks as u64, "stack"));
        self.details.append(&mut profile.notes);
        let totals = || profile.metrics.iter().zip(&totals);
        self.details.extend(
            totals()
                .map(|(Metric { name, unit }, &total)| format!("{name}: {}", unit.format(total))),
        );
        let paths: IndexSet<&str> = profile.modules.iter().map(|module| &*module.path).collect();
        self.details
            .extend(paths.iter().map(|path| format!("module {path}")));
        self.facts = Facts::Stacks {
            stacks,
            total: totals()
                .map(|(metric, &total)| (metric.name.clone(), Number(total)))
                .collect(),
            modules: profile
                .modules
                .iter()
                .map(|module| ModuleFacts {
                    path: module.path.to_string(),
                })
                .collect(),
        };
        self.warnings = profile.warnings.to_vec();
    }
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.path), printable(&self.summary))?;
        self.details
            .iter()
            .try_for_each(|line| write!(f, "\n{}", printable(line)))
    }
}
