//! Replaces a file in one step, by way of a temporary one beside it.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use tempfile::NamedTempFile;

/// The temporary files that are being written, or `None` once outputs have been abandoned.
static UNFINISHED: Mutex<Option<Vec<PathBuf>>> = Mutex::new(Some(Vec::new()));

/// Locks the list of the temporary files that are being written, even if a panic has poisoned the
/// lock.
fn unfinished() -> MutexGuard<'static, Option<Vec<PathBuf>>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes the temporary file of every [`Output`](super::Output) that is being written, and makes
/// later ones fail. The files that they would have replaced stay as they were.
///
/// A program calls this, from any thread, when a signal is about to end it without unwinding.
pub fn abandon_outputs() {
    for path in unfinished().take().into_iter().flatten() {
        // The process is ending, so there is nothing to do about a file that stays.
        let _ = fs::remove_file(path);
    }
}

/// Who may read a file that is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Readers {
    /// Those who could read the file that it replaces, or else any new file.
    Usual,
    OwnerOnly,
}

/// Has `write` fill a temporary file that `readers` may read, and renames that to `path`. If
/// anything fails, the file at `path` stays as it was.
pub(super) fn replace(
    path: &Path,
    readers: Readers,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    let temporary = create_beside(path, readers)?;
    let temporary_path = temporary.path().to_owned();
    let replaced = fill_and_rename(temporary, path, readers, write);
    if let Some(paths) = &mut *unfinished() {
        paths.retain(|path| *path != temporary_path);
    }
    replaced
}

/// Creates a temporary file in the folder of `path`, and lists it for [`abandon_outputs`] to
/// remove. Fails once that has been called.
fn create_beside(path: &Path, readers: Readers) -> io::Result<NamedTempFile> {
    let mut unfinished = unfinished();
    let paths = unfinished.as_mut().ok_or(io::ErrorKind::Interrupted)?;
    let mut options = File::options();
    options.read(true).write(true).create_new(true);
    if readers == Readers::OwnerOnly {
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    }
    // Opening it ourselves gives the usual permissions, and errors without the temporary name.
    let temporary = tempfile::Builder::new()
        .prefix(".gmonfix")
        .make_in(path.parent().unwrap_or(path), |path| options.open(path))?;
    paths.push(temporary.path().to_owned());
    Ok(temporary)
}

/// Has `write` fill `temporary`, and renames it to `path`. With `Readers::Usual` it takes the
/// permissions of the file that it replaces.
fn fill_and_rename(
    temporary: NamedTempFile,
    path: &Path,
    readers: Readers,
    write: impl FnOnce(&File) -> io::Result<()>,
) -> io::Result<()> {
    if readers == Readers::Usual
        && let Ok(earlier) = path.metadata()
    {
        temporary.as_file().set_permissions(earlier.permissions())?;
    }
    write(temporary.as_file())?;
    temporary.persist(path)?;
    Ok(())
}
