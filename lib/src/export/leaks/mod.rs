//! The answers about a core or a running process: its leaks, and the state of its allocator.

mod allocator;
mod chain;
mod document;
mod heading;
mod text;

pub use allocator::AllocatorDocument;
pub use document::{GroupEntry, LeakDocument, LeakOptions, Preview};
pub use heading::{Heading, Sizes};
