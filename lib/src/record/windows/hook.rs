//! The files of the heap hook, and putting it into a process. `runtime/heap/windows.c` is the other side.

use std::os::windows::ffi::OsStrExt;
use std::path::Path;
use std::{fs, io};

use tempfile::TempDir;
use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;
use windows_sys::Win32::System::Threading::{
    PROCESS_QUERY_INFORMATION, PROCESS_VM_OPERATION, PROCESS_VM_READ, PROCESS_VM_WRITE,
};

use super::import_table::add_first_import;
use super::modules::read_path;
use crate::process::live::ProcessHandle;
use crate::text::file_name;
use crate::{Error, ErrorKind, Result};

const HOOK_NAME: &str = "gmonfix_heap.dll";
/// The hook for each width of a pointer. One is empty if no compiler could build it.
const LIBRARIES: [(usize, &[u8]); 2] = [
    (64, include_bytes!(concat!(env!("OUT_DIR"), "/heap64.dll"))),
    (32, include_bytes!(concat!(env!("OUT_DIR"), "/heap32.dll"))),
];

/// A temporary folder with the hook for each width.
pub(super) struct HookFiles {
    /// The folder's path in ASCII, which is all that an import table is sure to carry.
    path: String,
    _folder: TempDir,
}

impl HookFiles {
    /// The folder is named after the `shared_memory`, which is how the hook finds that.
    pub(super) fn new(shared_memory: &str) -> Result<Self> {
        let (parent, name) = (std::env::temp_dir(), file_name(shared_memory));
        let in_parent = |error: Error| error.in_file(&parent);
        let parent_in_ascii = in_ascii(&parent).ok_or_else(|| {
            let cause = "the heap hook cannot be loaded from there; set TMP to a folder whose path is in ASCII";
            in_parent(Error::new(ErrorKind::Unsupported, cause))
        })?;
        let write = || {
            let folder = tempfile::Builder::new()
                .prefix(name)
                .rand_bytes(0)
                .tempdir()?;
            for (bits, library) in LIBRARIES {
                let of_width = folder.path().join(bits.to_string());
                fs::create_dir(&of_width)?;
                fs::write(of_width.join(HOOK_NAME), library)?;
            }
            Ok(folder)
        };
        Ok(Self {
            path: format!(r"{}\{name}", parent_in_ascii.trim_end_matches('\\')),
            _folder: write()
                .map_err(|error| in_parent(Error::io("write the heap hook there", error)))?,
        })
    }

    /// Has the process with this ID, which has not started yet, load the hook.
    pub(super) fn put_into(&self, process: u32) -> io::Result<()> {
        let rights =
            PROCESS_QUERY_INFORMATION | PROCESS_VM_OPERATION | PROCESS_VM_READ | PROCESS_VM_WRITE;
        let process = ProcessHandle::open(process, rights)?;
        let bits = 8 * process.machine().word().width.bytes();
        if LIBRARIES.contains(&(bits, &[])) {
            return Err(io::Error::other(format!(
                "this gmonfix was built without the hook for {bits}-bit programs; use a release, or \
                 build it with MinGW-w64 for that width or Clang on the PATH"
            )));
        }
        add_first_import(&process, &format!(r"{}\{bits}\{HOOK_NAME}", self.path))
    }
}

/// The path of `folder`, or else its short name, if that is in ASCII.
fn in_ascii(folder: &Path) -> Option<String> {
    if let Some(path) = folder.to_str().filter(|path| path.is_ascii()) {
        return Some(path.to_owned());
    }
    let long = Vec::from_iter(folder.as_os_str().encode_wide().chain([0]));
    // SAFETY: the long path ends in a zero, and the call writes at most `length` characters to `short`.
    read_path(|short, length| unsafe { GetShortPathNameW(long.as_ptr(), short, length) })
        .filter(|path| path.is_ascii())
}
