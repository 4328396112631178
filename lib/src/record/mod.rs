//! Runs or watches a program, and samples its threads from outside.
//!
//! The recorder stops a running thread, unwinds its stack, and lets it go. The program needs no
//! library, flag or frame pointer for that. Modules that were compiled with `-pg` also have their
//! calls counted.
//!
//! ```no_run
//! use std::process::Command;
//! use gmonfix::record::{Options, Recorder};
//!
//! let mut recorder = Recorder::launch(Command::new("./server"), Options::in_folder("prof"))?;
//! while !recorder.is_over() {
//!     recorder.sample()?;
//! }
//! let saved = recorder.save()?;
//! println!("{} profiles; the server ended with {:?}", saved.profiles.len(), recorder.exit_status());
//! # Ok::<(), gmonfix::Error>(())
//! ```
//!
//! On Linux the recorder waits for every child of the calling process, and adopts their orphans. So
//! give it a process that starts no other children. It also has the calling thread woken promptly.

// The way of a sample: `sampler` asks each of `threads` whether it runs, `system` stops it, `target`
// lets the unwinder read it, `program` adds up its stack, and `archive` has `files` write that.
mod archive;
mod binaries;
mod code_map;
mod counts;
mod files;
mod heap;
mod layout;
mod pace;
mod processes;
mod program;
mod recorder;
mod sampler;
mod stack_tree;
mod states;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;
mod target;
mod threads;

use std::path::PathBuf;

pub use heap::HeapRecorder;
pub use recorder::Recorder;

use crate::Warning;

/// The name and the text of each C source of the call counter. A Windows program that is compiled
/// with `-pg` links with the DLL that is built from them.
pub const COUNTER_SOURCES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// What to record, and where to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// The folder for the files, which is made if need be.
    pub folder: PathBuf,
    /// The most samples of a thread in a second. The recorder takes fewer where they would slow the
    /// program down.
    pub rate: u32,
    /// Whether threads that wait are sampled too.
    pub samples_waiting: bool,
    /// Whether the calls of modules that were compiled with `-pg` are counted. That adds
    /// `GMONFIX_COUNTS` to the command's environment and, on Linux, a library to `LD_PRELOAD`.
    pub counts_calls: bool,
}

impl Options {
    /// The usual options: running threads at 1,000 Hz, and calls.
    pub fn in_folder(folder: impl Into<PathBuf>) -> Self {
        Self {
            folder: folder.into(),
            rate: 1000,
            samples_waiting: false,
            counts_calls: true,
        }
    }
}

/// What [`Recorder::save`] has written.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Saved {
    /// The `gmon.PID.out` of each program that has run. Its stacks and its maps are beside it.
    /// From a [`HeapRecorder`], these are all of the heap profiles.
    pub profiles: Vec<PathBuf>,
    /// What could not be recorded, and why.
    pub warnings: Vec<Warning>,
}
