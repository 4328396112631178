//! One process, as a whole.

use std::ffi::c_void;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::time::Duration;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::Threading::{
    IsWow64Process, OpenProcess, PROCESS_NAME_WIN32, PROCESS_QUERY_INFORMATION,
    PROCESS_SYNCHRONIZE, PROCESS_VM_READ, QueryFullProcessImageNameW,
};

use super::{clock, modules, owned};
use crate::format::elf_core::Machine;

const PAGE_SIZE: usize = 4096;

pub(in crate::record) struct Process {
    id: u32,
    handle: OwnedHandle,
}

impl Process {
    /// `None` if there is no process with this ID, or we may not read it.
    pub(in crate::record) fn open(id: u32) -> Option<Self> {
        let rights = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE;
        // SAFETY: the call takes only numbers, and returns a new handle.
        let handle = unsafe { owned(OpenProcess(rights, 0, id)) }?;
        Some(Self { id, handle })
    }

    /// The ID that it has for itself.
    pub(in crate::record) fn own_id(&self) -> u32 {
        self.id
    }

    /// The processor time of all its threads, those that have ended included.
    pub(in crate::record) fn cpu_time(&self) -> Option<Duration> {
        Some(clock::times_of_process(&self.handle)?.1)
    }

    /// Windows keeps no sum of its children's time.
    pub(in crate::record) fn cpu_time_of_children(&self) -> Option<Duration> {
        None
    }

    /// The path of the program that it is running.
    pub(in crate::record) fn executable(&self) -> Option<String> {
        modules::read_path(|path, mut length| {
            // SAFETY: the call writes at most `length` characters to `path`, and then their number.
            let is_read = unsafe {
                QueryFullProcessImageNameW(self.handle(), PROCESS_NAME_WIN32, path, &mut length)
            };
            if is_read != 0 { length } else { 0 }
        })
    }

    pub(in crate::record) fn has_ended(&self) -> bool {
        clock::has_ended(&self.handle)
    }

    /// When it started, since 1601.
    pub(super) fn started(&self) -> Option<Duration> {
        Some(clock::times_of_process(&self.handle)?.0)
    }

    pub(super) fn handle(&self) -> HANDLE {
        self.handle.as_raw_handle()
    }

    /// The processor that its program is for.
    pub(super) fn machine(&self) -> Machine {
        let mut is_32_bit = 0;
        // SAFETY: the call writes only to `is_32_bit`.
        unsafe { IsWow64Process(self.handle(), &mut is_32_bit) };
        if is_32_bit != 0 {
            Machine::I386
        } else {
            Machine::X86_64
        }
    }

    /// Fills as many pages of `bytes` as can be read from `address` on, and returns their size.
    pub(super) fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        // A read fails as a whole if a part of it does.
        let mut length = bytes.len();
        while length > 0 {
            let (from, to) = (address as *const c_void, bytes.as_mut_ptr().cast());
            // SAFETY: the call writes at most `length` bytes to `bytes`.
            if unsafe { ReadProcessMemory(self.handle(), from, to, length, std::ptr::null_mut()) }
                != 0
            {
                break;
            }
            length = length / 2 / PAGE_SIZE * PAGE_SIZE;
        }
        length
    }
}
