//! What a file is and holds, and why a report of it would be empty.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;

use super::formats::not_a_profile;
use super::gmon;
use super::job::Detail;
use super::symbolizer::Symbolizer;
use crate::address::{Endian, RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::Format;
use crate::format::gmon::{Dialect, Histogram};
use crate::locate::gmon::Loaded;
use crate::locate::{Locator, Placement};
use crate::profile::{Metric, Number, Profile};
use crate::text::{counted, grouped, printable};
use crate::{ErrorKind, Hint, Result, Warning};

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
    },
    Stacks {
        stacks: usize,
        total: BTreeMap<String, Number>,
        modules: Vec<ModuleFacts>,
    },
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
            Format::Gmon => description.gmon(file, locator)?,
            Format::Core => description.hint = Some(Hint::ScanCore(file.path().to_owned())),
            Format::Binary => description.hint = Some(Hint::ListSymbols(file.path().to_owned())),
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

    fn gmon(&mut self, file: &Input, locator: &Locator) -> Result<()> {
        let mut loaded = Loaded::new(file, locator)?;
        let (mut image, mut modules) = (None, Vec::new());
        self.warnings.extend(locator.binaries.warnings());
        if locator.binaries.given().is_empty() {
            loaded.settle_counts(locator.target, None);
        } else {
            match loaded.place(locator) {
                Ok((found, placement)) => (image, modules) = (found, vec![placement]),
                Err(error) if error.kind() == ErrorKind::Mismatch => {
                    self.warnings.push(error.to_warning("mismatch"))
                }
                Err(error) if error.kind() == ErrorKind::Ambiguous => {
                    self.warnings.push(error.to_warning("ambiguous"))
                }
                Err(error) => return Err(error),
            }
        }
        let (gmon, samples) = (&loaded.gmon, loaded.gmon.samples());
        self.summary = loaded.summary(image.as_deref(), samples);
        self.details
            .extend(gmon.histograms.iter().take(10).map(describe_histogram));
        for placement in &modules {
            self.details
                .push(format!("shift {}: {}", placement.shift, placement.evidence));
            if placement.shift != Shift::ZERO {
                self.details.push("its addresses are not the binary's, so gprof would print an empty report until gmonfix rewrites it".to_owned());
            }
        }
        if locator.binaries.given().is_empty() {
            self.details
                .push("with no binary, it is unknown whether it is relocated".to_owned());
            self.hint = Some(Hint::CheckWithBinary);
        }
        let gaps = gmon::gaps(gmon, loaded.dialect, samples, image.as_deref());
        self.warnings.append(&mut loaded.warnings);
        self.warnings
            .extend(gaps.into_iter().map(|gap| gap.about(&self.path)));
        let histogram = |histogram: &Histogram<'_>| HistogramFacts {
            low: histogram.low,
            high: histogram.high,
            bins: histogram.bins(),
            rate: histogram.rate(),
        };
        self.facts = Facts::Gmon {
            dialect: loaded.dialect,
            bits: gmon.word.width.bits(),
            endian: gmon.word.endian,
            samples,
            arcs: gmon.arcs.len(),
            basic_blocks: gmon.blocks().count(),
            histograms: gmon.histograms.iter().map(histogram).collect(),
            modules,
        };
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
        self.details.extend(
            profile
                .modules
                .iter()
                .map(|module| format!("module {}", module.path)),
        );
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
        write!(f, "{}: {}", printable(&self.path), self.summary)?;
        self.details
            .iter()
            .try_for_each(|line| write!(f, "\n{}", printable(line)))
    }
}
