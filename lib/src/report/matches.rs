//! The functions that a filter's patterns match.

use super::graph::Graph;

/// For each function, whether a pattern matches it.
#[derive(Clone, Debug)]
pub(super) struct Matches {
    /// All true where there is no pattern.
    pub focused: Vec<bool>,
    pub ignored: Vec<bool>,
}

impl Matches {
    /// Those that keep all of so many `functions`.
    pub(super) fn all(functions: usize) -> Self {
        Self {
            focused: vec![true; functions],
            ignored: vec![false; functions],
        }
    }

    /// For each function or cycle, whether it is focused or calls what is, by way of no ignored one.
    pub(super) fn leads_to_focus(&self, graph: &Graph) -> Vec<bool> {
        let cycles = graph.cycles();
        let mut leads_to_focus = vec![false; cycles.units().len()];
        for unit in cycles.units() {
            let members = cycles.members(unit).iter();
            leads_to_focus[unit] = members.filter(|at| !self.ignored[at.index()]).any(|&at| {
                let mut callees = graph.callees(at);
                self.focused[at.index()]
                    || callees.any(|edge| leads_to_focus[cycles.unit_of(edge.callee)])
            });
        }
        leads_to_focus
    }
}
