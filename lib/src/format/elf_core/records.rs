//! The contents of a core's notes, field for field. `object` does not know these.

use binrw::{BinRead, BinWrite};

use crate::address::Width;
use crate::format::word;

/// `elf_prstatus`, up to the registers.
#[derive(BinRead, BinWrite)]
#[brw(import(width: Width))]
pub(super) struct ThreadStatus {
    // The signal and two masks come before the id. Three more ids and four times follow it.
    #[brw(pad_before = 16 + 2 * width.bytes() as i64, pad_after = 12 + 8 * width.bytes() as i64)]
    pub thread: u32,
}

/// `pr_fname` of `elf_prpsinfo`: the first 15 bytes of the program's name.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct ProcessInfo {
    #[br(pad_before = if width == Width::Bits64 { 40 } else { 28 })]
    pub name: [u8; 16],
}

/// The start of `NT_FILE`. The entries follow, and then their paths.
#[derive(BinRead, BinWrite)]
#[brw(import(width: Width))]
pub(super) struct FileTable {
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub count: u64,
    /// The unit of the entries' offsets: a page for the kernel, a byte for `gcore`.
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub unit: u64,
}

/// One mapping of `NT_FILE`.
#[derive(BinRead, BinWrite)]
#[brw(import(width: Width))]
pub(super) struct FileEntry {
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub start: u64,
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub end: u64,
    #[br(parse_with = word::read, args(width))]
    #[bw(write_with = word::write, args(width))]
    pub offset: u64,
}

/// One entry of the auxiliary vector.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct AuxiliaryEntry {
    #[br(parse_with = word::read, args(width))]
    pub key: u64,
    #[br(parse_with = word::read, args(width))]
    pub value: u64,
}

/// i386's `user_desc`: one of a thread's three segment descriptors.
#[derive(BinRead)]
pub(super) struct SegmentDescriptor {
    pub entry: u32,
    #[br(pad_after = 8)]
    pub base: u32,
}
