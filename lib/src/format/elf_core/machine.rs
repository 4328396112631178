//! The processors whose cores can be read.

use object::elf;

use crate::address::{Endian, Width, Word};
use crate::{Error, ErrorKind, Result};

/// The processor that a process ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    I386,
    AArch64,
}

impl Machine {
    /// Returns the processor that has this `e_machine` and `word`, or an error if its cores cannot
    /// be read.
    pub(super) fn from_elf(number: elf::Machine, word: Word) -> Result<Self> {
        let mut machines = [Self::X86_64, Self::I386, Self::AArch64].into_iter();
        let found = machines.find(|machine| machine.to_elf() == number && machine.word() == word);
        found.ok_or_else(|| {
            let cause = format!(
                "it is for ELF machine {}, {word}; only x86-64, i386 and AArch64 can be scanned",
                number.0
            );
            Error::new(ErrorKind::Unsupported, cause)
        })
    }

    /// The value of `e_machine`.
    pub(super) fn to_elf(self) -> elf::Machine {
        match self {
            Self::X86_64 => elf::EM_X86_64,
            Self::I386 => elf::EM_386,
            Self::AArch64 => elf::EM_AARCH64,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86-64",
            Self::I386 => "i386",
            Self::AArch64 => "AArch64",
        }
    }

    /// The size and byte order of a pointer.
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
