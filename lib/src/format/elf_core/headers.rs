//! The ELF header and the program headers of a core, which `object` reads.
//!
//! `object` refuses a whole table if any of it is odd or missing, and a core is often cut short. So
//! the entries are read one at a time.

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadRef};

use super::machine::Machine;
use crate::address::{Endian, Width, Word};
use crate::format::maps::MAX_MAPPINGS;
use crate::format::{Format, apport};
use crate::text::grouped;
use crate::{Error, ErrorKind, Hint, Result};

pub(crate) const ELF_MAGIC: &[u8] = &elf::ELFMAG;
/// The position of the byte that says whether a file is of 32 or 64 bits.
const CLASS_AT: usize = 4;

/// The ELF header of a file of either class.
pub(super) enum ElfHeader<'a> {
    Bits32(&'a FileHeader32<Endianness>),
    Bits64(&'a FileHeader64<Endianness>),
}

/// A program header of either class.
pub(super) struct SegmentHeader {
    /// Where the header itself is in the file.
    pub position: u64,
    pub kind: elf::ProgramType,
    pub flags: elf::ProgramFlags,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
}

impl<'a> ElfHeader<'a> {
    /// Reads the ELF header at the start of `file`, which need not be a core. The error for a crash
    /// report of apport says how to unpack it.
    pub(super) fn parse(file: &'a [u8]) -> Result<Self> {
        if Format::detect(&file[..file.len().min(4)]) == Some(Format::Minidump) {
            let cause = "this is a minidump, of which only the backtraces are read";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        if apport::is_report(file) {
            return Err(Error::new(ErrorKind::Unsupported, apport::EXPLANATION));
        }
        if !file.starts_with(ELF_MAGIC) {
            let cause = "this is not an ELF core file";
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::Describe));
        }
        let header = match file.get(CLASS_AT).copied().map(elf::FileClass) {
            Some(elf::ELFCLASS32) => file.read_at(0).map(Self::Bits32),
            Some(elf::ELFCLASS64) | None => file.read_at(0).map(Self::Bits64),
            Some(_) => {
                let cause = "the ELF header has no valid class and byte order";
                return Err(Error::malformed(cause).at_byte(CLASS_AT as u64));
            }
        };
        header.map_err(|()| cut_short_error("ELF header", file))
    }

    pub(super) fn is_of_core(&self) -> bool {
        let kind = match *self {
            Self::Bits32(header) => header.e_type(byte_order(header)),
            Self::Bits64(header) => header.e_type(byte_order(header)),
        };
        kind == elf::ET_CORE
    }

    /// The processor that the file is for, or an error if its cores cannot be read.
    pub(super) fn machine(&self) -> Result<Machine> {
        match *self {
            Self::Bits32(header) => machine_in(header, Width::Bits32),
            Self::Bits64(header) => machine_in(header, Width::Bits64),
        }
    }

    /// Reads the program headers of `file`, which starts with this header.
    pub(super) fn segment_headers(&self, file: &[u8]) -> Result<Vec<SegmentHeader>> {
        match *self {
            Self::Bits32(header) => read_segment_headers(header, file),
            Self::Bits64(header) => read_segment_headers(header, file),
        }
    }
}

fn byte_order(header: &impl FileHeader) -> Endianness {
    if header.is_big_endian() {
        Endianness::Big
    } else {
        Endianness::Little
    }
}

/// The processor that `header` names, or an error if its cores cannot be read.
fn machine_in(header: &impl FileHeader<Endian = Endianness>, width: Width) -> Result<Machine> {
    let endian = match byte_order(header) {
        Endianness::Big => Endian::Big,
        Endianness::Little => Endian::Little,
    };
    Machine::from_elf(header.e_machine(byte_order(header)), Word { width, endian })
}

/// Reads the program headers. Fails if there are more than `MAX_MAPPINGS`, or the file ends among them.
fn read_segment_headers<Elf: FileHeader<Endian = Endianness>>(
    header: &Elf,
    file: &[u8],
) -> Result<Vec<SegmentHeader>> {
    let endian = byte_order(header);
    let count = count_segments(header, file);
    if count > MAX_MAPPINGS as u64 {
        let cause = format!(
            "it has {} segments, more than the limit of {}",
            grouped(count),
            grouped(MAX_MAPPINGS as u64)
        );
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    let table_at: u64 = header.e_phoff(endian).into();
    let mut segments = Vec::new();
    for index in 0..count {
        let position = table_at.saturating_add(index * u64::from(header.e_phentsize(endian)));
        let entry: &Elf::ProgramHeader = file
            .read_at(position)
            .map_err(|()| cut_short_error("table of segments", file))?;
        segments.push(SegmentHeader {
            position,
            kind: entry.p_type(endian),
            flags: entry.p_flags(endian),
            offset: entry.p_offset(endian).into(),
            address: entry.p_vaddr(endian).into(),
            file_size: entry.p_filesz(endian).into(),
            memory_size: entry.p_memsz(endian).into(),
        });
    }
    Ok(segments)
}

/// The number of program headers. One that is too large for the ELF header is in a section header. If
/// that was cut off, the number is inferred from where the first segment starts, or else is 0.
fn count_segments<Elf: FileHeader<Endian = Endianness>>(header: &Elf, file: &[u8]) -> u64 {
    let endian = byte_order(header);
    if let Ok(count) = header.phnum(endian, file) {
        return count.into();
    }
    // The kernel writes the section header last, so a cut core lacks it. But the first segment
    // starts where the table of program headers ends.
    let table_at: u64 = header.e_phoff(endian).into();
    let Ok(first) = file.read_at::<Elf::ProgramHeader>(table_at) else {
        return 0;
    };
    let table_size = first.p_offset(endian).into().saturating_sub(table_at);
    let entry_size = header.e_phentsize(endian).into();
    table_size.checked_div(entry_size).unwrap_or(0)
}

/// The error for a `file` that ends inside `part`, which suggests a full disk or a low `ulimit -c`.
fn cut_short_error(part: &str, file: &[u8]) -> Error {
    let cause = format!("the file ends inside its {part}; was the disk full, or `ulimit -c` low?");
    Error::new(ErrorKind::Truncated, cause).at_byte(file.len() as u64)
}
