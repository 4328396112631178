//! What a file is and holds, and why a report of it would be empty.

use std::fmt;

use indexmap::IndexSet;
use serde::Serialize;

use super::findings::{Facts, Findings, ModuleFacts};
use super::{binary, core, gmon};
use crate::files::Input;
use crate::format::{Format, not_a_profile};
use crate::gmon::Batch;
use crate::import::{Detail, Symbolizer};
use crate::locate::Locator;
use crate::profile::{Metric, Number, Profile, Repeats, merge};
use crate::text::{counted, printable};
use crate::{Hint, Result, Warning};

/// What a file is and holds. It displays as text, and serializes to the documented JSON.
#[derive(Debug, Serialize)]
pub struct Description {
    path: String,
    format: &'static str,
    #[serde(flatten)]
    findings: Findings,
}

impl Description {
    /// Describes a file of any known format. With binaries, it also says whether they fit.
    pub fn new(file: &Input, locator: &Locator) -> Result<Self> {
        locator.check(std::slice::from_ref(file))?;
        let mut batch = Batch::new(1);
        let mut description = Self::in_batch(file, locator, &mut batch)?;
        description
            .findings
            .warnings
            .extend(batch.warnings(&locator.binaries));
        Ok(description)
    }

    /// Detects the format of one of the files of a job, whose locations have been checked, and
    /// describes it as a gmon.out, a core, a binary or a file of stacks. An unknown format is an
    /// error.
    pub(super) fn in_batch(file: &Input, locator: &Locator, batch: &mut Batch) -> Result<Self> {
        let path = file.path().display().to_string();
        let format = Format::detect(file.bytes()).ok_or_else(|| not_a_profile(file, None))?;
        let mut findings = Findings::new(format.to_string());
        match format {
            Format::Gmon => gmon::describe(&mut findings, file, locator, batch)?,
            Format::Core => core::describe(&mut findings, file, &locator.binaries),
            Format::Minidump => core::describe_minidump(&mut findings, file, &locator.binaries)?,
            Format::Binary => describe_binary(&mut findings, file, locator)?,
            _ => {
                let series = Symbolizer::new(locator, Detail::Functions).import(file)?;
                if let Some(all) = merge(series.into_iter().map(Ok), Repeats::Keep)? {
                    describe_stacks(&mut findings, all);
                }
            }
        }
        Ok(Self {
            path,
            format: format.name(),
            findings,
        })
    }

    /// What is wrong with the file, or missing from it.
    pub fn warnings(&self) -> &[Warning] {
        &self.findings.warnings
    }

    /// What to do with the file next. It continues the last line of the text.
    pub fn hint(&self) -> Option<&Hint> {
        self.findings.hint.as_ref()
    }
}

impl fmt::Display for Description {
    /// Writes the path and the summary on one line, and then a line for each detail.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            printable(&self.path),
            printable(&self.findings.summary)
        )?;
        self.findings
            .details
            .iter()
            .try_for_each(|line| write!(f, "\n{}", printable(line)))
    }
}

/// Parses `file` as a binary, and fills `findings` with what it is, how well it can name addresses,
/// its warnings, and a hint to list its symbols.
fn describe_binary(findings: &mut Findings, file: &Input, locator: &Locator) -> Result<()> {
    let image = locator.binaries.parse(file.clone())?;
    let facts = binary::ImageFacts::of(&image);
    findings.summary += &facts.summary();
    findings.details = facts.details();
    findings.warnings = image.warnings().to_vec();
    findings.facts = Facts::Binary(facts);
    findings.hint = Some(Hint::ListSymbols(file.path().to_owned()));
    Ok(())
}

/// Fills `findings` with the number of stacks in `profile`, its notes, the total of each metric,
/// its modules and its warnings.
fn describe_stacks(findings: &mut Findings, mut profile: Profile) {
    let (stacks, totals) = (profile.samples().len(), profile.totals());
    findings.summary += &format!(", {}", counted(stacks as u64, "stack"));
    findings.details.append(&mut profile.file_notes);
    findings.details.append(&mut profile.notes);
    let totals = || profile.metrics.iter().zip(&totals);
    findings.details.extend(
        totals().map(|(Metric { name, unit }, &total)| format!("{name}: {}", unit.format(total))),
    );
    let paths: IndexSet<&str> = profile.modules.iter().map(|module| &*module.path).collect();
    findings
        .details
        .extend(paths.iter().map(|path| format!("module {path}")));
    findings.facts = Facts::Stacks {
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
    findings.warnings = profile.warnings.to_vec();
}
