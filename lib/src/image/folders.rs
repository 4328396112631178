//! Every binary that is at hand, for a module of which not even the name is known.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Image;
use super::recognize::is_binary_file;
use crate::address::StaticAddress;

/// The paths of the binaries that are directly in `folders`. A file and the symbolic links to it
/// give one path; hard links give one each.
pub(super) fn binaries_in(folders: &[PathBuf]) -> Vec<PathBuf> {
    let files = Vec::from_iter(folders.iter().flat_map(|folder| files_in(folder)));
    let binaries = files.into_par_iter().filter(|path| is_binary_file(path));
    let binaries: Vec<_> = binaries
        .map(|path| (path.canonicalize().ok(), path))
        .collect();
    let mut paths = IndexMap::new();
    for (real_path, path) in binaries {
        paths.entry(real_path).or_insert(path);
    }
    paths.into_values().collect()
}

/// One of `images` for each build that has code. A copy with DWARF wins over one without.
pub(super) fn distinct_builds<'a>(images: impl Iterator<Item = &'a Arc<Image>>) -> Vec<Arc<Image>> {
    let mut builds = IndexMap::new();
    for image in images.filter(|image| has_code(image)) {
        let kept = builds.entry(image.build_identity()).or_insert(image);
        if kept.dwarf().is_none() && image.dwarf().is_some() {
            *kept = image;
        }
    }
    builds.into_values().cloned().collect()
}

/// The paths in `folder`, in order of name, but with links after the files that they may lead to.
pub(super) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
    paths
}

/// Whether the file holds the bytes of its code, as a debug file or a listing does not.
fn has_code(image: &Image) -> bool {
    let last_byte = image.code.last().map(|code| code.end.0.saturating_sub(1));
    let bytes = last_byte.and_then(|address| image.bytes_at(StaticAddress(address)));
    bytes.is_some_and(|bytes| !bytes.is_empty())
}
