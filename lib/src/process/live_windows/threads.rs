//! Holds the threads of a process still.

use std::collections::BTreeMap;
use std::io;
use std::os::windows::io::AsRawHandle;
use std::rc::Rc;

use windows_sys::Win32::System::Threading::{
    GetProcessIdOfThread, OpenThread, THREAD_GET_CONTEXT, THREAD_QUERY_INFORMATION,
    THREAD_SUSPEND_RESUME,
};

use super::context::{Context, Suspended};
use super::listing::Listing;
use super::owned;
use crate::format::elf_core::Machine;
use crate::{Error, Result};

/// Threads that go on when this is dropped.
pub(super) struct HeldThreads {
    /// The registers of each, by its ID. Those of a thread that refuses are unknown.
    pub contexts: BTreeMap<u32, Option<Context>>,
    suspended: Vec<Suspended>,
}

impl HeldThreads {
    /// Suspends every thread of `process` but the one that is `spared`.
    pub(super) fn of(process: u32, machine: Machine, spared: Option<u32>) -> Result<Self> {
        let mut held = Self {
            contexts: BTreeMap::new(),
            suspended: Vec::new(),
        };
        // A thread may start another before it stops, so this goes on while it finds new ones.
        loop {
            let listing = Listing::take()
                .ok_or_else(|| Error::io("list its threads", io::Error::last_os_error()))?;
            let living = Vec::from_iter(listing.threads_of(process));
            let is_new = |id: &&u32| Some(**id) != spared && !held.contexts.contains_key(id);
            let new = Vec::from_iter(living.iter().filter(is_new));
            if new.is_empty() {
                held.contexts.retain(|id, _| living.contains(id));
                return Ok(held);
            }
            for &id in new {
                let suspended = suspend(process, id);
                let context = suspended.as_ref().and_then(|it| it.context(machine));
                held.contexts.insert(id, context);
                held.suspended.extend(suspended);
            }
        }
    }
}

fn suspend(process: u32, thread: u32) -> Option<Suspended> {
    let rights = THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | THREAD_SUSPEND_RESUME;
    // SAFETY: the call takes only numbers, and returns a new handle.
    let handle = unsafe { owned(OpenThread(rights, 0, thread)) }?;
    // The thread may have ended since it was listed, and another's may have its ID.
    // SAFETY: the handle is open.
    if unsafe { GetProcessIdOfThread(handle.as_raw_handle()) } != process {
        return None;
    }
    Suspended::new(&Rc::new(handle))
}
