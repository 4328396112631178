//! The line under a table that says what the table leaves out.

use std::io::{self, Write};

use crate::Hint;
use crate::export::amounts::amount;
use crate::report::Report;
use crate::text::counted;

/// Writes nothing if `count` is 0. `cost` is that of the rows that are left out.
pub(super) fn write(
    report: &Report,
    count: usize,
    noun: &str,
    cost: f64,
    out: &mut dyn Write,
) -> io::Result<()> {
    if count == 0 {
        return Ok(());
    }
    let mut rest = format!("and {}", counted(count as u64, noun));
    if cost.abs() > 1e-9 * report.whole() {
        rest += &format!(" with {}", amount(report, cost));
    }
    let advisor = report.options.advisor;
    writeln!(out, "{}", advisor.complete(&rest, Some(&Hint::ShowAllRows)))
}
