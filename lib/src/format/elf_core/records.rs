//! The headers and notes of a core, field for field.

use binrw::{BinRead, BinWrite, binread};

use crate::address::Width;
use crate::format::word;

pub(crate) const ELF_MAGIC: &[u8] = b"\x7fELF";

// These are from `elf.h`.
pub(super) const ET_CORE: u16 = 4;
pub(super) const PT_LOAD: u32 = 1;
pub(super) const PT_NOTE: u32 = 4;
/// A count of program headers that means that the true count is in section header 0.
pub(super) const PN_XNUM: u16 = 0xffff;

/// The owner's name and the contents of a note are each padded to a multiple of this.
pub(super) const NOTE_ALIGNMENT: usize = 4;

// The permissions of a segment.
pub(super) const PF_X: u32 = 1;
pub(super) const PF_W: u32 = 2;
pub(super) const PF_R: u32 = 4;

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
    pub program_headers_at: u64,
    #[br(parse_with = word::read, args(width))]
    pub section_headers_at: u64,
    #[br(pad_before = 6)]
    pub program_header_size: u16,
    pub program_header_count: u16,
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
    pub(super) fn is_writable(&self) -> bool {
        (self.flags64 | self.flags32) & PF_W != 0
    }

    pub(super) fn is_executable(&self) -> bool {
        (self.flags64 | self.flags32) & PF_X != 0
    }
}

/// `sh_info`, the one field of a section header that a core uses.
#[derive(BinRead)]
#[br(import(width: Width))]
pub(super) struct SectionHeader {
    #[br(pad_before = 12 + 4 * width.bytes() as i64)]
    pub info: u32,
}

/// `Elf32_Nhdr`. The owner's name and the note's contents follow, each padded to four bytes.
#[derive(BinRead, BinWrite)]
pub(super) struct NoteHeader {
    pub name_size: u32,
    pub size: u32,
    pub kind: u32,
}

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
