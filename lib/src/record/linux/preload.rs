//! Has the loader put the call counter into each program of a command.
//!
//! `LD_PRELOAD` reaches every descendant, so it must suit all of them. Its path has `$PLATFORM` in it:
//! glibc replaces that by the processor's name, which leads a 32-bit program to an empty library, and
//! musl finds no such file and says nothing.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use nix::sys::statvfs::{FsFlags, statvfs};
use tempfile::TempDir;

use crate::{Error, ErrorKind, Hint, Result};

/// A library has no bytes if it could not be built for this system.
const COUNTER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/counter.so"));
const EMPTY_32_BIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty32.so"));

/// The names that glibc has for the processors.
const LIBRARIES: [(&[&str], &[u8]); 2] = [
    (&["x86_64", "haswell", "xeon_phi", "aarch64"], COUNTER),
    (&["i586", "i686"], EMPTY_32_BIT),
];
const LIBRARY_NAME: &str = "libgmonfix_rt.so";
/// AddressSanitizer aborts unless the path of the first library has `libasan.so` in it, for fear of
/// another `malloc`. The counter has none.
const FOLDER_PREFIX: &str = "gmonfix-before-libasan.so-";

/// A temporary folder with the libraries, which every user may read. Dropping it removes the folder.
pub(super) struct Preload(TempDir);

impl Preload {
    pub(super) const IS_BUILT: bool = !COUNTER.is_empty();

    pub(super) fn install() -> Result<Self> {
        let candidates = [
            std::env::temp_dir(),
            "/tmp".into(),
            "/dev/shm".into(),
            "/var/tmp".into(),
        ];
        let mut suitable = candidates
            .into_iter()
            .filter(|folder| can_hold_library(folder));
        suitable.find_map(|parent| Self::install_in(&parent).ok()).ok_or_else(|| {
            let cause = "there is no temporary folder from which the call counter can be loaded; \
                         set TMPDIR to one that every user may read";
 Error::new(ErrorKind::Io, cause).with_hint(Hint::RecordWithoutCalls)
        })
    }

    fn install_in(parent: &Path) -> io::Result<Self> {
        let make_public = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o755));
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir_in(parent)?;
        for (platforms, library) in LIBRARIES.into_iter().filter(|it| !it.1.is_empty()) {
            for platform in platforms {
                let subfolder = folder.path().join(platform);
                fs::create_dir(&subfolder)?;
                fs::write(subfolder.join(LIBRARY_NAME), library)?;
                make_public(&subfolder.join(LIBRARY_NAME))?;
                make_public(&subfolder)?;
            }
        }
        make_public(folder.path())?;
        Ok(Self(folder))
    }

    /// Adds the counter after the libraries that `command` preloads already.
    pub(super) fn add_to(&self, command: &mut Command) {
        const VARIABLE: &str = "LD_PRELOAD";
        let mut libraries = match command.get_envs().find(|(name, _)| *name == VARIABLE) {
            Some((_, value)) => value.map(OsString::from),
            None => std::env::var_os(VARIABLE),
        }
        .unwrap_or_default();
        if !libraries.is_empty() {
            libraries.push(":");
        }
        libraries.push(self.0.path().join("$PLATFORM").join(LIBRARY_NAME));
        command.env(VARIABLE, libraries);
    }

    /// Leaves the folder where it is.
    pub(super) fn keep(self) {
        let _ = self.0.keep();
    }
}

/// Whether any user's loader can take a library from under `folder`.
fn can_hold_library(folder: &Path) -> bool {
    const SEARCHABLE_BY_ALL: u32 = 0o001;
    let is_public = |it: &Path| {
        it.metadata()
            .is_ok_and(|it| it.permissions().mode() & SEARCHABLE_BY_ALL != 0)
    };
    // These characters separate the paths in `LD_PRELOAD`, and nothing can quote them.
    !folder.to_string_lossy().contains([' ', ':'])
        && folder.is_absolute()
        && folder.ancestors().all(is_public)
        && statvfs(folder).is_ok_and(|system| !system.flags().contains(FsFlags::ST_NOEXEC))
}
