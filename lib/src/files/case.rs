//! Finds a Windows module on a file system that tells upper case from lower.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

/// Whether `path` has the extension of a Windows DLL or executable.
pub(crate) fn is_windows_module(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    extension.eq_ignore_ascii_case("dll") || extension.eq_ignore_ascii_case("exe")
}

/// Whether `name` is what Windows' debuggers call the module in the file `file_name`: they leave out the
/// extension, and put an underscore for each sign, as in `libstdc___6`.
pub(crate) fn is_debuggers_name(name: &str, file_name: &str) -> bool {
    let stem = file_name.rsplit_once('.').map_or("", |(stem, _)| stem);
    let is_same = |(one, own): (u8, u8)| {
        one.eq_ignore_ascii_case(&own) || one == b'_' && !own.is_ascii_alphanumeric()
    };
    is_windows_module(file_name.as_ref())
        && name.len() == stem.len()
        && name.bytes().zip(stem.bytes()).all(is_same)
}

/// The names of the Windows modules in some folders. Each folder is listed once, since it may also
/// hold thousands of recordings, which all ask for the same modules.
#[derive(Debug, Default)]
pub(crate) struct ModuleFolders(HashMap<PathBuf, Vec<OsString>>);

impl ModuleFolders {
    /// `path`, unless it names a Windows module that is there only in another case or with an extension:
    /// then that one's path. A process may know a DLL by the spelling in its table of imports, such as `LIBBZ2.dll`.
    pub(crate) fn in_any_case(&mut self, path: PathBuf) -> PathBuf {
        if path.extension().is_some() && !is_windows_module(&path) || path.exists() {
            return path;
        }
        let folder = self.0.entry(path.with_file_name("."));
        let names = folder.or_insert_with_key(|folder| modules_in(folder));
        let wanted = path.file_name().unwrap_or_default();
        match names
            .iter()
            .filter(|name| {
                name.eq_ignore_ascii_case(wanted)
                    || is_debuggers_name(&wanted.to_string_lossy(), &name.to_string_lossy())
            })
            .min()
        {
            Some(found) => path.with_file_name(found),
            None => path,
        }
    }
}

/// The names of the Windows modules in `folder`. One that cannot be listed has none.
fn modules_in(folder: &Path) -> Vec<OsString> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name());
    names
        .filter(|name| is_windows_module(name.as_ref()))
        .collect()
}
