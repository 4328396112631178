//! Decides whether a scan passes: it has seen the whole heap, and no block has a verdict that fails.

use super::conclusion::size_and_count;
use crate::heap::Tally;
use crate::leak::{Scan, Verdict};
use crate::report::{Gate, GateResult};

/// Judges `scan`, which fails if a block has `verdict` or a worse one.
pub(super) fn judge(scan: &Scan<'_>, verdict: Verdict) -> Gate {
    let doubt = scan.check_whole().err().map(|error| error.to_string());
    judge_tally(scan.total_from(verdict), verdict, doubt)
}

/// Judges scans that have `found` some blocks with `verdict` or a worse one, or none. A `doubt` says why
/// they may have missed some.
pub(super) fn judge_tally(found: Tally, verdict: Verdict, doubt: Option<String>) -> Gate {
    let (result, reason) = match (found.blocks, doubt) {
        (0, None) => (
            GateResult::Passed,
            format!("no block is {verdict} or worse"),
        ),
        (0, Some(doubt)) => (GateResult::Undecided, doubt),
        _ => (
            GateResult::Failed,
            format!("{} is {verdict} or worse", size_and_count(found)),
        ),
    };
    Gate {
        result,
        reason,
        detectable_growth: 0.0,
        regressions: Vec::new(),
    }
}
