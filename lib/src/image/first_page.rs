//! What the first page of a loaded binary says about it.
//!
//! A process and its core have that page even when the file is gone or has been rebuilt.

use std::ops::Range;

use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID, PF_X, PT_LOAD};
use object::pe::{ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::elf::{FileHeader, ProgramHeader};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use object::{Endianness, FileKind, LittleEndian};

use crate::address::Width;

/// The facts in the headers of an ELF or a PE file. Addresses count from the start of the page.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FirstPage {
    pub width: Width,
    /// Linkers put that of an ELF file in this page.
    pub build_id: Option<Vec<u8>>,
    /// When a PE file was linked.
    pub time_stamp: Option<u32>,
    /// The bytes of memory that the binary takes, with its zeroed variables.
    pub size: u64,
    /// The pages that hold its code, each with its offset in the file. For a PE file, that is all of it.
    pub code: Vec<(Range<u64>, u64)>,
}

impl FirstPage {
    pub(crate) const SIZE: usize = 4096;

    /// Whether `page` is the start of an ELF file. Its headers may yet be further on, where BOLT puts them.
    #[cfg(all(feature = "record", any(target_os = "linux", windows)))]
    pub(crate) fn starts_elf(page: &[u8]) -> bool {
        matches!(FileKind::parse(page), Ok(FileKind::Elf32 | FileKind::Elf64))
    }

    /// `None` unless `page` is the start of an ELF or a PE file, and has its headers. It may be the whole file.
    pub(crate) fn parse(page: &[u8]) -> Option<Self> {
        match FileKind::parse(page).ok()? {
            FileKind::Elf32 => Self::of_elf::<FileHeader32<Endianness>>(page, Width::Bits32),
            FileKind::Elf64 => Self::of_elf::<FileHeader64<Endianness>>(page, Width::Bits64),
            FileKind::Pe32 => Self::of_pe::<ImageNtHeaders32>(page, Width::Bits32),
            FileKind::Pe64 => Self::of_pe::<ImageNtHeaders64>(page, Width::Bits64),
            _ => None,
        }
    }

    fn of_elf<Elf: FileHeader<Endian = Endianness>>(page: &[u8], width: Width) -> Option<Self> {
        const PAGE: u64 = FirstPage::SIZE as u64;
        let header = Elf::parse(page).ok()?;
        let endian = header.endian().ok()?;
        let segments = header.program_headers(endian, page).ok()?;
        let loaded = segments.iter().filter(|it| it.p_type(endian) == PT_LOAD);
        let base = loaded.clone().next()?.p_vaddr(endian).into() / PAGE * PAGE;
        let (mut size, mut code) = (0, Vec::new());
        for segment in loaded {
            let start = segment.p_vaddr(endian).into().checked_sub(base)?;
            size = start.checked_add(segment.p_memsz(endian).into())?;
            if segment.p_flags(endian).contains(PF_X) {
                let pages = start / PAGE * PAGE..size.checked_next_multiple_of(PAGE)?;
                code.push((pages, segment.p_offset(endian).into() / PAGE * PAGE));
            }
        }
        let build_id = (segments.iter())
            .filter_map(|segment| segment.notes(endian, page).ok()?)
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID);
        Some(Self {
            width,
            build_id: build_id.map(|note| note.desc().to_vec()),
            time_stamp: None,
            size,
            code,
        })
    }

    fn of_pe<Headers: ImageNtHeaders>(page: &[u8], width: Width) -> Option<Self> {
        let mut offset = ImageDosHeader::parse(page).ok()?.nt_headers_offset().into();
        let (headers, _) = Headers::parse(page, &mut offset).ok()?;
        let size = headers.optional_header().size_of_image().into();
        Some(Self {
            width,
            build_id: None,
            time_stamp: Some(headers.file_header().time_date_stamp.get(LittleEndian)),
            size,
            code: vec![(0..size, 0)],
        })
    }
}
