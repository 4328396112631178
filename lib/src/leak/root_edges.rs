//! The roots of a scan, with the edges that leave each.

use std::borrow::Cow;

use foldhash::HashSet;
use rayon::prelude::*;

use super::edges::{Edge, EdgeTable, edges_in_memory};
use super::graph::{HeapGraph, Pointer};
use super::mark::{Follow, Marker, Thresholds};
use super::ownership::{Ownership, SetLimits};
use super::roots::{NamedRoot, Root, RootKind, VariablePlace};
use crate::heap::blocks::BlockSet;
use crate::process::Memory;

/// The roots and their edges. A named root, such as a stack, may have several parts.
pub(super) struct RootEdges {
    pub parts: Vec<Root>,
    /// The edges of each of the `parts`.
    pub edges_of_parts: Vec<Vec<Edge>>,
    /// The roots as a person sees them. Generated code is the last, once it has been added.
    pub named: Vec<NamedRoot>,
    edges_of_generated_code: Vec<Edge>,
}

impl RootEdges {
    /// Reads the pointers in each of `parts` as edges, and gathers the parts into named roots.
    pub(super) fn read(graph: &HeapGraph<'_>, parts: Vec<Root>) -> Self {
        let edges_of_parts = parts.par_iter().map(|root| {
            let mut edges = edges_in_memory(graph, root.pieces(graph.memory));
            let unaligned = graph.unaligned_in(root.range().unwrap_or_default());
            edges.extend(unaligned.map(|pointer| Edge::new(pointer.target.id, true)));
            edges
        });
        Self {
            edges_of_parts: edges_of_parts.collect(),
            named: NamedRoot::gather(&parts),
            parts,
            edges_of_generated_code: Vec::new(),
        }
    }

    /// Drops the edges that only repeat a local variable: those of a later one that is a copy of it, and those
    /// of stacks and registers to anything that it leads to, which calls have saved or left behind.
    pub(super) fn drop_copies_of_locals(&mut self, table: &EdgeTable, thresholds: Thresholds) {
        let marks = BlockSet::new(table.block_count());
        let mut marker = Marker::new(table, Follow::ExactEdges, thresholds, marks);
        let mut of_locals = HashSet::default();
        // The local variables come before the stacks.
        for (root, edges) in self.parts.iter().zip(&mut self.edges_of_parts) {
            match root.kind {
                RootKind::Local => {
                    edges.retain(|edge| !of_locals.contains(edge));
                    of_locals.extend(edges.iter().copied());
                    marker.push_targets(edges);
                    marker.run(|_| {});
                }
                RootKind::Stack | RootKind::Registers => {
                    edges.retain(|it| !marker.marks.contains(it.target()))
                }
                _ => {}
            }
        }
    }

    /// Adds the root that has the `pointers` in generated code, and returns its edges, which are
    /// all ambiguous.
    pub(super) fn add_generated_code(&mut self, pointers: &[Pointer]) -> &[Edge] {
        self.named.push(NamedRoot::generated_code());
        let edges = pointers
            .iter()
            .map(|pointer| Edge::new(pointer.target.id, true));
        self.edges_of_generated_code = edges.collect();
        &self.edges_of_generated_code
    }

    /// The edges of each part, and then those of generated code.
    pub(super) fn all(&self) -> impl Iterator<Item = &Vec<Edge>> {
        self.edges_of_parts
            .iter()
            .chain([&self.edges_of_generated_code])
    }

    /// The edges of all parts of `root`, or those of generated code for the root that has no parts.
    pub(super) fn edges_of_named(&self, root: &NamedRoot) -> Cow<'_, [Edge]> {
        match root.parts[..] {
            [] => Cow::Borrowed(&self.edges_of_generated_code),
            [only] => Cow::Borrowed(&self.edges_of_parts[only]),
            _ => root
                .parts
                .iter()
                .flat_map(|&part| &self.edges_of_parts[part])
                .copied()
                .collect(),
        }
    }

    /// Where the variable is, if `root` is one variable that has a symbol. A large variable has a
    /// part for each run of written pages. Static variables of one name are one root, and have no place.
    pub(super) fn variable_of(&self, root: &NamedRoot) -> Option<VariablePlace> {
        let mut places = root.parts.iter().map(|&part| self.parts[part].variable);
        let first = places.next()??;
        places
            .all(|place| place.is_some_and(|place| place.start == first.start))
            .then_some(first)
    }

    /// The word that is `offset` bytes into `root`, if that is one variable.
    pub(super) fn word_of_variable(
        &self,
        root: &NamedRoot,
        offset: u64,
        memory: &Memory,
    ) -> Option<u64> {
        let address = self.variable_of(root)?.start.0 + offset;
        self.pieces_of(root, memory).find_map(|(start, bytes)| {
            let rest = bytes.get(usize::try_from(address.checked_sub(start)?).ok()?..)?;
            memory.machine.word().read(rest)
        })
    }

    /// The contents of all parts of `root`, in pieces, each with its address.
    pub(super) fn pieces_of<'a>(
        &'a self,
        root: &'a NamedRoot,
        memory: &'a Memory,
    ) -> impl Iterator<Item = (u64, &'a [u8])> {
        let parts = root.parts.iter().map(|&part| &self.parts[part]);
        parts.flat_map(|part| part.pieces(memory))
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
            ownership.add_root(&self.edges_of_named(root));
        }
        ownership
    }
}
