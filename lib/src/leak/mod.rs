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
//! then gets a [`Verdict`], and blocks that are alike form a [`Group`].

// In the order of a scan: `coverage` chooses the root memory and `roots` names it, `classify` runs
// the phases of `mark` over the `graph`, and `groups` and `why` answer questions about the result.
mod census;
mod classify;
mod coverage;
mod generated_code;
mod graph;
mod groups;
mod interior;
mod mark;
mod missing;
mod names;
mod program;
mod roots;
mod scan;
mod suppressions;
#[cfg(test)]
mod tests;
mod verdict;
mod vtables;
mod why;

pub use coverage::Coverage;
pub use graph::Disguise;
pub use groups::{Group, Groups, Growth};
pub use scan::{Holder, Leak, Scan};
pub use suppressions::Suppressions;
pub use verdict::Verdict;
pub use why::{Chain, Link};
