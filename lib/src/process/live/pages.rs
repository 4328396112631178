//! Choosing the pages of a running process that can hold pointers.

use std::fs::File;
use std::ops::Range;

use nix::errno::Errno;
use nix::sys::statfs::{TMPFS_MAGIC, fstatfs};
use nix::unistd::{Whence, lseek64};

use super::page_table::{PageKind, PageTable, page_size};
use super::procfs::ProcFolder;
use crate::Result;
use crate::format::maps::Mapping;
use crate::process::files::is_nominal_file;
use crate::process::ranges::Ranges;

/// The most that is read of a shared mapping whose pages may first have to be made or fetched.
const MAX_NONRESIDENT: u64 = 256 << 20;

/// The pages to copy from each mapping of a process.
#[derive(Default)]
pub(super) struct PagePlan {
    pub mappings: Vec<MappingPages>,
    /// Shared memory or files that may hold data, and are too large to read.
    pub unknown_shared_memory: Vec<Range<u64>>,
}

pub(super) struct MappingPages {
    pub mapping: Mapping,
    pub pages: Ranges,
}

impl PagePlan {
    /// Chooses the pages to copy from each mapping: none of the kernel's own, those of shared data,
    /// and otherwise those that the process has written.
    pub(super) fn new(folder: &ProcFolder) -> Result<Self> {
        let table = PageTable::open(folder);
        let mut plan = Self::default();
        for mapping in folder.mappings()? {
            let pages = if is_kernels_own(&mapping) {
                Ranges::default()
            } else if is_shared_data(&mapping) {
                plan.shared_pages(folder, &table, &mapping)
            } else {
                private_pages(&table, &mapping)
            };
            plan.mappings.push(MappingPages { mapping, pages });
        }
        Ok(plan)
    }

    /// The pages of a shared mapping that hold data. For a device, or if more than 256 MiB would
    /// have to be made or fetched, they are only the resident ones; in the second case the plan
    /// notes what is left unread.
    ///
    /// The page table does not settle this. After a `fork` it lacks the shared pages that the child
    /// has not touched yet, so the file behind the mapping is asked too.
    fn shared_pages(
        &mut self,
        folder: &ProcFolder,
        table: &PageTable<'_>,
        mapping: &Mapping,
    ) -> Ranges {
        let range = mapping.range.start.0..mapping.range.end.0;
        let resident = Ranges::from_iter(table.pages(mapping, PageKind::Any));
        let backing = Backing::of(folder, mapping);
        let data = match &backing {
            Backing::Device => return resident,
            Backing::Memory(file) | Backing::Disk(file) => pages_with_data(file, mapping),
            Backing::Unknown => None,
        };
        let is_in_memory = data.is_some() && matches!(backing, Backing::Memory(_));
        let nonresident = Ranges::from_iter(data.unwrap_or_else(|| vec![range])).without(&resident);
        if is_in_memory || nonresident.size() <= MAX_NONRESIDENT {
            return resident.iter().chain(nonresident.iter()).collect();
        }
        self.unknown_shared_memory.extend(nonresident.iter());
        resident
    }
}

/// Whether `mapping` is `[vdso]`, `[vvar]` or `[vsyscall]`.
fn is_kernels_own(mapping: &Mapping) -> bool {
    mapping.path.starts_with("[v")
}

/// Whether `mapping` is shared with other processes, and one of them can have written pointers there.
fn is_shared_data(mapping: &Mapping) -> bool {
    mapping.permissions.ends_with('s') && (mapping.is_writable() || is_shared_memory(mapping))
}

/// Whether a shared mapping has no real file behind it.
fn is_shared_memory(mapping: &Mapping) -> bool {
    !mapping.is_file() || is_nominal_file(&mapping.path)
}

/// The pages that the process has written, and the first page of what may be a binary, which has
/// the build ID.
fn private_pages(table: &PageTable<'_>, mapping: &Mapping) -> Ranges {
    if !mapping.is_file() {
        // Every page is private here, and the kernel is faster if it need not check that.
        return Ranges::from_iter(table.pages(mapping, PageKind::Any));
    }
    let mut pages = table.pages(mapping, PageKind::Private);
    if mapping.offset == 0 && mapping.permissions.ends_with('p') {
        pages.push(mapping.range.start.0..mapping.range.start.0 + page_size());
    }
    Ranges::from_iter(pages)
}

/// What is behind a shared mapping.
enum Backing {
    /// Shared memory or a file in a tmpfs, whose data is all in memory or in swap.
    Memory(File),
    Disk(File),
    /// A device, which reading or even opening could disturb.
    Device,
    /// A file that cannot be opened.
    Unknown,
}

impl Backing {
    /// Finds out what is behind a shared `mapping`, and opens it unless it is a device, a socket or
    /// the like: a file in a tmpfs, a file on a disk, or something unknown that cannot be opened.
    fn of(folder: &ProcFolder, mapping: &Mapping) -> Self {
        if mapping.path.starts_with("anon_inode:") || mapping.path.starts_with("socket:") {
            return Self::Device;
        }
        let link = folder.link_to_file_of(mapping);
        match link.metadata() {
            Ok(metadata) if !metadata.is_file() => return Self::Device,
            Ok(_) => {}
            Err(_) if is_device_path(folder, mapping) => return Self::Device,
            Err(_) => return Self::Unknown,
        }
        match File::open(link) {
            Ok(file) if fstatfs(&file).is_ok_and(|fs| fs.filesystem_type() == TMPFS_MAGIC) => {
                Self::Memory(file)
            }
            Ok(file) => Self::Disk(file),
            Err(_) => Self::Unknown,
        }
    }
}

/// Whether the path of `mapping`, under the process's root, leads to something that is no regular
/// file. Shared memory does not count.
fn is_device_path(folder: &ProcFolder, mapping: &Mapping) -> bool {
    let metadata = folder.path_under_root(mapping).metadata();
    !is_shared_memory(mapping) && metadata.is_ok_and(|metadata| !metadata.is_file())
}

/// The pages of `mapping` that are not holes in its `file`, or `None` if the file does not say.
fn pages_with_data(file: &File, mapping: &Mapping) -> Option<Vec<Range<u64>>> {
    let page = page_size();
    let end = mapping.offset.checked_add(mapping.len())?;
    let address_of = |offset: u64| mapping.range.start.0 + (offset - mapping.offset);
    let mut runs = Vec::new();
    let mut position = mapping.offset;
    while position < end {
        let data = match lseek64(file, position.cast_signed(), Whence::SeekData) {
            Err(Errno::ENXIO) => break,
            found => found.ok()?,
        };
        let hole = lseek64(file, data, Whence::SeekHole).ok()?.cast_unsigned();
        let data = data.cast_unsigned() / page * page;
        if data < position || hole <= data {
            return None;
        }
        position = hole.next_multiple_of(page).min(end);
        runs.push(address_of(data.min(end))..address_of(position));
    }
    Some(runs)
}
