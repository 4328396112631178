//! The mappings that a core leaves out although the program may have written pointers to them.
//!
//! The kernel writes an empty segment for such a mapping, and does not say why. `gcore` writes none,
//! so only the list of files or a pointer shows that the mapping was there.

use std::ops::Range;

use crate::address::Width;
use crate::format::elf_core::{ADDRESS_CEILING, CoreSegment};
use crate::format::maps::Mapping;
use crate::process::{MIN_PAGE_SIZE, Process, Ranges, search_words};

/// The folders whose files programs only read, or write nothing but numbers to.
const INSTALLED_FOLDERS: [&str; 10] = [
    "/usr/",
    "/etc/",
    "/lib32/",
    "/lib64/",
    "/nix/store/",
    "/snap/",
    "/var/cache/fontconfig/",
    "/var/cache/nscd/",
    "/var/db/nscd/",
    "/var/lib/sss/",
];
/// The kernel puts mappings one below the other. They are taken to reach down from the highest by
/// one part in this many of the address space.
const MAPPING_AREA_ONE_IN: u64 = 128;

/// The addresses of the mappings that `process`'s core leaves out, and that may hold pointers. Of one
/// that only a pointer shows, just the first page is known.
pub(super) fn left_out_mappings(process: &Process) -> Ranges {
    let segments = process.memory.segments.iter();
    let empty = segments.filter(|it| it.dumped == 0 && may_have_been_written(process, it));
    let files = process.files.mappings().iter().filter(|mapping| {
        process.memory.segment_at(mapping.range.start.0).is_none()
            && may_hold_pointers(process, mapping)
    });
    let files =
        files.map(|mapping| mapping.range.start.0..mapping.range.end.0.min(ADDRESS_CEILING));
    let empty = empty.map(CoreSegment::range);
    empty
        .chain(files)
        .chain(pages_behind_pointers(process))
        .collect()
}

/// Whether a `segment` of which nothing was dumped may be shared, or marked `MADV_DONTDUMP`. It may
/// as well be untouched, but that is taken for granted only of a binary's variables.
fn may_have_been_written(process: &Process, segment: &CoreSegment) -> bool {
    if !segment.writable {
        return false;
    }
    let files = &process.files;
    if let Some(mapping) = files.mapping_at(segment.start) {
        return may_hold_pointers(process, mapping);
    }
    let before = segment.start.wrapping_sub(1);
    let Some(binary) = files
        .mapping_at(before)
        .filter(|_| files.is_in_binary(before))
    else {
        return true;
    };
    let end_of_variables = files.end_of_binary(binary);
    end_of_variables.is_some_and(|end| segment.end.saturating_sub(end) >= MIN_PAGE_SIZE)
}

/// Whether a program may keep pointers in the file behind `mapping`. It does not in a binary, in what
/// was installed with a package or a runtime, or in a JVM's counters. What the rings of the kernel
/// hold is judged with the kernel's other values.
fn may_hold_pointers(process: &Process, mapping: &Mapping) -> bool {
    let path = &mapping.path;
    let is_installed = INSTALLED_FOLDERS
        .iter()
        .any(|folder| path.starts_with(folder))
        || (path.contains("/lib/") && !path.starts_with("/var/"));
    let is_ring =
        path.starts_with("anon_inode:") || path.starts_with("socket:") || path == "/[aio]";
    !process.files.is_in_binary(mapping.range.start.0)
        && !is_installed
        && !is_ring
        && !path.contains("/hsperfdata_")
}

/// The pages among the process's mappings that `gcore` has left no record of, and whose start a
/// variable points at. Either the mapping there is marked `MADV_DONTDUMP`, or it is gone.
fn pages_behind_pointers(process: &Process) -> Vec<Range<u64>> {
    let (memory, files) = (&process.memory, &process.files);
    let is_unlisted =
        |address| memory.segment_at(address).is_none() && files.mapping_at(address).is_none();
    // An older gdb does not list the code that it leaves out, which many variables point at.
    let mut starts = files.mappings().iter().map(|mapping| mapping.range.start.0);
    if !process.is_from_gdb || starts.all(|start| memory.segment_at(start).is_some()) {
        return Vec::new();
    }
    let stack = process.main_stack.unwrap_or(0);
    let below_stack = memory.segments.iter().rfind(|segment| segment.end <= stack);
    let top = below_stack.map_or(0, |segment| segment.start);
    let area = top - top / MAPPING_AREA_ONE_IN..top;
    // glibc notes where its next heap could go, which is at a multiple of `HEAP_MAX_SIZE`.
    let heap_alignment = match memory.width() {
        Width::Bits32 => 1 << 20,
        Width::Bits64 => 64 << 20,
    };
    let loader = process.loader.and_then(|address| files.path_at(address));
    search_words(memory, &process.variable_memory(), |location, word| {
        let is_mapping =
            word.is_multiple_of(MIN_PAGE_SIZE) && area.contains(&word) && is_unlisted(word);
        // The loader remembers what it has unmapped.
        let is_loaders = || loader.is_some() && files.path_at(location) == loader;
        (is_mapping && !word.is_multiple_of(heap_alignment) && !is_loaders())
            .then_some(word..word + MIN_PAGE_SIZE)
    })
}
