//! Files on disk: mapping, decompression, text and atomic writes.
//!
//! The path `-` is standard input or standard output.

mod age;
mod case;
mod compression;
mod contents;
#[cfg(feature = "leaks")]
mod cores;
mod file_lines;
mod input;
mod links;
mod output;
mod replacement;
mod spool;
pub(crate) mod text;

pub(crate) use age::is_newer;
pub(crate) use case::{ModuleFolders, is_debuggers_name, is_windows_module};
#[cfg(feature = "dwarf")]
pub(crate) use compression::Compression;
pub use input::Input;
pub(crate) use input::open_stream;
pub(crate) use links::{names_server, within_root};
pub use output::Output;
pub use replacement::abandon_outputs;
