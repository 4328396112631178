//! The scans of all processes of a command, as one answer.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{MAIN_SEPARATOR, PathBuf};

use serde::Serialize;
use serde_json::value::RawValue;

use super::conclusion::size_and_count;
use super::document::{GroupEntry, LeakDocument, LeakOptions, is_filtered};
use super::gate::judge_tally;
use super::json::write_answer;
use super::page::{FirstRows, LeakData, ProcessData, StackRow};
use super::text::{summary_table, write_groups};
use crate::diagnostic::{Facts, LeakWarning, Warnings};
use crate::export::html;
use crate::export::table::Table;
use crate::heap::Tally;
use crate::leak::{Group, Scan, Verdict, sum_groups};
use crate::profile::{Profile, Recording};
use crate::report::{Gate, Report};
use crate::text::{grouped, printable};
use crate::{Error, ErrorKind, Result, Warning};

/// Gathers the scans of a command's processes. It keeps their answers, and none of their memory.
#[derive(Debug)]
pub struct CommandScans {
    options: LeakOptions,
    processes: Vec<ScannedProcess>,
    groups: Vec<Group>,
    profiles: Vec<Profile>,
    warnings: Vec<Warning>,
}

/// What is kept of the [`LeakDocument`] of one process.
#[derive(Debug, Serialize)]
#[serde(transparent)]
struct ScannedProcess {
    json: Box<RawValue>,
    #[serde(skip)]
    facts: ProcessFacts,
}

#[derive(Debug)]
struct ProcessFacts {
    page: ProcessData,
    /// The file name of its executable.
    program: Option<String>,
    text: Vec<u8>,
    summary: BTreeMap<Verdict, Tally>,
    suppressed: Tally,
    /// Why it may have leaks that were not found.
    doubt: Option<String>,
}

/// The answer for a command: the sum of its processes, in which each block counts once.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct CommandDocument {
    /// A few sentences that say what is lost.
    pub conclusion: String,
    /// The blocks that have each verdict.
    pub summary: BTreeMap<Verdict, Tally>,
    /// The blocks that are suppressed, and so have no verdict.
    pub suppressed: Tally,
    /// The groups of all processes, the worst first.
    pub groups: Vec<Group>,
    /// Whether the command passes, if [`LeakOptions::fail_on`] asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// The report of the groups by function.
    #[serde(skip)]
    pub report: Report,
    /// What is missing, damaged or guessed. The text leaves these to the caller.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// Every file that was read to make the document, none of which an output may replace.
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    processes: Vec<ScannedProcess>,
    #[serde(skip)]
    may_hide_leaks: bool,
    #[serde(skip)]
    options: LeakOptions,
}

impl CommandScans {
    /// Starts with no process. The `options` may not ask why one block is alive.
    pub fn new(options: LeakOptions) -> Self {
        Self {
            options,
            processes: Vec::new(),
            groups: Vec::new(),
            profiles: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Adds the `scan` of one process.
    pub fn add(&mut self, scan: &Scan<'_>) -> Result<()> {
        let groups = if self.options.reachable {
            scan.groups_with_reachable()
        } else {
            scan.leaks()
        };
        // The report by function is of all processes together.
        let mut options = self.options.clone();
        options.report = crate::report::Options {
            top: options.report.top,
            advisor: options.report.advisor,
            ..Default::default()
        };
        let document = LeakDocument::new(scan, &groups, None, options)?;
        let process = ScannedProcess::of(&document, scan);
        self.processes
            .push(process.map_err(|error| Error::io("keep its answer", error))?);
        // A runner starts many of the system's tools, whose names matter only if they have lost blocks.
        let is_shown = !groups.list.is_empty();
        let warnings = document.warnings.into_iter();
        (self.warnings).extend(warnings.filter(|it| is_shown || it.code() != "nameless-module"));
        self.groups.extend(groups.list);
        let mut profile = groups.profile;
        profile.recording = Some(Recording::Named(String::new()));
        self.profiles.push(profile);
        Ok(())
    }

    /// Adds the processes up. The warnings of `unchecked` say which others have had no scan, and so the
    /// command cannot pass if there are any. It is an error if no process was scanned.
    pub fn finish(self, unchecked: &[Warning]) -> Result<CommandDocument> {
        if self.processes.is_empty() {
            let cause = unchecked
                .first()
                .map_or("no process was scanned".into(), Warning::to_string);
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let all = || self.processes.iter().map(|process| &process.facts);
        let summary =
            Verdict::ALL.map(|verdict| (verdict, all().map(|it| it.summary[&verdict]).sum()));
        let summary = BTreeMap::from(summary);
        let doubts = unchecked.iter().map(Warning::to_string);
        let doubt = doubts.chain(all().filter_map(|it| it.doubt.clone())).next();
        let report = Report::new(self.profiles, Vec::new(), self.options.report.clone())?;
        let of_report = if self.options.has_report() {
            report.warnings()
        } else {
            &[]
        };
        let others = unchecked.iter().chain(&self.warnings).chain(of_report);
        let others = others.filter(|it| unused_patterns(it).is_none()).cloned();
        let unused = unused_in_all(&self.warnings, self.processes.len());
        let warnings = Warnings::from_iter(others.chain(unused)).to_vec();
        let conclusion = match &self.processes[..] {
            [only] if unchecked.is_empty() => only.facts.page.conclusion.clone(),
            processes => {
                let doubt = all().find_map(|it| it.doubt.as_ref());
                let doubt = doubt.map(|it| format!(" Leaks may be hidden in {it}."));
                conclusion(processes, &summary, unchecked.is_empty()) + &doubt.unwrap_or_default()
            }
        };
        let gate = self
            .options
            .fail_on
            .map(|verdict| judge_tally(total_from(&summary, verdict), verdict, doubt.clone()));
        Ok(CommandDocument {
            conclusion,
            suppressed: all().map(|it| it.suppressed).sum(),
            summary,
            groups: sum_groups(self.groups),
            gate,
            inputs: report.inputs().to_vec(),
            report,
            warnings,
            processes: self.processes,
            may_hide_leaks: doubt.is_some(),
            options: self.options,
        })
    }
}

impl ScannedProcess {
    fn of(document: &LeakDocument<'_>, scan: &Scan<'_>) -> io::Result<Self> {
        let (mut json, mut text) = (Vec::new(), Vec::new());
        document.write_json(&mut json)?;
        document.write_text(&mut text)?;
        Ok(Self {
            json: serde_json::from_slice(&json)?,
            facts: ProcessFacts {
                page: ProcessData::of(document)?,
                program: scan.heap().process.program().map(str::to_owned),
                text,
                summary: document.summary.clone(),
                suppressed: document.suppressed,
                doubt: scan.check_whole().err().map(|error| error.to_string()),
            },
        })
    }
}

impl CommandDocument {
    /// Writes for a person the answer of the only process, or else the sum and a row for each process
    /// that has lost blocks. Lists, previews and the retained tree come in each process's own answer, after that.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let options = &self.options;
        if let [only] = &self.processes[..]
            && only.facts.page.conclusion == self.conclusion
            && !options.has_report()
        {
            return out.write_all(&only.facts.text);
        }
        writeln!(out, "{}", printable(&self.conclusion))?;
        summary_table(&self.summary, self.suppressed).write_paragraph(out)?;
        let groups = Vec::from_iter(self.groups.iter().map(|group| GroupEntry {
            group,
            preview: None,
        }));
        write_groups(out, &groups, options)?;
        if options.has_report() {
            writeln!(out)?;
            crate::export::text::write(&self.report, out)?;
        }
        let processes = self.processes.iter().map(|process| &process.facts);
        let mut losers = Vec::from_iter(processes.clone().filter(|it| it.page.lost.blocks > 0));
        losers.sort_by_key(|it| Reverse(it.page.lost.bytes));
        if !losers.is_empty() {
            let mut table = Table::new(["blocks", "bytes"], "lost in");
            for process in &losers {
                let Tally { blocks, bytes } = process.page.lost;
                table.row([blocks, bytes].map(grouped), &process.page.source);
            }
            table.write_paragraph(out)?;
            write_suppressions(out, &losers)?;
        }
        for process in
            processes.filter(|_| options.list_blocks || options.preview || options.retained)
        {
            writeln!(out, "\n{}:", printable(&process.page.source))?;
            out.write_all(&process.text)?;
        }
        Ok(())
    }

    /// Writes the document as JSON, with its warnings, the document of each process and, if the options ask
    /// for it, the report by function.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = self.options.has_report().then_some(&self.report);
        write_answer(out, self, report, &self.options.advised(&self.warnings))
    }

    /// Writes the document as one page that works offline, with a flame graph of the groups.
    pub fn write_html(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut processes = Vec::from_iter(self.processes.iter().map(|it| &it.facts.page));
        // The command's own process is usually the last to end.
        let source = processes.last().map_or("", |&process| &process.source);
        processes.sort_by_key(|process| Reverse(process.lost.bytes));
        let has_groups = !is_filtered(&self.options.report);
        let groups = self.groups.iter().map(|it| StackRow::new(it, &it.stack));
        let leaks = LeakData {
            source,
            program: None,
            conclusion: &self.conclusion,
            gate: self.gate.as_ref(),
            summary: &self.summary,
            suppressed: self.suppressed,
            may_hide_leaks: self.may_hide_leaks,
            groups: has_groups.then(|| FirstRows::new(groups)),
            retained: None,
            owner_growth: None,
            growth: None,
            processes: FirstRows::new(processes.into_iter()),
        };
        let warnings = self.options.advised(&self.warnings);
        html::write_with_leaks(&self.report, &warnings, Some(leaks), out)
    }
}

/// Writes the suppression for each program of `losers`, as a runner's own tools often are among them.
fn write_suppressions(out: &mut dyn Write, losers: &[&ProcessFacts]) -> io::Result<()> {
    writeln!(
        out,
        "\nTo leave out a program that is not yours, suppress it:"
    )?;
    let programs = BTreeSet::from_iter(losers.iter().filter_map(|it| it.program.as_deref()));
    programs
        .into_iter()
        .try_for_each(|program| writeln!(out, "leak:{MAIN_SEPARATOR}{}$", printable(program)))
}

/// The blocks of `summary` that have `verdict` or a worse one.
fn total_from(summary: &BTreeMap<Verdict, Tally>, verdict: Verdict) -> Tally {
    summary.range(verdict..).map(|it| *it.1).sum()
}

/// Says how much is lost in `processes`, and whether those `are_all`.
fn conclusion(
    processes: &[ScannedProcess],
    summary: &BTreeMap<Verdict, Tally>,
    are_all: bool,
) -> String {
    let scanned = match processes.len() {
        1 => "the one process that was scanned".to_owned(),
        count => format!("the {} processes that were scanned", grouped(count as u64)),
    };
    let others = if are_all { "" } else { " Others were not." };
    let losers = processes
        .iter()
        .filter(|it| it.facts.page.lost.blocks > 0)
        .count();
    match total_from(summary, Verdict::Indirect) {
        Tally { blocks: 0, .. } => format!("Nothing is definitely lost in {scanned}.{others}"),
        tally if processes.len() == 1 => {
            format!("{} is lost in {scanned}.{others}", size_and_count(tally))
        }
        tally => format!(
            "{} is lost, in {losers} of {scanned}.{others}",
            size_and_count(tally)
        ),
    }
}

/// The patterns of suppressions that `warning` says have matched nothing, if it is about that, and whether
/// there were stacks to match.
fn unused_patterns(warning: &Warning) -> Option<(&[String], bool)> {
    match warning.facts() {
        Facts::Leak(LeakWarning::UnusedSuppressions {
            patterns,
            has_stacks,
        }) => Some((patterns, *has_stacks)),
        _ => None,
    }
}

/// Warns of the patterns that `warnings` say have matched nothing, in each of so many `processes`.
fn unused_in_all(warnings: &[Warning], processes: usize) -> Option<Warning> {
    let (lists, with_stacks): (Vec<_>, Vec<_>) =
        warnings.iter().filter_map(unused_patterns).unzip();
    let mut patterns = lists.first().filter(|_| lists.len() == processes)?.to_vec();
    patterns.retain(|pattern| lists.iter().all(|list| list.contains(pattern)));
    (!patterns.is_empty()).then(|| {
        Warning::new(LeakWarning::UnusedSuppressions {
            patterns,
            has_stacks: with_stacks.contains(&true),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unused_pattern_is_put_down_to_missing_stacks_only_if_no_process_had_any() {
        let blames_stacks = |with_stacks: [bool; 2]| {
            let warnings = with_stacks.map(|has_stacks| {
                Warning::new(LeakWarning::UnusedSuppressions {
                    patterns: vec!["parse".into()],
                    has_stacks,
                })
            });
            let words = unused_in_all(&warnings, 2).unwrap().to_string();
            words.contains("no allocation stacks")
        };
        assert_eq!(
            [[false, false], [false, true]].map(blames_stacks),
            [true, false]
        );
    }
}
