//! The binaries of a running process that is in a container, or has outlived their files.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::procfs::ProcFolder;
use crate::files::Input;
use crate::format::maps::Mapping;
use crate::process::files::MappedFiles;

/// Opens each binary whose path leads to another file here, or to none. This is done at once, as
/// the process may end before a name is needed.
pub(super) fn open_unreachable(
    folder: &ProcFolder,
    files: &MappedFiles,
    entry_point: Option<u64>,
) -> HashMap<String, Input> {
    let executable = entry_point
        .and_then(|address| files.mapping_at(address))
        .map(|mapping| &mapping.path);
    let (mut seen, mut opened) = (HashSet::new(), HashMap::new());
    for mapping in files.binary_mappings() {
        if seen.insert(&mapping.path)
            && let Some(input) =
                open_if_unreachable(folder, mapping, Some(&mapping.path) == executable)
        {
            opened.insert(mapping.path.clone(), input);
        }
    }
    opened
}

/// Opens the file of `mapping` through `/proc`: under the process's root if it is there, and
/// otherwise by a link to the mapped file. `None` if its path here leads to that same file, or if
/// it cannot be opened.
fn open_if_unreachable(
    folder: &ProcFolder,
    mapping: &Mapping,
    is_executable: bool,
) -> Option<Input> {
    let under_root = folder.path_under_root(mapping);
    // The first two lead to the very file that is mapped. The last may lead to its replacement,
    // which is then refused as any other build is.
    let mut links = vec![folder.link_to_file_of(mapping)];
    if is_executable {
        links.push(folder.path("exe"));
    }
    links.push(under_root.clone());
    let (link, mapped) = links
        .iter()
        .find_map(|link| Some((link, identity(link)?)))?;
    if identity(Path::new(&mapping.path)) == Some(mapped) {
        return None;
    }
    if identity(&under_root) == Some(mapped) {
        // Its debug file may be beside it there.
        return Input::open_regular(&under_root).ok();
    }
    Some(Input::open_regular(link).ok()?.renamed(&mapping.path))
}

/// The device and the inode of the file at `path`.
fn identity(path: &Path) -> Option<(u64, u64)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.dev(), metadata.ino()))
}
