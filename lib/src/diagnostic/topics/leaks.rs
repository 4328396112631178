//! Warnings about a core or a running process, its heap, and the scan for leaks.

use super::Topic;
use crate::address::RuntimeAddress;
use crate::diagnostic::{Failure, Hint};
use crate::text::{counted, grouped, listed, size_in_column};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum LeakWarning {
    // The process.
    /// A description goes on although the core cannot be read.
    UnreadableCore(Failure),
    CoreLacksEnd {
        missing_bytes: u64,
    },
    TruncatedCore {
        length: u64,
        whole_length: u64,
    },
    MissingThreads,
    NoVectorRegisters,
    /// The core has zeros for the stacks of these threads. One that has ended has no id.
    BlankStacks(Vec<Option<u32>>),
    UnreadableMemory {
        bytes: u64,
        first: u64,
    },
    /// Only the resident pages of these shared files were read.
    PartlyReadFiles(Vec<String>),
    /// The core has no bytes of the writable mappings at these addresses.
    AbsentMappings(Vec<u64>),
    /// The core leaves out the shared memory with these paths.
    AbsentSharedMemory(Vec<String>),

    // The heap.
    /// A thread may have been inside the allocator of this name.
    MaybeInsideAllocator(String),
    /// One of glibc's arenas is locked.
    InsideMalloc,
    MallocLooksDamaged,
    /// The search found another number of mapped chunks than glibc counts.
    MappedChunks {
        expected: u64,
        found: u64,
    },
    MissingMainArena,
    HeapNotFound {
        bytes: u64,
        pool: String,
    },
    NoUmemSymbols,
    NoRedzones,
    DamagedHeap {
        problems: u64,
        first_address: RuntimeAddress,
        first_problem: String,
    },
    ManyProblems {
        listed: usize,
        problems: u64,
    },

    // The scan.
    IncompleteScan(MissingPart),
    MostlyNotMalloc {
        bytes: u64,
    },
    /// Only some of the lost blocks have stacks. `settings` make the allocator record them all.
    SomeStacks {
        blocks: u64,
        bytes: u64,
        lost_blocks: u64,
        lost_bytes: u64,
        settings: &'static str,
    },
    UnusedSuppressions {
        patterns: Vec<String>,
        has_stacks: bool,
    },
    BaselineMismatch {
        baseline: String,
        difference: BaselineDifference,
    },
}

/// What a scan lacks that could hold the only pointer to a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MissingPart {
    Bytes(u64),
    Registers,
    AllocatorRecords,
}

/// How the process of a baseline differs from the one that is compared with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum BaselineDifference {
    Machine {
        old: &'static str,
        new: &'static str,
    },
    Program {
        old: String,
        new: String,
    },
    BuildId,
    Allocator {
        old: &'static str,
        new: &'static str,
    },
}

impl LeakWarning {
    /// Whether two scans of one program would both say this, apart from their figures.
    pub(crate) fn is_about_the_program(&self) -> bool {
        matches!(
            self,
            Self::MostlyNotMalloc { .. }
                | Self::SomeStacks { .. }
                | Self::UnusedSuppressions { .. }
        )
    }
}

impl Topic for LeakWarning {
    fn code(&self) -> &'static str {
        match self {
            Self::UnreadableCore(_) => "unreadable-core",
            Self::CoreLacksEnd { .. } | Self::TruncatedCore { .. } => "truncated-core",
            Self::MissingThreads => "missing-threads",
            Self::NoVectorRegisters => "no-vector-registers",
            Self::BlankStacks(_) => "blank-stacks",
            Self::UnreadableMemory { .. } => "unreadable-memory",
            Self::PartlyReadFiles(_) | Self::AbsentMappings(_) | Self::AbsentSharedMemory(_) => {
                "mappings-left-out"
            }
            Self::MaybeInsideAllocator(_) | Self::InsideMalloc | Self::MallocLooksDamaged => {
                "allocator-busy"
            }
            Self::MappedChunks { .. } => "mapped-chunks",
            Self::MissingMainArena => "missing-arena",
            Self::HeapNotFound { .. } => "heap-not-found",
            Self::NoUmemSymbols => "no-umem-symbols",
            Self::NoRedzones => "no-redzones",
            Self::DamagedHeap { .. } => "damaged-heap",
            Self::ManyProblems { .. } => "many-problems",
            Self::IncompleteScan(_) => "incomplete-scan",
            Self::MostlyNotMalloc { .. } => "mostly-not-malloc",
            Self::SomeStacks { .. } => "some-stacks",
            Self::UnusedSuppressions { .. } => "unused-suppressions",
            Self::BaselineMismatch { .. } => "baseline-mismatch",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::UnreadableCore(failure) => failure.hint.clone(),
            Self::BlankStacks(_) | Self::AbsentMappings(_) | Self::AbsentSharedMemory(_) => {
                Some(Hint::ScanLiveProcess)
            }
            Self::NoUmemSymbols => Some(Hint::FindBinary),
            Self::DamagedHeap { .. } => Some(Hint::VerifyHeap),
            _ => None,
        }
    }

    fn words(&self) -> String {
        const WHY_CUT: &str = "was the disk full, or `ulimit -c` low?";
        match self {
            Self::UnreadableCore(failure) => failure.cause.clone(),
            Self::CoreLacksEnd { missing_bytes } => format!(
                "the file lacks its last {} bytes; {WHY_CUT}",
                grouped(*missing_bytes)
            ),
            Self::TruncatedCore {
                length,
                whole_length,
            } => format!(
                "the core is cut short: it has {} of {} bytes; {WHY_CUT}",
                grouped(*length),
                grouped(*whole_length)
            ),
            Self::MissingThreads => {
                "the core's notes are missing or damaged, and with them the registers of its \
                 threads"
                    .into()
            }
            Self::NoVectorRegisters => {
                "the core has no vector registers, as qemu's have none; a block that a running \
                 function holds only in one is wrongly called lost"
                    .into()
            }
            Self::BlankStacks(threads) => {
                let owners = threads.iter().map(|thread| match thread {
                    Some(id) => format!("thread {id}"),
                    None => "a thread that has ended".into(),
                });
                format!(
                    "the core has only zeros for {} ({}); gcore writes zeros where it cannot read \
                     a mapping, as with the guard regions of glibc 2.42, and the kernel's own \
                     cores are whole",
                    counted(threads.len() as u64, "stack"),
                    listed(owners, 3)
                )
            }
            Self::UnreadableMemory { bytes, first } => format!(
                "{} of its memory, from {first:#x} on, could not be read; they may be a device's \
                 or secret, or shared memory that only root can search",
                counted(*bytes, "byte"),
            ),
            Self::PartlyReadFiles(paths) => format!(
                "only the resident pages of large shared files were read ({}); a block held only \
                 in the rest of them is wrongly called lost",
                listed(paths, 3)
            ),
            Self::AbsentMappings(starts) => format!(
                "the core has nothing of {} ({}), which the scan takes as never written; if \
                 shared or marked MADV_DONTDUMP, a block held only there is wrongly called lost",
                counted(starts.len() as u64, "writable mapping"),
                listed(starts.iter().map(|start| format!("{start:#x}")), 3)
            ),
            Self::AbsentSharedMemory(paths) => format!(
                "the core leaves out shared memory or huge pages ({}), as coredump_filter or \
                 MADV_DONTDUMP can make it",
                listed(paths, 3)
            ),
            Self::MaybeInsideAllocator(allocator) => {
                format!(
                    "a thread may have been inside {allocator}; the blocks that it was \
                     working on, and some that it got lately, are at worst possible leaks"
                )
            }
            Self::InsideMalloc => {
                "a thread was inside malloc; the blocks that it was working on are at worst \
                 possible leaks"
                    .into()
            }
            Self::MallocLooksDamaged => {
                "a thread may have been inside malloc, whose unfinished work looks like damage; \
                 damage that is real shows in the same place in another core or scan"
                    .into()
            }
            Self::MappedChunks { expected, found } => {
                let outcome = if found > expected {
                    "some only look like one, so none is called lost for certain"
                } else {
                    "the others are not judged"
                };
                format!(
                    "glibc counts {} and the search found {}; {outcome}",
                    counted(*expected, "mapped chunk"),
                    grouped(*found)
                )
            }
            Self::MissingMainArena => {
                "glibc's main arena was not found, so some free blocks may look used".into()
            }
            Self::HeapNotFound { bytes, pool } => format!(
                "{} of the {pool} were not found; the blocks there are not judged",
                counted(*bytes, "byte")
            ),
            Self::NoUmemSymbols => {
                "libumem's symbols were not found, so its caches were found by their shape and \
                 umem_ready was not checked"
                    .into()
            }
            Self::NoRedzones => {
                "only the lists were checked: redzones and free patterns need UMEM_DEBUG=default"
                    .into()
            }
            Self::DamagedHeap {
                problems,
                first_address,
                first_problem,
            } => format!(
                "the heap has {}, the first at {first_address}: {first_problem}",
                counted(*problems, "problem")
            ),
            Self::ManyProblems { listed, problems } => format!(
                "only the first {} of {} are listed",
                grouped(*listed as u64),
                counted(*problems, "problem")
            ),
            Self::IncompleteScan(part) => {
                let part = match part {
                    MissingPart::Bytes(bytes) => {
                        format!("{} that could hold pointers", counted(*bytes, "byte"))
                    }
                    MissingPart::Registers => "the threads' registers".into(),
                    MissingPart::AllocatorRecords => "some of the allocator's records".into(),
                };
                format!(
                    "{part} are missing, so no block is called lost for certain: those with \
                     no pointer to them are possible leaks"
                )
            }
            Self::MostlyNotMalloc { bytes } => {
                let size = size_in_column(*bytes as f64, *bytes as f64);
                format!(
                    "most of the memory, {size}, is not from malloc; it is searched for \
                     pointers, but what has leaked inside it is not found"
                )
            }
            Self::SomeStacks {
                blocks,
                bytes,
                lost_blocks,
                lost_bytes,
                settings,
            } => {
                let lost_blocks = counted(*lost_blocks, "lost block");
                let fact = if *blocks == 0 {
                    format!(
                        "only a sample of the blocks has stacks, and that misses the \
                         {lost_blocks}"
                    )
                } else {
                    format!(
                        "there are stacks for only {} of the {lost_blocks} ({} of {}), so a group \
                         with a stack is a sample of what its line lost, and the rest is grouped \
                         by type or size",
                        grouped(*blocks),
                        grouped(*bytes),
                        counted(*lost_bytes, "byte"),
                    )
                };
                format!("{fact}; for a stack of every block, run the program with {settings}")
            }
            Self::UnusedSuppressions {
                patterns,
                has_stacks,
            } => {
                let patterns = patterns.iter().map(|pattern| format!("`leak:{pattern}`"));
                let mut words = format!("no leak matches {}", listed(patterns, 5));
                if !has_stacks {
                    words += "; this heap has no allocation stacks, so only types, their modules \
                              and sizes such as `leak:104-byte blocks` can match";
                }
                words
            }
            Self::BaselineMismatch {
                baseline,
                difference,
            } => format!(
                "the baseline {baseline} {}, so the changes since then may not be growth",
                difference.words()
            ),
        }
    }
}

impl BaselineDifference {
    fn words(&self) -> String {
        match self {
            Self::Machine { old, new } => format!("is from another machine: {old}, not {new}"),
            Self::Program { old, new } => format!("is of another program: {old}, not {new}"),
            Self::BuildId => {
                "is of another program or another build: its executable's build ID differs".into()
            }
            Self::Allocator { old, new } => format!("has another allocator: {old}, not {new}"),
        }
    }
}
