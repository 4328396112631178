//! The sample cores, changed as other kernels, dumpers and mistakes would change them.

use std::ops::Range;

use super::{address_of, assert_exact, assert_no_false_leak, scan, unpacked};
use crate::harness::{Scratch, warning_codes};

const PROGRAM_HEADERS: usize = 64;

/// An x86-64 core in memory.
struct Core(Vec<u8>);

impl Core {
    fn word(&self, position: usize) -> usize {
        u64::from_le_bytes(self.0[position..][..8].try_into().unwrap()) as usize
    }

    /// The addresses of the segment that holds a planted block, and its place in the file.
    fn segment_of(&self, printed: &str, block: &str) -> (Range<usize>, Range<usize>) {
        let address = usize::from_str_radix(&address_of(printed, block)[2..], 16).unwrap();
        self.segments()
            .find(|(addresses, _)| addresses.contains(&address))
            .unwrap()
    }

    /// The addresses of each `Elf64_Phdr`, and its place in the file.
    fn segments(&self) -> impl DoubleEndedIterator<Item = (Range<usize>, Range<usize>)> {
        const E_PHNUM: usize = 56;
        (0..usize::from(self.0[E_PHNUM])).map(|index| {
            let [_, offset, address, _, dumped, size, _] =
                std::array::from_fn(|field| self.word(PROGRAM_HEADERS + 56 * index + 8 * field));
            (
                address..address.saturating_add(size),
                offset..offset + dumped,
            )
        })
    }

    fn set_word(&mut self, position: usize, value: usize) {
        self.0[position..][..8].copy_from_slice(&(value as u64).to_le_bytes());
    }

    /// The place in the file of the contents of `NT_FILE`.
    fn file_table(&self) -> usize {
        let mut headers = self.0.windows(12);
        headers
            .position(|bytes| bytes == b"ELIFCORE\0\0\0\0")
            .unwrap()
            + 12
    }

    /// Drops the mappings of files that the process had not written, from the segments and from
    /// `NT_FILE`. An older gdb has neither the headers nor the code of libraries in either.
    fn drop_unwritten_files(&mut self) {
        let table = self.file_table();
        let count = self.word(table);
        let paths = self.0[table + 16 + 24 * count..].split_inclusive(|&byte| byte == 0);
        let (mut entries, mut kept_paths, mut dropped) = (Vec::new(), Vec::new(), Vec::new());
        for (entry, path) in (table + 16..).step_by(24).zip(paths).take(count) {
            let (start, offset) = (self.word(entry), self.word(entry + 16));
            let mut segments = self.segments().enumerate();
            match segments.find(|(_, (addresses, _))| addresses.start == start) {
                Some((_, (_, bytes))) if offset > 0 && !bytes.is_empty() => {
                    entries.extend_from_slice(&self.0[entry..][..24]);
                    kept_paths.extend_from_slice(path);
                }
                segment => dropped.extend(segment.map(|(index, _)| index)),
            }
        }
        self.set_word(table, entries.len() / 24);
        let contents = [entries, kept_paths].concat();
        self.0[table + 16..][..contents.len()].copy_from_slice(&contents);
        for index in dropped {
            self.set_word(PROGRAM_HEADERS + 56 * index, 0);
        }
    }

    /// The places in the file of each `tcache_t` of jemalloc 5.3, and of its `tcache_slow_t`. The two
    /// are near each other, and point at each other.
    fn jemalloc_caches(&self) -> Vec<(usize, usize)> {
        let mut caches = Vec::new();
        for (addresses, bytes) in self.segments().filter(|(addresses, _)| addresses.start > 0) {
            for (cache, address) in bytes.clone().zip(addresses).step_by(8) {
                let distance = address.wrapping_sub(self.word(cache));
                if (512..1024).contains(&distance) && cache >= bytes.start + distance {
                    let slow = cache - distance;
                    if (16..32).any(|word| self.word(slow + 8 * word) == address) {
                        caches.push((cache, slow));
                    }
                }
            }
        }
        assert!(!caches.is_empty());
        caches
    }

    /// Makes the last entry of `NT_FILE` a mapping of `path` at `addresses`.
    fn replace_last_file(&mut self, addresses: Range<usize>, path: &str) {
        let table = self.file_table();
        let count = self.word(table);
        let entry = table + 16 + 24 * (count - 1);
        let fields = [addresses.start, addresses.end, 0].map(|field| (field as u64).to_le_bytes());
        self.0[entry..][..24].copy_from_slice(fields.as_flattened());
        let paths = self.0[entry + 24..].split_inclusive(|&byte| byte == 0);
        let last_path = entry + 24 + paths.take(count - 1).map(<[u8]>::len).sum::<usize>();
        self.0[last_path..][..=path.len()].copy_from_slice(format!("{path}\0").as_bytes());
    }
}

#[test]
fn a_heap_on_huge_pages_or_shared_memory_is_found() {
    let scratch = Scratch::with_sample("cores");
    let printed = scratch.text("glibc.txt");
    for path in ["/anon_hugepage (deleted)", "/dev/zero"] {
        for block in ["plain", "other-arena", "large"] {
            let mut core = Core(unpacked(&scratch, "glibc"));
            core.replace_last_file(core.segment_of(&printed, block).0, path);
            scratch.write("core", core.0);
            assert_exact(&scan(&scratch, "core"), &printed);
        }
    }
}

#[test]
fn a_core_that_lists_only_the_mappings_that_it_holds_is_read() {
    let scratch = Scratch::with_sample("cores");
    let mut core = Core(unpacked(&scratch, "glibc"));
    core.drop_unwritten_files();
    scratch.write("core", core.0);
    assert_exact(&scan(&scratch, "core"), &scratch.text("glibc.txt"));
}

#[test]
fn an_empty_writable_segment_may_have_held_pointers() {
    const PT_LOAD_READ_WRITE: usize = 6 << 32 | 1;
    let scratch = Scratch::with_sample("cores");
    let mut core = Core(unpacked(&scratch, "glibc"));
    // The kernel's `vsyscall` page becomes what a mapping under MADV_DONTDUMP is.
    let header = PROGRAM_HEADERS + 56 * (core.segments().count() - 1);
    for (field, value) in [PT_LOAD_READ_WRITE, 0, 1 << 40, 0, 0, 4096]
        .into_iter()
        .enumerate()
    {
        core.set_word(header + 8 * field, value);
    }
    scratch.write("core", core.0);
    let answer = scan(&scratch, "core");
    assert_eq!(
        warning_codes(&answer),
        ["mappings-left-out", "incomplete-scan"]
    );
    assert_eq!(answer["summary"]["definite"]["blocks"], 0);
}

#[test]
fn jemallocs_caches_are_found_with_fewer_links_and_refused_if_unknown() {
    let scratch = Scratch::with_sample("cores");
    let expected = scan(&scratch, "jemalloc.core.zst");
    let mut core = Core(unpacked(&scratch, "jemalloc"));
    let caches = core.jemalloc_caches();
    // After 5.3.1, `arena` is the fourth word and not the sixth.
    for &(_, slow) in &caches {
        core.set_word(slow + 3 * 8, core.word(slow + 5 * 8));
        core.set_word(slow + 5 * 8, 0);
    }
    scratch.write("core", &core.0);
    assert_eq!(scan(&scratch, "core")["blocks"], expected["blocks"]);

    for &(cache, _) in &caches {
        core.set_word(cache, 0);
    }
    scratch.write("core", &core.0);
    scratch
        .gmonfix("leaks core")
        .exits(1)
        .says("the caches of jemalloc's threads");
}

#[test]
fn a_stack_that_is_all_zeros_is_missing() {
    let scratch = Scratch::with_sample("cores");
    let mut core = Core(unpacked(&scratch, "glibc"));
    // Only the kernel's `vsyscall` page comes after the first thread's stack.
    let (_, stack) = core
        .segments()
        .rev()
        .find(|(_, bytes)| bytes.len() > 64 << 10)
        .unwrap();
    core.0[stack].fill(0);
    scratch.write("core", core.0);
    let answer = scan(&scratch, "core");
    assert_eq!(warning_codes(&answer), ["blank-stacks", "incomplete-scan"]);
    assert_eq!(answer["summary"]["definite"]["blocks"], 0);
}

#[test]
fn a_compressed_core_that_is_cut_gives_what_it_holds() {
    let scratch = Scratch::with_sample("cores");
    let packed = scratch.read("glibc.core.zst");
    scratch.write("cut.zst", &packed[..packed.len() - 100]);
    let answer = scan(&scratch, "cut.zst");
    assert!(warning_codes(&answer).contains(&"truncated-core"));
    assert!(answer["summary"]["possible"]["blocks"].as_u64().unwrap() >= 25);
    assert_no_false_leak(&answer, &scratch.text("glibc.txt"));
}

#[test]
fn a_crash_report_of_apport_is_named() {
    let scratch = Scratch::new();
    let report = "ProblemType: Crash\nArchitecture: amd64\nCoreDump: base64\n H4sICAAAAAAC/0NvcmVEdW1wAA==\n";
    scratch.write("app.crash", report);
    for command in ["leaks", "allocator", "info", "report"] {
        let run = scratch.gmonfix(&format!("{command} app.crash"));
        run.exits(1).says("apport-unpack");
    }
}
