//! The system call from which a stopped thread is returning.
//!
//! A stop wakes a thread as a signal would. Linux restarts most calls after that, but some fail with
//! `EINTR`, which the program would not have seen alone. AArch64 has overwritten a call's first
//! argument by the time of the stop, so nothing can be mended there.

use nix::libc::EINTR;
use object::elf::NT_PRSTATUS;

use crate::format::elf_core::Machine;
use crate::process::live::tracee::Tracee;
use crate::unwind::Registers;

/// The kernel's own result for a call that is to be restarted, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = 514;

/// The calls that need care.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Call {
    Read,
    ReadVector,
    Write,
    WriteVector,
    Send,
    SendMessage,
    Receive,
    /// It moves data in a way that the recorder cannot finish.
    OtherTransfer,
    GetRandom,
    Close,
    Exec,
    /// It has a timeout, which starts anew when the call is restarted.
    TimedWait,
    Other,
}

/// Where one processor's `user_regs_struct` has the parts of a system call, counted in words.
pub(super) struct Convention {
    number: usize,
    pub result: usize,
    pub arguments: [usize; 4],
    /// The instruction that makes a call, and the number of `execve`.
    pub instruction: [u8; 2],
    pub execve: u64,
}

/// The general registers of a stopped thread.
#[derive(Clone)]
pub(super) struct StoppedCall {
    pub thread: Tracee,
    pub process: u32,
    pub machine: Machine,
    bytes: Vec<u8>,
}

impl StoppedCall {
    /// Reads the registers of `thread`, whose size tells which kind of code it is running.
    pub(super) fn read(thread: Tracee, process: u32) -> Option<Self> {
        let mut buffer = [0; 512];
        let bytes = thread.read_registers(NT_PRSTATUS, &mut buffer)?.to_vec();
        let machine = match bytes.len() {
            216 => Machine::X86_64,
            68 => Machine::I386,
            272 => Machine::AArch64,
            _ => return None,
        };
        Some(Self {
            thread,
            process,
            machine,
            bytes,
        })
    }

    pub(super) fn registers(&self) -> Option<Registers> {
        Registers::of_user_regs(self.machine, &self.bytes)
    }

    /// The call and its result, if the thread has stopped at the end of one.
    pub(super) fn finished(&self) -> Option<(Call, i64)> {
        let convention = convention_of(self.machine)?;
        let number = u64::try_from(self.signed_word(convention.number)).ok()?;
        Some((
            call_of(self.machine, number),
            self.signed_word(convention.result),
        ))
    }

    /// The first four arguments of the call.
    pub(super) fn arguments(&self) -> Option<[u64; 4]> {
        Some(
            convention_of(self.machine)?
                .arguments
                .map(|position| self.word(position)),
        )
    }

    /// Has the kernel restart a call that has failed with `EINTR`. If a real signal is waiting and has
    /// a handler, the call still fails.
    pub(super) fn restart_if_interrupted(&mut self) {
        // A descriptor is closed even if that fails.
        if (self.finished())
            .is_some_and(|(call, result)| call != Call::Close && result == -i64::from(EINTR))
        {
            self.set_result(-ERESTARTNOHAND);
        }
    }

    /// Whether the call that it has just finished is an `exec`, or cannot be told on its processor.
    pub(super) fn may_have_made_exec(&self) -> bool {
        convention_of(self.machine).is_none() || self.finished() == Some((Call::Exec, 0))
    }

    /// Whether the stop has woken the thread from a wait in a system call.
    pub(super) fn was_woken(&self) -> bool {
        /// The kernel's own results for calls that are to be restarted.
        const RESTARTS: std::ops::RangeInclusive<i64> = -516..=-512;
        (self.finished())
            .is_some_and(|(_, result)| result == -i64::from(EINTR) || RESTARTS.contains(&result))
    }

    pub(super) fn set_result(&mut self, result: i64) {
        if let Some(convention) = convention_of(self.machine) {
            self.set_words([(convention.result, result.cast_unsigned())]);
        }
    }

    /// Gives the thread new values for the registers at some positions.
    pub(super) fn set_words(&mut self, words: impl IntoIterator<Item = (usize, u64)>) {
        let size = self.word_size() as usize;
        for (position, value) in words {
            self.bytes[position * size..][..size].copy_from_slice(&value.to_le_bytes()[..size]);
        }
        self.thread.write_registers(NT_PRSTATUS, &mut self.bytes);
    }

    /// Reads a pointer in the thread's memory.
    pub(super) fn pointer_at(&self, address: u64) -> Option<u64> {
        let (mut bytes, size) = ([0; 8], self.word_size() as usize);
        (self.thread.read_memory(address, &mut bytes[..size]) == size)
            .then(|| u64::from_le_bytes(bytes))
    }

    pub(super) fn word_size(&self) -> u64 {
        self.machine.word().width.bytes() as u64
    }

    fn word(&self, position: usize) -> u64 {
        let bytes = &self.bytes[position * self.word_size() as usize..];
        self.machine.word().read(bytes).unwrap_or(0)
    }

    fn signed_word(&self, position: usize) -> i64 {
        let unused_bits = u64::BITS - self.machine.word().width.bits();
        (self.word(position) << unused_bits).cast_signed() >> unused_bits
    }
}

/// Whether a thread that waits in the call with this `number` goes on as before after a stop. That a
/// timeout starts anew is harmless only if the wait has `just_begun`.
pub(super) fn survives_a_stop(machine: Machine, number: u64, just_begun: bool) -> bool {
    let is_harmless = match call_of(machine, number) {
        // It may have moved a part of its data, and would return with that.
        Call::Write | Call::WriteVector | Call::Send | Call::SendMessage | Call::OtherTransfer => {
            false
        }
        Call::TimedWait => just_begun,
        _ => true,
    };
    is_harmless && convention_of(machine).is_some()
}

pub(super) fn convention_of(machine: Machine) -> Option<Convention> {
    match machine {
        Machine::X86_64 => Some(Convention {
            number: 15,
            result: 10,
            arguments: [14, 13, 12, 7],
            instruction: [0x0f, 0x05],
            execve: 59,
        }),
        Machine::I386 => Some(Convention {
            number: 11,
            result: 6,
            arguments: [0, 1, 2, 3],
            instruction: [0xcd, 0x80],
            execve: 11,
        }),
        Machine::AArch64 => None,
    }
}

/// The timed waits are `epoll_wait`, `sigtimedwait`, `semtimedop`, `io_getevents`, `io_uring_enter`
/// and their variants. The other transfers are `sendfile`, `splice`, `vmsplice`, `recvmmsg`, `sendmmsg`,
/// `pwritev2` and `socketcall`.
fn call_of(machine: Machine, number: u64) -> Call {
    use Machine::{I386, X86_64};
    match (machine, number) {
        (X86_64, 0 | 17) | (I386, 3 | 180) => Call::Read,
        (X86_64, 19) | (I386, 145) => Call::ReadVector,
        (X86_64, 40 | 275 | 278 | 299 | 307 | 328)
        | (I386, 102 | 187 | 239 | 313 | 316 | 337 | 345 | 379) => Call::OtherTransfer,
        (X86_64, 1) | (I386, 4) => Call::Write,
        (X86_64, 20) | (I386, 146) => Call::WriteVector,
        (X86_64, 44) | (I386, 369) => Call::Send,
        (X86_64, 46) | (I386, 370) => Call::SendMessage,
        (X86_64, 45) | (I386, 371) => Call::Receive,
        (X86_64, 318) | (I386, 355) => Call::GetRandom,
        (X86_64, 3) | (I386, 6) => Call::Close,
        (X86_64, 59 | 322) | (I386, 11 | 358) => Call::Exec,
        (X86_64, 128 | 208 | 220 | 232 | 281 | 333 | 426 | 441)
        | (I386, 117 | 177 | 247 | 256 | 319 | 385 | 416 | 420 | 421 | 426 | 441) => {
            Call::TimedWait
        }
        _ => Call::Other,
    }
}
