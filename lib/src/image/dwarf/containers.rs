//! What a pointer inside a container or a smart pointer of a standard library leads to.
//!
//! Such a pointer is seldom declared with the type of its block. A C++ container links its nodes by their
//! base class, and Rust's keep a pointer to bytes. But the structures around the pointer have the true type
//! among their parameters and typedefs, so it is worked out on the way from the pointer to the outermost.

use super::layout::{TypeLayout, TypeShape};
use super::library_types::{is_node, is_of_library, is_reserved, is_tuple};
use super::type_index::EntryId;
use super::types::{DwarfType, DwarfTypes};

/// The most types that are looked into for the node of one container.
const MAX_TYPES_SEARCHED: usize = 200;
/// No node has more bases than this, each at the start of the next.
const MAX_BASES: usize = 8;

/// What is known of a pointer's target, from the structures that have been passed so far.
#[derive(Clone, Copy)]
pub(super) struct Pointee {
    /// The type as it was declared, or as a container has corrected that.
    id: Option<EntryId>,
    /// The most derived type of node that the pointer leads to, directly or through an array of pointers.
    node: Option<EntryId>,
    /// The outermost structure so far that can be the container.
    container: Option<EntryId>,
    /// Whether all further structures only hold that container, as a `Mutex` or an `optional` does.
    is_settled: bool,
    bytes: Bytes,
}

/// How a pointer to bytes stands for Rust's pointer to elements.
#[derive(Clone, Copy, PartialEq)]
enum Bytes {
    AsDeclared,
    /// It is a `NonNull<u8>`, whose container has not been reached yet.
    Erased,
    /// The container has given the type of the elements.
    Elements,
}

impl Pointee {
    /// Whether the block is an array of the target from its start on, wherever the pointer is into it. A
    /// Rust hash table points past its elements.
    pub(super) fn fills_block(&self) -> bool {
        self.bytes == Bytes::Elements
    }

    /// Whether the pointer belongs to a library's container or smart pointer.
    pub(super) fn is_in_container(&self) -> bool {
        self.container.is_some()
    }
}

impl DwarfTypes {
    /// What is known of a pointer that is declared to point at `target`.
    pub(super) fn pointee(&mut self, target: Option<EntryId>) -> Pointee {
        let innermost = target.map(|id| self.target_of(id).unwrap_or(id));
        let node = innermost.filter(|&id| self.has_name(id, is_node));
        Pointee {
            id: target,
            node: node.map(|node| self.derived_node(node, node).unwrap_or(node)),
            container: None,
            is_settled: false,
            bytes: Bytes::AsDeclared,
        }
    }

    /// Learns what the structure `outer`, whose type is `id`, says about the pointer in it.
    pub(super) fn pass_outward(&mut self, pointee: &mut Pointee, id: EntryId, outer: &TypeLayout) {
        let name = outer.name.as_deref().unwrap_or_default();
        pointee.is_settled |= !is_of_library(name) && outer.name.is_some();
        pointee.is_settled |= self.only_holds_container(outer, pointee);
        if pointee.is_settled || outer.name.is_none() {
            return;
        }
        pointee.container = Some(id);
        if let Some(node) = pointee.node.filter(|_| !is_node(name)) {
            pointee.node = self.derived_node(id, node).or(pointee.node);
        }
        let Some(&(_, element)) = outer.parameters.iter().find(|(name, _)| name == "T") else {
            return;
        };
        let is_only_the_pointer = self.size_of(id) <= self.pointer_size(id);
        if is_only_the_pointer && self.size_of(element) == 1 {
            pointee.bytes = Bytes::Erased;
        } else if !is_only_the_pointer && pointee.bytes == Bytes::Erased {
            (pointee.id, pointee.bytes) = (Some(element), Bytes::Elements);
        }
    }

    /// The type of the block that a pointer in a `holder` leads to. A link between nodes belongs to the
    /// holder's container.
    pub(super) fn type_of_target(
        &mut self,
        pointee: Pointee,
        holder: DwarfType,
    ) -> Option<DwarfType> {
        let (mut node, mut container) = (pointee.node, pointee.container);
        let is_link =
            (holder.node.zip(node)).is_some_and(|(own, base)| self.derives_from(own, base));
        if is_link || self.target_of(holder.id).is_some() {
            (node, container) = (holder.node.filter(|_| is_link).or(node), holder.container);
        }
        let declared = pointee.id?;
        Some(DwarfType {
            id: node
                .filter(|_| self.has_name(declared, is_node))
                .unwrap_or(declared),
            node,
            container: container.filter(|&id| !self.has_name(id, is_reserved)),
        })
    }

    /// Whether `outer` has the container of `pointee` as its value, and so is no part of that.
    fn only_holds_container(&mut self, outer: &TypeLayout, pointee: &Pointee) -> bool {
        let Some((id, inner)) = (pointee.container).and_then(|id| Some((id, self.layout(id)?)))
        else {
            return false;
        };
        let name = inner.name.as_deref().unwrap_or_default();
        let is_link =
            pointee.node.is_some() && (is_node(name) || self.size_of(id) <= self.pointer_size(id));
        if is_link || is_reserved(name) || pointee.bytes == Bytes::Erased {
            return false;
        }
        outer.name.as_deref().is_some_and(is_tuple)
            || (outer.parameters.iter())
                .any(|&(_, parameter)| self.has_name(parameter, |it| it == name))
    }

    /// The largest type that derives from `base`, among those that the structure `id` and its members mention.
    fn derived_node(&mut self, id: EntryId, base: EntryId) -> Option<EntryId> {
        if let Some(&known) = self.derived_nodes.get(&(id, base)) {
            return known;
        }
        let (mut parts, mut mentioned, mut searched) = (vec![id], Vec::new(), 0);
        while searched < parts.len().min(MAX_TYPES_SEARCHED) {
            let layout = self.layout(parts[searched]);
            searched += 1;
            let Some(layout) = layout.filter(|it| it.name.as_deref().is_none_or(is_of_library))
            else {
                continue;
            };
            mentioned.extend(layout.parameters.iter().map(|&(_, parameter)| parameter));
            mentioned.extend(&layout.typedefs);
            match &layout.shape {
                TypeShape::Structure { members, .. } => {
                    parts.extend(members.iter().map(|it| it.of_type))
                }
                TypeShape::Pointer { target, .. } => mentioned.extend(target),
                TypeShape::Array { .. } | TypeShape::Plain { .. } => {}
            }
        }
        let mut largest = base;
        for candidate in mentioned {
            let candidate = self.target_of(candidate).unwrap_or(candidate);
            if self.has_name(candidate, is_node)
                && self.size_of(candidate) > self.size_of(largest)
                && self.derives_from(candidate, largest)
            {
                largest = candidate;
            }
        }
        let found = (largest != base).then_some(largest);
        self.derived_nodes.insert((id, base), found);
        found
    }

    /// Whether the structure `id` is `base`, or starts with one.
    fn derives_from(&mut self, mut id: EntryId, base: EntryId) -> bool {
        let Some(base) = self.layout(base) else {
            return false;
        };
        for _ in 0..MAX_BASES {
            let Some(layout) = self.layout(id) else { break };
            if layout.name == base.name {
                return true;
            }
            let TypeShape::Structure { members, .. } = &layout.shape else {
                break;
            };
            let mut first = members.iter().filter(|member| member.offset == 0);
            match first.find(|member| self.has_name(member.of_type, is_node)) {
                Some(member) => id = member.of_type,
                None => break,
            }
        }
        false
    }

    /// What the type `id` points at, if it is a pointer.
    fn target_of(&mut self, id: EntryId) -> Option<EntryId> {
        match self.layout(id)?.shape {
            TypeShape::Pointer { target, .. } => target,
            _ => None,
        }
    }

    /// Whether the type `id` has a name that `is_such`.
    pub(super) fn has_name(&mut self, id: EntryId, is_such: impl FnOnce(&str) -> bool) -> bool {
        (self.layout(id)).is_some_and(|layout| layout.name.as_deref().is_some_and(is_such))
    }
}
