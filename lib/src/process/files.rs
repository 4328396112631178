//! The files that a process has mapped, and what its memory adds to the list of them.

use std::collections::HashSet;
use std::ops::Range;

use super::memory::Memory;
use super::ranges::Ranges;
use crate::format::elf_core::ELF_MAGIC;
use crate::format::maps::{Mapping, is_windows_path};
use crate::image::first_page::FirstPage;
use crate::text::file_name;

/// How much of one segment of a binary is searched for an allocator's variables.
const MAX_DATA_SEGMENT: u64 = 1 << 30;
/// How much of each writable segment is searched where the core does not list its files.
const MAX_UNLISTED_DATA_SEGMENT: u64 = 16 << 20;

/// The mappings of a process that have files behind them.
#[derive(Debug)]
pub(crate) struct MappedFiles {
    /// The mappings that have a file behind them, in the order of their addresses.
    mappings: Vec<Mapping>,
    /// The paths of the files that are executables or libraries.
    binaries: HashSet<String>,
    /// The addresses of the binaries whose headers are in memory, with their zeroed variables.
    binary_extents: Ranges,
}

impl MappedFiles {
    /// Sorts `mappings`, fills in their permissions and build IDs from `memory`, and notes which
    /// files are binaries and how far each reaches.
    pub(super) fn new(mut mappings: Vec<Mapping>, memory: &Memory) -> Self {
        mappings.sort_by_key(|mapping| mapping.range.start);
        let (mut binaries, mut extents) = (HashSet::new(), Vec::new());
        for file in mappings.chunk_by_mut(|a, b| a.path == b.path) {
            let mut build_id = None;
            for mapping in file.iter_mut() {
                fill_in_permissions(mapping, memory);
                if let Some(header) = first_page(mapping, memory) {
                    let start = mapping.range.start.0;
                    let end = start
                        .checked_add(header.size)
                        .and_then(|it| it.checked_next_multiple_of(8));
                    extents.extend(end.map(|end| start..end));
                    build_id = header.build_id;
                    mapping.time_stamp = header.time_stamp;
                    // A Windows module is one mapping, with its code and its variables.
                    if header.time_stamp.is_some() {
                        mapping.permissions = "r-xp".into();
                    }
                }
                mapping.build_id.clone_from(&build_id);
            }
            if is_binary(file, memory) {
                binaries.insert(file[0].path.clone());
            }
        }
        Self {
            mappings,
            binaries,
            binary_extents: Ranges::from_iter(extents),
        }
    }

    /// Whether the core lists no files, as qemu's cores do.
    pub(crate) fn is_empty(&self) -> bool {
        self.mappings.is_empty()
    }

    /// Whether they are those of a Windows process.
    pub(crate) fn are_of_windows(&self) -> bool {
        (self.mappings.first()).is_some_and(|mapping| mapping.time_stamp.is_some())
    }

    /// The ranges in which binaries have their initialized variables. Where the files are not
    /// listed, that may be any writable memory. Each is cut to its first 1 GiB, or to 16 MiB where
    /// the files are not listed.
    pub(super) fn data_segments<'a>(
        &'a self,
        memory: &'a Memory,
    ) -> impl Iterator<Item = Range<u64>> {
        let is_listed = !self.is_empty();
        let limit = if is_listed {
            MAX_DATA_SEGMENT
        } else {
            MAX_UNLISTED_DATA_SEGMENT
        };
        memory
            .segments
            .iter()
            .filter(|segment| segment.writable)
            .filter(move |segment| !is_listed || self.is_in_binary(segment.start))
            .map(move |segment| segment.start..segment.end.min(segment.start + limit))
    }

    pub(crate) fn mappings(&self) -> &[Mapping] {
        &self.mappings
    }

    /// Whether a file is mapped whose name has this `start`, such as `libjemalloc`.
    pub(crate) fn has_library(&self, start: &str) -> bool {
        (self.mappings.iter()).any(|mapping| file_name(&mapping.path).starts_with(start))
    }

    /// The mappings of executables and libraries.
    pub(super) fn binary_mappings(&self) -> impl Iterator<Item = &Mapping> {
        let mappings = self.mappings.iter();
        mappings.filter(|mapping| self.binaries.contains(&mapping.path))
    }

    /// The mapping of a file that holds `address`.
    pub(crate) fn mapping_at(&self, address: u64) -> Option<&Mapping> {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.range.start.0 <= address);
        self.mappings[..after]
            .last()
            .filter(|mapping| address < mapping.range.end.0)
    }

    /// The path of the file that is mapped at `address`.
    pub(crate) fn path_at(&self, address: u64) -> Option<&str> {
        Some(&self.mapping_at(address)?.path)
    }

    /// Whether `address` is in a mapping of an executable or a library, and not of a data file.
    pub(crate) fn is_in_binary(&self, address: u64) -> bool {
        self.path_at(address)
            .is_some_and(|path| self.binaries.contains(path))
    }

    /// Whether `address` is in plain memory, which has no file behind it or only a nominal one.
    pub(crate) fn is_anonymous(&self, address: u64) -> bool {
        self.path_at(address)
            .is_none_or(|path| is_nominal_file(path) && !self.binaries.contains(path))
    }

    /// The end of the binary that `mapping` is a part of, if its header is in memory.
    pub(crate) fn end_of_binary(&self, mapping: &Mapping) -> Option<u64> {
        Some(self.binary_extents.around(mapping.range.start.0)?.end)
    }
}

/// Whether `path` is no file on a disk, but by its name stands for shared memory or for huge pages,
/// as `/dev/zero`, `/dev/shm/x` and `/memfd:x` do.
pub(super) fn is_nominal_file(path: &str) -> bool {
    matches!(path, "/dev/zero" | "/anon_hugepage")
        || path.starts_with("/dev/shm/")
        || path.starts_with("/SYSV")
        || path.starts_with("/memfd:")
        || path.contains("/libhugetlbfs.tmp.")
}

/// Gives a `mapping` that has no permissions those of its segment. A core's list of files has no
/// permissions, but its segments do. `gcore` has no segment for the code that it leaves out, so the
/// permissions of that stay unknown.
fn fill_in_permissions(mapping: &mut Mapping, memory: &Memory) {
    if mapping.permissions.is_empty()
        && let Some(segment) = memory.segment_at(mapping.range.start.0)
    {
        let write = if segment.writable { 'w' } else { '-' };
        let execute = if segment.executable { 'x' } else { '-' };
        mapping.permissions = format!("r{write}{execute}p");
    }
}

/// Whether the neighbouring mappings of one file show it to be an executable or a library: by an
/// ELF header, by code that is no JIT compiler's or, if the core has neither, by where their
/// writable data is.
fn is_binary(file: &[Mapping], memory: &Memory) -> bool {
    let first_bytes = |mapping: &Mapping| memory.bytes_from(mapping.range.start.0);
    if file
        .iter()
        .any(|mapping| first_bytes(mapping).starts_with(ELF_MAGIC))
    {
        return true;
    }
    if is_nominal_file(&file[0].path) && !first_bytes(&file[0]).is_empty() {
        // Its code, if it has any, is a JIT compiler's.
        return false;
    }
    if file.iter().any(Mapping::is_executable) {
        return true;
    }
    // With neither header nor code in the core, the layout tells: variables follow what is left out.
    let is_data = |mapping: &Mapping| mapping.offset > 0 && mapping.is_writable();
    let first = &file[0];
    if first.offset == 0 {
        return first_bytes(first).is_empty() && !first.is_writable() && file.iter().any(is_data);
    }
    // An older gdb does not even list what it leaves out. The list then starts with the part that the
    // loader has sealed, which not every library has.
    let is_named_as_library = file_name(&first.path)
        .split('.')
        .skip(1)
        .any(|it| it == "so");
    (!first.is_writable() || is_named_as_library) && file.iter().any(is_data)
}

/// What the first page of `mapping` says, if that is the start of a binary of the process's width. A
/// core usually holds that page of each binary.
fn first_page(mapping: &Mapping, memory: &Memory) -> Option<FirstPage> {
    let page = memory.bytes_at(mapping.range.start.0, FirstPage::SIZE as u64);
    // Linux maps a Windows module only as a file of data, or for Wine.
    if mapping.offset != 0 || !(page.starts_with(ELF_MAGIC) || is_windows_path(&mapping.path)) {
        return None;
    }
    FirstPage::parse(page).filter(|header| header.width == memory.width())
}
