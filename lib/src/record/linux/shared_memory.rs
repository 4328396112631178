//! Memory that the recorder shares with the programs that it starts.
//!
//! A System V segment needs no file and no descriptor, which a program might close or run out of. Its
//! pages exist only once they are touched, and it goes away with the last process that has it.

use std::io;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU32;

use nix::libc;

use crate::{Error, Result};

pub(in crate::record) struct SharedMemory {
    id: i32,
    words: NonNull<[AtomicU32]>,
}

#[expect(unsafe_code)]
impl SharedMemory {
    /// `size` bytes of zeros, which only this user may attach to.
    pub(in crate::record) fn new(size: usize) -> Result<Self> {
        let failure = || {
            Error::io(
                "make memory to share with the program",
                io::Error::last_os_error(),
            )
        };
        // SAFETY: the call takes only numbers.
        let id = unsafe { libc::shmget(libc::IPC_PRIVATE, size, libc::SHM_NORESERVE | 0o600) };
        if id == -1 {
            return Err(failure());
        }
        // SAFETY: the kernel chooses an address that nothing else has.
        let start = unsafe { libc::shmat(id, ptr::null(), 0) };
        let start = NonNull::new(start.cast())
            .filter(|_| start as isize != -1)
            .ok_or_else(failure);
        // SAFETY: this command takes no buffer. Linux lets others attach to a segment that is so marked.
        unsafe { libc::shmctl(id, libc::IPC_RMID, ptr::null_mut()) };
        let words = NonNull::slice_from_raw_parts(start?, size / size_of::<AtomicU32>());
        Ok(Self { id, words })
    }

    /// What another process needs to find it.
    pub(in crate::record) fn name(&self) -> String {
        self.id.to_string()
    }

    pub(in crate::record) fn words(&self) -> &[AtomicU32] {
        // SAFETY: the segment is attached for as long as `self` lives, and atomics may be shared.
        unsafe { self.words.as_ref() }
    }
}

#[expect(unsafe_code)]
impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: no reference to the words outlives `self`.
        unsafe { libc::shmdt(self.words.as_ptr().cast()) };
    }
}
