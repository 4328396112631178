//! The environment block of a Windows thread, which has the bounds of its stack and its first slots of
//! local storage.
//!
//! It starts a page with an `NT_TIB`, which points at itself. A 32-bit thread of 64-bit Windows has a
//! second block and a second stack, on which the system makes its calls for it.

use std::ops::Range;

use super::memory::Memory;
use crate::address::Width;
use crate::format::elf_core::Thread;

// The positions of fields, in words.
const STACK_BASE: u64 = 1;
const STACK_LIMIT: u64 = 2;
const SELF: u64 = 6;
const THREAD_ID: u64 = 9;

#[derive(Debug)]
pub(crate) struct EnvironmentBlock {
    pub address: u64,
    pub thread: u32,
    /// The part of the thread's stack that has memory. In a fiber, it is the fiber's.
    pub stack: Range<u64>,
    /// Whether it is of the program's own width, and not the second block of a 32-bit thread.
    pub is_programs: bool,
}

impl EnvironmentBlock {
    /// The blocks in `memory`. Some may be of threads that have ended.
    pub(super) fn all(memory: &Memory) -> Vec<Self> {
        let writable = memory.segments_where(|segment| segment.writable);
        let blocks = memory.written_pages(&writable).filter_map(|page| {
            Self::at(memory, page, Width::Bits64).or_else(|| Self::at(memory, page, Width::Bits32))
        });
        blocks.collect()
    }

    pub(super) fn is_of_any(&self, threads: &[Thread]) -> bool {
        threads.iter().any(|thread| thread.id == self.thread)
    }

    /// The size of a block, without the fields that later releases of Windows have added.
    pub(crate) fn size(width: Width) -> u64 {
        match width {
            Width::Bits32 => 0xf98,
            Width::Bits64 => 0x1788,
        }
    }

    fn at(memory: &Memory, address: u64, width: Width) -> Option<Self> {
        let field = |position: u64| {
            let address = address + position * width.bytes() as u64;
            match width {
                Width::Bits32 => memory.record::<u32>(address, ()).map(u64::from),
                Width::Bits64 => memory.record::<u64>(address, ()),
            }
        };
        if field(SELF)? != address {
            return None;
        }
        Some(Self {
            address,
            thread: field(THREAD_ID)?.try_into().ok()?,
            stack: field(STACK_LIMIT)?..field(STACK_BASE)?,
            is_programs: width == memory.width(),
        })
        .filter(|block| !block.stack.is_empty())
    }
}
