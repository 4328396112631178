//! Has the loader put the call counter or the heap hook into each program of a command.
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

use crate::{Error, ErrorKind, Result};

/// A library that is built into this one.
pub(super) struct Library {
    name: &'static str,
    /// There are none if it could not be built for this system.
    bytes: &'static [u8],
    /// Whether it takes the place of functions that other preloaded libraries may have too.
    comes_first: bool,
}

pub(super) static COUNTER: Library = Library {
    name: "libgmonfix_rt.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/counter.so")),
    comes_first: false,
};
pub(super) static HEAP_HOOK: Library = Library {
    name: "libgmonfix_heap.so",
    bytes: include_bytes!(concat!(env!("OUT_DIR"), "/heap.so")),
    comes_first: true,
};
const EMPTY_32_BIT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/empty32.so"));

// The names that glibc has for the processors.
const WIDE_PLATFORMS: &[&str] = &["x86_64", "haswell", "xeon_phi", "aarch64"];
const NARROW_PLATFORMS: &[&str] = &["i586", "i686"];
/// AddressSanitizer aborts unless the path of the first library has `libasan.so` in it, for fear of
/// another `malloc`. The counter has none, and the hook passes each call on.
const FOLDER_PREFIX: &str = "gmonfix-before-libasan.so-";

/// A temporary folder with the libraries, which every user may read. Dropping it removes the folder.
pub(super) struct Preload(TempDir, &'static Library);

impl Library {
    pub(super) fn is_built(&self) -> bool {
        !self.bytes.is_empty()
    }
}

impl Preload {
    pub(super) fn install(library: &'static Library) -> Result<Self> {
        let candidates = [
            std::env::temp_dir(),
            "/tmp".into(),
            "/dev/shm".into(),
            "/var/tmp".into(),
        ];
        let mut suitable = candidates
            .into_iter()
            .filter(|folder| can_hold_library(folder));
        suitable
            .find_map(|parent| Self::install_in(&parent, library).ok())
            .ok_or_else(|| {
                let cause = "there is no temporary folder from which a library can be loaded; \
                         set TMPDIR to one that every user may read";
                Error::new(ErrorKind::Io, cause)
            })
    }

    fn install_in(parent: &Path, library: &'static Library) -> io::Result<Self> {
        let make_public = |path: &Path| fs::set_permissions(path, Permissions::from_mode(0o755));
        let folder = tempfile::Builder::new()
            .prefix(FOLDER_PREFIX)
            .tempdir_in(parent)?;
        let builds = [
            (WIDE_PLATFORMS, library.bytes),
            (NARROW_PLATFORMS, EMPTY_32_BIT),
        ];
        for (platforms, bytes) in builds.into_iter().filter(|it| !it.1.is_empty()) {
            for platform in platforms {
                let subfolder = folder.path().join(platform);
                fs::create_dir(&subfolder)?;
                fs::write(subfolder.join(library.name), bytes)?;
                make_public(&subfolder.join(library.name))?;
                make_public(&subfolder)?;
            }
        }
        make_public(folder.path())?;
        Ok(Self(folder, library))
    }

    /// Adds the library to those that `command` preloads already.
    pub(super) fn add_to(&self, command: &mut Command) {
        const VARIABLE: &str = "LD_PRELOAD";
        let others = match command.get_envs().find(|(name, _)| *name == VARIABLE) {
            Some((_, value)) => value.map(OsString::from),
            None => std::env::var_os(VARIABLE),
        }
        .unwrap_or_default();
        let own = self
            .0
            .path()
            .join("$PLATFORM")
            .join(self.1.name)
            .into_os_string();
        let libraries = match (others.is_empty(), self.1.comes_first) {
            (true, _) => own,
            (false, true) => [own, others].join(":".as_ref()),
            (false, false) => [others, own].join(":".as_ref()),
        };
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
