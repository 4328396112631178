//! The recorder's layer for Windows: a job holds the processes, and a thread is suspended for a sample.
//!
//! Windows does not say whether another process's thread is running. So each thread that has run lately
//! is stopped in every round, and where it is then tells whether it was busy.

#![expect(unsafe_code)]

mod clock;
mod context;
mod family;
mod listing;
mod modules;
mod process;
mod shared_memory;
mod thread;

use std::os::windows::io::{FromRawHandle, OwnedHandle};
use std::time::SystemTime;

pub(super) use family::{Family, Stopped};
pub(super) use modules::path_as_mapped;
pub(super) use process::Process;
pub(super) use shared_memory::SharedMemory;
pub(super) use thread::Thread;
use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

use crate::format::maps::Mapping;
use crate::text::file_name;

/// Whether `mapping` is of a library that stays for as long as its program runs.
pub(super) fn is_never_unloaded(mapping: &Mapping) -> bool {
    let names = [
        "ntdll.dll",
        "kernel32.dll",
        "kernelbase.dll",
        "gmonfix_rt.dll",
    ];
    names
        .iter()
        .any(|name| name.eq_ignore_ascii_case(file_name(&mapping.path)))
}

/// When the file at `path` was last written.
pub(super) fn last_changed(path: &str) -> Option<SystemTime> {
    std::fs::metadata(path).ok()?.modified().ok()
}

/// Takes what a function that opens a handle has returned. `None` if it has failed.
///
/// # Safety
///
/// Nothing else may close `handle`.
unsafe fn owned(handle: HANDLE) -> Option<OwnedHandle> {
    let is_valid = !handle.is_null() && handle != INVALID_HANDLE_VALUE;
    // SAFETY: it is open, and the caller gives it up.
    is_valid.then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}
