//! The two kinds of address, the shift between them, and the shape of a target's words.
//!
//! A [`RuntimeAddress`] belongs to a process and a [`StaticAddress`] to a binary. Only a [`Shift`]
//! turns one into the other, so mixing them does not compile:
//!
//! ```compile_fail
//! use gmonfix::address::{RuntimeAddress, StaticAddress};
//! assert!(RuntimeAddress(0x1000) == StaticAddress(0x1000));
//! ```

use std::fmt;
use std::str::FromStr;

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use serde::{Serialize, Serializer};

/// The smallest page of any machine. Loaders move a module by a multiple of it.
pub(crate) const PAGE_SIZE: u64 = 4096;

macro_rules! address {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            /// Writes the address in hex, with `0x`.
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:#x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        /// Always hex, in any of the ways that people paste it: `0x6F000000`, `6f000000`,
        /// ``00007ff6`c3a51745``, `6F000000h`.
        impl FromStr for $name {
            type Err = ParseHexError;

            fn from_str(text: &str) -> Result<Self, ParseHexError> {
                parse_pasted_hex(text).map(Self)
            }
        }

        impl Serialize for $name {
            /// Writes the address as a string of hex, such as `"0x1000"`, and not as a number.
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

address! {
    /// An address in a process, as a profile or a dump holds it.
    RuntimeAddress
}

address! {
    /// An address in a binary, as `nm` prints it.
    StaticAddress
}

/// What an address in a stack points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AddressKind {
    /// The instruction that was running.
    Instruction,
    /// The instruction after a call.
    Return,
    /// Some byte of a call, which is what the sanitizers, Valgrind and heaptrack record.
    InCall,
    /// The instruction after a call, or one that a signal interrupted. Only the code can tell.
    ReturnOrInstruction,
}

impl AddressKind {
    /// Whether a frame of this kind is surely making a call.
    pub(crate) fn is_at_call(self) -> bool {
        matches!(self, Self::Return | Self::InCall)
    }
}

/// One address of a stack, and what it points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct CodeAddress {
    pub address: RuntimeAddress,
    pub kind: AddressKind,
}

impl CodeAddress {
    /// Stands for the address of a frame that has none.
    pub(crate) const NONE: Self = Self::new(0, AddressKind::Instruction);

    pub(crate) const fn new(address: u64, kind: AddressKind) -> Self {
        let address = RuntimeAddress(address);
        Self { address, kind }
    }

    /// An address inside the frame's instruction, as far as that is known without its code. A return
    /// address belongs to the instruction before it.
    pub(crate) fn instruction(self) -> RuntimeAddress {
        match self.kind {
            AddressKind::Instruction | AddressKind::InCall => self.address,
            AddressKind::Return | AddressKind::ReturnOrInstruction => {
                RuntimeAddress(self.address.0.saturating_sub(1))
            }
        }
    }
}

/// How far the loader moved a module: runtime address minus static address.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Shift(pub i64);

impl Shift {
    /// The shift of a module that ran where it was linked.
    pub const ZERO: Self = Self(0);

    /// The shift that puts `fixed` at `runtime`.
    pub fn between(runtime: RuntimeAddress, fixed: StaticAddress) -> Self {
        Self(runtime.0.wrapping_sub(fixed.0).cast_signed())
    }

    /// Subtracts the shift, wrapping as the target would.
    pub fn to_static(self, address: RuntimeAddress, width: Width) -> StaticAddress {
        StaticAddress(width.wrap(address.0.wrapping_sub(self.0.cast_unsigned())))
    }

    /// Adds the shift, wrapping as the target would.
    pub fn to_runtime(self, address: StaticAddress, width: Width) -> RuntimeAddress {
        RuntimeAddress(width.wrap(address.0.wrapping_add(self.0.cast_unsigned())))
    }
}

impl fmt::Display for Shift {
    /// Writes the shift in hex with a minus sign if it is negative, as in `-0x1000`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        write!(f, "{sign}{:#x}", self.0.unsigned_abs())
    }
}

impl fmt::Debug for Shift {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Hex like an address, with an optional sign.
impl FromStr for Shift {
    type Err = ParseHexError;

    fn from_str(text: &str) -> Result<Self, ParseHexError> {
        let text = text.trim();
        // Word processors and web pages turn a hyphen into a minus sign or a dash.
        let shift = match text.strip_prefix(['-', '−', '–']) {
            Some(magnitude) => parse_pasted_hex(magnitude)?.wrapping_neg(),
            None => parse_pasted_hex(text.strip_prefix('+').unwrap_or(text))?,
        };
        Ok(Self(shift.cast_signed()))
    }
}

impl Serialize for Shift {
    /// Writes the shift as a string of signed hex, and not as a number.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The error for text that is no address and no shift.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseHexError {
    text: String,
}

impl fmt::Display for ParseHexError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = &self.text;
        write!(
            f,
            "`{text}` is not a hex number of at most 64 bits, such as 0x6F000000"
        )
    }
}

impl std::error::Error for ParseHexError {}

/// Parses hex as debuggers and people write it, with separators or an `h` at its end.
fn parse_pasted_hex(text: &str) -> Result<u64, ParseHexError> {
    let bare = text.trim();
    let bare = bare.strip_suffix(['h', 'H']).unwrap_or(bare);
    parse_hex(&bare.replace(['`', '_'], "")).ok_or_else(|| ParseHexError {
        text: text.to_owned(),
    })
}

/// Parses hex digits in either case, with or without `0x`. `None` if there are none, if anything
/// else is in `text`, or if the number has more than 64 bits.
pub(crate) fn parse_hex(text: &str) -> Option<u64> {
    let digits = match text.as_bytes() {
        [b'0', b'x' | b'X', digits @ ..] => digits,
        digits => digits,
    };
    if digits.is_empty() {
        return None;
    }
    digits.iter().try_fold(0u64, |value, &digit| {
        Some(value.checked_mul(16)? | u64::from(char::from(digit).to_digit(16)?))
    })
}

/// The size of a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// Four bytes.
    Bits32,
    /// Eight bytes.
    Bits64,
}

impl Width {
    /// 4 or 8.
    pub const fn bytes(self) -> usize {
        match self {
            Self::Bits32 => 4,
            Self::Bits64 => 8,
        }
    }

    /// 32 or 64.
    pub const fn bits(self) -> u32 {
        self.bytes() as u32 * 8
    }

    /// The largest word.
    pub(crate) const fn max(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    /// Drops the bits that a word has no room for.
    pub(crate) const fn wrap(self, value: u64) -> u64 {
        value & self.max()
    }
}

/// The order of a word's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Endian {
    /// Lowest byte first.
    Little,
    /// Highest byte first.
    Big,
}

/// How a target stores a pointer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word {
    /// Its size.
    pub width: Width,
    /// Its byte order.
    pub endian: Endian,
}

impl Word {
    /// Every shape, the common ones first.
    pub(crate) const ALL: [Self; 4] = [
        Self {
            width: Width::Bits64,
            endian: Endian::Little,
        },
        Self {
            width: Width::Bits32,
            endian: Endian::Little,
        },
        Self {
            width: Width::Bits64,
            endian: Endian::Big,
        },
        Self {
            width: Width::Bits32,
            endian: Endian::Big,
        },
    ];

    /// The word at the start of `bytes`, if they hold one.
    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> Option<u64> {
        let bytes = bytes.get(..self.width.bytes())?;
        Some(match (self.width, self.endian) {
            (Width::Bits64, Endian::Little) => LittleEndian::read_u64(bytes),
            (Width::Bits64, Endian::Big) => BigEndian::read_u64(bytes),
            (Width::Bits32, Endian::Little) => LittleEndian::read_u32(bytes).into(),
            (Width::Bits32, Endian::Big) => BigEndian::read_u32(bytes).into(),
        })
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = match self.endian {
            Endian::Little => "little",
            Endian::Big => "big",
        };
        write!(f, "{}-bit {order}-endian", self.width.bits())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_parse_as_people_paste_them() {
        for text in [
            "0x6F000000",
            "6f000000",
            "000000006F000000",
            "00000000`6f000000",
            "6F000000h",
            " 0X6f00_0000 ",
        ] {
            assert_eq!(
                text.parse().ok(),
                Some(RuntimeAddress(0x6f00_0000)),
                "{text}"
            );
        }
        for text in ["", "0x", "entry", "-1", "+1", "0x10000000000000000"] {
            assert!(text.parse::<RuntimeAddress>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_shift_is_signed_and_prints_as_it_parses() {
        let shift = Shift::between(RuntimeAddress(0x14b_1585), StaticAddress(0x1_8000_1585));
        assert_eq!(shift.to_string(), "-0x17eb50000");
        assert_eq!("-0x17eb50000".parse().ok(), Some(shift));
    }

    #[test]
    fn shifting_wraps_at_the_targets_width() {
        let moved = Shift(0x2000).to_static(RuntimeAddress(0x1000), Width::Bits32);
        assert_eq!(moved, StaticAddress(0xffff_f000));
        assert_eq!(
            Shift(0x2000).to_runtime(moved, Width::Bits32),
            RuntimeAddress(0x1000)
        );
    }
}
