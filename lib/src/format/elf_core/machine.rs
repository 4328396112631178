//! The processors whose cores can be read.

use super::records::FileHeader;
use crate::address::{Endian, Width, Word};
use crate::{Error, ErrorKind, Result};

// The values of `e_machine`, from `elf.h`.
const EM_386: u16 = 3;
const EM_X86_64: u16 = 62;
const EM_AARCH64: u16 = 183;

/// The processor that a process ran on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Machine {
    X86_64,
    I386,
    AArch64,
}

impl Machine {
    /// Returns the processor that `header` names, or an error if its cores cannot be read.
    pub(super) fn of(header: &FileHeader) -> Result<Self> {
        match (header.machine, header.width, header.big_endian) {
            (EM_X86_64, Width::Bits64, false) => Ok(Self::X86_64),
            (EM_386, Width::Bits32, false) => Ok(Self::I386),
            (EM_AARCH64, Width::Bits64, false) => Ok(Self::AArch64),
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

    /// The value of `e_machine`.
    pub(super) fn elf_number(self) -> u16 {
        match self {
            Self::X86_64 => EM_X86_64,
            Self::I386 => EM_386,
            Self::AArch64 => EM_AARCH64,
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
