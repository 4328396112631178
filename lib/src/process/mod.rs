//! The memory, threads and mappings of a core file or a running process.
//!
//! [`Process::open`] reads a core, and [`Process::attach`] takes a snapshot of a process that runs.
//! Either can then be given to [`Heap::walk`](crate::heap::Heap::walk).

mod blank;
mod core_file;
mod descriptor;
mod environment_block;
mod files;
#[cfg_attr(windows, path = "live_windows/mod.rs")]
#[cfg_attr(not(any(target_os = "linux", windows)), path = "live_unsupported.rs")]
pub(crate) mod live;
mod memory;
mod modules;
mod prefetch;
mod ranges;
mod search;
mod signal_stack;
mod snapshot;
mod stacks;
mod state;

pub(crate) use core_file::open as open_dump;
pub(crate) use environment_block::EnvironmentBlock;
pub(crate) use memory::{MIN_PAGE_SIZE, Memory};
pub(crate) use modules::{LoadedBinary, Modules, Variable};
pub(crate) use prefetch::prefetch;
pub(crate) use ranges::Ranges;
pub(crate) use search::{overlapping_pieces, search_words};
pub(crate) use signal_stack::interrupted_code;
pub(crate) use stacks::{ThreadStack, thread_stacks};
pub use state::Process;
