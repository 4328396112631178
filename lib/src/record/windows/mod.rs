//! The recorder's layer for Windows: a job holds the processes, and a thread is suspended for a sample.
//!
//! Windows does not say whether another process's thread is running. So each thread that has run lately
//! is stopped in every round, and where it is then tells whether it was busy.

#![expect(unsafe_code)]

mod clock;
mod family;
mod hook;
mod hooked;
mod import_table;
mod job;
mod process;
mod shared_memory;
mod thread;

use std::time::SystemTime;

pub(super) use family::{Family, Stopped};
pub(super) use hooked::HookedFamily;
pub(super) use process::Process;
pub(super) use shared_memory::SharedMemory;
pub(super) use thread::Thread;

use crate::format::elf_core::Machine;
use crate::format::maps::Mapping;
pub(super) use crate::process::live::modules::path_as_mapped;
use crate::process::live::{Listing, Suspended, modules, owned};
use crate::text::file_name;
use crate::unwind::Registers;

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

/// The registers of a `thread` whose program is for `machine`.
fn registers_of(thread: &Suspended, machine: Machine) -> Option<Registers> {
    Registers::of_user_regs(machine, &thread.context(machine)?.general)
}

/// Whether a process that ended with `status` had an exception that it did not handle.
pub(super) fn is_crash(status: std::process::ExitStatus) -> bool {
    /// The `NTSTATUS` values of the system's own errors.
    const ERRORS: std::ops::RangeInclusive<u32> = 0xc000_0000..=0xc000_ffff;
    const STATUS_CONTROL_C_EXIT: u32 = 0xc000_013a;
    let code = status.code().map(i32::cast_unsigned);
    code.is_some_and(|code| ERRORS.contains(&code) && code != STATUS_CONTROL_C_EXIT)
}
