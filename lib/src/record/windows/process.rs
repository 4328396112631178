//! One process, as a whole.

use std::time::Duration;

use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Threading::{
    PROCESS_NAME_WIN32, PROCESS_QUERY_INFORMATION, PROCESS_SYNCHRONIZE, PROCESS_VM_READ,
    QueryFullProcessImageNameW,
};

use super::{clock, modules};
use crate::process::live::ProcessHandle;

pub(in crate::record) struct Process {
    id: u32,
    pub(super) handle: ProcessHandle,
}

impl Process {
    /// `None` if there is no process with this ID, or we may not read it.
    pub(in crate::record) fn open(id: u32) -> Option<Self> {
        let rights = PROCESS_QUERY_INFORMATION | PROCESS_VM_READ | PROCESS_SYNCHRONIZE;
        let handle = ProcessHandle::open(id, rights).ok()?;
        Some(Self { id, handle })
    }

    /// The ID that it has for itself.
    pub(in crate::record) fn own_id(&self) -> u32 {
        self.id
    }

    /// The processor time of all its threads, those that have ended included.
    pub(in crate::record) fn cpu_time(&self) -> Option<Duration> {
        Some(clock::times_of_process(&self.handle.0)?.1)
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
        clock::has_ended(&self.handle.0)
    }

    /// When it started, since 1601.
    pub(super) fn started(&self) -> Option<Duration> {
        Some(clock::times_of_process(&self.handle.0)?.0)
    }

    pub(super) fn handle(&self) -> HANDLE {
        self.handle.raw()
    }
}
