//! Decides whether a scan passes: it has seen the whole heap, and no block has a verdict that fails.

use super::conclusion::size_and_count;
use crate::leak::{Scan, Verdict};
use crate::report::{Gate, GateResult};

/// Judges `scan`, which fails if a block has `verdict` or a worse one.
pub(super) fn judge(scan: &Scan<'_>, verdict: Verdict) -> Gate {
    let (result, reason) = match scan.finds(verdict) {
        Ok(false) => (
            GateResult::Passed,
            format!("no block is {verdict} or worse"),
        ),
        Ok(true) => {
            let found = size_and_count(scan.total_from(verdict));
            (GateResult::Failed, format!("{found} is {verdict} or worse"))
        }
        Err(error) => (GateResult::Undecided, error.to_string()),
    };
    Gate {
        result,
        reason,
        detectable_growth: 0.0,
        regressions: Vec::new(),
    }
}
