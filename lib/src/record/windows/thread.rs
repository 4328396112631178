//! What can be learnt of one thread, and whether it is busy.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::rc::Rc;
use std::time::{Duration, Instant};

use windows_sys::Win32::Foundation::LocalFree;
use windows_sys::Win32::System::Threading::{
    GetProcessIdOfThread, GetThreadDescription, OpenThread, THREAD_GET_CONTEXT,
    THREAD_QUERY_INFORMATION, THREAD_SUSPEND_RESUME, THREAD_SYNCHRONIZE,
};

use super::process::Process;
use super::{Suspended, clock, modules, owned, registers_of};
use crate::files::Input;
use crate::format::elf_core::Machine;
use crate::format::maps::Mapping;
use crate::record::states::{Activity, Clock, Status, ThreadId};
use crate::text::file_name;
use crate::unwind::Registers;

/// A thread counts as running for this long after it has used processor time, so that the short
/// bursts of one that mostly waits are caught too.
const RECENT: Duration = Duration::from_millis(500);
/// A suspension itself costs a thread less processor time than this.
const COST_OF_SUSPENSION: Duration = Duration::from_micros(50);
/// A thread's name is read again after this long.
const NAME_LIFETIME: Duration = Duration::from_millis(50);
/// A system call that is not blocked has mostly returned after this long.
const TIME_TO_RETURN: Duration = Duration::from_micros(200);

/// The names of the system calls that do nothing but wait contain one of these.
const WAITS: [&str; 4] = ["Wait", "DelayExecution", "RemoveIoCompletion", "GetMessage"];

pub(in crate::record) struct Thread {
    pub(super) id: ThreadId,
    pub(super) handle: Rc<OwnedHandle>,
    process: Process,
    pub(super) machine: Machine,
    clock: Clock,
    last_ran: Instant,
    /// Its name, and when that was read.
    name: Option<(String, Instant)>,
    /// Where it was at its last stop, and its processor time then.
    last_stop: Option<(Position, Duration)>,
}

/// A program counter and a stack pointer.
type Position = (u64, u64);

impl Thread {
    pub(in crate::record) fn open(id: ThreadId) -> Option<Self> {
        let rights = THREAD_GET_CONTEXT
            | THREAD_QUERY_INFORMATION
            | THREAD_SUSPEND_RESUME
            | THREAD_SYNCHRONIZE;
        // SAFETY: the call takes only numbers, and returns a new handle.
        let handle = unsafe { owned(OpenThread(rights, 0, id.thread)) }?;
        // The thread may have ended since it was listed, and another's may have its ID.
        // SAFETY: the handle is open.
        if unsafe { GetProcessIdOfThread(handle.as_raw_handle()) } != id.process {
            return None;
        }
        let process = Process::open(id.process)?;
        Some(Self {
            id,
            handle: Rc::new(handle),
            machine: process.handle.machine(),
            process,
            clock: Clock::default(),
            last_ran: Instant::now(),
            name: None,
            last_stop: None,
        })
    }

    /// `None` once it has ended, and its last time has been read.
    pub(in crate::record) fn clock(&mut self) -> Option<Clock> {
        let cpu_time = clock::cpu_time_of_thread(&self.handle)?.max(self.clock.cpu_time);
        if cpu_time == self.clock.cpu_time && clock::has_ended(&self.handle) {
            return None;
        }
        if cpu_time > self.clock.cpu_time + COST_OF_SUSPENSION {
            self.last_ran = Instant::now();
        }
        self.clock.cpu_time = cpu_time;
        self.clock.turns += u64::from(self.may_be_running());
        Some(self.clock)
    }

    pub(in crate::record) fn status(&mut self) -> Option<Status> {
        if self
            .name
            .as_ref()
            .is_none_or(|(_, read)| read.elapsed() > NAME_LIFETIME)
        {
            let earlier = self.name.take().map(|(name, _)| name);
            let of_program = || Some(file_name(&self.process.executable()?).to_owned());
            let name = self.description().or(earlier).or_else(of_program);
            // A process that has only just started may not show its executable yet.
            self.name = name.map(|name| (name, Instant::now()));
        }
        Some(Status {
            activity: if self.may_be_running() {
                Activity::Running
            } else {
                Activity::Waiting
            },
            name: self.name.clone().map(|(name, _)| name).unwrap_or_default(),
            program: None,
        })
    }

    /// Windows shows no registers without a stop.
    pub(in crate::record) fn registers_while_waiting(&mut self) -> Option<Registers> {
        None
    }

    /// A suspension leaves every wait as it is.
    pub(in crate::record) fn may_stop_while_waiting(&self, _just_begun: bool) -> bool {
        true
    }

    /// Whether it was using a processor when it stopped with `registers`, in the function `innermost_symbol`.
    /// A system call such as `NtReadFile` may be either busy or blocked. It was busy if the thread has
    /// moved on a moment later, or if it has used time since it was last stopped at that very place.
    pub(in crate::record) fn was_busy(
        &mut self,
        registers: &Registers,
        innermost_symbol: impl FnOnce() -> Option<String>,
    ) -> bool {
        let (place, time) = (position_of(registers), self.clock.cpu_time);
        let earlier = self.last_stop.replace((place, time));
        let is_system_call = |name: &String| name.starts_with("Nt") || name.starts_with("Zw");
        let Some(call) = innermost_symbol().filter(is_system_call) else {
            return true;
        };
        if WAITS.iter().any(|part| call.contains(part)) {
            return false;
        }
        if let Some((_, earlier_time)) = earlier.filter(|(earlier, _)| *earlier == place) {
            return time > earlier_time + COST_OF_SUSPENSION;
        }
        std::thread::sleep(TIME_TO_RETURN);
        let now = Suspended::new(&self.handle).and_then(|it| registers_of(&it, self.machine));
        now.is_some_and(|registers| position_of(&registers) != place)
    }

    /// Fills as much of `bytes` as can be read from `address` on, and returns how much that is.
    pub(in crate::record) fn read(&self, address: u64, bytes: &mut [u8]) -> usize {
        self.process.handle.read(address, bytes)
    }

    /// The code of its process, in order.
    pub(in crate::record) fn mappings(&self) -> Vec<Mapping> {
        modules::code_of(&self.process.handle)
    }

    /// Whether a file of the same name is still at the addresses of `mapping`.
    pub(in crate::record) fn still_maps(&self, mapping: &Mapping) -> bool {
        let mapped = modules::file_mapped_at(self.process.handle(), mapping.range.start);
        mapped.is_some_and(|path| file_name(&path).eq_ignore_ascii_case(file_name(&mapping.path)))
    }

    /// The files that may be behind `mapping`. They are copied, since a file that we had mapped could not be
    /// written anew once the program has unloaded it.
    pub(in crate::record) fn files_behind(&self, mapping: &Mapping) -> impl Iterator<Item = Input> {
        let copy = || Input::from_bytes(&mapping.path, std::fs::read(&mapping.path).ok()?).ok();
        std::iter::once_with(copy).flatten()
    }

    fn may_be_running(&self) -> bool {
        self.last_ran.elapsed() < RECENT
    }

    /// The name that the program has given it.
    fn description(&self) -> Option<String> {
        let mut text = std::ptr::null_mut();
        // SAFETY: on success the call gives text that ends in a zero, and that is ours to free.
        unsafe {
            if GetThreadDescription(self.handle.as_raw_handle(), &mut text) < 0 {
                return None;
            }
            let length = (0..).take_while(|&index| *text.add(index) != 0).count();
            let name = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
            LocalFree(text.cast());
            Some(name).filter(|name| !name.is_empty())
        }
    }
}

fn position_of(registers: &Registers) -> Position {
    (registers.program_counter, registers.stack_pointer())
}
