//! The signal at which a core was written.

use super::machine::Machine;
use crate::address::{RuntimeAddress, Width};

/// The signals at which Linux writes a core, with their numbers on every processor that is read.
const FATAL: [(u32, &str); 10] = [
    (3, "SIGQUIT"),
    (4, "SIGILL"),
    (5, "SIGTRAP"),
    (6, "SIGABRT"),
    (7, "SIGBUS"),
    (8, "SIGFPE"),
    (11, "SIGSEGV"),
    (24, "SIGXCPU"),
    (25, "SIGXFSZ"),
    (31, "SIGSYS"),
];
/// The signals that come with the address of a fault.
const FAULTS: [u32; 4] = [4, 7, 8, 11];
/// `SI_KERNEL`. It and higher codes have no address, and nor have those of signals that were sent.
const SENT_BY_KERNEL: i32 = 0x80;

/// The signal that the first thread of a core had.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Signal {
    pub thread: u32,
    number: u32,
    pub address: Option<RuntimeAddress>,
}

impl Signal {
    /// Reads `pr_cursig` from the `NT_PRSTATUS` note of `thread`.
    pub(super) fn of_status(thread: u32, status: &[u8]) -> Option<Self> {
        let number = u16::from_le_bytes(*status.get(12..)?.first_chunk()?).into();
        let address = None;
        Some(Self {
            thread,
            number,
            address,
        })
    }

    /// Takes the address of a fault from an `NT_SIGINFO` note, if that is about this signal.
    pub(super) fn read_address(&mut self, info: &[u8], machine: Machine) {
        let field = |at: usize| Some(i32::from_le_bytes(*info.get(at..)?.first_chunk()?));
        let is_fault = field(0) == Some(self.number.cast_signed())
            && FAULTS.contains(&self.number)
            && field(8).is_some_and(|code| (1..SENT_BY_KERNEL).contains(&code));
        let word = machine.word();
        let at = if word.width == Width::Bits64 { 16 } else { 12 };
        let address = info.get(at..).and_then(|bytes| word.read(bytes));
        self.address = address.filter(|_| is_fault).map(RuntimeAddress);
    }

    /// Its name, if it ends a process. A debugger's breakpoint raises `SIGTRAP` too, and ends nothing.
    pub(crate) fn name_if_fatal(self, is_from_debugger: bool) -> Option<&'static str> {
        let &(_, name) = FATAL.iter().find(|(number, _)| *number == self.number)?;
        (!is_from_debugger || name != "SIGTRAP").then_some(name)
    }
}
