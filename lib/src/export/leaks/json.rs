//! The answers about a heap as JSON.

use std::io::{self, Write};

use serde::Serialize;

use super::allocator::AllocatorDocument;
use super::document::LeakDocument;
use crate::Advisor;
use crate::export::json;
use crate::leak::Scan;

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
        struct Body<'a, ReportDocument> {
            #[serde(flatten)]
            document: &'a LeakDocument<'a>,
            #[serde(skip_serializing_if = "Option::is_none")]
            blocks: Option<UnreachableBlocks<'a>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            report: Option<ReportDocument>,
        }
        let advisor = self.options.report.advisor;
        let warnings = Vec::from_iter(self.warnings.iter().map(|warning| warning.advised(advisor)));
        let body = Body {
            document: self,
            blocks: self
                .options
                .list_blocks
                .then_some(UnreachableBlocks(self.scan)),
            report: self
                .report
                .as_ref()
                .map(|report| json::report_document(report, &warnings)),
        };
        json::document(out, &body, &warnings)
    }
}

/// The list of a scan's blocks, which may be too long to gather before it is written.
struct UnreachableBlocks<'a>(&'a Scan<'a>);

impl Serialize for UnreachableBlocks<'_> {
    /// Writes the scan's unreachable blocks as a list, one at a time.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.blocks())
    }
}
