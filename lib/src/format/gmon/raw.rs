//! The fixed-size parts of a gmon.out, field for field.

use binrw::binrw;

use crate::address::Width;
use crate::format::word;

pub(super) const BSD44_VERSION: u32 = 0x0005_1879;
pub(super) const SHOBJ_VERSION: u32 = 0x1_ffff;

/// Starts both BSD dialects.
#[binrw]
#[brw(import(width: Width))]
pub(super) struct BsdHeader {
    #[brw(args(width))]
    pub bounds: Bounds,
    /// Of the header and the bins together, so also the offset of the arcs.
    pub size: u32,
}

/// Follows a [`BsdHeader`] in 4.4BSD.
#[binrw]
pub(super) struct Bsd44Extension {
    pub version: u32,
    pub rate: u32,
    pub spare: [u8; 12],
}

#[binrw]
#[brw(magic = b"gmon")]
pub(super) struct GnuHeader {
    pub version: u32,
    pub spare: [u8; 12],
}

/// Starts each GNU record: a byte, or in `LD_PROFILE` files four.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    Histogram = 0,
    Arc = 1,
    Blocks = 2,
}

impl Tag {
    pub(super) const ALL: [Self; 3] = [Self::Histogram, Self::Arc, Self::Blocks];
}

#[binrw]
#[brw(import(width: Width))]
pub(super) struct GnuHistogram {
    #[brw(args(width))]
    pub bounds: Bounds,
    pub bins: u32,
    pub rate: u32,
    pub unit: [u8; 16],
}

#[binrw]
#[brw(import(width: Width))]
pub(super) struct Bounds {
    #[brw(args(width))]
    pub low: Word,
    #[brw(args(width))]
    pub high: Word,
}

/// The count is as wide as an address in the BSD dialects, and 32 bits in GNU's.
#[binrw]
#[brw(import(width: Width, count_width: Width))]
pub(super) struct Arc {
    #[brw(args(width))]
    pub from: Word,
    #[brw(args(width))]
    pub to: Word,
    #[brw(args(count_width))]
    pub count: Word,
}

/// An address and then a count; in version 0, the other way round.
#[binrw]
#[brw(import(width: Width))]
pub(super) struct Block(#[brw(args(width))] pub Word, #[brw(args(width))] pub Word);

#[binrw]
#[brw(import(width: Width))]
pub(super) struct Word(
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub u64,
);
