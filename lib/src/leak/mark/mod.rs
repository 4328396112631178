//! A mark phase: marking every block that some memory leads to, breadth first.
//!
//! The worklist is the memory that is yet to be scanned for pointers. One thread scans a short
//! worklist, and several workers share a longer one. When it gets very long it is dropped, and the
//! mark bits themselves stand for it: the workers then scan the newly marked blocks in the order of
//! their addresses, because reading a large heap in the order of its pointers misses the TLB every
//! time.
//!
//! What ends up marked does not depend on the number of threads.

mod marker;
mod phase;
mod worker;
mod worklist;

pub(super) use marker::MarkRules;
pub(super) use phase::{MarkPhase, Progress, Thresholds};
