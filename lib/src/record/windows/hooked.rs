//! The processes of a command that runs with the heap hook, and the events by which they and the recorder
//! wake each other.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::process::{Command, ExitStatus};
use std::ptr;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use windows_sys::Win32::System::Threading::{CreateEventW, SetEvent, WaitForSingleObject};

use super::hook::HookFiles;
use super::job::{Job, Launched};
use super::process::Process;
use super::shared_memory::SharedMemory;
use super::thread::Thread;
use super::{Listing, owned};
use crate::format::elf_core::Machine;
use crate::record::states::{ProcessChange, ThreadId};
use crate::symbolize::libraries::is_part_of_windows;
use crate::text::file_name;
use crate::{Error, Result};

/// The word of the shared memory that has the recorder's process ID.
const RECORDER_WORD: usize = 8;
const REQUEST_COUNT: u16 = 128;
// The name of an event is that of the shared memory, and one more character.
const BELL_CHARACTER: u16 = b'!' as u16;
const FIRST_ANSWER_CHARACTER: u16 = 0x4e00;

/// A command and its descendants.
pub(in crate::record) struct HookedFamily {
    command: Launched,
    exit_status: Option<ExitStatus>,
    files: HookFiles,
    bell: OwnedHandle,
    answers: Vec<OwnedHandle>,
    /// The processes that are to be checked, until their end has been reported. There is `None` for one
    /// that was gone before it could be opened.
    members: HashMap<u32, Option<Process>>,
    /// The processes that are so new that their programs are not known yet.
    starting: Vec<u32>,
    /// Those that have ended. Their open handles keep their IDs from being used again.
    ended: Vec<Process>,
    changes: Vec<ProcessChange>,
}

impl HookedFamily {
    pub(in crate::record) const SHARED_SIZE: usize = 256 << 20;

    /// Starts `command` with the hook, or says why it cannot have that.
    pub(in crate::record) fn launch(command: Command, memory: &SharedMemory) -> Result<Self> {
        memory.words()[RECORDER_WORD].store(std::process::id(), Ordering::Release);
        let name = memory.name();
        let files = HookFiles::new(&name)?;
        let bell = new_event(&name, BELL_CHARACTER)?;
        let characters = (FIRST_ANSWER_CHARACTER..).take(REQUEST_COUNT.into());
        let answers = characters
            .map(|it| new_event(&name, it))
            .collect::<Result<_>>()?;
        let command = Launched::start(command, Job::with_news()?, |process| {
            (files.put_into(process)).map_err(|error| Error::io("put the heap hook into it", error))
        })?;
        let mut family = Self {
            command,
            exit_status: None,
            files,
            bell,
            answers,
            members: HashMap::default(),
            starting: Vec::new(),
            ended: Vec::new(),
            changes: Vec::new(),
        };
        family.add(family.first_process());
        Ok(family)
    }

    pub(in crate::record) fn first_process(&self) -> u32 {
        self.command.child.id()
    }

    pub(in crate::record) fn exit_status(&self) -> Option<ExitStatus> {
        self.exit_status
    }

    /// Whether every process has ended.
    pub(in crate::record) fn has_ended(&self) -> bool {
        self.exit_status.is_some() && self.members.is_empty() && self.starting.is_empty()
    }

    /// Waits until a hook rings the `bell`, which was `seen` last, or until `time` has passed.
    pub(in crate::record) fn wait(&mut self, bell: &AtomicU32, seen: u32, time: Duration) {
        if bell.load(Ordering::Acquire) == seen {
            let milliseconds = time.as_micros().div_ceil(1000) as u32;
            // SAFETY: the handle is open.
            unsafe { WaitForSingleObject(self.bell.as_raw_handle(), milliseconds) };
        }
    }

    /// Wakes the thread whose request has this `index`.
    pub(in crate::record) fn wake(&self, index: usize, _state: &AtomicU32) {
        // SAFETY: the handle is open.
        unsafe { SetEvent(self.answers[index].as_raw_handle()) };
    }

    /// The processes that have started or ended since the last call.
    pub(in crate::record) fn changes(&mut self) -> Vec<ProcessChange> {
        // A process is in the news before its parent ends, so the ends are looked at first.
        let has_ended = |process: &Option<Process>| process.as_ref().is_none_or(Process::has_ended);
        let ended = self.members.iter().filter(|(_, it)| has_ended(it));
        let ended = Vec::from_iter(ended.map(|(&id, _)| id));
        let mut new = std::mem::take(&mut self.starting);
        new.extend(std::iter::from_fn(|| self.command.job.next_new_process()));
        for process in new {
            self.add(process);
        }
        for process in ended {
            self.ended.extend(self.members.remove(&process).flatten());
            let signal = None;
            self.changes.push(ProcessChange::Ended { process, signal });
            if process == self.first_process() {
                self.exit_status = self.command.child.wait().ok();
            }
        }
        std::mem::take(&mut self.changes)
    }

    /// The processes that have this ID for themselves.
    pub(in crate::record) fn processes_called(&mut self, own_id: u32) -> Vec<u32> {
        vec![own_id]
    }

    /// Any thread of `process`, through which to read its memory.
    pub(in crate::record) fn thread_of(&self, process: u32) -> Option<(Thread, Machine)> {
        let listing = Listing::take()?;
        let mut threads = listing.threads_of(process);
        let thread = threads.find_map(|thread| Thread::open(ThreadId { process, thread }))?;
        let machine = thread.machine;
        Some((thread, machine))
    }

    /// Puts the hook into a child that has been created suspended, and says whether it could.
    pub(in crate::record) fn hook_child(&mut self, process: u32) -> bool {
        self.add(process);
        self.files.put_into(process).is_ok()
    }

    /// Makes a member of the process with this ID, unless it is one. Windows's own programs, such as the
    /// host of a console, have no blocks of the user's and may outlive the command.
    fn add(&mut self, id: u32) {
        if self.members.contains_key(&id) {
            return;
        }
        let process = Process::open(id);
        let program = process.as_ref().and_then(Process::executable);
        if program.is_none() && process.as_ref().is_some_and(|it| !it.has_ended()) {
            self.starting.push(id);
            return;
        }
        if id != self.first_process() && program.as_deref().is_some_and(is_part_of_windows) {
            return;
        }
        self.members.insert(id, process);
        self.changes.push(ProcessChange::Running {
            process: id,
            program: program.as_deref().map_or("a program", file_name).to_owned(),
        });
    }
}

/// An event that wakes one waiting thread, and whose name is `prefix` and the `last` character.
fn new_event(prefix: &str, last: u16) -> Result<OwnedHandle> {
    let name = Vec::from_iter(prefix.encode_utf16().chain([last, 0]));
    // SAFETY: the name ends in a zero, and the handle is new.
    let event = unsafe { owned(CreateEventW(ptr::null(), 0, 0, name.as_ptr())) };
    event.ok_or_else(|| Error::io("make an event", io::Error::last_os_error()))
}
