//! Tells a signal for the whole process group from one for the stand-in alone.
//!
//! Nothing in a signal says which it is, and the command must not get the first kind twice. So an idle
//! process stays in the group, and is asked whether it has got the signal too.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::libc;
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::time::TimeSpec;
use nix::sys::wait::waitpid;
use nix::unistd::{self, ForkResult, Pid};

/// A supervisor may signal the processes of a service one by one, within this time.
const TIME_TO_ARRIVE: Duration = Duration::from_millis(2);
/// A witness that takes longer than this has been stopped.
const TIME_TO_ANSWER: Duration = Duration::from_secs(1);

pub(super) struct Witness {
    process: Pid,
    line: UnixStream,
}

impl Witness {
    /// Starts one. The calling thread must be the only one.
    #[expect(unsafe_code)]
    pub(super) fn start() -> Option<Self> {
        let (line, other_end) = UnixStream::pair().ok()?;
        line.set_read_timeout(Some(TIME_TO_ANSWER)).ok()?;
        // SAFETY: there is no other thread.
        match unsafe { unistd::fork() }.ok()? {
            ForkResult::Parent { child } => Some(Self {
                process: child,
                line,
            }),
            ForkResult::Child => {
                drop(line);
                let _ = answer_questions(other_end);
                std::process::exit(0)
            }
        }
    }

    /// Whether it has got the signal with this `number` since it was last asked about it.
    pub(super) fn has_got(&mut self, number: c_int) -> bool {
        let mut answer = [0];
        let asked = self.line.write_all(&[number as u8]);
        let answered = asked.and_then(|()| self.line.read_exact(&mut answer));
        answered.is_ok() && c_int::from(answer[0]) == number
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = kill(self.process, Signal::SIGKILL);
        let _ = waitpid(self.process, None);
    }
}

/// Answers each signal's number with the same if that has come, and with zero if not.
fn answer_questions(mut line: UnixStream) -> io::Result<()> {
    // Under our own name, `pkill gmonfix` would seem to have signalled the group.
    prctl::set_name(c"signal-witness")?;
    SigSet::all().thread_block()?;
    loop {
        let mut number = [0];
        line.read_exact(&mut number)?;
        let has_come = take_signal(number[0].into());
        line.write_all(if has_come { &number } else { &[0] })?;
    }
}

/// Takes the signal with this `number`, if it is waiting or comes soon.
#[expect(unsafe_code)]
fn take_signal(number: c_int) -> bool {
    let (mut set, time) = (*SigSet::empty().as_ref(), TimeSpec::from(TIME_TO_ARRIVE));
    // SAFETY: the calls touch only `set` and `time`.
    unsafe {
        libc::sigaddset(&raw mut set, number);
        libc::sigtimedwait(&raw const set, std::ptr::null_mut(), time.as_ref()) == number
    }
}
