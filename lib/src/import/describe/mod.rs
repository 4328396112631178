//! What a file is and holds, and why a report of it would be empty.

mod binary;
#[cfg(feature = "leaks")]
mod core;

use std::collections::BTreeMap;
use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use super::formats::not_a_profile;
use super::job::Detail;
use super::symbolizer::Symbolizer;
use crate::address::{Endian, RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::Format;
use crate::format::gmon::{Dialect, Histogram};
use crate::locate::gmon::{Batch, Run};
use crate::locate::{Locator, Placement};
use crate::profile::{Metric, Number, Profile};
use crate::text::{counted, grouped, listed, printable};
use crate::{ErrorKind, Hint, Result, Warning};

/// The text lists this many histograms; the JSON has them all.
const MOST_HISTOGRAMS: usize = 10;

/// What a file is and holds. It displays as text, and serializes to the documented JSON.
#[derive(Debug, Serialize)]
pub struct Description {
    path: String,
    format: &'static str,
    summary: String,
    #[serde(flatten)]
    facts: Facts,
    #[serde(skip)]
    details: Vec<String>,
    #[serde(skip)]
    warnings: Vec<Warning>,
    #[serde(skip)]
    hint: Option<Hint>,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Facts {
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
    Binary(binary::BinaryFacts),
    #[cfg(feature = "leaks")]
    Core(core::CoreFacts),
    Other {},
}

#[derive(Debug, Serialize)]
struct HistogramFacts {
    low: RuntimeAddress,
    high: RuntimeAddress,
    bins: usize,
    rate: Option<u32>,
}

#[derive(Debug, Serialize)]
struct ModuleFacts {
    path: String,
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
                description.stacks(Profile::merge(series)?);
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
        let facts = binary::BinaryFacts::of(&image);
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
            Err(error) => return self.warnings.push(error.to_warning("unreadable-core")),
        }
        self.hint = Some(Hint::ScanCore(file.path().to_owned()));
    }

    fn gmon(&mut self, file: &Input, locator: &Locator, batch: &mut Batch) -> Result<()> {
        let mut run = Run::read(file, locator)?;
        let histograms = run.file.gmon.histograms.iter();
        self.details.extend(
            histograms
                .clone()
                .take(MOST_HISTOGRAMS)
                .map(describe_histogram),
        );
        if let Some(more @ 1..) = histograms.len().checked_sub(MOST_HISTOGRAMS) {
            self.details
                .push(format!("and {}", counted(more as u64, "more histogram")));
        }
        let histograms = histograms.map(HistogramFacts::of).collect();
        let word = run.file.gmon.word;

        self.warnings.extend(locator.binaries.warnings());
        let mut candidates = None;
        if locator.binaries.given().is_empty() && !run.has_process_maps()? {
            let nearby = run.candidates(batch);
            self.describe_candidates(&nearby);
            candidates = Some(nearby);
            run.skip_locating()?;
        } else {
            self.locate(&mut run, batch)?;
        }
        self.summary = run.summary();
        self.warnings.extend(run.warnings());
        self.warnings.extend(run.warning_of_inlined_arcs());
        self.warnings.extend(run.reasons_for_empty_report(batch));
        self.facts = Facts::Gmon {
            dialect: run.file.dialect,
            bits: word.width.bits(),
            endian: word.endian,
            samples: run.samples(),
            arcs: run.file.gmon.arcs.len(),
            basic_blocks: run.file.gmon.blocks().count(),
            histograms,
            modules: run.placements,
            candidates,
        };
        Ok(())
    }

    fn describe_candidates(&mut self, paths: &[String]) {
        if !paths.is_empty() {
            self.details.push(format!(
                "of the binaries nearby, it fits {}",
                listed(paths, 8)
            ));
        }
        self.details
            .push("with no binary, it is unknown whether it is relocated".to_owned());
        self.hint = Some(Hint::CheckWithBinary);
    }

    /// Says where the modules of `run` were. That a binary does not fit is an answer here.
    fn locate(&mut self, run: &mut Run<'_, '_>, batch: &mut Batch) -> Result<()> {
        if let Err(error) = run.locate(batch) {
            let code = match error.kind() {
                ErrorKind::Mismatch => "mismatch",
                ErrorKind::Ambiguous => "ambiguous",
                _ => return Err(error),
            };
            self.warnings.push(error.to_warning(code));
            return run.skip_locating();
        }
        let placements = run.placements.iter();
        self.details
            .extend(placements.map(|at| format!("shift {}: {}", at.shift, at.evidence)));
        if run.placements.iter().any(|at| at.shift != Shift::ZERO) {
            self.details.push("its addresses are not the binary's, so gprof would print an empty report until gmonfix rewrites it".to_owned());
        }
        Ok(())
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
        self.warnings = profile.warnings;
    }
}

impl HistogramFacts {
    fn of(histogram: &Histogram<'_>) -> Self {
        Self {
            low: histogram.low,
            high: histogram.high,
            bins: histogram.bins(),
            rate: histogram.rate(),
        }
    }
}

fn describe_histogram(histogram: &Histogram<'_>) -> String {
    let rate = match (histogram.rate(), &*histogram.unit()) {
        (None, _) => "no stated rate".to_owned(),
        (Some(rate), "seconds") => format!("{rate} Hz"),
        (Some(rate), unit) => format!("counting {unit} at a rate of {rate}"),
    };
    let (bytes, bins) = (
        grouped(histogram.span()),
        counted(histogram.bins() as u64, "bin"),
    );
    format!(
        "histogram {}..{}: {bytes} bytes of code in {bins}, {rate}",
        histogram.low, histogram.high
    )
}

impl fmt::Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.path), printable(&self.summary))?;
        self.details
            .iter()
            .try_for_each(|line| write!(f, "\n{}", printable(line)))
    }
}
