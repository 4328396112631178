//! Every thread's backtrace, from a core, a minidump or a running process.
//!
//! ```
//! use gmonfix::image::{Binaries, Search};
//! use gmonfix::stacks::Backtraces;
//!
//! let mut search = Search::default();
//! search.search_dirs.push("../samples/cores".into());
//! let backtraces = Backtraces::open("../samples/cores/glibc.core.zst", &Binaries::open(search)?)?;
//! assert_eq!(backtraces.crash.unwrap().signal, "SIGABRT");
//! for frame in backtraces.threads[0].frames.iter() {
//!     println!("{} {}", frame.address, frame.name);
//! }
//! # Ok::<(), gmonfix::Error>(())
//! ```

mod backtraces;
mod frames;
mod naming;
mod stopped;
mod target;

pub use backtraces::{Backtraces, Crash, MissingBinary, StackFrame, ThreadBacktrace};
pub(crate) use frames::{UnwoundFrame, frames_of_threads};
