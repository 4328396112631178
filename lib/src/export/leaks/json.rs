//! The answers about a heap as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::allocator::AllocatorDocument;
use super::document::LeakDocument;
use crate::export::json;
use crate::leak::Scan;
use crate::report::Report;
use crate::{Advisor, Warning};

impl AllocatorDocument<'_> {
    /// Writes the document as JSON, with its warnings. `advisor` words their hints.
    pub fn write_json(&self, out: &mut dyn Write, advisor: Advisor) -> io::Result<()> {
        let warnings = Vec::from_iter(self.warnings.iter().map(|warning| warning.advised(advisor)));
        json::document(out, self, &warnings)
    }
}

impl LeakDocument<'_> {
    /// Writes the document as JSON, with its warnings and, if the options ask for them, the list of
    /// unreachable blocks and the report by function.
    pub fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct WithBlocks<'a> {
            #[serde(flatten)]
            document: &'a LeakDocument<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            blocks: Option<UnreachableBlocks<'a>>,
        }
        let answer = WithBlocks {
            document: self,
            blocks: (self.options.list_blocks).then_some(UnreachableBlocks(self.scan)),
        };
        let warnings = self.options.advised(&self.warnings);
        write_answer(out, &answer, self.report.as_ref(), &warnings)
    }
}

/// Writes the `answer` of a scan or of a command, with any `report` by function and the `warnings`.
pub(super) fn write_answer(
    out: &mut dyn Write,
    answer: &impl Serialize,
    report: Option<&Report>,
    warnings: &[Warning],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Body<Answer, ReportDocument> {
        #[serde(flatten)]
        answer: Answer,
        #[serde(skip_serializing_if = "Option::is_none")]
        report: Option<ReportDocument>,
    }
    let report = report.map(|report| json::report_document(report, warnings));
    json::document(out, &Body { answer, report }, warnings)
}

/// The list of a scan's blocks, which may be too long to gather before it is written.
struct UnreachableBlocks<'a>(&'a Scan<'a>);

impl Serialize for UnreachableBlocks<'_> {
    /// Writes the scan's unreachable blocks as a list, one at a time.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.blocks())
    }
}
