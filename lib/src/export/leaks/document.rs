//! All that a scan has to say, as data.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::conclusion::conclusion;
use super::gate::judge;
use super::heading::Heading;
use super::preview::Preview;
use crate::address::RuntimeAddress;
use crate::diagnostic::{BinaryWarning, Warnings, WhyNoLines};
use crate::heap::Tally;
use crate::leak::{
    Chain, Coverage, Group, Groups, Growth, MemoryUse, OtherMemory, Owner, OwnerGrowth, Retained,
    Scan, Verdict,
};
use crate::report::{Gate, Options, Report, Sort};
use crate::{Result, Warning};

/// The number of links that are described at each end of a chain that is abridged. The text shows
/// fewer, but the type of a block, and so the name of its field, follows from all that come before.
const DESCRIBED_LINKS_AT_EACH_END: usize = 5000;

/// What a [`LeakDocument`] has only on request.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LeakOptions {
    /// Whether to list every block that is not reachable.
    pub list_blocks: bool,
    /// Whether to show the groups of reachable blocks too.
    pub reachable: bool,
    /// Whether to show the first bytes of a block of each group, which may be secret.
    pub preview: bool,
    /// An address whose block is to be explained. The text then has only that explanation.
    pub why: Option<RuntimeAddress>,
    /// Whether to leave out the middle of that explanation, if it goes through thousands of blocks.
    /// The text shows only its ends anyway.
    pub abridge_why: bool,
    /// Whether to find what each owner keeps alive, down through the blocks below it.
    pub retained: bool,
    /// The verdict at which, or at a worse one, a block fails the document's [`gate`](LeakDocument::gate).
    pub fail_on: Option<Verdict>,
    /// The number of rows and the wording of hints. An option that chooses, orders, groups or details
    /// functions also adds a report of the groups by function.
    pub report: Options,
}

/// The answer of a leak scan, as data that can be written as text or as JSON.
///
/// ```
/// use gmonfix::export::leaks::{LeakDocument, LeakOptions};
/// use gmonfix::{heap::Heap, image::Binaries, leak::Scan, process::Process};
///
/// let process = Process::open("../samples/cores/glibc.core.zst")?;
/// let binaries = Binaries::default();
/// let heap = Heap::walk(&process, &binaries)?;
/// let scan = Scan::new(&heap);
/// let groups = scan.leaks();
/// let document = LeakDocument::new(&scan, &groups, None, LeakOptions::default())?;
/// document.write_text(&mut std::io::stdout())?;
/// # assert!(document.groups.iter().any(|entry| entry.group.name == "Session"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct LeakDocument<'a> {
    /// A few sentences that say where the memory is, what is lost, and who holds or has gained the most.
    pub conclusion: String,
    /// The process and its allocator.
    #[serde(flatten)]
    pub heading: Heading<'a>,
    /// How much of the process's memory is live blocks, and how much is free.
    pub memory: MemoryUse,
    /// The parts of the memory that is neither, the largest first.
    pub other: Vec<OtherMemory>,
    /// The blocks that have each verdict.
    pub summary: BTreeMap<Verdict, Tally>,
    /// The blocks that are suppressed, and so have no verdict.
    pub suppressed: Tally,
    /// How much memory was scanned, and how much was skipped.
    pub coverage: &'a Coverage,
    /// The groups to show, the worst first.
    pub groups: Vec<GroupEntry<'a>>,
    /// A sentence on how to get allocation stacks, if blocks are lost and the process has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stack_advice: Option<&'a str>,
    /// The reachable and possible blocks, by all the roots that lead to them.
    pub owners: &'a [Owner],
    /// A sentence on how to get the largest owner's name, if a stripped binary lacks that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_advice: Option<String>,
    /// What each owner keeps alive, if [`LeakOptions::retained`] asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retained: Option<Retained>,
    /// What has changed since the baseline, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub growth: Option<Vec<Growth>>,
    /// How the owners have changed since the baseline, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner_growth: Option<Vec<OwnerGrowth>>,
    /// The chain to the block that [`LeakOptions::why`] asks about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub why: Option<Chain>,
    /// Whether the scan passes, if [`LeakOptions::fail_on`] asks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gate: Option<Gate>,
    /// The report of the groups by function, if [`LeakOptions::report`] asks for one.
    #[serde(skip)]
    pub report: Option<Report>,
    /// What is missing, damaged or guessed. The text leaves these to the caller.
    #[serde(skip)]
    pub warnings: Vec<Warning>,
    /// Every file that was read to make the document, none of which an output may replace.
    #[serde(skip)]
    pub inputs: Vec<PathBuf>,
    /// The warnings of the scan and of its baseline, without those of any report.
    #[serde(skip)]
    scan_warnings: Vec<Warning>,
    #[serde(skip)]
    pub(super) scan: &'a Scan<'a>,
    #[serde(skip)]
    pub(super) options: LeakOptions,
}

/// One group of a [`LeakDocument`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupEntry<'a> {
    /// The group itself.
    #[serde(flatten)]
    pub group: &'a Group,
    /// The start of the group's example, if [`LeakOptions::preview`] asks for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<Preview>,
}

impl LeakOptions {
    /// Whether the options ask for a report of the groups by function.
    pub(super) fn has_report(&self) -> bool {
        self.report.lines || needs_report_by_function(&self.report)
    }

    /// The `warnings` with their hints worded.
    #[cfg(feature = "exports")]
    pub(super) fn advised(&self, warnings: &[Warning]) -> Vec<Warning> {
        Vec::from_iter(warnings.iter().map(|it| it.advised(self.report.advisor)))
    }
}

impl<'a> LeakDocument<'a> {
    /// Gathers the answer of `scan`, whose `groups` are compared with those of a `baseline` if there is
    /// one. It also makes what `options` ask for: a report by function, previews, the retained tree and
    /// the chain to one block. It fails if that report or that chain cannot be made.
    pub fn new(
        scan: &'a Scan<'a>,
        groups: &'a Groups,
        baseline: Option<&Groups>,
        options: LeakOptions,
    ) -> Result<Self> {
        let mut report = None;
        if options.has_report() {
            let baselines = Vec::from_iter(baseline.map(|groups| groups.profile.clone()));
            report = Some(Report::new(
                vec![groups.profile.clone()],
                baselines,
                options.report.clone(),
            )?);
        }
        let shown = groups
            .list
            .iter()
            .filter(|group| options.reachable || group.verdict != Verdict::Reachable);
        let mut pointer_namer = scan.pointer_namer();
        let entries = shown.map(|group| GroupEntry {
            group,
            preview: options
                .preview
                .then(|| Preview::of(scan.heap().contents(group.example), &mut pointer_namer)),
        });
        let links_at_each_end = if options.abridge_why {
            DESCRIBED_LINKS_AT_EACH_END
        } else {
            usize::MAX
        };
        let why = options
            .why
            .map(|address| scan.why_abridged(address, links_at_each_end));
        let why = why.transpose()?;
        let memory = scan.memory();
        let other = scan.other_memory(&memory);
        let owner_growth = baseline.and_then(|baseline| groups.owner_growth_since(baseline));
        let growth = baseline.map(|baseline| groups.growth_since(baseline));
        let changes = growth.as_deref().map(|it| (it, owner_growth.as_deref()));
        let scan_warnings = distinct_warnings(groups, baseline);
        let mut document = Self {
            conclusion: conclusion(scan, &memory, &other, changes),
            memory,
            other,
            heading: Heading::new(scan.heap()),
            summary: Verdict::ALL
                .map(|verdict| (verdict, scan.total(verdict)))
                .into(),
            suppressed: scan.suppressed(),
            coverage: scan.coverage(),
            groups: entries.collect(),
            stack_advice: groups.stack_advice.as_deref(),
            owners: scan.owners(),
            owner_advice: scan.nameless_owner().map(|(name, hint)| {
                let fact = format!("{name} is a variable whose name was stripped");
                options.report.advisor.complete(&fact, Some(&hint)) + "."
            }),
            retained: options.retained.then(|| scan.retained()),
            owner_growth,
            growth,
            why,
            gate: options.fail_on.map(|verdict| judge(scan, verdict)),
            warnings: match &report {
                Some(report) => report.warnings().to_vec(),
                None => scan_warnings.clone(),
            },
            scan_warnings,
            inputs: match &report {
                Some(report) => report.inputs().to_vec(),
                None => inputs_of(groups, baseline),
            },
            report,
            scan,
            options,
        };
        if let Some(retained) = &document.retained {
            document.inputs.extend_from_slice(retained.profile.inputs());
        }
        if document.options.report.lines && !document.has_stacks() {
            let facts = BinaryWarning::NoLines(WhyNoLines::NoAllocationStacks);
            document
                .warnings
                .push(Warning::new(facts).about(document.heading.source));
        }
        Ok(document)
    }

    /// The warnings of a page that draws `drawn`. A page of what is [retained](Self::retained) has
    /// the warnings of that report in place of those of the [report of the groups](Self::report),
    /// since a pattern matches other names in each.
    pub fn page_warnings(&self, drawn: &Report) -> Vec<Warning> {
        if self.retained.is_none() {
            return self.warnings.clone();
        }
        let of_groups = self.report.as_ref().map_or(&[][..], Report::warnings);
        let of_document = self.warnings.iter().filter(|it| !of_groups.contains(it));
        let all = self
            .scan_warnings
            .iter()
            .chain(of_document)
            .chain(drawn.warnings());
        Warnings::from_iter(all.cloned()).to_vec()
    }

    /// Whether the allocator has recorded where any blocks were allocated.
    pub(super) fn has_stacks(&self) -> bool {
        self.scan.heap().findings.has_stacks()
    }
}

/// Whether an option besides `lines` is set that only a report by function can heed.
pub(super) fn needs_report_by_function(options: &Options) -> bool {
    options.graph
        || options.sort != Sort::default()
        || !options.policies.is_empty()
        || options.metric.is_some()
        || options.source.is_some()
        || !options.hide.is_empty()
        || is_filtered(options)
}

/// Whether the options keep only some of the functions.
pub(super) fn is_filtered(options: &Options) -> bool {
    options.focus.is_some() || options.ignore.is_some()
}

/// The files that two scans have read.
fn inputs_of(groups: &Groups, baseline: Option<&Groups>) -> Vec<PathBuf> {
    let scans = std::iter::once(groups).chain(baseline);
    scans
        .flat_map(|scanned| scanned.profile.inputs())
        .cloned()
        .collect()
}

/// The warnings of two scans. What is true of the program, and so of both, is said once.
fn distinct_warnings(groups: &Groups, baseline: Option<&Groups>) -> Vec<Warning> {
    let scans = [groups].into_iter().chain(baseline);
    let all = scans.flat_map(|groups| groups.profile.warnings());
    Warnings::from_iter(all.cloned()).to_vec()
}
