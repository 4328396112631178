//! The answers about a core or a running process: its leaks, and the state of its allocator.

mod allocator;
mod chain;
#[cfg(feature = "exports")]
mod command;
mod conclusion;
mod document;
mod gate;
mod heading;
#[cfg(feature = "exports")]
mod json;
mod largest_part;
#[cfg(feature = "exports")]
mod page;
mod preview;
mod retained;
mod text;

pub use allocator::AllocatorDocument;
#[cfg(feature = "exports")]
pub use command::{CommandDocument, CommandScans};
pub use document::{GroupEntry, LeakDocument, LeakOptions};
pub use heading::{Heading, Sizes};
pub use preview::{Preview, PreviewPointer};
