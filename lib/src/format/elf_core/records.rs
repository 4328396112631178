//! The headers and notes of a core, field for field.

use binrw::{BinRead, binread};

use crate::address::Width;
use crate::format::word;

/// `Elf32_Ehdr` or `Elf64_Ehdr`.
#[binread]
#[br(little, magic = b"\x7fELF")]
pub(super) struct FileHeader {
    #[br(try_map = |class: u8| match class {
        1 => Ok(Width::Bits32),
        2 => Ok(Width::Bits64),
        _ => Err("no such class"),
    })]
    pub width: Width,
    #[br(map = |order: u8| order == 2, pad_after = 10)]
    pub big_endian: bool,
    #[br(is_big = big_endian)]
    pub kind: u16,
    #[br(is_big = big_endian)]
    pub machine: u16,
    #[br(pad_before = 4 + width.bytes() as i64, parse_with = word::read, args(width))]
    pub segments: u64,
    #[br(parse_with = word::read, args(width))]
    pub sections: u64,
    #[br(pad_before = 6)]
    pub segment_size: u16,
    pub segment_count: u16,
}

/// `Elf32_Phdr` or `Elf64_Phdr`, which keep their flags in different places.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct ProgramHeader {
    pub kind: u32,
    #[br(if(width == Width::Bits64))]
    flags64: u32,
    #[br(parse_with = word::read, args(width))]
    pub offset: u64,
    #[br(parse_with = word::read, args(width))]
    pub address: u64,
    #[br(pad_before = width.bytes() as i64, parse_with = word::read, args(width))]
    pub file_size: u64,
    #[br(parse_with = word::read, args(width))]
    pub memory_size: u64,
    #[br(if(width == Width::Bits32))]
    flags32: u32,
}

impl ProgramHeader {
    pub(super) fn flags(&self) -> u32 {
        self.flags64 | self.flags32
    }
}

/// The one field of a section header that a core uses.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct SectionHeader {
    #[br(pad_before = 12 + 4 * width.bytes() as i64)]
    pub info: u32,
}

/// The name and the contents follow, each padded to four bytes.
#[derive(BinRead)]
pub(super) struct NoteHeader {
    pub name_size: u32,
    pub size: u32,
    pub kind: u32,
}

/// `elf_prstatus`, up to the registers.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct Status {
    // Before it: the signal and two masks. After it: three more ids and four times.
    #[br(pad_before = 16 + 2 * width.bytes() as i64, pad_after = 12 + 8 * width.bytes() as i64)]
    pub thread: u32,
}

/// The start of `NT_FILE`. The entries follow, and then their paths.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct FileTable {
    #[br(parse_with = word::read, args(width))]
    pub count: u64,
    /// The unit of the entries' offsets: a page for the kernel, a byte for `gcore`.
    #[br(parse_with = word::read, args(width))]
    pub unit: u64,
}

#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct FileEntry {
    #[br(parse_with = word::read, args(width))]
    pub start: u64,
    #[br(parse_with = word::read, args(width))]
    pub end: u64,
    #[br(parse_with = word::read, args(width))]
    pub offset: u64,
}

/// One entry of the auxiliary vector.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct Auxiliary {
    #[br(parse_with = word::read, args(width))]
    pub key: u64,
    #[br(parse_with = word::read, args(width))]
    pub value: u64,
}

/// i386's `user_desc`: one of a thread's three segment descriptors.
#[derive(BinRead)]
pub(super) struct Descriptor {
    pub entry: u32,
    #[br(pad_after = 8)]
    pub base: u32,
}
