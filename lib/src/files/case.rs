//! Finds a Windows module on a file system that tells upper case from lower.

use std::path::{Path, PathBuf};

/// Whether `path` has the extension of a Windows DLL or executable.
pub(crate) fn is_windows_module(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("dll") || extension.eq_ignore_ascii_case("exe")
}

/// `path`, unless it names a Windows module that is there only in another case: then that one's
/// path. A process may know a DLL by the spelling in its table of imports, such as `LIBBZ2.dll`.
pub(crate) fn module_in_any_case(path: PathBuf) -> PathBuf {
    if !is_windows_module(&path) || path.exists() {
        return path;
    }
    let name = path.file_name().unwrap_or_default();
    let Ok(entries) = path.with_file_name(".").read_dir() else {
        return path;
    };
    let names = entries.flatten().map(|entry| entry.file_name());
    match names.filter(|other| other.eq_ignore_ascii_case(name)).min() {
        Some(found) => path.with_file_name(found),
        None => path,
    }
}
