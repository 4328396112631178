//! A scan's answer as an HTML page. `html/script/leaks.js` draws it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::document::LeakDocument;
use super::text::write_coverage;
use crate::export::html;
use crate::heap::Tally;
use crate::leak::{Group, Growth, Owner, Retained, Verdict};
use crate::report::Report;
use crate::text::file_name;

/// The most rows that each list of the page has.
const MOST_ROWS: usize = 5000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct LeakData<'a> {
    pub source: &'a str,
    /// The file name of the executable, if the core lists its files.
    pub program: Option<&'a str>,
    pub conclusion: &'a str,
    pub summary: &'a BTreeMap<Verdict, Tally>,
    pub suppressed: Tally,
    /// Whether memory or records are missing, so that finding no leak proves nothing.
    pub may_hide_leaks: bool,
    pub groups: FirstRows<&'a Group>,
    pub stack_advice: Option<&'a str>,
    pub owners: FirstRows<OwnerRow>,
    pub owner_advice: Option<&'a str>,
    pub retained: Option<&'a Retained>,
    pub owner_growth: Option<FirstRows<OwnerRow>>,
    pub growth: Option<FirstRows<&'a Growth>>,
    /// The last lines of the text: the process, and how much of it was scanned.
    pub statistics: String,
}

/// The first rows of a list, and how many it has.
#[derive(Serialize)]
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

/// What an owner holds, or how that has changed.
#[derive(Clone, Debug, Serialize)]
pub(super) struct OwnerRow {
    pub name: String,
    pub blocks: i64,
    pub bytes: i64,
}

impl OwnerRow {
    pub(super) fn of(owner: &Owner) -> Self {
        Self {
            name: owner.name(),
            blocks: owner.tally.blocks.cast_signed(),
            bytes: owner.tally.bytes.cast_signed(),
        }
    }
}

impl LeakDocument<'_> {
    /// Writes the document as one page that works offline, with at most 5,000 rows in each list of
    /// groups, owners or growth. Its flame graph and its table of functions are those of `report`, which
    /// is made of the profile of the [groups](crate::leak::Groups) or of [what is retained](Retained).
    pub fn write_html(&self, report: &Report, out: &mut dyn Write) -> io::Result<()> {
        let mut statistics = Vec::new();
        self.heading.write_text(&mut statistics)?;
        write_coverage(&mut statistics, self.coverage)?;
        let owners = self.owners.iter().map(OwnerRow::of);
        let owner_growth = self.owner_growth.as_ref().map(|changes| {
            FirstRows::new(changes.iter().map(|change| OwnerRow {
                name: change.name(),
                blocks: change.blocks,
                bytes: change.bytes,
            }))
        });
        let executable = self.scan.heap().process.executable();
        let leaks = LeakData {
            source: self.heading.source,
            program: executable.map(|mapping| file_name(&mapping.path)),
            conclusion: &self.conclusion,
            summary: &self.summary,
            suppressed: self.suppressed,
            may_hide_leaks: self.scan.may_hide_leaks(),
            groups: FirstRows::new(self.groups.iter().map(|entry| entry.group)),
            stack_advice: self.stack_advice,
            owners: FirstRows::new(owners),
            owner_advice: self.owner_advice.as_deref(),
            retained: self.retained.as_ref(),
            owner_growth,
            growth: self
                .growth
                .as_ref()
                .map(|changes| FirstRows::new(changes.iter())),
            statistics: String::from_utf8_lossy(&statistics).into_owned(),
        };
        let advisor = self.options.report.advisor;
        let warnings = self.page_warnings(report);
        let warnings = Vec::from_iter(warnings.iter().map(|warning| warning.advised(advisor)));
        html::write_with_leaks(report, &warnings, Some(leaks), out)
    }
}
