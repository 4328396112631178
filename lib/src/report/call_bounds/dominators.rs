//! Which functions every path to another one goes through, by the algorithm of Lengauer and Tarjan.
//!
//! petgraph's algorithm takes quadratic time on a long chain of calls that share a callee.

use crate::profile::FunctionId;
use crate::report::graph::Graph;

/// The position of the start, which stands for all callers that were not profiled.
const START: usize = 0;
const NONE: usize = usize::MAX;

/// Each function with the last other one that all paths to it go through.
pub(super) struct Dominators {
    /// The functions that have such a dominator, each before it.
    pairs: Vec<(FunctionId, FunctionId)>,
}

impl Dominators {
    /// The dominators in `graph`, whose paths start at each function that `is_root`.
    pub(super) fn new(graph: &Graph, is_root: &[bool]) -> Self {
        let search = Search::new(graph, is_root);
        let count = search.functions.len();
        let mut forest = Forest::new(count);
        let mut dominators = vec![START; count];
        // For each position, a linked list of those whose semidominator it is.
        let (mut first_waiting, mut next_waiting) = (vec![NONE; count], vec![NONE; count]);
        for position in (1..count).rev() {
            let (function, parent) = (search.functions[position], search.parents[position]);
            if is_root[function.index()] {
                forest.semidominators[position] = START;
            }
            for edge in graph.callers(function).filter(|edge| !edge.is_inlined) {
                let least = forest.least_on_path(search.positions[edge.caller.index()]);
                forest.semidominators[position] =
                    forest.semidominators[position].min(forest.semidominators[least]);
            }
            let semidominator = forest.semidominators[position];
            next_waiting[position] = std::mem::replace(&mut first_waiting[semidominator], position);
            forest.ancestors[position] = parent;

            let mut waiting = std::mem::replace(&mut first_waiting[parent], NONE);
            while waiting != NONE {
                let least = forest.least_on_path(waiting);
                let is_deferred = forest.semidominators[least] < forest.semidominators[waiting];
                dominators[waiting] = if is_deferred { least } else { parent };
                waiting = next_waiting[waiting];
            }
        }
        for position in 1..count {
            if dominators[position] != forest.semidominators[position] {
                dominators[position] = dominators[dominators[position]];
            }
        }
        let dominated = (1..count).rev().filter(|&at| dominators[at] != START);
        let pairs = dominated.map(|at| (search.functions[at], search.functions[dominators[at]]));
        Self {
            pairs: pairs.collect(),
        }
    }

    /// For each function, the sum of the `weights` of itself and of all that it dominates.
    pub(super) fn sums(&self, mut weights: Vec<f64>) -> Vec<f64> {
        for (function, dominator) in &self.pairs {
            weights[dominator.index()] += weights[function.index()];
        }
        weights
    }
}

/// The order in which a depth-first search from the roots meets the functions.
struct Search {
    /// The function at each position. That at `START` means nothing.
    functions: Vec<FunctionId>,
    /// For each position, that of the caller from which the search came.
    parents: Vec<usize>,
    /// The position of each function.
    positions: Vec<usize>,
}

impl Search {
    fn new(graph: &Graph, is_root: &[bool]) -> Self {
        let mut search = Self {
            functions: vec![FunctionId::new(0)],
            parents: vec![START],
            positions: vec![NONE; is_root.len()],
        };
        let roots = (0..is_root.len()).filter(|&index| is_root[index]);
        let mut waiting = Vec::from_iter(roots.map(|index| (FunctionId::new(index), START)));
        while let Some((function, parent)) = waiting.pop() {
            if search.positions[function.index()] != NONE {
                continue;
            }
            let position = search.functions.len();
            search.positions[function.index()] = position;
            search.functions.push(function);
            search.parents.push(parent);
            waiting.extend(graph.called_by(function).map(|callee| (callee, position)));
        }
        search
    }
}

/// The part of the search's tree that has been dealt with, with its paths compressed.
struct Forest {
    ancestors: Vec<usize>,
    semidominators: Vec<usize>,
    /// For each position, the one with the least semidominator on the way to its ancestor.
    least: Vec<usize>,
    path: Vec<usize>,
}

impl Forest {
    fn new(count: usize) -> Self {
        Self {
            ancestors: vec![NONE; count],
            semidominators: (0..count).collect(),
            least: (0..count).collect(),
            path: Vec::new(),
        }
    }

    /// The position with the least semidominator from `position` up to, but without, its tree's root.
    fn least_on_path(&mut self, position: usize) -> usize {
        let mut at = position;
        while self.ancestors[at] != NONE && self.ancestors[self.ancestors[at]] != NONE {
            self.path.push(at);
            at = self.ancestors[at];
        }
        while let Some(at) = self.path.pop() {
            let ancestor = self.ancestors[at];
            if self.semidominators[self.least[ancestor]] < self.semidominators[self.least[at]] {
                self.least[at] = self.least[ancestor];
            }
            self.ancestors[at] = self.ancestors[ancestor];
        }
        self.least[position]
    }
}
