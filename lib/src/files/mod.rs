//! Files on disk: mapping, decompression, text encodings and atomic writes.
//!
//! The path `-` is standard input or standard output.

mod head_start;
mod input;
mod output;
pub(crate) mod text;
mod unpack;

pub use input::Input;
pub use output::Output;

fn is_standard_stream(path: &std::path::Path) -> bool {
    path.as_os_str() == "-"
}
