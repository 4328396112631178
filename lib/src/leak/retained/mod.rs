//! What each root and each block keeps alive on its own.
//!
//! A block *dominates* another if every chain from a root to that other goes through it, so that
//! freeing the one would lose the other. The steps are:
//!
//! 1. `nodes` makes a graph of the blocks, the roots and the fields of structures.
//! 2. `dominators` finds its dominator tree, which has a node for every block.
//! 3. `facts` reads what tells blocks apart, and `kinds` finds their types and names from that.
//! 4. `rows` puts the blocks that are alike in one row of a `tree` that is short enough to read.

mod dominators;
mod facts;
mod kinds;
mod nodes;
mod rows;
#[cfg(test)]
pub(super) mod tests;
mod tree;

use dominators::DominatorTree;
use nodes::NodeGraph;
pub use tree::{Retained, RetainedRow};

use super::fields::FieldFinder;
use super::scan::Scan;

impl Scan<'_> {
    /// Finds what each [owner](Self::owners) keeps alive, down through the blocks below it. This
    /// takes a few times as long as the scan.
    pub fn retained(&self) -> Retained {
        let mut fields = FieldFinder::new(&self.graph, &self.heap.modules);
        let mut nodes = NodeGraph::new(&self.edges, &self.roots);
        nodes.add_fields(&self.graph, &self.roots, &mut fields);
        let dominators = DominatorTree::new(&nodes);
        rows::group_blocks(self, &nodes, &dominators, fields).finish(self)
    }
}
