//! The live blocks of a process, whichever allocator handed them out.

pub(crate) mod blocks;
mod foreign;
mod glibc;
mod statistics;
mod umem;

use std::ops::Range;

use blocks::{Block, Blocks};
pub use statistics::{Pool, Problem, SizeClass, Tally};

use crate::address::RuntimeAddress;
use crate::image::Binaries;
use crate::process::{Memory, Modules, Process};
use crate::text::counted;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Further problems are counted and not described.
const MAX_PROBLEMS: usize = 1000;

/// The heap of glibc's `malloc` or of libumem.
#[derive(Debug)]
pub struct Heap<'a> {
    pub(crate) process: &'a Process,
    pub(crate) modules: Modules<'a>,
    pub(crate) found: Findings,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    /// What it takes to know the live blocks.
    Walk,
    Verify,
}

/// What the walker of any allocator yields.
#[derive(Debug, Default)]
pub(crate) struct Findings {
    allocator: &'static str,
    pub blocks: Blocks,
    /// By how much a block's size may exceed the request. Zero if sizes are exact.
    padding: u64,
    /// The allocator's memory: its blocks, live or free, and its records.
    pub owned: Vec<Range<u64>>,
    /// The parts of that which are roots all the same.
    pub roots: Vec<Range<u64>>,
    /// The parts of that which could not be divided into blocks.
    pub unwalked: Vec<Range<u64>>,
    /// Addresses in blocks that may be free, or may be known only to the allocator.
    pub doubtful: Vec<u64>,
    /// Whether records are missing without which no block can be called lost.
    pub lacks_metadata: bool,
    /// The allocation stack of each block that has one, in the order of their addresses.
    traces: Vec<(u64, Trace)>,
    /// The path of the module that the allocator is in, if it shows in those stacks.
    pub code: Option<String>,
    pools: Vec<Pool>,
    problems: Vec<Problem>,
    problem_count: u64,
    warnings: Vec<Warning>,
}

/// Where the return addresses of an allocation stack are.
#[derive(Clone, Copy, Debug)]
struct Trace {
    frames: u64,
    depth: u32,
}

impl Findings {
    fn new(allocator: &'static str) -> Self {
        Self {
            allocator,
            ..Self::default()
        }
    }

    fn problem(&mut self, address: u64, message: impl Into<String>) {
        self.problem_count += 1;
        if self.problems.len() < MAX_PROBLEMS {
            let (address, message) = (RuntimeAddress(address), message.into());
            self.problems.push(Problem { address, message });
        }
    }

    fn warn(&mut self, code: &'static str, message: impl Into<String>) {
        self.warnings.push(Warning::new(code, message));
    }

    /// The most by which `block` may be larger than what was asked for.
    pub(crate) fn padding(&self, block: Block) -> u64 {
        // A mapped chunk is rounded up to whole pages.
        let is_mapped = block.size > 4000 && block.range().end.is_multiple_of(4096);
        self.padding
            + if is_mapped && self.padding > 0 {
                4096
            } else {
                0
            }
    }

    pub(crate) fn has_stacks(&self) -> bool {
        !self.traces.is_empty()
    }

    /// The return addresses that led to `block`, innermost first, as the process's words.
    pub(crate) fn stack<'m>(&self, memory: &'m Memory, block: Block) -> &'m [u8] {
        let traces = &self.traces;
        traces
            .binary_search_by_key(&block.start, |&(start, _)| start)
            .map_or(&[], |index| {
                let (_, Trace { frames, depth }) = traces[index];
                memory.up_to(frames, u64::from(depth) * memory.word_size())
            })
    }
}

impl<'a> Heap<'a> {
    /// Detects the allocator and finds its live blocks. Any other allocator is an error.
    ///
    /// `binaries` give names to what is found; `Binaries::default()` looks where the process had them.
    pub fn walk(process: &'a Process, binaries: &'a Binaries) -> Result<Self> {
        Self::new(process, binaries, Depth::Walk)
    }

    /// As [`walk`](Self::walk), and also checks every free list, redzone and free pattern. What is
    /// wrong is in [`problems`](Self::problems).
    pub fn verify(process: &'a Process, binaries: &'a Binaries) -> Result<Self> {
        Self::new(process, binaries, Depth::Verify)
    }

    fn new(process: &'a Process, binaries: &'a Binaries, depth: Depth) -> Result<Self> {
        let modules = Modules::new(process, binaries);
        let mut found =
            detect(process, &modules, depth).map_err(|error| error.in_file(process.name()))?;
        found.warnings.splice(..0, process.warnings.iter().cloned());
        if let (Some(first), Depth::Walk) = (found.problems.first(), depth) {
            let message = format!(
                "the heap has {}, the first at {}: {}",
                counted(found.problem_count, "problem"),
                first.address,
                first.message
            );
            found
                .warnings
                .push(Warning::new("damaged-heap", message).with_hint(Hint::VerifyHeap));
        }
        if found.problem_count > MAX_PROBLEMS as u64 && depth == Depth::Verify {
            let message = format!(
                "only the first 1,000 of {} are listed",
                counted(found.problem_count, "problem")
            );
            found.warn("many-problems", message);
        }
        let warnings = found
            .warnings
            .drain(..)
            .map(|warning| process.about(warning));
        found.warnings = warnings.collect();
        Ok(Self {
            process,
            modules,
            found,
        })
    }

    /// `glibc` or `libumem`.
    pub fn allocator(&self) -> &'static str {
        self.found.allocator
    }

    /// Whether sizes are those that the program asked for. glibc knows only how much is usable.
    pub fn has_requested_sizes(&self) -> bool {
        self.found.padding == 0
    }

    /// The arenas or caches.
    pub fn pools(&self) -> &[Pool] {
        &self.found.pools
    }

    /// The damage that was met, up to 1,000 places.
    pub fn problems(&self) -> &[Problem] {
        &self.found.problems
    }

    /// What is missing from the process or its heap.
    pub fn warnings(&self) -> &[Warning] {
        &self.found.warnings
    }
}

fn detect(process: &Process, modules: &Modules<'_>, depth: Depth) -> Result<Findings> {
    foreign::refuse(process, modules)?;
    let found = match (
        umem::walk(process, modules, depth)?,
        glibc::walk(process, depth),
    ) {
        // A program may call `umem_alloc` and leave `malloc` to glibc.
        (Some(mut umem), Some(glibc)) if glibc.blocks.len() > 0 && !glibc.lacks_metadata => {
            let message = format!(
                "glibc's malloc has {} too; they count as roots, and their leaks are not looked for",
                counted(glibc.blocks.len() as u64, "block")
            );
            umem.warn("second-allocator", message);
            Some(umem)
        }
        (umem, glibc) => umem.or(glibc),
    };
    found.ok_or_else(|| {
        let cause = if process.memory.cut_off().is_empty() {
            "no heap of glibc's malloc or of libumem is in it: the process has another allocator, \
             has not called malloc yet, or was dumped without its private memory (coredump_filter)"
        } else {
            "the core is cut short before any heap that can be walked; was the disk full, or `ulimit -c` low?"
        };
        Error::new(ErrorKind::Unsupported, cause)
    })
}
