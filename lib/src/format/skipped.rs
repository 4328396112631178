//! The lines of a file that made no sense, and the warning about them.

use crate::Warning;
use crate::text::{counted, listed};

/// Some lines of a file that made no sense.
#[derive(Debug, Default)]
pub(crate) struct SkippedLines {
    pub count: u64,
    /// The numbers of the first few.
    first: Vec<usize>,
}

impl SkippedLines {
    const MAX_LISTED: usize = 5;

    /// Counts the line with this number.
    pub(super) fn add(&mut self, number: usize) {
        self.count += 1;
        if self.first.len() < Self::MAX_LISTED {
            self.first.push(number);
        }
    }

    /// The warning about these lines, if there are any. `kind` continues "skipped 2 lines".
    pub(crate) fn warning(&self, kind: &str) -> Option<Warning> {
        let numbers = listed(&self.first, Self::MAX_LISTED);
        let more = if self.count > self.first.len() as u64 {
            " and more"
        } else {
            ""
        };
        let message = format!(
            "skipped {} {kind}: {numbers}{more}",
            counted(self.count, "line")
        );
        (self.count > 0).then(|| Warning::new("skipped-lines", message))
    }
}
