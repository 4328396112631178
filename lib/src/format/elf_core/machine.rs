//! The processors whose cores can be read, and where each keeps its registers.

use std::io::Cursor;

use binrw::BinRead;

use super::kind;
use super::records::{Descriptor, FileHeader};
use crate::address::{Endian, Width, Word};
use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    I386,
    AArch64,
}

impl Machine {
    pub(super) fn of(header: &FileHeader) -> Result<Self> {
        match (header.machine, header.width, header.big_endian) {
            (62, Width::Bits64, false) => Ok(Self::X86_64),
            (3, Width::Bits32, false) => Ok(Self::I386),
            (183, Width::Bits64, false) => Ok(Self::AArch64),
            (number, width, big_endian) => {
                let endian = if big_endian {
                    Endian::Big
                } else {
                    Endian::Little
                };
                let cause = format!(
                    "it is for ELF machine {number}, {}; only x86-64, i386 and AArch64 can be scanned",
                    Word { width, endian }
                );
                Err(Error::new(ErrorKind::Unsupported, cause))
            }
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::I386 => "i386",
            Self::AArch64 => "AArch64",
        }
    }

    pub(crate) fn word(self) -> Word {
        let width = match self {
            Self::I386 => Width::Bits32,
            Self::X86_64 | Self::AArch64 => Width::Bits64,
        };
        Word {
            width,
            endian: Endian::Little,
        }
    }

    /// The bytes below the stack pointer that a function may use.
    pub(crate) fn red_zone(self) -> u64 {
        if self == Self::X86_64 { 128 } else { 0 }
    }

    /// The bits of a pointer that are its address. AArch64 ignores a tag in the top byte.
    pub(crate) fn address_mask(self) -> u64 {
        if self == Self::AArch64 {
            u64::MAX >> 8
        } else {
            u64::MAX
        }
    }
}

/// A thread's registers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    pub id: u32,
    pub general: Vec<u8>,
    /// The floating-point and vector registers, which can hold the only copy of a pointer.
    pub vectors: Vec<u8>,
    pub stack_pointer: u64,
    pub program_counter: u64,
    /// Where its thread-local storage is. `gcore` leaves it out on i386.
    pub thread_pointer: Option<u64>,
    /// Never true on AArch64, whose registers do not say.
    pub in_system_call: bool,
}

impl Thread {
    /// From `user_regs_struct`; `None` if that is cut short.
    pub(crate) fn new(id: u32, machine: Machine, registers: &[u8]) -> Option<Self> {
        let (count, stack, counter, call) = match machine {
            Machine::X86_64 => (27, 19, 16, Some(15)),
            Machine::I386 => (17, 15, 12, Some(11)),
            Machine::AArch64 => (34, 31, 32, None),
        };
        let word = machine.word();
        let general = registers.get(..count * word.width.bytes())?;
        let register = |index: usize| word.read(&general[index * word.width.bytes()..]);
        let base = (machine == Machine::X86_64).then(|| register(21)).flatten();
        Some(Self {
            id,
            general: general.to_vec(),
            vectors: Vec::new(),
            stack_pointer: register(stack)?,
            program_counter: register(counter)?,
            thread_pointer: base.filter(|&base| base != 0),
            in_system_call: call.and_then(register).is_some_and(|number| number < 1024),
        })
    }

    /// Takes in one more of the register sets in [`kind::REGISTER_SETS`].
    pub(crate) fn add(&mut self, machine: Machine, set: u32, bytes: &[u8]) {
        match set {
            kind::ARM_TLS => self.thread_pointer = machine.word().read(bytes),
            kind::I386_TLS if machine == Machine::I386 => {
                let gs = machine.word().read(&self.general[40..]);
                let mut bytes = Cursor::new(bytes);
                self.thread_pointer = std::iter::from_fn(|| Descriptor::read_le(&mut bytes).ok())
                    .find(|descriptor| Some(descriptor.entry.into()) == gs.map(|gs| gs >> 3))
                    .map(|descriptor| descriptor.base.into());
            }
            _ => {
                self.vectors.extend_from_slice(bytes);
                self.vectors
                    .resize(self.vectors.len().next_multiple_of(8), 0);
            }
        }
    }
}
