//! Starts a command in a job, which all of its descendants are then in.

use std::io;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::ptr;

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::IO::{CreateIoCompletionPort, GetQueuedCompletionStatus};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, IsProcessInJob, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOBOBJECT_ASSOCIATE_COMPLETION_PORT, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION, JOBOBJECTINFOCLASS,
    JobObjectAssociateCompletionPortInformation, JobObjectBasicAccountingInformation,
    JobObjectExtendedLimitInformation, QueryInformationJobObject, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::{
    CREATE_SUSPENDED, OpenThread, ResumeThread, THREAD_SUSPEND_RESUME,
};

use super::process::Process;
use super::{Listing, owned};
use crate::{Error, Result};

const JOB_OBJECT_MSG_NEW_PROCESS: u32 = 6;

/// A job with no limits, which its processes outlive and may leave.
pub(super) struct Job {
    handle: OwnedHandle,
    /// The port at which it tells of each new process, however short that lives.
    news: Option<OwnedHandle>,
}

/// A command that has been started, and its job.
pub(super) struct Launched {
    pub child: Child,
    pub job: Job,
}

impl Job {
    pub(super) fn new() -> Result<Self> {
        // SAFETY: null stands for no name and the usual security, and the handle is new.
        let handle = unsafe { owned(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = Self {
            handle: handle.ok_or_else(cannot_make)?,
            news: None,
        };
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        job.set(JobObjectExtendedLimitInformation, &limits)?;
        Ok(job)
    }

    /// A job that has a [next new process](Self::next_new_process).
    pub(super) fn with_news() -> Result<Self> {
        let mut job = Self::new()?;
        // SAFETY: these arguments ask for a new port with no file, whose handle is returned.
        let port = unsafe {
            owned(CreateIoCompletionPort(
                INVALID_HANDLE_VALUE,
                ptr::null_mut(),
                0,
                1,
            ))
        };
        let port = port.ok_or_else(cannot_make)?;
        let association = JOBOBJECT_ASSOCIATE_COMPLETION_PORT {
            CompletionKey: ptr::null_mut(),
            CompletionPort: port.as_raw_handle(),
        };
        job.set(JobObjectAssociateCompletionPortInformation, &association)?;
        job.news = Some(port);
        Ok(job)
    }

    /// The ID of a process that has entered the job, and has not been returned before.
    pub(super) fn next_new_process(&self) -> Option<u32> {
        let port = self.news.as_ref()?.as_raw_handle();
        let (mut message, mut key, mut process) = (0, 0, ptr::null_mut());
        // SAFETY: the call writes only to those three, of which the last is no true pointer.
        while unsafe { GetQueuedCompletionStatus(port, &mut message, &mut key, &mut process, 0) }
            != 0
        {
            if message == JOB_OBJECT_MSG_NEW_PROCESS {
                return Some(process as u32);
            }
        }
        None
    }

    pub(super) fn has(&self, process: &Process) -> bool {
        let mut is_in_job = 0;
        // SAFETY: both handles are open, and the call writes only to `is_in_job`.
        unsafe {
            IsProcessInJob(
                process.handle(),
                self.handle.as_raw_handle(),
                &mut is_in_job,
            )
        };
        is_in_job != 0
    }

    pub(super) fn accounts(&self) -> Option<JOBOBJECT_BASIC_ACCOUNTING_INFORMATION> {
        let mut accounts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (size, to) = (size_of_val(&accounts) as u32, (&raw mut accounts).cast());
        let (job, kind) = (
            self.handle.as_raw_handle(),
            JobObjectBasicAccountingInformation,
        );
        // SAFETY: the call writes at most `size` bytes to `accounts`.
        let is_read = unsafe { QueryInformationJobObject(job, kind, to, size, ptr::null_mut()) };
        (is_read != 0).then_some(accounts)
    }

    fn set<T>(&self, kind: JOBOBJECTINFOCLASS, value: &T) -> Result<()> {
        let (size, from) = (size_of::<T>() as u32, ptr::from_ref(value).cast());
        // SAFETY: the call reads `size` bytes of `value`.
        let is_set =
            unsafe { SetInformationJobObject(self.handle.as_raw_handle(), kind, from, size) };
        (is_set != 0).then_some(()).ok_or_else(cannot_make)
    }
}

impl Launched {
    /// Starts `command` in `job`. Before any of its code runs, `prepare` is given its ID.
    pub(super) fn start(
        mut command: Command,
        job: Job,
        prepare: impl FnOnce(u32) -> Result<()>,
    ) -> Result<Self> {
        let name = Path::new(command.get_program()).to_owned();
        let child = command.creation_flags(CREATE_SUSPENDED).spawn();
        let mut child = child.map_err(|error| Error::io("run it", error).in_file(&name))?;
        // If this fails, the command's children are still found by their parents.
        // SAFETY: both handles are open.
        unsafe { AssignProcessToJobObject(job.handle.as_raw_handle(), child.as_raw_handle()) };
        let started = prepare(child.id()).and_then(|()| {
            resume_first_thread(child.id())
                .ok_or_else(|| Error::io("start it", io::Error::last_os_error()))
        });
        if let Err(error) = started {
            let _ = child.kill();
            return Err(error.in_file(name));
        }
        Ok(Self { child, job })
    }
}

/// Starts a process that was created suspended.
fn resume_first_thread(process: u32) -> Option<()> {
    let first = Listing::take()?.threads_of(process).next()?;
    // SAFETY: the first call takes only numbers and returns a new handle, which the second takes.
    let earlier_count = unsafe {
        let thread = owned(OpenThread(THREAD_SUSPEND_RESUME, 0, first))?;
        ResumeThread(thread.as_raw_handle())
    };
    (earlier_count != u32::MAX).then_some(())
}

fn cannot_make() -> Error {
    Error::io("make a job", io::Error::last_os_error())
}
