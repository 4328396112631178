//! The roots of a scan, with the edges that leave each.

use std::borrow::Cow;

use rayon::prelude::*;

use super::edges::{Edge, EdgeTable, edges_in_memory};
use super::graph::{HeapGraph, Pointer};
use super::mark::Thresholds;
use super::ownership::{Ownership, SetLimits};
use super::roots::{NamedRoot, Root};

pub(super) struct RootEdges {
    pub parts: Vec<Root>,
    /// The edges of each of the `parts`.
    pub of_parts: Vec<Vec<Edge>>,
    /// The roots as a person sees them. Generated code is the last, once it has been added.
    pub named: Vec<NamedRoot>,
    of_generated_code: Vec<Edge>,
}

impl RootEdges {
    pub(super) fn read(graph: &HeapGraph<'_>, parts: Vec<Root>) -> Self {
        let of_parts = parts
            .par_iter()
            .map(|root| edges_in_memory(graph, root.pieces(graph.memory)));
        Self {
            of_parts: of_parts.collect(),
            named: NamedRoot::gather(&parts),
            parts,
            of_generated_code: Vec::new(),
        }
    }

    /// Adds the root that has the `pointers` in generated code, and returns its edges.
    pub(super) fn add_generated_code(&mut self, pointers: &[Pointer]) -> &[Edge] {
        self.named.push(NamedRoot::generated_code());
        let edges = pointers
            .iter()
            .map(|pointer| Edge::new(pointer.target.id, true));
        self.of_generated_code = edges.collect();
        &self.of_generated_code
    }

    /// The edges of each part, and then those of generated code.
    pub(super) fn all(&self) -> impl Iterator<Item = &Vec<Edge>> {
        self.of_parts.iter().chain([&self.of_generated_code])
    }

    /// The edges of all parts of `root`.
    pub(super) fn of_named(&self, root: &NamedRoot) -> Cow<'_, [Edge]> {
        match root.parts[..] {
            [] => Cow::Borrowed(&self.of_generated_code),
            [only] => Cow::Borrowed(&self.of_parts[only]),
            _ => root
                .parts
                .iter()
                .flat_map(|&part| &self.of_parts[part])
                .copied()
                .collect(),
        }
    }

    /// If `root` is a single variable that has a symbol, its one part and the variable's address.
    pub(super) fn variable_of(&self, root: &NamedRoot) -> Option<(&Root, u64)> {
        let &[only] = &root.parts[..] else {
            return None;
        };
        let part = &self.parts[only];
        Some((part, part.variable?.start.0))
    }

    /// Finds which of the named roots lead to each block.
    pub(super) fn ownership<'e>(
        &self,
        edges: &'e EdgeTable,
        thresholds: Thresholds,
        limits: SetLimits,
    ) -> Ownership<'e> {
        let mut ownership = Ownership::new(edges, thresholds, limits);
        for root in &self.named {
            ownership.add_root(&self.of_named(root));
        }
        ownership
    }
}
