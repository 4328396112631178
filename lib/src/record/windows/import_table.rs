//! Makes a process that has not started yet load one more DLL, before any other.
//!
//! The loader has not read the executable's imports by then. So they are copied to new memory, behind an
//! entry for the DLL, and the header in memory is pointed at the copy. Microsoft's Detours does the same.

use std::ffi::c_void;
use std::io;
use std::ops::Range;

use object::LittleEndian as LE;
use object::pe::{self, ImageDosHeader, ImageNtHeaders32, ImageNtHeaders64};
use object::read::pe::{ImageNtHeaders, ImageOptionalHeader};
use windows_sys::Win32::System::Memory::{
    MEM_COMMIT, MEM_RESERVE, PAGE_READWRITE, VirtualAllocEx, VirtualProtectEx,
};

use crate::format::elf_core::Machine;
use crate::image::first_page::FirstPage;
use crate::process::live::ProcessHandle;

/// The size of an `IMAGE_IMPORT_DESCRIPTOR`.
const DESCRIPTOR_SIZE: usize = 20;
const MOST_DESCRIPTORS: usize = 4096;
/// Memory is reserved at multiples of this.
const GRANULE: u64 = 64 << 10;
/// A header's addresses are 32-bit distances from the executable's base.
const REACH: u64 = 1 << 31;

/// The headers of the executable in a process.
struct Executable {
    base: u64,
    /// The address of its table of data directories, and the distance and the size that each one has.
    directories_at: u64,
    directories: Vec<(u32, u32)>,
    /// The distances of each section's bytes from the base.
    sections: Vec<Range<u32>>,
}

/// Has `process` import the first ordinal of the DLL at `path`, which is in ASCII.
pub(super) fn add_first_import(process: &ProcessHandle, path: &str) -> io::Result<()> {
    let executable = Executable::of(process)
        .ok_or_else(|| io::Error::other("it is no program for x86 or x86-64"))?;
    if executable.directories[pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR].0 != 0 {
        return Err(io::Error::other("it is a .NET program"));
    }
    let old_descriptors = executable.descriptors(process)?;

    // The descriptors end with an empty one. The DLL's two lists of imports follow, and then its path.
    let table_size = old_descriptors.len() + 2 * DESCRIPTOR_SIZE;
    let list = list_of_first_ordinal(process.machine());
    let lookups = table_size.next_multiple_of(8);
    let (addresses, name) = (lookups + list.len(), lookups + 2 * list.len());
    let address = allocate_after(process, executable.base, name + path.len() + 1)?;
    let distance = |offset: usize| (address - executable.base) as u32 + offset as u32;
    let descriptor = [distance(lookups), 0, 0, distance(name), distance(addresses)];
    let mut bytes = descriptor.map(u32::to_le_bytes).concat();
    bytes.extend(old_descriptors);
    bytes.resize(lookups, 0);
    bytes.extend([&list, &list, path.as_bytes()].concat());
    process.write(address, &bytes)?;

    // With no directory of addresses, the loader unprotects the section that has the descriptors.
    if executable.directories[pe::IMAGE_DIRECTORY_ENTRY_IAT].0 == 0 {
        let old_table = executable.directories[pe::IMAGE_DIRECTORY_ENTRY_IMPORT].0;
        if let Some(it) = executable
            .sections
            .iter()
            .find(|it| it.contains(&old_table))
        {
            let section = (it.start, it.end - it.start);
            executable.set_directory(process, pe::IMAGE_DIRECTORY_ENTRY_IAT, section)?;
        }
    }
    // The loader would take bound imports for all that there are.
    executable.set_directory(process, pe::IMAGE_DIRECTORY_ENTRY_BOUND_IMPORT, (0, 0))?;
    let table = (distance(0), table_size as u32);
    executable.set_directory(process, pe::IMAGE_DIRECTORY_ENTRY_IMPORT, table)
}

impl Executable {
    /// The one module of `process` that is no DLL. The process has no list of modules yet.
    fn of(process: &ProcessHandle) -> Option<Self> {
        let modules = process.regions_from(0).filter(|it| it.is_in_module());
        let mut starts = modules.filter(|it| it.range().start == it.allocation());
        starts.find_map(|region| {
            let base = region.allocation();
            let page = process.read_exactly(base, FirstPage::SIZE).ok()?;
            match process.machine() {
                Machine::I386 => Self::parse::<ImageNtHeaders32>(base, &page),
                _ => Self::parse::<ImageNtHeaders64>(base, &page),
            }
        })
    }

    fn parse<Headers: ImageNtHeaders>(base: u64, page: &[u8]) -> Option<Self> {
        let start = u64::from(ImageDosHeader::parse(page).ok()?.nt_headers_offset());
        let mut offset = start;
        let (headers, directories) = Headers::parse(page, &mut offset).ok()?;
        let file = headers.file_header();
        let is_x86 = [pe::IMAGE_FILE_MACHINE_I386, pe::IMAGE_FILE_MACHINE_AMD64]
            .contains(&file.machine.get(LE));
        let count = headers.optional_header().number_of_rva_and_sizes() as usize;
        if !is_x86
            || file.characteristics.get(LE).contains(pe::IMAGE_FILE_DLL)
            || count <= pe::IMAGE_DIRECTORY_ENTRY_COM_DESCRIPTOR
        {
            return None;
        }
        let sections = headers.sections(page, offset).unwrap_or_default();
        let extents = sections.iter().map(|it| it.pe_address_range());
        Some(Self {
            base,
            directories_at: base + start + size_of::<Headers>() as u64,
            directories: directories.iter().map(|it| it.address_range()).collect(),
            sections: Vec::from_iter(
                extents.map(|(start, size)| start..start.saturating_add(size)),
            ),
        })
    }

    /// The descriptors of the DLLs that it imports, without the empty one that ends them.
    fn descriptors(&self, process: &ProcessHandle) -> io::Result<Vec<u8>> {
        const NAME_FIELD: Range<usize> = 12..16;
        let table = self.directories[pe::IMAGE_DIRECTORY_ENTRY_IMPORT].0;
        let mut bytes = Vec::new();
        while table != 0 && bytes.len() < MOST_DESCRIPTORS * DESCRIPTOR_SIZE {
            let address = self.base + u64::from(table) + bytes.len() as u64;
            let descriptor = process.read_exactly(address, DESCRIPTOR_SIZE)?;
            if descriptor[NAME_FIELD] == [0; 4] {
                break;
            }
            bytes.extend(descriptor);
        }
        Ok(bytes)
    }

    fn set_directory(
        &self,
        process: &ProcessHandle,
        number: usize,
        (distance, size): (u32, u32),
    ) -> io::Result<()> {
        let bytes = [distance, size].map(u32::to_le_bytes).concat();
        let address = self.directories_at + (number * bytes.len()) as u64;
        let protect = |protection| {
            let (address, mut earlier) = (address as *const c_void, 0);
            // SAFETY: of this process's memory, the call writes only to `earlier`.
            let is_done = unsafe {
                VirtualProtectEx(
                    process.raw(),
                    address,
                    bytes.len(),
                    protection,
                    &mut earlier,
                )
            };
            (is_done != 0)
                .then_some(earlier)
                .ok_or_else(io::Error::last_os_error)
        };
        let earlier = protect(PAGE_READWRITE)?;
        process.write(address, &bytes)?;
        protect(earlier).map(drop)
    }
}

/// A list of imports that has only the ordinal 1, with the zero that ends it.
fn list_of_first_ordinal(machine: Machine) -> Vec<u8> {
    match machine {
        Machine::I386 => [pe::IMAGE_ORDINAL_FLAG32 | 1, 0]
            .map(u32::to_le_bytes)
            .concat(),
        _ => [pe::IMAGE_ORDINAL_FLAG64 | 1, 0]
            .map(u64::to_le_bytes)
            .concat(),
    }
}

/// The address of `size` new bytes of zeros in `process`, within reach of the module at `base`.
fn allocate_after(process: &ProcessHandle, base: u64, size: usize) -> io::Result<u64> {
    let free = process.regions_from(base).filter(|region| region.is_free());
    let starts = free.map(|region| region.range().start.next_multiple_of(GRANULE));
    let mut in_reach = starts.take_while(|start| start - base < REACH);
    let allocated = in_reach.find(|&start| {
        let (start, kind) = (start as *const c_void, MEM_RESERVE | MEM_COMMIT);
        // SAFETY: the call touches no memory of this process.
        !unsafe { VirtualAllocEx(process.raw(), start, size, kind, PAGE_READWRITE) }.is_null()
    });
    allocated.ok_or_else(|| io::Error::other("it has no free memory near its executable"))
}
