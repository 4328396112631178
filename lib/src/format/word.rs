//! binrw support for fields as wide as the target's pointers.

use binrw::{BinRead, BinResult, BinWrite};

use crate::address::{Endian, Width};

impl From<Endian> for binrw::Endian {
    fn from(endian: Endian) -> Self {
        match endian {
            Endian::Little => Self::Little,
            Endian::Big => Self::Big,
        }
    }
}

/// Reads a number of 32 or 64 bits, for `#[br(parse_with = word::read, args(width))]`.
#[binrw::parser(reader, endian)]
pub(crate) fn read(width: Width) -> BinResult<u64> {
    match width {
        Width::Bits32 => u32::read_options(reader, endian, ()).map(u64::from),
        Width::Bits64 => u64::read_options(reader, endian, ()),
    }
}

/// Reads an array of `count` pointers or sizes.
#[cfg(feature = "leaks")]
#[binrw::parser(reader, endian)]
pub(crate) fn read_array(width: Width, count: usize) -> BinResult<Vec<u64>> {
    (0..count).map(|_| read(reader, endian, (width,))).collect()
}

/// Writes a number in 32 or 64 bits, for `#[bw(write_with = word::write, args(width))]`. A value
/// that is too wide wraps.
#[binrw::writer(writer, endian)]
pub(crate) fn write(value: &u64, width: Width) -> BinResult<()> {
    match width {
        Width::Bits32 => (*value as u32).write_options(writer, endian, ()),
        Width::Bits64 => value.write_options(writer, endian, ()),
    }
}
