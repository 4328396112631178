//! Wakes the recorder for each round, and tells whether it woke on time and whose processor it took.
//!
//! On a busy machine the recorder may have to wait for a processor. It then gets one when some thread
//! makes a system call, and a sample taken at that moment would blame the call.

use std::time::Duration;

use nix::libc;
use nix::poll::{PollFd, ppoll};
use nix::sys::prctl;

use super::proc_file::{ProcFile, parse_clock};

/// A thread that is given a processor as it wakes is charged next to no time in the queue.
const TIME_TO_WAKE: Duration = Duration::from_micros(1);
/// The shortest turn that a thread can ask for. From Linux 6.12 on, it then takes the processor from others.
const SHORTEST_TURN: Duration = Duration::from_micros(100);

pub(super) struct Alarm {
    own_clock: ProcFile,
    own_sched: ProcFile,
    /// Whether the last sleep ran to its end, and the recorder got a processor right then.
    pub rang_on_time: bool,
}

impl Alarm {
    /// Asks the scheduler to wake the calling thread promptly. Its share of the processors stays the same.
    pub(super) fn new() -> Self {
        let _ = prctl::set_timerslack(1);
        ask_for_short_turns();
        Self {
            own_clock: ProcFile::new("/proc/thread-self/schedstat"),
            own_sched: ProcFile::new("/proc/thread-self/sched"),
            rang_on_time: false,
        }
    }

    /// Sleeps for at most `time`. Returns whether one of `files` has ended the sleep.
    pub(super) fn sleep(&mut self, files: &mut [PollFd<'_>], time: Duration) -> bool {
        let earlier = self.queued_time();
        let is_woken = ppoll(files, Some(time.into()), None) != Ok(0);
        self.rang_on_time = !is_woken && self.queued_time() < earlier + TIME_TO_WAKE;
        is_woken
    }

    /// Whether the recorder has taken its processor from the thread whose `sched` file this is. The
    /// scheduler has then noted one time for both. A kernel that has no such files is taken to say so.
    pub(super) fn has_displaced(&mut self, sched: &mut ProcFile) -> bool {
        let last_switch = |text: &str| {
            let line = text.lines().find(|line| line.starts_with("se.exec_start"));
            line.map(str::to_owned)
        };
        self.own_sched.read(last_switch) == sched.read(last_switch)
    }

    fn queued_time(&mut self) -> Duration {
        (self.own_clock.read(parse_clock).unwrap_or_default()).queued_time
    }
}

/// Has the scheduler wake the calling thread promptly.
#[expect(unsafe_code)]
pub(super) fn ask_for_short_turns() {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure holds only numbers, and the calls write and read no more than its size.
    unsafe {
        let mut own: libc::sched_attr = std::mem::zeroed();
        let is_read = libc::syscall(libc::SYS_sched_getattr, 0, &raw mut own, size, 0) == 0;
        if is_read && own.sched_policy == libc::SCHED_OTHER.cast_unsigned() {
            own.sched_runtime = SHORTEST_TURN.as_nanos() as u64;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const own, 0);
        }
    }
}
