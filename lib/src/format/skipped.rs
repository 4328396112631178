//! The lines of a file that made no sense, and the warning about them.

use crate::Warning;
use crate::diagnostic::{DumpWarning, PartOfFile};

/// Some lines of a file that made no sense.
#[derive(Debug, Default)]
pub(crate) struct SkippedLines {
    pub count: u64,
    /// The numbers of the first few.
    first: Vec<usize>,
}

impl SkippedLines {
    const MAX_LISTED: usize = 5;

    /// Counts a skipped line, and keeps its `number` if it is among the first five.
    pub(super) fn add(&mut self, number: usize) {
        self.count += 1;
        if self.first.len() < Self::MAX_LISTED {
            self.first.push(number);
        }
    }

    /// The warning about these lines, if there are any. `part` is where they are.
    pub(crate) fn warning(&self, part: PartOfFile) -> Option<Warning> {
        let (count, first) = (self.count, self.first.clone());
        (count > 0).then(|| Warning::new(DumpWarning::SkippedLines { count, first, part }))
    }
}
