//! The samples, a scratch folder for what the library reads only by path, and compressed input.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gmonfix::files::Input;
use gmonfix::image::Search;
use tempfile::TempDir;

/// It is never dropped. `scripts/fuzz` points `TMPDIR` into memory, and clears up.
static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

/// The path of `samples/NAME`.
pub fn sample(name: &str) -> PathBuf {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../samples")).join(name)
}

/// A search of `samples/FOLDER` alone. Its sysroot keeps an input's paths away from the system's files.
pub fn search_in(folder: &str) -> Search {
    let mut search = Search::default();
    search.search_dirs.push(sample(folder));
    search.sysroot = Some(sample(folder));
    search
}

/// The path of `name` in the scratch folder.
pub fn scratch(name: &str) -> PathBuf {
    SCRATCH.path().join(name)
}

/// Writes a file in the scratch folder, and returns its path.
pub fn write_scratch(name: &str, bytes: &[u8]) -> PathBuf {
    let path = scratch(name);
    std::fs::write(&path, bytes).unwrap();
    path
}

/// The bytes as a file, unless they are a damaged compressed stream.
pub fn input(bytes: &[u8]) -> Option<Input> {
    Input::from_bytes("fuzz", bytes).ok()
}

/// Unpacks gzip, zstd, xz or lz4, and tells the format of what comes out.
pub fn compressed(bytes: &[u8]) {
    if let Some(file) = input(bytes) {
        gmonfix::format::Format::detect(file.bytes());
    }
}
