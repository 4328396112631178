//! The shortest chain of pointers that leads to a block.

use serde::Serialize;

use super::graph::{Disguise, HeapGraph, Pointer};
use super::interior::counts_as_start;
use super::names::BlockNamer;
use super::roots::RootStorage;
use super::scan::Scan;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{Block, BlockSet};
use crate::process::prefetch;
use crate::{Error, ErrorKind, Hint, Result};

/// How many visits ahead of the search a block's memory is prefetched.
const PREFETCH_DISTANCE: usize = 16;

/// The chain of pointers that explains a block's verdict.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Chain {
    /// The verdict on the block. A suppressed block has none.
    pub verdict: Option<Verdict>,
    /// The name of the root that points at the first link, if any root does.
    pub root: Option<String>,
    /// Each block points at the next, and the last is the one that was asked about.
    pub links: Vec<Link>,
}

/// One block of a [`Chain`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// The address that `malloc` returned.
    pub address: RuntimeAddress,
    /// The block's size in bytes.
    pub size: u64,
    /// The function that allocated the block or its C++ type, if either is known.
    pub name: Option<String>,
    /// The address of the pointer to the block, unless that is in a register or there is none.
    pub pointer_at: Option<RuntimeAddress>,
    /// How many bytes into the block that pointer points.
    pub offset: u64,
    /// What makes that pointer doubtful, besides an offset.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub disguise: Option<Disguise>,
}

impl Scan<'_> {
    /// Finds the shortest chain to the block that holds `address`. It starts at a root or, for a block
    /// that is lost, at one that is definitely so.
    pub fn why(&self, address: RuntimeAddress) -> Result<Chain> {
        let goal = self
            .graph
            .blocks
            .containing(address.0)
            .ok_or_else(|| no_block_error(&self.graph, address))?;
        let verdict = self.classification.verdict(goal.id);
        let mut search = ChainSearch {
            scan: self,
            follows_weak_pointers: verdict != Some(Verdict::Reachable),
            seen: BlockSet::new(self.graph.blocks.len()),
            visits: Vec::new(),
        };
        match verdict {
            Some(Verdict::Reachable | Verdict::Possible) => search.start_from_roots(),
            Some(Verdict::Indirect) => search.start_from_definite_leaks(),
            Some(Verdict::Definite) | None => {}
        }
        search.run_until(goal);
        let (root, links) = search.trace_back_from(goal);
        Ok(Chain {
            verdict,
            root,
            links,
        })
    }
}

fn no_block_error(graph: &HeapGraph<'_>, address: RuntimeAddress) -> Error {
    let findings = graph.findings;
    let place = if findings.unwalked_memory().contains(address.0) {
        "it is in a part of the heap that is damaged or missing"
    } else if findings.owned_memory().contains(address.0) {
        "it is free, or the allocator's own"
    } else {
        "it is not in the heap"
    };
    Error::new(
        ErrorKind::NotFound,
        format!("no live block holds {address}: {place}"),
    )
    .with_hint(Hint::ListBlocks)
    .in_file(graph.process.name())
}

/// A block that the search has come to.
struct Visit {
    block_start: u64,
    referrer: Referrer,
}

/// What points at a visited block. Positions take only 32 bits, as there is a visit for
/// nearly every block.
#[derive(Clone, Copy)]
enum Referrer {
    /// The root at this position among the scan's.
    Root(u32),
    /// The pointer at this position among those in generated code.
    Code(u32),
    /// The block of the visit at this position.
    Visit(u32),
    Nothing,
}

/// A breadth-first search, which comes to each block by a shortest chain.
struct ChainSearch<'a> {
    scan: &'a Scan<'a>,
    follows_weak_pointers: bool,
    seen: BlockSet,
    /// The blocks in the order in which they were found. Those not yet scanned are the queue.
    visits: Vec<Visit>,
}

impl ChainSearch<'_> {
    /// Whether the search goes along `pointer`. The chain to a reachable block has only strong
    /// pointers.
    fn follows(&self, pointer: &Pointer) -> bool {
        self.follows_weak_pointers
            || (pointer.disguise.is_none()
                && counts_as_start(&self.scan.graph, pointer.target, pointer.address))
    }

    /// Adds `block` to the queue, unless the search has come to it before.
    fn visit(&mut self, block: Block, referrer: Referrer) {
        if self.seen.insert(block.id) {
            self.visits.push(Visit {
                block_start: block.start,
                referrer,
            });
        }
    }

    fn visit_targets(&mut self, pointers: impl Iterator<Item = Pointer>, referrer: Referrer) {
        for pointer in pointers {
            if self.follows(&pointer) {
                self.visit(pointer.target, referrer);
            }
        }
    }

    /// Starts from the blocks that the roots or generated code point at.
    fn start_from_roots(&mut self) {
        let Scan {
            graph,
            roots,
            classification,
            ..
        } = self.scan;
        for (root, position) in roots.iter().zip(0..) {
            let pointers = root
                .pieces(graph.memory)
                .flat_map(|piece| graph.pointers_in_piece(piece));
            self.visit_targets(pointers, Referrer::Root(position));
        }
        for (&pointer, position) in classification.code_pointers.iter().zip(0..) {
            self.visit_targets(std::iter::once(pointer), Referrer::Code(position));
        }
    }

    /// Starts from the definitely lost blocks that lead to others.
    fn start_from_definite_leaks(&mut self) {
        let Scan {
            graph,
            classification,
            ..
        } = self.scan;
        for block in graph.blocks.outside(&classification.reachable) {
            if classification.retained_bytes.contains_key(&block.id) {
                self.visit(block, Referrer::Nothing);
            }
        }
    }

    /// Searches until `goal` has been visited. If nothing leads to it, it is visited on its own.
    fn run_until(&mut self, goal: Block) {
        let graph = &self.scan.graph;
        for position in 0..u32::MAX {
            let Some(block) = self.block_of_visit(position) else {
                break;
            };
            if self.seen.contains(goal.id) {
                break;
            }
            if let Some(later) = self.visits.get(position as usize + PREFETCH_DISTANCE)
                && let Some(byte) = graph.memory.bytes_from(later.block_start).first()
            {
                prefetch(byte);
            }
            self.visit_targets(graph.pointers_in_block(block), Referrer::Visit(position));
        }
        self.visit(goal, Referrer::Nothing);
    }

    fn block_of_visit(&self, position: u32) -> Option<Block> {
        let visit = self.visits.get(position as usize)?;
        self.scan.graph.blocks.starting_at(visit.block_start)
    }

    /// Follows the referrers from `goal` to where the search started. Returns the name of the root
    /// there, if it is one, and the links from there to `goal`.
    fn trace_back_from(&self, goal: Block) -> (Option<String>, Vec<Link>) {
        let mut namer = BlockNamer::new(&self.scan.graph, &self.scan.heap.modules);
        let goal_visit = self
            .visits
            .iter()
            .rfind(|visit| visit.block_start == goal.start);
        let (mut block, mut referrer) = (
            goal,
            goal_visit.map_or(Referrer::Nothing, |visit| visit.referrer),
        );
        let mut links = vec![self.link_to(block, referrer, &mut namer)];
        while let Referrer::Visit(position) = referrer
            && let Some(holder) = self.block_of_visit(position)
        {
            (block, referrer) = (holder, self.visits[position as usize].referrer);
            links.push(self.link_to(block, referrer, &mut namer));
        }
        links.reverse();
        let root = match referrer {
            Referrer::Root(position) => Some(self.scan.roots[position as usize].name.clone()),
            Referrer::Code(_) => Some("generated code".to_owned()),
            Referrer::Visit(_) | Referrer::Nothing => None,
        };
        (root, links)
    }

    /// Describes `block`, and the pointer in `referrer` that leads to it.
    fn link_to(&self, block: Block, referrer: Referrer, namer: &mut BlockNamer<'_>) -> Link {
        let pointer = self.pointer_to(block, referrer);
        let is_in_register = matches!(
            referrer,
            Referrer::Root(position) if matches!(self.scan.roots[position as usize].storage, RootStorage::Registers(_))
        );
        Link {
            address: RuntimeAddress(block.start),
            size: block.size,
            name: namer.function_or_class_name(block),
            pointer_at: pointer
                .filter(|_| !is_in_register)
                .map(|pointer| RuntimeAddress(pointer.location)),
            offset: pointer.map_or(0, |pointer| pointer.address - block.start),
            disguise: pointer.and_then(|pointer| pointer.disguise),
        }
    }

    /// Finds again the pointer in `referrer` by which the search came to `block`.
    fn pointer_to(&self, block: Block, referrer: Referrer) -> Option<Pointer> {
        let Scan {
            graph,
            roots,
            classification,
            ..
        } = self.scan;
        let leads_to_block = |pointer: &Pointer| pointer.target == block && self.follows(pointer);
        match referrer {
            Referrer::Root(position) => roots[position as usize]
                .pieces(graph.memory)
                .flat_map(|piece| graph.pointers_in_piece(piece))
                .find(leads_to_block),
            Referrer::Code(position) => Some(classification.code_pointers[position as usize]),
            Referrer::Visit(position) => graph
                .pointers_in_block(self.block_of_visit(position)?)
                .find(leads_to_block),
            Referrer::Nothing => None,
        }
    }
}
