//! Which of two files was written later.

use std::path::Path;

/// Whether both are regular files, and `file` was written after `other`.
pub(crate) fn is_newer(file: &Path, other: &Path) -> bool {
    let [file, other] = [file, other].map(|path| {
        let metadata = path.metadata().ok().filter(|metadata| metadata.is_file())?;
        metadata.modified().ok()
    });
    other.is_some() && file > other
}
