//! The memory, threads and mappings of a core file or a running process.
//!
//! [`Process::open`] reads a core, and [`Process::attach`] takes a snapshot of a process that runs.
//! Either can then be given to [`Heap::walk`](crate::heap::Heap::walk).

mod blank;
mod core_file;
mod descriptor;
mod files;
#[cfg(target_os = "linux")]
mod live;
mod memory;
mod modules;
mod prefetch;
mod ranges;
mod save;
mod search;
mod signal_stack;
mod stacks;
mod state;

pub(crate) use memory::{MIN_PAGE_SIZE, Memory};
pub(crate) use modules::{LoadedBinary, Modules, Variable};
pub(crate) use prefetch::prefetch;
pub(crate) use ranges::Ranges;
pub(crate) use search::search_words;
pub(crate) use signal_stack::interrupted_code;
pub(crate) use stacks::ThreadStack;
pub use state::Process;

use crate::{Error, Result};

impl Process {
    /// Stops a running process, copies the pages that it has written to a private temporary file,
    /// and lets it go on. Only Linux can do this.
    ///
    /// The process goes on whatever happens to this one, but a system call such as `epoll_wait`
    /// may return `EINTR` to it. While it is stopped, this one ignores Ctrl-Z (`SIGTSTP`).
    pub fn attach(pid: u32) -> Result<Self> {
        #[cfg(target_os = "linux")]
        let process = live::snapshot(pid);
        #[cfg(not(target_os = "linux"))]
        let process = Err(Error::new(
            crate::ErrorKind::Unsupported,
            "a running process can be scanned only on Linux; a Linux core file can be scanned anywhere",
        ));
        process.map_err(|error: Error| error.in_file(format!("process {pid}")))
    }
}
