//! Lists the processes and the threads of the whole system.

use std::os::windows::io::AsRawHandle;

use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
    TH32CS_SNAPTHREAD, THREADENTRY32, Thread32First, Thread32Next,
};

use super::owned;

/// The system's processes and threads at one moment.
#[derive(Default)]
pub(crate) struct Listing {
    /// The ID of each process, and that of its parent, which may since have ended.
    pub processes: Vec<(u32, u32)>,
    /// The ID of each thread, and that of its process.
    pub threads: Vec<(u32, u32)>,
}

impl Listing {
    pub(crate) fn take() -> Option<Self> {
        let mut listing = Self::default();
        // SAFETY: the call takes only numbers, and returns a new handle.
        let snapshot = unsafe {
            owned(CreateToolhelp32Snapshot(
                TH32CS_SNAPPROCESS | TH32CS_SNAPTHREAD,
                0,
            ))
        };
        let snapshot = snapshot?;
        let snapshot = snapshot.as_raw_handle();

        let mut process = PROCESSENTRY32W {
            dwSize: size_of::<PROCESSENTRY32W>() as u32,
            ..PROCESSENTRY32W::default()
        };
        // SAFETY: each of these calls writes only to the entry, whose size that states.
        let mut has_one = unsafe { Process32FirstW(snapshot, &mut process) };
        while has_one != 0 {
            (listing.processes).push((process.th32ProcessID, process.th32ParentProcessID));
            // SAFETY: as above.
            has_one = unsafe { Process32NextW(snapshot, &mut process) };
        }

        let mut thread = THREADENTRY32 {
            dwSize: size_of::<THREADENTRY32>() as u32,
            ..THREADENTRY32::default()
        };
        // SAFETY: as above.
        has_one = unsafe { Thread32First(snapshot, &mut thread) };
        while has_one != 0 {
            (listing.threads).push((thread.th32ThreadID, thread.th32OwnerProcessID));
            // SAFETY: as above.
            has_one = unsafe { Thread32Next(snapshot, &mut thread) };
        }
        Some(listing)
    }

    /// The IDs of the threads of `process`.
    pub(crate) fn threads_of(&self, process: u32) -> impl Iterator<Item = u32> {
        let threads = self.threads.iter();
        threads.filter_map(move |&(thread, owner)| (owner == process).then_some(thread))
    }
}
