//! An open process: its memory, and the regions that this is divided into.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::ptr;

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Diagnostics::Debug::{ReadProcessMemory, WriteProcessMemory};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_FREE, MEM_IMAGE, MEM_PRIVATE, MEMORY_BASIC_INFORMATION, PAGE_EXECUTE,
    PAGE_EXECUTE_READ, PAGE_EXECUTE_READWRITE, PAGE_EXECUTE_WRITECOPY, PAGE_GUARD, PAGE_NOACCESS,
    PAGE_READWRITE, PAGE_WRITECOPY, VirtualQueryEx,
};
use windows_sys::Win32::System::Threading::{IsWow64Process, OpenProcess};

use crate::format::elf_core::Machine;
use crate::process::MIN_PAGE_SIZE;

pub(crate) struct ProcessHandle(pub OwnedHandle);

/// Neighbouring pages that are alike, and were reserved together.
#[derive(Clone, Copy)]
pub(crate) struct Region(MEMORY_BASIC_INFORMATION);

impl ProcessHandle {
    /// Opens the process with this ID, for what `rights` allow.
    pub(crate) fn open(id: u32, rights: u32) -> io::Result<Self> {
        // SAFETY: the call takes only numbers, and returns a new handle.
        let handle = unsafe { owned(OpenProcess(rights, 0, id)) };
        handle.map(Self).ok_or_else(io::Error::last_os_error)
    }

    pub(crate) fn raw(&self) -> HANDLE {
        self.0.as_raw_handle()
    }

    /// The processor that its program is for.
    pub(crate) fn machine(&self) -> Machine {
        let mut is_32_bit = 0;
        // SAFETY: the call writes only to `is_32_bit`.
        unsafe { IsWow64Process(self.raw(), &mut is_32_bit) };
        if is_32_bit != 0 {
            Machine::I386
        } else {
            Machine::X86_64
        }
    }

    /// Fills as many pages of `bytes` as can be read from `address` on, and returns their size.
    pub(crate) fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        const PAGE_SIZE: usize = MIN_PAGE_SIZE as usize;
        // A read fails as a whole if a part of it does.
        let mut length = bytes.len();
        while length > 0 {
            let (from, to) = (address as *const c_void, bytes.as_mut_ptr().cast());
            // SAFETY: the call writes at most `length` bytes to `bytes`.
            if unsafe { ReadProcessMemory(self.raw(), from, to, length, ptr::null_mut()) } != 0 {
                break;
            }
            length = length / 2 / PAGE_SIZE * PAGE_SIZE;
        }
        length
    }

    /// The `length` bytes at `address`.
    pub(crate) fn read_exactly(&self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if self.read(address, &mut bytes) < length {
            return Err(io::Error::last_os_error());
        }
        Ok(bytes)
    }

    pub(crate) fn write(&self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let (to, from) = (address as *const c_void, bytes.as_ptr().cast());
        // SAFETY: of this process's memory, the call only reads `bytes`.
        if unsafe { WriteProcessMemory(self.raw(), to, from, bytes.len(), ptr::null_mut()) } == 0 {
            return Err(io::Error::last_os_error());
        }
        Ok(())
    }

    /// The regions from `address` to the end of the address space, the free ones included.
    pub(crate) fn regions_from(&self, address: u64) -> impl Iterator<Item = Region> {
        std::iter::successors(self.region_at(address), |it| self.region_at(it.range().end))
    }

    fn region_at(&self, address: u64) -> Option<Region> {
        let mut region = MEMORY_BASIC_INFORMATION::default();
        let (address, size) = (address as *const c_void, size_of_val(&region));
        // SAFETY: the call writes at most `size` bytes to `region`.
        let length = unsafe { VirtualQueryEx(self.raw(), address, &mut region, size) };
        (length != 0 && region.RegionSize != 0).then_some(Region(region))
    }
}

impl Region {
    pub(crate) fn range(self) -> Range<u64> {
        let start = self.0.BaseAddress as u64;
        start..start + self.0.RegionSize as u64
    }

    /// The start of all that was reserved with it. That of a module's region is the module's base.
    pub(crate) fn allocation(self) -> u64 {
        self.0.AllocationBase as u64
    }

    pub(crate) fn is_free(self) -> bool {
        self.0.State == MEM_FREE
    }

    pub(crate) fn is_in_module(self) -> bool {
        self.0.Type == MEM_IMAGE
    }

    /// Whether neither a file nor another process has its pages.
    pub(super) fn is_private(self) -> bool {
        self.0.Type == MEM_PRIVATE
    }

    pub(super) fn is_readable(self) -> bool {
        self.0.State == MEM_COMMIT && self.0.Protect & (PAGE_NOACCESS | PAGE_GUARD) == 0
    }

    pub(super) fn is_writable(self) -> bool {
        const WRITABLE: u32 =
            PAGE_READWRITE | PAGE_WRITECOPY | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
        self.is_readable() && self.0.Protect & WRITABLE != 0
    }

    pub(super) fn is_executable(self) -> bool {
        const EXECUTABLE: u32 =
            PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
        self.is_readable() && self.0.Protect & EXECUTABLE != 0
    }
}

/// Takes what a function that opens a handle has returned. `None` if it has failed.
///
/// # Safety
///
/// Nothing else may close `handle`.
pub(crate) unsafe fn owned(handle: HANDLE) -> Option<OwnedHandle> {
    let is_valid = !handle.is_null() && handle != INVALID_HANDLE_VALUE;
    // SAFETY: it is open, and the caller gives it up.
    is_valid.then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}
