//! Tells a binary from other files without reading all of it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use crate::format::Format;

/// Every kind of binary has shown its signature by here.
const HEADER_BYTES: u64 = 4096;

/// Whether `path` is a regular file that starts as an executable, a library or an object file does.
pub fn is_binary_file(path: impl AsRef<Path>) -> bool {
    let (path, mut header) = (path.as_ref(), Vec::new());
    path.is_file()
        && File::open(path)
            .is_ok_and(|file| file.take(HEADER_BYTES).read_to_end(&mut header).is_ok())
        && Format::detect(&header) == Some(Format::Binary)
}
