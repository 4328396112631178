//! What memory adds to a core's list of mapped files.

use std::ops::Range;

use object::Endianness;
use object::elf::{ELF_NOTE_GNU, FileHeader32, FileHeader64, NT_GNU_BUILD_ID, PT_LOAD};
use object::read::elf::{FileHeader, ProgramHeader};

use super::Memory;
use crate::address::Width;
use crate::format::maps::Mapping;

/// Sorts `files`, and fills in their permissions and build IDs.
pub(super) fn describe(mut files: Vec<Mapping>, memory: &Memory) -> Vec<Mapping> {
    files.sort_by_key(|file| file.range.start);
    let mut module: Option<(String, Option<Vec<u8>>)> = None;
    for file in &mut files {
        let start = file.range.start.0;
        // `gcore` has no segment for code that it leaves out.
        if let Some(segment) = memory
            .segment(start)
            .filter(|_| file.permissions.is_empty())
        {
            let flag = |set, letter| if set { letter } else { '-' };
            let (write, execute) = (flag(segment.writable, 'w'), flag(segment.executable, 'x'));
            file.permissions = format!("r{write}{execute}p");
        }
        // The first page of an ELF file is dumped, and linkers put the build ID there.
        let page = memory.up_to(start, 4096);
        if file.offset == 0 && page.starts_with(b"\x7fELF") {
            let id = match memory.width() {
                Width::Bits32 => build_id::<FileHeader32<Endianness>>(page),
                Width::Bits64 => build_id::<FileHeader64<Endianness>>(page),
            };
            module = Some((file.path.clone(), id));
        }
        if let Some((_, id)) = module.as_ref().filter(|(path, _)| *path == file.path) {
            file.build_id.clone_from(id);
        }
    }
    files
}

/// Whether a mapping shows its file to be an executable or a library.
pub(super) fn is_binary(file: &Mapping, memory: &Memory) -> bool {
    file.is_executable()
        || memory
            .starting_at(file.range.start.0)
            .starts_with(b"\x7fELF")
}

/// The addresses of the binary whose header is in `file`, its zeroed variables included.
pub(super) fn extent(file: &Mapping, memory: &Memory) -> Option<Range<u64>> {
    let start = file.range.start.0;
    let page = (file.offset == 0).then(|| memory.up_to(start, 4096))?;
    let size = match memory.width() {
        Width::Bits32 => size_in_memory::<FileHeader32<Endianness>>(page),
        Width::Bits64 => size_in_memory::<FileHeader64<Endianness>>(page),
    };
    Some(start..start.checked_add(size?)?.checked_next_multiple_of(8)?)
}

fn size_in_memory<Elf: FileHeader<Endian = Endianness>>(page: &[u8]) -> Option<u64> {
    let header = Elf::parse(page).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, page).ok()?.iter();
    let mut loaded = segments.filter(|segment| segment.p_type(endian) == PT_LOAD);
    let (first, last) = (loaded.clone().next()?, loaded.next_back()?);
    let end = (last.p_vaddr(endian).into()).checked_add(last.p_memsz(endian).into())?;
    end.checked_sub(first.p_vaddr(endian).into())
}

fn build_id<Elf: FileHeader<Endian = Endianness>>(page: &[u8]) -> Option<Vec<u8>> {
    let header = Elf::parse(page).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, page).ok()?;
    let mut notes = (segments.iter())
        .filter_map(|segment| segment.notes(endian, page).ok()?)
        .flat_map(|notes| notes.map_while(Result::ok));
    let note =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)?;
    Some(note.desc().to_vec())
}
