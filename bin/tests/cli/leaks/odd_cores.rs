//! The sample cores, changed as other kernels, dumpers and mistakes would change them.

use std::ops::Range;

use super::{address_of, assert_exact, assert_no_false_leak, scan, unpacked};
use crate::harness::{Scratch, warning_codes};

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
        const PROGRAM_HEADERS: usize = 64;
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

    /// Makes the last entry of `NT_FILE` a mapping of `path` at `addresses`.
    fn replace_last_file(&mut self, addresses: Range<usize>, path: &str) {
        let table = self
            .0
            .windows(12)
            .position(|bytes| bytes == b"ELIFCORE\0\0\0\0")
            .unwrap()
            + 12;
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
