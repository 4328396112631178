//! The order of the call graph's entries, and what each function is called in it.

use std::ops::Range;

use super::listing::{Entry, Listing};
use crate::profile::FunctionId;
use crate::report::graph::{Edge, Graph};

pub(super) struct Plan<'a> {
    pub listing: &'a Listing<'a>,
    pub graph: &'a Graph,
    /// The costliest first. The index of each is its position from 1.
    pub subjects: Vec<Subject<'a>>,
    /// For each function. A line about a call needs nothing else of it.
    nodes: Vec<Node>,
    /// For each cycle.
    wholes: Vec<Callee>,
    /// Those of all functions, such as `ping <cycle 1> [8]`.
    labels: String,
}

#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Function(&'a Entry<'a>),
    /// A cycle's number.
    Cycle(usize),
}

/// A function or a whole cycle, as its callers see it.
#[derive(Clone, Copy, Default)]
pub(super) struct Callee {
    pub own: f64,
    pub children: f64,
    pub calls: i128,
}

#[derive(Clone, Default)]
struct Node {
    alone: Callee,
    /// Its cycle's number, or 0.
    cycle: usize,
    index: usize,
    label: Range<usize>,
}

impl<'a> Plan<'a> {
    /// Works out the costs and calls of each function and cycle, then sorts and labels the entries.
    pub(super) fn new(listing: &'a Listing<'a>) -> Self {
        let (report, graph) = (listing.report, listing.report.graph());
        let mut nodes = vec![Node::default(); report.profile().functions.len()];
        for entry in &listing.entries {
            nodes[entry.id.index()].alone = Callee {
                own: entry.own,
                children: entry.children,
                calls: 0,
            };
        }
        let wholes = report.cycles().into_iter().map(|cycle| {
            for member in cycle.members {
                nodes[member.index()].cycle = cycle.number;
            }
            let [own, total] = [cycle.own, cycle.total].map(|at| at[report.metric()]);
            Callee {
                own: own * listing.scale,
                children: (total - own).max(0.0) * listing.scale,
                calls: 0,
            }
        });
        let mut plan = Self {
            listing,
            graph,
            subjects: Vec::new(),
            wholes: wholes.collect(),
            nodes,
            labels: String::new(),
        };
        plan.count_calls();
        plan.sort();
        plan.label_functions();
        plan
    }

    /// Counts the calls into each function or cycle from outside itself.
    fn count_calls(&mut self) {
        for &(callee, calls) in self.graph.outside_calls() {
            self.callee_mut(callee).calls += calls;
        }
        for edge in self.graph.edges() {
            if !self.is_recursion(&edge) {
                self.callee_mut(edge.callee).calls += self.called(&edge);
            }
        }
    }

    /// Orders the entries by their totals, and numbers them. Among equals, cycles
    /// come first, and then the functions that were called most.
    fn sort(&mut self) {
        let cycles = self.wholes.iter().zip(1..).map(|(whole, number)| {
            (
                whole.own + whole.children,
                i128::MAX,
                Subject::Cycle(number),
            )
        });
        let functions = self.listing.entries.iter().map(|entry| {
            (
                entry.own + entry.children,
                entry.calls,
                Subject::Function(entry),
            )
        });
        let mut subjects: Vec<_> = cycles.chain(functions).collect();
        subjects.sort_by(|one, other| other.0.total_cmp(&one.0).then(other.1.cmp(&one.1)));
        self.subjects = subjects.into_iter().map(|(.., subject)| subject).collect();
        for (subject, index) in self.subjects.iter().zip(1..) {
            if let Subject::Function(entry) = subject {
                self.nodes[entry.id.index()].index = index;
            }
        }
    }

    /// Makes the label of each function, once the entries have their indexes.
    fn label_functions(&mut self) {
        for Entry { id, name, .. } in &self.listing.entries {
            let (node, start) = (&mut self.nodes[id.index()], self.labels.len());
            let Node { cycle, index, .. } = *node;
            self.labels.push_str(name);
            if cycle != 0 {
                self.labels
                    .extend([" <cycle ", itoa::Buffer::new().format(cycle), ">"]);
            }
            self.labels
                .extend([" [", itoa::Buffer::new().format(index), "]"]);
            node.label = start..self.labels.len();
        }
    }

    /// What the call graph calls `function`, such as `ping <cycle 1> [8]`.
    pub(super) fn label(&self, function: FunctionId) -> &str {
        &self.labels[self.nodes[function.index()].label.clone()]
    }

    /// The members of a cycle, in the order of their entries.
    pub(super) fn members(&self, number: usize) -> Vec<&'a Entry<'a>> {
        let cycles = self.graph.cycles();
        let members = cycles.members(cycles.cycles()[number - 1]).iter();
        let mut indexes: Vec<_> = members.map(|at| self.nodes[at.index()].index).collect();
        indexes.sort_unstable();
        let entries = indexes
            .iter()
            .filter_map(|index| match self.subjects[index - 1] {
                Subject::Function(entry) => Some(entry),
                Subject::Cycle(_) => None,
            });
        entries.collect()
    }

    /// The costs and calls of `function` or, if it is in a cycle, those of the whole cycle.
    pub(super) fn callee(&self, function: FunctionId) -> Callee {
        let node = &self.nodes[function.index()];
        node.cycle
            .checked_sub(1)
            .map_or(node.alone, |cycle| self.wholes[cycle])
    }

    /// The costs and calls of `function` or of its cycle, to be changed.
    fn callee_mut(&mut self, function: FunctionId) -> &mut Callee {
        let node = &mut self.nodes[function.index()];
        node.cycle
            .checked_sub(1)
            .map_or(&mut node.alone, |cycle| &mut self.wholes[cycle])
    }

    /// Whether `edge` stays within one function or one cycle.
    pub(super) fn is_recursion(&self, edge: &Edge<'_>) -> bool {
        let cycle = |function: FunctionId| self.nodes[function.index()].cycle;
        edge.caller == edge.callee
            || cycle(edge.caller) != 0 && cycle(edge.caller) == cycle(edge.callee)
    }

    /// The number in the column `called` for `edge`: its calls or, where none were counted or it is
    /// inlined, its cost in samples, and at least 1. Readers share cost among callers by it.
    pub(super) fn called(&self, edge: &Edge<'_>) -> i128 {
        let Listing { report, scale, .. } = self.listing;
        if report.lacks_stacks() && !edge.is_inlined || edge.calls != 0 {
            return edge.calls;
        }
        let size = self.listing.tick().map_or(1.0, |tick| tick / scale);
        i128::from((edge.cost[report.metric()] / size).round() as u64).max(1)
    }
}
