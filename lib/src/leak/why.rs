//! The shortest chain of pointers that leads to a block.

use serde::Serialize;

use super::graph::Pointer;
use super::names::{Namer, Signature};
use super::roots::Place;
use super::{Scan, Verdict};
use crate::address::RuntimeAddress;
use crate::heap::blocks::{Block, BlockSet};
use crate::process::prefetch;
use crate::{Error, ErrorKind, Hint, Result};

/// Why a block has its verdict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// The verdict on the block; `None` if it is suppressed.
    pub verdict: Option<Verdict>,
    /// The root that points at the first link. Without one, nothing known does.
    pub root: Option<String>,
    /// Each block points at the next, and the last is the one that was asked about.
    pub links: Vec<Link>,
}

/// One block of a [`Chain`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// What `malloc` returned.
    pub address: RuntimeAddress,
    /// Its size.
    pub size: u64,
    /// The function that allocated it or its C++ type, if either is known.
    pub name: Option<String>,
    /// Where the pointer to it is; `None` if in a register, or if there is none.
    pub pointer_at: Option<RuntimeAddress>,
    /// How far into it that pointer points.
    pub offset: u64,
}

/// A block that the search has come to.
struct Visit {
    start: u64,
    from: Origin,
}

/// A position among the roots, then among the visits; the last value for neither.
#[derive(Clone, Copy, PartialEq)]
struct Origin(usize);

impl Origin {
    const NOWHERE: Self = Self(usize::MAX);
}

impl Scan<'_> {
    /// The shortest chain to the block that holds `address`: from a root or, for a block that is
    /// lost, from one that is definitely so.
    pub fn why(&self, address: RuntimeAddress) -> Result<Chain> {
        let graph = &self.graph;
        let Some(goal) = graph.blocks.around(address.0) else {
            let is_allocators = graph
                .heap
                .owned
                .iter()
                .any(|range| range.contains(&address.0));
            let place = if is_allocators {
                "it is free, or the allocator's own"
            } else {
                "it is not in the heap"
            };
            let cause = format!("no live block holds {address}: {place}");
            return Err(Error::new(ErrorKind::NotFound, cause)
                .with_hint(Hint::ListBlocks)
                .in_file(graph.process.name()));
        };
        let verdict = self.marks.verdict(goal.id);
        let counts = |pointer: &Pointer| {
            verdict != Some(Verdict::Reachable)
                || graph.counts_as_start(pointer.target, pointer.value)
        };
        let visits = self.search(goal, verdict, counts);

        let mut namer = Namer::new(graph, &self.heap.modules);
        let (mut links, mut root) = (Vec::new(), None);
        let mut next = visits.iter().rfind(|visit| visit.start == goal.start);
        while let Some((block, visit)) =
            next.and_then(|visit| Some((graph.blocks.at(visit.start)?, visit)))
        {
            let leads_here = |pointer: &Pointer| pointer.target == block && counts(pointer);
            root = self.roots.get(visit.from.0);
            next = visit
                .from
                .0
                .checked_sub(self.roots.len())
                .and_then(|index| visits.get(index));
            let pointer = match (root, next.and_then(|visit| graph.blocks.at(visit.start))) {
                (Some(root), _) => root
                    .pieces(graph.memory)
                    .flat_map(|piece| graph.pointers(piece))
                    .find(leads_here),
                (None, holder) => {
                    holder.and_then(|holder| graph.pointers_in(holder).find(leads_here))
                }
            };
            let has_address = root.is_none_or(|root| matches!(root.place, Place::Memory(_)));
            let signature = Signature::of(graph, block);
            let description = signature.has_clue().then(|| namer.describe(signature));
            let description =
                description.filter(|known| known.class.is_some() || !known.stack.is_empty());
            links.push(Link {
                address: RuntimeAddress(block.start),
                size: block.size,
                name: description.map(|known| known.name.to_string()),
                pointer_at: pointer
                    .filter(|_| has_address)
                    .map(|pointer| RuntimeAddress(pointer.place)),
                offset: pointer.map_or(0, |pointer| pointer.value - block.start),
            });
        }
        links.reverse();
        Ok(Chain {
            verdict,
            root: root.map(|root| root.name.clone()),
            links,
        })
    }

    /// Searches breadth first, along the pointers that `counts` accepts, until it has visited `goal`.
    fn search(
        &self,
        goal: Block,
        verdict: Option<Verdict>,
        counts: impl Fn(&Pointer) -> bool,
    ) -> Vec<Visit> {
        let graph = &self.graph;
        let seen = BlockSet::new(graph.blocks.len());
        let mut visits = Vec::new();
        let visit = |from| {
            let seen = &seen;
            move |block: Block| {
                seen.insert(block.id).then_some(Visit {
                    start: block.start,
                    from,
                })
            }
        };
        match verdict {
            Some(Verdict::Reachable | Verdict::Possible) => {
                for (index, root) in self.roots.iter().enumerate() {
                    let pointers = root
                        .pieces(graph.memory)
                        .flat_map(|piece| graph.pointers(piece))
                        .filter(&counts);
                    visits.extend(
                        pointers
                            .map(|pointer| pointer.target)
                            .filter_map(visit(Origin(index))),
                    );
                }
            }
            Some(Verdict::Indirect) => {
                let leaks = graph.blocks.outside(&self.marks.reachable);
                let leaders = leaks.filter(|block| self.marks.retained.contains_key(&block.id));
                visits.extend(leaders.filter_map(visit(Origin::NOWHERE)));
            }
            Some(Verdict::Definite) | None => {}
        }
        let mut index = 0;
        while !seen.contains(goal.id)
            && let Some(block) = visits
                .get(index)
                .and_then(|visit| graph.blocks.at(visit.start))
        {
            if let Some(byte) = visits
                .get(index + 16)
                .and_then(|later| graph.memory.starting_at(later.start).first())
            {
                prefetch(byte);
            }
            let targets = graph
                .pointers_in(block)
                .filter(&counts)
                .map(|pointer| pointer.target);
            visits.extend(targets.filter_map(visit(Origin(self.roots.len() + index))));
            index += 1;
        }
        visits.extend(visit(Origin::NOWHERE)(goal));
        visits
    }
}
