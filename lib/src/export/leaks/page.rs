//! A scan's answer as an HTML page. `html/script/leaks.js` draws it, and adds nothing up.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

use serde::Serialize;

use super::document::{LeakDocument, is_filtered};
use super::text::{without_start_up, write_coverage};
use crate::export::html;
use crate::heap::{Pool, Tally};
use crate::leak::{AllocationStack, Group, Growth, MemoryUse, OtherMemory, Retained, Verdict};
use crate::report::{Gate, Report};

/// The most rows that each list of the page has.
const MOST_ROWS: usize = 5000;

/// What the page shows of one scan, or of the sum of a command's. Fields are named as in the JSON.
#[derive(Serialize)]
pub(super) struct LeakData<'a> {
    pub source: &'a str,
    /// The file name of the executable, if the core lists its files.
    pub program: Option<&'a str>,
    pub conclusion: &'a str,
    pub gate: Option<&'a Gate>,
    pub summary: &'a BTreeMap<Verdict, Tally>,
    pub suppressed: Tally,
    /// Whether part of the heap was not seen, so that finding no leak proves nothing.
    pub may_hide_leaks: bool,
    /// As in the text, a filtered report takes the place of the groups.
    pub groups: Option<FirstRows<StackRow<'a, Group>>>,
    pub retained: Option<&'a Retained>,
    pub owner_growth: Option<FirstRows<OwnerRow>>,
    pub growth: Option<FirstRows<StackRow<'a, Growth>>>,
    /// The one that has lost most is first.
    pub processes: FirstRows<&'a ProcessData>,
}

/// What the page shows of one process, and cannot be added to that of another.
#[derive(Debug, Serialize)]
pub(super) struct ProcessData {
    pub source: String,
    pub conclusion: String,
    /// The blocks that are lost, directly or not.
    pub lost: Tally,
    memory: MemoryUse,
    other: Vec<OtherMemory>,
    /// The allocator's call that gives back `memory.returnable`.
    release_call: Option<&'static str>,
    /// The arenas, if it is known which threads use them.
    pools: Vec<Pool>,
    owners: FirstRows<OwnerRow>,
    owner_advice: Option<String>,
    stack_advice: Option<String>,
    /// The last lines of the text: the process, and how much of it was scanned.
    statistics: String,
}

/// The first rows of a list, and how many it has.
#[derive(Debug, Serialize)]
pub(super) struct FirstRows<Row> {
    rows: Vec<Row>,
    count: usize,
}

impl<Row> FirstRows<Row> {
    /// Keeps the first `MOST_ROWS` rows, and the count of all.
    pub(super) fn new(all: impl ExactSizeIterator<Item = Row>) -> Self {
        Self {
            count: all.len(),
            rows: all.take(MOST_ROWS).collect(),
        }
    }
}

/// A group, or its growth, and which frames of its stack are shown until all are asked for.
#[derive(Serialize)]
pub(super) struct StackRow<'a, Row> {
    #[serde(flatten)]
    row: &'a Row,
    own_frames: Range<usize>,
}

impl<'a, Row> StackRow<'a, Row> {
    /// As in the text, the frames go from the user's own site to the start-up code.
    pub(super) fn new(row: &'a Row, stack: &AllocationStack) -> Self {
        let outward = stack.site_and_callers();
        let site = stack.frames().len() - outward.len();
        let own_frames = site..site + without_start_up(outward).len();
        Self { row, own_frames }
    }
}

/// What an owner holds, or how that has changed, under the name that the text gives it.
#[derive(Debug, Serialize)]
pub(super) struct OwnerRow {
    name: String,
    blocks: i64,
    bytes: i64,
}

impl ProcessData {
    pub(super) fn of(document: &LeakDocument<'_>) -> io::Result<Self> {
        let mut statistics = Vec::new();
        document.heading.write_text(&mut statistics)?;
        write_coverage(&mut statistics, document.coverage)?;
        let heap = document.scan.heap();
        let has_threads = heap.pools().iter().any(|pool| !pool.threads.is_empty());
        let pools = heap.pools().iter().filter(|_| has_threads);
        let owners = document.owners.iter().map(|owner| OwnerRow {
            name: owner.name(),
            blocks: owner.tally.blocks.cast_signed(),
            bytes: owner.tally.bytes.cast_signed(),
        });
        Ok(Self {
            source: document.heading.source.to_owned(),
            conclusion: document.conclusion.clone(),
            lost: document.scan.total_from(Verdict::Indirect),
            memory: document.memory,
            other: document.other.clone(),
            release_call: heap.walker.release.as_ref().map(|release| release.call),
            pools: pools.cloned().collect(),
            owners: FirstRows::new(owners),
            owner_advice: document.owner_advice.clone(),
            stack_advice: document.stack_advice.map(str::to_owned),
            statistics: String::from_utf8_lossy(&statistics).into_owned(),
        })
    }
}

impl LeakDocument<'_> {
    /// Writes the document as one page that works offline, with at most 5,000 rows in each list of
    /// groups, owners or growth. Its flame graph and its table of functions are those of `report`, which
    /// is made of the profile of the [groups](crate::leak::Groups) or of [what is retained](Retained).
    ///
    /// A report of what is retained should have no baseline. One more pointer moves a whole structure to
    /// another row of that tree, so only [`owner_growth`](Self::owner_growth) says what has grown.
    pub fn write_html(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let owner_growth = self.owner_growth.as_ref().map(|changes| {
            FirstRows::new(changes.iter().map(|change| OwnerRow {
                name: change.name(),
                blocks: change.blocks,
                bytes: change.bytes,
            }))
        });
        // With a graph of what is retained, a filter is about the names in that.
        let has_groups = self.retained.is_some() || !is_filtered(&self.options.report);
        let groups = self
            .groups
            .iter()
            .map(|it| StackRow::new(it.group, &it.group.stack));
        let process = ProcessData::of(self)?;
        let leaks = LeakData {
            source: self.heading.source,
            program: self.scan.heap().process.program(),
            conclusion: &self.conclusion,
            gate: self.gate.as_ref(),
            summary: &self.summary,
            suppressed: self.suppressed,
            may_hide_leaks: self.scan.check_whole().is_err(),
            groups: has_groups.then(|| FirstRows::new(groups)),
            retained: self.retained.as_ref(),
            owner_growth,
            growth: self.growth.as_ref().map(|changes| {
                FirstRows::new(changes.iter().map(|it| StackRow::new(it, &it.stack)))
            }),
            processes: FirstRows::new(std::iter::once(&process)),
        };
        let warnings = self.options.advised(&self.page_warnings(report));
        html::write_with_leaks(report, &warnings, Some(leaks), out)
    }
}
