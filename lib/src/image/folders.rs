//! Every binary that is at hand, for a module of which not even the name is known.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use rayon::prelude::*;

use super::Image;
use super::binaries::Binaries;
use super::recognize::is_binary_file;
use crate::address::StaticAddress;

impl Binaries {
    /// Whether a binary or a folder to search has been named.
    pub(crate) fn has_candidates(&self) -> bool {
        !self.given().is_empty() || !self.search.search_dirs.is_empty()
    }

    /// The binaries that were named, and those directly in the folders to search. Copies of one
    /// build count once. Debug files have no code, and are left out.
    pub(crate) fn given_and_in_folders(&self) -> Vec<Arc<Image>> {
        let mut paths = IndexMap::new();
        for folder in &self.search.search_dirs {
            for path in files_in(folder) {
                paths.entry(path.canonicalize().ok()).or_insert(path);
            }
        }
        let paths = Vec::from_iter(paths.into_values());
        let found: Vec<_> = paths
            .par_iter()
            .filter(|path| is_binary_file(path))
            .filter_map(|path| self.load(path).ok())
            .collect();

        let mut builds = IndexMap::new();
        for image in self
            .given()
            .iter()
            .chain(&found)
            .filter(|image| has_code(image))
        {
            let kept = builds.entry(image.build_identity()).or_insert(image);
            if kept.dwarf().is_none() && image.dwarf().is_some() {
                *kept = image;
            }
        }
        builds.into_values().cloned().collect()
    }
}

/// The paths in `folder`, in order of name, but with links after the files that they may lead to.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort_by_cached_key(|path| (path.is_symlink(), path.clone()));
    paths
}

fn has_code(image: &Image) -> bool {
    let last_byte = image.code.last().map(|code| code.end.0.saturating_sub(1));
    let bytes = last_byte.and_then(|address| image.bytes_at(StaticAddress(address)));
    bytes.is_some_and(|bytes| !bytes.is_empty())
}
