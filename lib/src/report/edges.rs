//! The call graph as data.

use super::data::Report;
use super::rows::Row;

/// All calls from one function to another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallEdge<'a> {
    /// The function that made the calls.
    pub caller: Row<'a>,
    /// The function that was called.
    pub callee: Row<'a>,
    /// How many calls there were, if the profile counted them.
    pub calls: Option<i128>,
    /// What the callee and its callees cost in these calls, for each of [`Report::metrics`]. Call
    /// counts cannot tell that inside a cycle, and give zero there.
    pub total: &'a [f64],
    /// Whether the callee is only a copy inside the caller, in a profile that counted real calls.
    pub is_inlined: bool,
}

impl Report {
    /// Every edge of the call graph, those of one caller together.
    pub fn edges(&self) -> impl Iterator<Item = CallEdge<'_>> {
        self.graph().edges().map(|edge| CallEdge {
            caller: self.row(edge.caller),
            callee: self.row(edge.callee),
            calls: self.has_calls().then_some(edge.calls),
            total: edge.cost,
            is_inlined: edge.is_inlined,
        })
    }

    /// The number, from 1, of the cycle of calls that the function of `row` is in. Only a profile
    /// that counted calls has cycles, since only there do they shape the totals.
    pub fn cycle(&self, row: &Row<'_>) -> Option<usize> {
        self.cycle_of(row.id)
    }
}
