//! Why the loader would run a program without the recorder, and say little or nothing.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use gmonfix::files::Input;
use nix::libc::{S_ISGID, S_ISUID};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{getgid, getuid};
use object::read::elf::{ElfFile64, ProgramHeader};
use object::{Architecture, Endianness, Object};

#[cfg(target_arch = "x86_64")]
const OWN_ARCHITECTURE: Architecture = Architecture::X86_64;
#[cfg(target_arch = "aarch64")]
const OWN_ARCHITECTURE: Architecture = Architecture::Aarch64;

/// What keeps the recorder out of `program`, and the way around it. Nothing does for a script.
pub(super) fn find(program: &Path) -> Option<&'static str> {
    let metadata = program.metadata().ok()?;
    if metadata.mode() & S_ISUID != 0 && metadata.uid() != getuid().as_raw()
        || metadata.mode() & S_ISGID != 0 && metadata.gid() != getgid().as_raw()
    {
        return Some(
            "it is setuid or setgid, so the loader ignores LD_PRELOAD; record a copy without that bit",
        );
    }
    let file = Input::open(program).ok()?;
    let bytes = file.bytes();
    if bytes.starts_with(b"MZ") {
        return Some(
            "it is a Windows program; link it with the recorder that `gmonfix runtime` writes",
        );
    }
    if !bytes.starts_with(b"\x7fELF") {
        return None;
    }
    let elf = ElfFile64::<Endianness>::parse(bytes).ok();
    let Some(elf) = elf.filter(|elf| elf.architecture() == OWN_ARCHITECTURE) else {
        return Some("it is for another processor or word size than this gmonfix");
    };
    let mut headers = elf.elf_program_headers().iter();
    match headers.find_map(|header| header.interpreter(elf.endian(), bytes).ok()?) {
        None => Some(
            "it is linked statically, so no library can be preloaded; link it dynamically, or with -pg for glibc's own profiler",
        ),
        Some(loader) if String::from_utf8_lossy(loader).contains("ld-musl") => {
            Some("it uses musl, and the recorder needs glibc")
        }
        Some(_) => None,
    }
}

/// Whether code may be mapped from the file system that `path` is on.
pub(super) fn allows_code(path: &Path) -> bool {
    !statvfs(path).is_ok_and(|system| system.flags().contains(FsFlags::ST_NOEXEC))
}
