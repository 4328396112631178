//! Looks for the binary of a profile that was given none.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::binary::BinaryFacts;
use super::choice::{LocatedBinary, locate_binary};
use super::evidence::Scope;
use super::records::GmonFile;
use super::select::prefer;
use crate::image::{Binaries, Image, is_binary_file};
use crate::locate::Locator;

/// At most this many binaries of a folder that nobody named are tried, in the order of their names.
const MOST_BINARIES: usize = 500;

/// The folders to look in: the profile's own, the current one and those that the user named.
pub(super) fn folders_near(profile: &Path, binaries: &Binaries) -> Vec<PathBuf> {
    let beside = profile.parent().unwrap_or(Path::new(""));
    let mut folders = vec![beside.to_owned(), PathBuf::new()];
    folders.extend_from_slice(&binaries.search.search_dirs);
    folders.dedup();
    folders
}

/// Reads the binaries in `folder`: all if the user named it, and otherwise the first few. An empty path is the current folder.
/// What cannot be read is passed over, since nobody asked for it.
pub(super) fn binaries_in(folder: &Path, binaries: &Binaries) -> Vec<Arc<Image>> {
    let entries = Path::new(".").join(folder).read_dir().into_iter().flatten();
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| folder.join(entry.file_name()))
        .collect();
    paths.sort();
    let is_named = binaries.search.search_dirs.iter().any(|it| it == folder);
    paths
        .iter()
        .filter(|path| is_binary_file(path))
        .take(if is_named { usize::MAX } else { MOST_BINARIES })
        .filter_map(|path| binaries.load(path).ok())
        .collect()
}

/// Returns those of `candidates` that `file` confirms. Copies of one file count once, and a debug
/// file counts only where its binary is absent.
pub(super) fn confirmed_binaries(
    file: &GmonFile<'_>,
    candidates: &[Arc<BinaryFacts>],
    locator: &Locator,
) -> Vec<LocatedBinary> {
    let mut fitting: Vec<LocatedBinary> = Vec::new();
    for binary in candidates {
        let is_copy = |known: &LocatedBinary| known.binary.image.bytes() == binary.image.bytes();
        if let Ok(located) = locate_binary(file, binary, Scope::WholeFile, locator)
            && located.is_confirmed
            && !fitting.iter().any(is_copy)
        {
            fitting.push(located);
        }
    }
    prefer(&mut fitting, |located| {
        holds_code_bytes(&located.binary.image)
    });
    fitting
}

/// Whether the file of `image` holds its code. A separate debug file only describes the sections.
fn holds_code_bytes(image: &Image) -> bool {
    let code = image
        .code
        .first()
        .and_then(|code| image.bytes_at(code.start));
    code.is_some_and(|bytes| !bytes.is_empty())
}
