//! The recorder's layer for Linux: `/proc` tells what each thread is doing, and `ptrace` stops it.
//!
//! A thread is traced only for the moment of a sample, so that it stays free for debuggers and
//! sanitizers. That needs no rights but those of its ancestor, and no `perf_event_open`.

mod alarm;
mod discovery;
mod family;
mod hooked;
mod preload;
mod privileges;
mod proc_file;
mod process;
mod shared_memory;
mod system_call;
mod thread;
mod transfer;

use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime};

pub(super) use family::{Family, Stopped};
pub(super) use hooked::HookedFamily;
pub(super) use process::Process;
pub(super) use shared_memory::SharedMemory;
pub(super) use thread::Thread;

use crate::address::Width;
use crate::format::maps::Mapping;
use crate::text::file_name;

/// Whether `mapping` is of a library that stays for as long as its program runs.
pub(super) fn is_never_unloaded(mapping: &Mapping) -> bool {
    let name = file_name(&mapping.path);
    ["libc.so", "ld-linux", "ld-musl", "[vdso]"]
        .iter()
        .any(|it| name.starts_with(it))
}

/// The path that a process's list of mappings has for the file that its loader calls `path`.
pub(super) fn path_as_mapped(path: String, _: Width) -> String {
    match std::fs::canonicalize(&path) {
        Ok(real) => real.to_string_lossy().into_owned(),
        Err(_) => path,
    }
}

/// When the file at `path` was last written, or took the place of another.
pub(super) fn last_changed(path: &str) -> Option<SystemTime> {
    let file = std::fs::metadata(path).ok()?;
    let since_1970 = Duration::new(
        file.ctime().try_into().ok()?,
        file.ctime_nsec().try_into().ok()?,
    );
    Some(SystemTime::UNIX_EPOCH + since_1970)
}

/// Whether a process that ended with `status` had a fault or aborted. Any other signal may be how it is meant to end.
pub(super) fn is_crash(status: std::process::ExitStatus) -> bool {
    use nix::libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    use std::os::unix::process::ExitStatusExt;
    matches!(
        status.signal(),
        Some(SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGSYS | SIGTRAP)
    )
}
