//! Asking the kernel which pages of a process hold anything.
//!
//! The cost must follow the memory in use, as a process may reserve terabytes and touch little.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::fs::File;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;

use super::procfs::ProcFolder;
use crate::format::maps::Mapping;

// The bits of an entry of `/proc/PID/pagemap`, from the kernel's `admin-guide/mm/pagemap.rst`.
const ENTRY_IS_PRESENT: u64 = 1 << 63;
const ENTRY_IS_SWAPPED: u64 = 1 << 62;
const ENTRY_IS_FILE: u64 = 1 << 61;
const ENTRY_SIZE: u64 = 8;
const ENTRIES_PER_READ: u64 = 4096;

// The categories of `PAGEMAP_SCAN`, from `linux/fs.h`.
const PAGE_IS_FILE: u64 = 1 << 2;
const PAGE_IS_PRESENT: u64 = 1 << 3;
const PAGE_IS_SWAPPED: u64 = 1 << 4;
const PAGE_IS_PFNZERO: u64 = 1 << 5;
const REGIONS_PER_SCAN: usize = 512;

/// Which of a mapping's pages in memory or in swap are asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PageKind {
    /// Those that are the process's own, and not the same as in a file.
    Private,
    Any,
}

pub(super) struct PageTable<'a> {
    folder: &'a ProcFolder,
    pagemap: Option<File>,
    /// The starts of the mappings that have no page at all, which only older kernels need.
    empty_mappings: OnceCell<HashSet<u64>>,
}

impl<'a> PageTable<'a> {
    /// Opens the process's `pagemap` if that is allowed; the table is made either way.
    pub(super) fn open(folder: &'a ProcFolder) -> Self {
        Self {
            folder,
            pagemap: folder.open("pagemap").ok(),
            empty_mappings: OnceCell::new(),
        }
    }

    /// The runs of pages of `kind` in `mapping`. If the kernel does not say, that is all of it.
    pub(super) fn pages(&self, mapping: &Mapping, kind: PageKind) -> Vec<Range<u64>> {
        let range = mapping.range.start.0..mapping.range.end.0;
        if let Some(runs) = self.scan(range.clone(), kind) {
            return runs;
        }
        let empty_mappings = self
            .empty_mappings
            .get_or_init(|| self.find_empty_mappings());
        if empty_mappings.contains(&range.start) {
            return Vec::new();
        }
        self.runs_from_pagemap(range.clone(), kind)
            .unwrap_or_else(|| vec![range])
    }

    /// Whether the page at `address` is in memory. A guard region is not, and passes for swapped.
    pub(super) fn is_present(&self, address: u64) -> bool {
        let mut entry = [0; ENTRY_SIZE as usize];
        let position = address / page_size() * ENTRY_SIZE;
        let pagemap = self.pagemap.as_ref();
        pagemap.is_some_and(|file| file.read_exact_at(&mut entry, position).is_ok())
            && u64::from_ne_bytes(entry) & ENTRY_IS_PRESENT != 0
    }

    /// The runs of pages of `kind` in `range` that hold data, or `None` if the kernel does not say.
    /// It asks with `PAGEMAP_SCAN`, which skips what is not mapped. Linux has that from 6.7 on.
    fn scan(&self, range: Range<u64>, kind: PageKind) -> Option<Vec<Range<u64>>> {
        let excluded = match kind {
            PageKind::Private => PAGE_IS_PFNZERO | PAGE_IS_FILE,
            PageKind::Any => PAGE_IS_PFNZERO,
        };
        let mut regions = [PageRegion::default(); REGIONS_PER_SCAN];
        let mut runs = Vec::new();
        let mut start = range.start;
        while start < range.end {
            let (count, end) = scan_once(
                self.pagemap.as_ref()?,
                start..range.end,
                excluded,
                &mut regions,
            )?;
            for region in &regions[..count] {
                extend_runs(&mut runs, region.start..region.end);
            }
            // Some kernels report an end before that of the last region which they returned.
            let end = runs.last().map_or(end, |run: &Range<u64>| run.end.max(end));
            if end <= start {
                return None;
            }
            start = end;
        }
        Some(runs)
    }

    /// The runs of pages of `kind` in `range` that are in memory or in swap, by each page's entry
    /// in `pagemap`. `None` if that cannot be read.
    fn runs_from_pagemap(&self, range: Range<u64>, kind: PageKind) -> Option<Vec<Range<u64>>> {
        let (pagemap, page) = (self.pagemap.as_ref()?, page_size());
        let mut buffer = vec![0; (ENTRIES_PER_READ * ENTRY_SIZE) as usize];
        let mut runs = Vec::new();
        for start in range.clone().step_by((ENTRIES_PER_READ * page) as usize) {
            let count = ((range.end - start) / page).min(ENTRIES_PER_READ);
            let entries = &mut buffer[..(count * ENTRY_SIZE) as usize];
            pagemap
                .read_exact_at(entries, start / page * ENTRY_SIZE)
                .ok()?;
            for (address, &entry) in (start..).step_by(page as usize).zip(entries.as_chunks().0) {
                let entry = u64::from_ne_bytes(entry);
                let is_of_kind = kind == PageKind::Any || entry & ENTRY_IS_FILE == 0;
                if entry & (ENTRY_IS_PRESENT | ENTRY_IS_SWAPPED) != 0 && is_of_kind {
                    extend_runs(&mut runs, address..address + page);
                }
            }
        }
        Some(runs)
    }

    /// The starts of the mappings for which `smaps` counts no page in memory or in swap.
    fn find_empty_mappings(&self) -> HashSet<u64> {
        const COUNTERS: [&str; 4] = ["Rss:", "Swap:", "Shared_Hugetlb:", "Private_Hugetlb:"];
        let smaps = self.folder.read("smaps").unwrap_or_default();
        let (mut empty, mut current) = (HashSet::new(), 0);
        for line in String::from_utf8_lossy(&smaps).lines() {
            if let Some(mapping) = Mapping::parse(line) {
                current = mapping.range.start.0;
                empty.insert(current);
            } else if let Some(size) = COUNTERS.iter().find_map(|name| line.strip_prefix(name))
                && size.trim() != "0 kB"
            {
                empty.remove(&current);
            }
        }
        empty
    }
}

/// Appends `pages` to `runs`, joining it to the last run if they touch.
fn extend_runs(runs: &mut Vec<Range<u64>>, pages: Range<u64>) {
    match runs.last_mut() {
        Some(last) if last.end == pages.start => last.end = pages.end,
        _ => runs.push(pages),
    }
}

/// The kernel's `page_region`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct PageRegion {
    start: u64,
    end: u64,
    categories: u64,
}

/// The kernel's `pm_scan_arg`.
#[derive(Default)]
#[repr(C)]
struct ScanRequest {
    size: u64,
    flags: u64,
    start: u64,
    end: u64,
    walk_end: u64,
    vec: u64,
    vec_len: u64,
    max_pages: u64,
    category_inverted: u64,
    category_mask: u64,
    category_anyof_mask: u64,
    return_mask: u64,
}

/// Fills `regions` with the pages of `range` that are in memory or in swap, and in none of the
/// `excluded` categories. Returns the number of regions, and the address where the scan stopped.
#[expect(unsafe_code)]
fn scan_once(
    pagemap: &File,
    range: Range<u64>,
    excluded: u64,
    regions: &mut [PageRegion],
) -> Option<(usize, u64)> {
    let pagemap_scan = nix::request_code_readwrite!(b'f', 16, size_of::<ScanRequest>());
    let mut request = ScanRequest {
        size: size_of::<ScanRequest>() as u64,
        start: range.start,
        end: range.end,
        vec: regions.as_mut_ptr() as u64,
        vec_len: regions.len() as u64,
        category_inverted: excluded,
        category_mask: excluded,
        category_anyof_mask: PAGE_IS_PRESENT | PAGE_IS_SWAPPED,
        return_mask: PAGE_IS_PRESENT,
        ..ScanRequest::default()
    };
    // SAFETY: the kernel writes only to `request`, and at most `vec_len` entries to `regions`.
    let count = unsafe { nix::libc::ioctl(pagemap.as_raw_fd(), pagemap_scan, &raw mut request) };
    Some((usize::try_from(count).ok()?, request.walk_end))
}

#[expect(unsafe_code)]
pub(super) fn page_size() -> u64 {
    // SAFETY: the call only returns a number.
    unsafe { nix::libc::sysconf(nix::libc::_SC_PAGESIZE) as u64 }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::address::RuntimeAddress;

    #[test]
    fn both_ways_of_asking_find_the_pages_that_were_written() {
        let page = page_size();
        let mut map = memmap2::MmapMut::map_anon(4000 * page as usize).unwrap();
        // Transparent huge pages would make the neighbours present too.
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let start = map.as_ptr() as u64;
        let mut written = Vec::new();
        for offset in (0..3 * REGIONS_PER_SCAN as u64).map(|run| 2 * run * page) {
            map[offset as usize] = 1;
            written.push(start + offset..start + offset + page);
        }
        let end = start + map.len() as u64;
        let mapping = Mapping {
            range: RuntimeAddress(start)..RuntimeAddress(end),
            ..Mapping::default()
        };
        let folder = ProcFolder::find(std::process::id()).unwrap();
        let table = PageTable::open(&folder);
        assert_eq!(table.pages(&mapping, PageKind::Private), written);
        assert_eq!(
            table.runs_from_pagemap(start..end, PageKind::Private),
            Some(written)
        );
        let empty = table.find_empty_mappings();
        assert!(!empty.contains(&start) && !empty.is_empty());
    }
}
