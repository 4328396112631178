//! Which blocks of a heap nothing points to any more.
//!
//! ```no_run
//! use gmonfix::{heap::Heap, image::Binaries, leak::Scan, process::Process};
//!
//! let (process, binaries) = (Process::open("core")?, Binaries::default());
//! let heap = Heap::walk(&process, &binaries)?;
//! for group in Scan::new(&heap).leaks().list {
//!     println!("{}: {} bytes, {}", group.name, group.retained_bytes, group.verdict);
//! }
//! # Ok::<(), gmonfix::Error>(())
//! ```
//!
//! A [`Scan`] works as a conservative garbage collector does, but frees nothing. It starts from the
//! roots, which are the registers, the stacks and the rest of the program's own memory. It takes
//! every word that could be a pointer for one, and marks the blocks that those lead to. Each block
//! then gets a [`Verdict`], and blocks that are alike form a [`Group`]. The blocks that are still in
//! use count under the roots that lead to them, as [`Owner`]s, and [`Retained`] goes below the roots.

// `marked_heap` has the steps of a scan: `coverage` chooses the root memory and `roots` names it,
// `edges` reads the pointers of the `graph`, and `marking` has `classify` and `ownership` run `mark`.
// `scan` passes questions about the result to `groups`, `owners`, `retained` and `why`.
mod allocation_stack;
mod block_list;
mod census;
mod classify;
mod coverage;
mod edges;
mod fields;
mod generated_code;
mod graph;
mod group;
mod group_growth;
mod groups;
mod handover;
mod holdings;
mod interior;
mod language_heap;
mod left_out;
mod links;
mod locals;
mod mark;
mod marked_heap;
mod marking;
mod memory;
mod missing;
mod names;
mod other_memory;
mod own_mappings;
mod owner_growth;
mod owners;
mod ownership;
mod pinning;
mod pointer_names;
mod program;
mod retained;
mod root_edges;
mod roots;
mod scan;
mod shortest_path;
mod stack_coverage;
mod suppressions;
#[cfg(test)]
mod tests;
mod unaligned;
mod verdict;
mod vtables;
mod why;

pub use allocation_stack::AllocationStack;
pub(crate) use allocation_stack::frame_text;
pub use coverage::Coverage;
pub use graph::Disguise;
pub use group::Group;
pub use group_growth::Growth;
pub use groups::Groups;
#[cfg(feature = "exports")]
pub(crate) use groups::sum_groups;
pub use links::Link;
pub use memory::MemoryUse;
pub(crate) use other_memory::OtherKind;
pub use other_memory::OtherMemory;
pub use owner_growth::OwnerGrowth;
pub use owners::Owner;
pub(crate) use pointer_names::PointerNamer;
pub use retained::{Container, Retained, RetainedRow};
pub use scan::{Leak, Scan};
pub use suppressions::Suppressions;
pub use verdict::Verdict;
pub use why::Chain;
