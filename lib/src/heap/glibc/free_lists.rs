//! Free blocks that look used: those on the singly linked lists of fastbins and threads' caches.

use std::collections::HashSet;
use std::ops::Range;

use super::arena::Arena;
use super::layout::MallocLayout;
use crate::address::RuntimeAddress;
use crate::heap::blocks::{Block, BlockIndex, BlockSet};
use crate::heap::findings::Findings;
use crate::process::{Memory, Ranges};

/// From 2.32 a link is XORed with its own address, shifted right by this many bits.
const SAFE_LINKING_SHIFT: u32 = 12;

#[derive(Clone, Copy)]
pub(super) enum ListKind {
    /// Its links point at chunks, a header before their blocks.
    Fastbin,
    /// Its links point at blocks.
    ThreadCache,
}

/// Where a link of a free list leads.
pub(super) enum NextInList {
    To(Block),
    End,
    /// The link, or the block that it leads to, is in a part of the heap that the core lacks.
    NotInCore,
    /// The link leads to no block of the list's size.
    Bad,
}

/// Follows free lists, and gathers the blocks on them.
pub(super) struct FreeLists<'a> {
    pub memory: &'a Memory,
    pub layout: MallocLayout,
    pub blocks: &'a BlockIndex,
    /// The parts of the heap whose blocks are unknown because the core ends in them.
    cut_off: Ranges,
    pub free: BlockSet,
    /// The sizes whose lists are broken, so that any block of these sizes may be free.
    pub broken_sizes: HashSet<u64>,
}

impl<'a> FreeLists<'a> {
    /// Starts with no block known to be free. `cut_off` gets the unwalked ranges that the memory
    /// does not wholly hold.
    pub(super) fn new(
        memory: &'a Memory,
        layout: MallocLayout,
        blocks: &'a BlockIndex,
        unwalked: &Ranges,
    ) -> Self {
        let is_cut_off = |range: &Range<u64>| !memory.present.covers(range.clone());
        Self {
            memory,
            layout,
            blocks,
            cut_off: unwalked.iter().filter(is_cut_off).collect(),
            free: BlockSet::new(blocks.len()),
            broken_sizes: HashSet::new(),
        }
    }

    /// Marks as free the blocks in each of `arena`'s fastbins. A broken list is recorded in
    /// `findings`.
    pub(super) fn add_fastbins(&mut self, arena: &Arena, findings: &mut Findings) {
        let layout = self.layout;
        for (index, &head) in (0..).zip(&arena.fastbins) {
            let chunk_size = layout.smallest_chunk() + index * layout.header_size();
            let usable = chunk_size.next_multiple_of(layout.alignment) - layout.word_size();
            self.add_list(head, ListKind::Fastbin, Some(usable), findings);
        }
    }

    /// The block at `address`, if it has the usable size `size` or any size will do.
    pub(super) fn block_of_size(&self, address: u64, size: Option<u64>) -> Option<Block> {
        let block = self.blocks.starting_at(address)?;
        size.is_none_or(|size| block.size == size).then_some(block)
    }

    /// Says where the link in the first word of `block` leads, in a list of blocks of `size`. The
    /// link is first taken as disguised by glibc's safe linking and then, if that leads nowhere
    /// good, as it is.
    pub(super) fn link_in(&self, block: Block, kind: ListKind, size: Option<u64>) -> NextInList {
        let Some(stored) = self.memory.word(block.start) else {
            return NextInList::NotInCore;
        };
        match self.resolve_link(reveal_link(stored, block.start), kind, size) {
            NextInList::Bad => self.resolve_link(stored, kind, size),
            link => link,
        }
    }

    /// Says where a `link` in a list of `size`-byte blocks leads: to such a block, to the end if it
    /// is null, to memory that the core lacks, or nowhere good.
    fn resolve_link(&self, link: u64, kind: ListKind, size: Option<u64>) -> NextInList {
        if link == 0 {
            return NextInList::End;
        }
        let address = self.block_address(link, kind);
        match self.block_of_size(address, size) {
            Some(block) => NextInList::To(block),
            None if self.cut_off.contains(address) || self.memory.is_missing(address) => {
                NextInList::NotInCore
            }
            None => NextInList::Bad,
        }
    }

    /// The address of the block that `link` stands for. A fastbin links to headers, and a cache to
    /// blocks.
    fn block_address(&self, link: u64, kind: ListKind) -> u64 {
        match kind {
            ListKind::Fastbin => link.wrapping_add(self.layout.header_size()),
            ListKind::ThreadCache => link,
        }
    }

    /// Marks the blocks of the list at `head` as free, and returns its length. If the list is
    /// damaged or leaves the core, records that in `findings`, adds `size` to the broken sizes and
    /// returns `None`.
    pub(super) fn add_list(
        &mut self,
        head: u64,
        kind: ListKind,
        size: Option<u64>,
        findings: &mut Findings,
    ) -> Option<usize> {
        let list = match kind {
            ListKind::Fastbin => "a fastbin",
            ListKind::ThreadCache => "a thread's cache",
        };
        let mut address = self.block_address(head, kind);
        let mut link = self.resolve_link(head, kind, size);
        let mut length = 0;
        let damage = loop {
            match link {
                NextInList::End => return Some(length),
                NextInList::NotInCore => break None,
                NextInList::Bad if length == 0 => {
                    break Some(format!("{list} starts here, at no block of its size"));
                }
                NextInList::Bad => {
                    break Some(format!(
                        "it is in {list} and its link is overwritten; was it written after free?"
                    ));
                }
                NextInList::To(block) => {
                    address = block.start;
                    if !self.free.insert(block.id) {
                        break Some(format!("it is in {list} twice; was it freed twice?"));
                    }
                    length += 1;
                    link = self.link_in(block, kind, size);
                }
            }
        };
        match damage {
            Some(message) => findings.add_problem(RuntimeAddress(address), message),
            None => findings.is_partly_unchecked = true,
        }
        self.broken_sizes.extend(size);
        None
    }
}

/// Undoes the disguise of the link that is `stored` at `address`.
pub(super) fn reveal_link(stored: u64, address: u64) -> u64 {
    stored ^ (address >> SAFE_LINKING_SHIFT)
}
