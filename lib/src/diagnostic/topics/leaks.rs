//! Warnings about a core or a running process, its heap, and the scan for leaks.

use super::Topic;
use crate::address::RuntimeAddress;
use crate::diagnostic::{Failure, Hint};
use crate::text::{counted, grouped, listed};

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
    /// These mappings of a running process, given by their paths or addresses, could not be read.
    UnreadableMemory(Vec<String>),
    /// The core leaves out these mappings, which are given by their paths or addresses.
    LeftOutMappings(Vec<String>),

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
    /// The executable of the baseline at this path has another build ID.
    BaselineOfAnotherBuild(String),
}

/// What a scan lacks that could hold the only pointer to a block.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MissingPart {
    Bytes(u64),
    Registers,
    AllocatorRecords,
    /// The pointers in the part of the kernel that has this name.
    Kernel(&'static str),
}

impl MissingPart {
    /// Says that the part is missing.
    pub(crate) fn words(self) -> String {
        let part = match self {
            Self::Bytes(bytes) => format!("{} that could hold pointers", counted(bytes, "byte")),
            Self::Registers => "the threads' registers".into(),
            Self::AllocatorRecords => "some of the allocator's records".into(),
            Self::Kernel(store) => format!("the pointers in {store}"),
        };
        format!("{part} are missing")
    }
}

impl LeakWarning {
    /// Whether two scans of one program would both say this, apart from their figures.
    pub(crate) fn is_about_the_program(&self) -> bool {
        matches!(
            self,
            Self::SomeStacks { .. } | Self::UnusedSuppressions { .. }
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
            Self::UnreadableMemory(_) => "unreadable-memory",
            Self::LeftOutMappings(_) => "mappings-left-out",
            Self::MaybeInsideAllocator(_) | Self::InsideMalloc | Self::MallocLooksDamaged => {
                "allocator-busy"
            }
            Self::MappedChunks { .. } => "mapped-chunks",
            Self::MissingMainArena => "missing-arena",
            Self::HeapNotFound { .. } => "heap-not-found",
            Self::NoRedzones => "no-redzones",
            Self::DamagedHeap { .. } => "damaged-heap",
            Self::ManyProblems { .. } => "many-problems",
            Self::IncompleteScan(_) => "incomplete-scan",
            Self::SomeStacks { .. } => "some-stacks",
            Self::UnusedSuppressions { .. } => "unused-suppressions",
            Self::BaselineOfAnotherBuild(_) => "baseline-mismatch",
        }
    }

    fn hint(&self) -> Option<Hint> {
        match self {
            Self::UnreadableCore(failure) => failure.hint.clone(),
            Self::BlankStacks(_) | Self::LeftOutMappings(_) => Some(Hint::ScanLiveProcess),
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
            Self::UnreadableMemory(mappings) => format!(
                "some of its memory could not be read ({}); that may be a device's or secret, a \
                 large shared file that is not resident, or shared memory that only root can search",
                listed(mappings, 3)
            ),
            Self::LeftOutMappings(mappings) => format!(
                "the core leaves out mappings that may have been written ({}), as it does shared \
                 files and what coredump_filter or MADV_DONTDUMP excludes",
                listed(mappings, 3)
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
            Self::IncompleteScan(part) => format!(
                "{}, so no block is called lost for certain: those with no pointer to them are \
                 possible leaks",
                part.words()
            ),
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
                format!("{fact}; for more stacks, run the program with {settings}")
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
            Self::BaselineOfAnotherBuild(baseline) => format!(
                "the baseline {baseline} is of another build, as its executable's build ID differs; \
                 groups and owners that go by a size or an offset may not match"
            ),
        }
    }
}
