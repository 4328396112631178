//! The records that are written, field for field. Each is laid out for either class of ELF.

use binrw::{BinWrite, binwrite};
use object::elf::{ELFCLASS32, ELFCLASS64, ELFDATA2LSB, ET_CORE, EV_CURRENT};

use crate::address::Width;
use crate::format::word;

/// The sizes of ELF's headers in one class.
pub(super) struct HeaderSizes {
    pub file: u16,
    pub program: u16,
    pub section: u16,
}

impl HeaderSizes {
    /// The sizes in bytes of ELF's file, program and section headers, for 32 or 64 bits.
    pub(super) fn of(width: Width) -> Self {
        match width {
            Width::Bits32 => Self {
                file: 52,
                program: 32,
                section: 40,
            },
            Width::Bits64 => Self {
                file: 64,
                program: 56,
                section: 64,
            },
        }
    }
}

/// `Elf32_Ehdr` or `Elf64_Ehdr`, which the program headers follow at once.
#[binwrite]
#[bw(magic = b"\x7fELF", import(width: Width))]
pub(super) struct FileHeader {
    #[bw(calc = if width == Width::Bits64 { ELFCLASS64.0 } else { ELFCLASS32.0 })]
    class: u8,
    #[bw(calc = ELFDATA2LSB.0)]
    byte_order: u8,
    /// The rest of `e_ident` is zeros.
    #[bw(calc = EV_CURRENT.0, pad_after = 9)]
    header_version: u8,
    #[bw(calc = ET_CORE.0)]
    kind: u16,
    pub machine: u16,
    /// `e_entry` follows, which is zero.
    #[bw(calc = EV_CURRENT.0.into(), pad_after = width.bytes())]
    file_version: u32,
    #[bw(write_with = word::write, args(width))]
    pub program_headers_at: u64,
    #[bw(write_with = word::write, args(width))]
    pub section_headers_at: u64,
    #[bw(calc = 0)]
    flags: u32,
    #[bw(calc = HeaderSizes::of(width).file)]
    size: u16,
    #[bw(calc = HeaderSizes::of(width).program)]
    program_header_size: u16,
    pub program_header_count: u16,
    #[bw(calc = HeaderSizes::of(width).section)]
    section_header_size: u16,
    pub section_header_count: u16,
    #[bw(calc = 0)]
    section_with_names: u16,
}

/// `Elf32_Phdr` or `Elf64_Phdr`, which keep their flags in different places.
#[binwrite]
#[derive(Default)]
#[bw(import(width: Width))]
pub(super) struct ProgramHeader {
    pub kind: u32,
    #[bw(if(width == Width::Bits64))]
    pub flags: u32,
    #[bw(write_with = word::write, args(width))]
    pub offset: u64,
    /// `p_paddr` follows, which is zero.
    #[bw(write_with = word::write, args(width), pad_after = width.bytes())]
    pub address: u64,
    #[bw(write_with = word::write, args(width))]
    pub file_size: u64,
    #[bw(write_with = word::write, args(width))]
    pub memory_size: u64,
    #[bw(calc = (width == Width::Bits32).then_some(*flags))]
    flags32: Option<u32>,
    #[bw(write_with = word::write, args(width))]
    pub alignment: u64,
}

/// `Elf32_Shdr` or `Elf64_Shdr`, with zeros for all but `sh_info`.
#[derive(BinWrite)]
#[bw(import(width: Width))]
pub(super) struct SectionHeader {
    // Three 32-bit fields and four words come before `sh_info`, and two words after it.
    #[bw(pad_before = 12 + 4 * width.bytes(), pad_after = 2 * width.bytes())]
    pub program_header_count: u32,
}

/// `Elf32_Nhdr`. The owner's name and the note's contents follow, each padded to four bytes.
#[derive(BinWrite)]
pub(super) struct NoteHeader {
    pub name_size: u32,
    pub size: u32,
    pub kind: u32,
}

/// All of `elf_prpsinfo`, of which a reader needs only the command.
#[derive(BinWrite)]
#[bw(import(width: Width))]
pub(super) struct WholeProcessInfo {
    // The state, the flags, the user and the group come before the id. Three more ids follow it.
    #[bw(pad_before = if width == Width::Bits64 { 24 } else { 12 }, pad_after = 12)]
    pub pid: u32,
    pub command: [u8; 16],
    pub arguments: [u8; 80],
}
