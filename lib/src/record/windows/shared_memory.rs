//! Memory that the recorder shares with the programs that it starts, which find it by its name.

use std::hash::BuildHasher;
use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use foldhash::fast::RandomState;
use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Memory::{
    CreateFileMappingW, FILE_MAP_WRITE, MEMORY_MAPPED_VIEW_ADDRESS, MapViewOfFile, PAGE_READWRITE,
    UnmapViewOfFile,
};

use super::owned;
use crate::{Error, Result};

pub(in crate::record) struct SharedMemory {
    name: String,
    /// The name lasts as long as some handle does.
    _handle: OwnedHandle,
    words: NonNull<[AtomicU32]>,
}

impl SharedMemory {
    /// `size` bytes of zeros, which only this user may map.
    pub(in crate::record) fn new(size: usize) -> Result<Self> {
        let failure = || {
            Error::io(
                "make the memory for counting calls",
                io::Error::last_os_error(),
            )
        };
        let unique = RandomState::default().hash_one(std::process::id());
        let name = format!(r"Local\gmonfix-{}-{unique:x}", std::process::id());
        let wide = Vec::from_iter(name.encode_utf16().chain([0]));
        // SAFETY: the name ends in a zero, and the handle is new.
        let handle = unsafe {
            owned(CreateFileMappingW(
                INVALID_HANDLE_VALUE,
                ptr::null(),
                PAGE_READWRITE,
                0,
                size as u32,
                wide.as_ptr(),
            ))
        };
        let handle = handle.ok_or_else(failure)?;
        // SAFETY: the system chooses an address that nothing else has.
        let view = unsafe { MapViewOfFile(handle.as_raw_handle(), FILE_MAP_WRITE, 0, 0, size) };
        let start = NonNull::new(view.Value.cast()).ok_or_else(failure)?;
        Ok(Self {
            name,
            _handle: handle,
            words: NonNull::slice_from_raw_parts(start, size / size_of::<AtomicU32>()),
        })
    }

    /// What another process needs to find it.
    pub(in crate::record) fn name(&self) -> String {
        self.name.clone()
    }

    pub(in crate::record) fn words(&self) -> &[AtomicU32] {
        // SAFETY: the view lasts for as long as `self` lives, and atomics may be shared.
        unsafe { self.words.as_ref() }
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        let view = MEMORY_MAPPED_VIEW_ADDRESS {
            Value: self.words.as_ptr().cast(),
        };
        // SAFETY: no reference to the words outlives `self`.
        unsafe { UnmapViewOfFile(view) };
    }
}
