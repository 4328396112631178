//! The live blocks of a process, whichever allocator handed them out.
//!
//! ```
//! use gmonfix::{heap::Heap, image::Binaries, process::Process};
//!
//! let process = Process::open("../samples/cores/glibc.core.zst")?;
//! let binaries = Binaries::default();
//! let heap = Heap::walk(&process, &binaries)?;
//! let largest = heap.blocks().max_by_key(|block| block.size).unwrap();
//! println!("{} bytes at {}", largest.size, largest.address);
//! # assert!(largest.size >= 200_000);
//! # Ok::<(), gmonfix::Error>(())
//! ```

pub(crate) mod blocks;
mod busy;
mod findings;
mod glibc;
mod hook;
mod jemalloc;
mod statistics;
mod tcmalloc;
mod umem;
mod unsupported;
mod variables;
mod walker;

use std::cmp::Reverse;

pub(crate) use findings::Findings;
use findings::MAX_PROBLEMS;
pub use statistics::{Pool, Problem, SizeClass, Tally};
pub(crate) use walker::Walker;
use walker::{Checks, WalkInput};

use crate::address::RuntimeAddress;
use crate::diagnostic::LeakWarning;
use crate::image::Binaries;
use crate::process::{Modules, Process, Ranges};
use crate::{Error, ErrorKind, Result, Warning};

/// The allocators whose heaps can be walked. A process may have several.
///
/// glibc's comes last, as nearly every process has it, whatever else it uses.
pub(crate) static WALKERS: [&Walker; 4] = [
    &umem::WALKER,
    &jemalloc::WALKER,
    &tcmalloc::WALKER,
    &glibc::WALKER,
];

/// The heaps of glibc's `malloc`, jemalloc, tcmalloc and libumem in one process.
#[derive(Debug)]
pub struct Heap<'a> {
    pub(crate) process: &'a Process,
    pub(crate) modules: Modules<'a>,
    /// The walker of the allocator that has the most live bytes.
    pub(crate) walker: &'static Walker,
    allocators: Vec<&'static str>,
    pub(crate) findings: Findings,
    checks: Checks,
}

/// A block that the program has allocated and not freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LiveBlock {
    /// The address that `malloc` returned.
    pub address: RuntimeAddress,
    /// The block's size in bytes. Only libumem and the heap hook record the size that was asked
    /// for; without them this is the usable size.
    pub size: u64,
}

impl<'a> Heap<'a> {
    /// Detects the allocators and finds their live blocks. One that cannot be walked is an error.
    ///
    /// `binaries` give names to what is found; `Binaries::default()` looks where the process had them.
    pub fn walk(process: &'a Process, binaries: &'a Binaries) -> Result<Self> {
        Self::new(process, binaries, Checks::Necessary)
    }

    /// Does what [`walk`](Self::walk) does, and also checks every free list, redzone and free
    /// pattern. See [`is_damaged`](Self::is_damaged).
    pub fn verify(process: &'a Process, binaries: &'a Binaries) -> Result<Self> {
        Self::new(process, binaries, Checks::All)
    }

    /// Walks the heap of each allocator in `process`, and gathers the warnings about the process,
    /// the walk and the binaries.
    fn new(process: &'a Process, binaries: &'a Binaries, checks: Checks) -> Result<Self> {
        let modules = Modules::new(process, binaries)?;
        let input = WalkInput {
            process,
            modules: &modules,
            checks,
            claimed: Ranges::default(),
        };
        let (walkers, mut findings) =
            walk_heaps(input).map_err(|error| error.in_file(process.name()))?;
        let mut warnings = process.warnings.clone();
        warnings.append(&mut findings.warnings);
        warnings.extend(damage_warning(&findings, checks));
        warnings.extend(modules.unused_binary_warnings());
        findings.warnings = warnings
            .into_iter()
            .map(|warning| warning.about(process.name()))
            .collect();
        Ok(Self {
            process,
            modules,
            walker: walkers[0],
            allocators: walkers.iter().map(|walker| walker.name).collect(),
            findings,
            checks,
        })
    }

    /// The name of the allocator that has the most live bytes: `glibc`, `jemalloc`, `tcmalloc`,
    /// `libumem`, or `malloc` for one that only the heap hook knows.
    pub fn allocator(&self) -> &'static str {
        self.walker.name
    }

    /// The names of all allocators that were walked, the one with the most live bytes first.
    pub(crate) fn allocators(&self) -> &[&'static str] {
        &self.allocators
    }

    /// Whether sizes are those that the program asked for. Only libumem and the heap hook record those.
    pub(crate) fn has_requested_sizes(&self) -> bool {
        self.walker.max_padding.is_none() || self.findings.noted.is_some()
    }

    /// What to run the program with, so that every block has an allocation stack. The heap hook sees only
    /// the calls of an allocator that is a shared library.
    pub(crate) fn stack_settings(&self) -> &'static str {
        let library = format!("lib{}", self.walker.name);
        if self.findings.noted.is_none() && self.process.files.has_library(&library) {
            return hook::STACK_SETTINGS;
        }
        self.walker.stack_settings
    }

    /// Every live block, in the order of their addresses.
    pub fn blocks(&self) -> impl Iterator<Item = LiveBlock> {
        self.findings.blocks.iter().map(|block| LiveBlock {
            address: RuntimeAddress(block.start),
            size: block.size,
        })
    }

    /// The contents of the live block that starts at `address`, as far as they are in the core.
    pub fn contents(&self, address: RuntimeAddress) -> &[u8] {
        match self.findings.blocks.starting_at(address.0) {
            Some(block) => self.process.memory.bytes_at(block.start, block.size),
            None => &[],
        }
    }

    /// Counts the live blocks by size, the smallest first. Empty classes are left out.
    pub fn histogram(&self) -> Vec<SizeClass> {
        statistics::histogram(&self.findings.blocks)
    }

    /// The allocator's arenas or caches.
    pub(crate) fn pools(&self) -> &[Pool] {
        &self.findings.pools
    }

    /// The damage that the walk met, in up to 1,000 places.
    pub(crate) fn problems(&self) -> &[Problem] {
        &self.findings.problems
    }

    /// Whether the walk met any damage. If it met none and part of the heap is
    /// missing, the question is open, and that is an error.
    pub fn is_damaged(&self) -> Result<bool> {
        if self.problems().is_empty() && !self.is_complete() {
            let cause = "cannot decide whether the heap is damaged, because part of it is missing";
            return Err(Error::new(ErrorKind::Ambiguous, cause).in_file(self.process.name()));
        }
        Ok(!self.problems().is_empty())
    }

    /// Whether the core holds all of the heap. If not, there may be more blocks and more damage.
    pub(crate) fn is_complete(&self) -> bool {
        let present = &self.process.memory.present;
        let mut unwalked = self.findings.unwalked.iter();
        !self.findings.lacks_metadata
            && !self.findings.is_partly_unchecked
            && unwalked.all(|range| present.covers(range.start.0..range.end.0))
    }

    /// Whether no block can be in a part of the core that is missing.
    pub(crate) fn knows_every_block(&self) -> bool {
        self.is_complete() && !self.process.is_cut_short
    }

    /// Whether this heap came from [`verify`](Self::verify).
    pub(crate) fn is_verified(&self) -> bool {
        self.checks == Checks::All
    }

    /// Says what is missing from the process or its heap.
    pub fn warnings(&self) -> &[Warning] {
        &self.findings.warnings
    }
}

/// Walks each allocator's heap, and returns the walkers, the one with the most live bytes first, and
/// their merged findings. After the first heap, one that is empty or lacks metadata is left out. It is
/// an error if there is no heap, or if the process uses an allocator that cannot be walked.
fn walk_heaps(mut input: WalkInput<'_>) -> Result<(Vec<&'static Walker>, Findings)> {
    let mut heaps: Vec<(&Walker, Findings)> = Vec::new();
    let notes = hook::Notes::find(input.process);
    input.claimed = notes
        .as_ref()
        .map(hook::Notes::own_memory)
        .unwrap_or_default();
    for walker in WALKERS {
        let Some(findings) = walker.run(&input)? else {
            continue;
        };
        // Beside another allocator, a heap that is only guessed at stays a root.
        if heaps.is_empty() || (findings.blocks.len() > 0 && !findings.lacks_metadata) {
            let claimed = input.claimed.iter();
            input.claimed = claimed.chain(findings.owned_memory().iter()).collect();
            heaps.push((walker, findings));
        }
    }
    let walked = Vec::from_iter(heaps.iter().map(|(walker, _)| walker.name));
    match notes
        .as_ref()
        .and_then(|it| it.other_heap(&input, !heaps.is_empty()))
    {
        Some(findings) => {
            // With no block, the hook may only have missed an allocator that is a part of the executable.
            if findings.blocks.len() == 0 {
                unsupported::refuse_if_used(&input, &walked)?;
            }
            heaps.push((&hook::WALKER, findings));
        }
        None => unsupported::refuse_if_used(&input, &walked)?,
    }
    heaps.sort_by_key(|(_, findings)| Reverse(findings.used().bytes));
    let (walkers, findings): (Vec<_>, Vec<_>) = heaps.into_iter().unzip();
    match Findings::merge_all(findings.into_iter().map(Ok))? {
        Some(mut findings) => {
            if let Some(notes) = notes {
                notes.add_to(&mut findings);
            }
            Ok((walkers, findings))
        }
        None => Err(no_heap_error(input.process)),
    }
}

/// The error for a process in which no allocator's heap was found. It blames the cut if the core is
/// cut short, and otherwise lists the allocators that are known and the likely causes.
fn no_heap_error(process: &Process) -> Error {
    if process.files.are_of_windows() {
        let cause = "the blocks of a Windows process are known only while it runs under \
                     `gmonfix record --heap` or `gmonfix leaks -- COMMAND`";
        return Error::new(ErrorKind::Unsupported, cause);
    }
    if process.is_cut_short {
        let cause = "the core is cut short, and no heap that can be walked is in what is left; \
                     was the disk full, or `ulimit -c` low?";
        return Error::new(ErrorKind::Unsupported, cause);
    }
    let titles = Vec::from_iter(WALKERS.iter().rev().map(|walker| walker.title));
    let cause = format!(
        "no heap of {} is in it: the process has another allocator, \
         has not called malloc yet, or was dumped without its private memory (coredump_filter)",
        titles.join(", or of ")
    );
    Error::new(ErrorKind::Unsupported, cause)
}

/// Warns of the damage that the caller will not see listed: after an ordinary walk, of the count
/// and the first problem, and after `verify`, only if there are more than the 1,000 that are kept.
fn damage_warning(findings: &Findings, checks: Checks) -> Option<Warning> {
    let first = findings.problems.first()?;
    let problems = findings.problem_count;
    match checks {
        Checks::Necessary => Some(Warning::new(LeakWarning::DamagedHeap {
            problems,
            first_address: first.address,
            first_problem: first.message.clone(),
        })),
        Checks::All if problems > MAX_PROBLEMS as u64 => {
            Some(Warning::new(LeakWarning::ManyProblems {
                listed: MAX_PROBLEMS,
                problems,
            }))
        }
        Checks::All => None,
    }
}
