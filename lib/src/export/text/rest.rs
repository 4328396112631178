//! The line under a table that says what the table leaves out.

use std::io::{self, Write};

use crate::Hint;
use crate::report::Report;
use crate::text::counted;

/// Writes nothing if `count` is 0. `cost` is that of the rows that are left out, in the unit of
/// their table.
pub(super) fn write(
    report: &Report,
    count: usize,
    noun: &str,
    cost: Option<String>,
    out: &mut dyn Write,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    let mut rest = format!("and {}", counted(count as u64, noun));
    if let Some(cost) = cost {
        rest += &format!(" with {cost}");
    }
    let advisor = report.options.advisor;
    writeln!(out, "{}", advisor.complete(&rest, Some(&Hint::ShowAllRows)))
}
