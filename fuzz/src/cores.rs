//! The targets for cores, and for the files that go with them: suppressions and DWARF's types.

use std::io::sink;
use std::ops::Range;
use std::sync::LazyLock;

use gmonfix::export::leaks::{AllocatorDocument, LeakDocument, LeakOptions};
use gmonfix::files::Input;
use gmonfix::heap::Heap;
use gmonfix::image::{Binaries, Image};
use gmonfix::info::Description;
use gmonfix::leak::{Scan, Suppressions, Verdict};
use gmonfix::locate::Locator;
use gmonfix::process::Process;
use object::{Object, ObjectSection};

use crate::core_sample::{CoreSample, Part};
use crate::files::{input, sample, search_in};

static BINARIES: LazyLock<Binaries> = LazyLock::new(|| Binaries::open(search_in("cores")).unwrap());
static HEALTHY: LazyLock<Process> =
    LazyLock::new(|| Process::open(sample("cores/glibc.core.zst")).unwrap());

static GLIBC: LazyLock<[CoreSample; 3]> = LazyLock::new(|| glibc_samples(Part::WritableMemory));
static UMEM: LazyLock<CoreSample> = LazyLock::new(|| heap_sample("libumem"));
static JEMALLOC: LazyLock<CoreSample> = LazyLock::new(|| heap_sample("jemalloc"));
static TCMALLOC: LazyLock<CoreSample> = LazyLock::new(|| heap_sample("tcmalloc"));

/// A core of each machine.
pub fn glibc_samples(part: Part) -> [CoreSample; 3] {
    ["glibc", "i386", "aarch64"].map(|name| CoreSample::new(name, part))
}

fn heap_sample(name: &str) -> CoreSample {
    CoreSample::new(name, Part::WritableMemory)
}

/// The headers and notes of a core. An input that starts as an ELF file does is the core itself. In
/// any other, the first byte picks a sample, and the rest are changes.
pub fn headers(bytes: &[u8]) {
    static SAMPLES: LazyLock<[CoreSample; 3]> =
        LazyLock::new(|| glibc_samples(Part::HeadersAndNotes));
    match bytes {
        [] | [0x7f, ..] => {
            let Some(file) = input(bytes) else { return };
            _ = Description::new(&file, &Locator::new(BINARIES.clone()));
            if let Ok(process) = Process::from_input(file) {
                scan(&process);
            }
        }
        [choice, changes @ ..] => SAMPLES[usize::from(choice % 3)].with_changes(changes, walk),
    }
}

/// Changes to chunk headers, lists and arenas. The first byte picks the machine.
pub fn glibc_heap(bytes: &[u8]) {
    if let [choice, changes @ ..] = bytes {
        GLIBC[usize::from(choice % 3)].with_changes(changes, walk);
    }
}

/// Changes to caches, slabs, magazines and arenas.
pub fn umem_heap(changes: &[u8]) {
    UMEM.with_changes(changes, walk);
}

/// Changes to the radix tree, extents, caches and stacks.
pub fn jemalloc_heap(changes: &[u8]) {
    JEMALLOC.with_changes(changes, walk);
}

/// Changes to the size classes, page map, spans and free lists.
pub fn tcmalloc_heap(changes: &[u8]) {
    TCMALLOC.with_changes(changes, walk);
}

/// A whole scan of a changed heap, which takes much longer than a walk. The first byte picks the core.
pub fn leaks(bytes: &[u8]) {
    let [choice, changes @ ..] = bytes else {
        return;
    };
    let core = match choice % 6 {
        3 => &*UMEM,
        4 => &*JEMALLOC,
        5 => &*TCMALLOC,
        machine => &GLIBC[usize::from(machine)],
    };
    core.with_changes(changes, scan);
}

/// Applies suppressions to a healthy core. They may set blocks aside, but must lose none.
pub fn suppressions(bytes: &[u8]) {
    static WITH_STACKS: LazyLock<Process> =
        LazyLock::new(|| Process::open(sample("cores/libumem.core.zst")).unwrap());
    let mut suppressions = Suppressions::default();
    if input(bytes).is_none_or(|file| suppressions.add(&file).is_err()) {
        return;
    }
    let process = [&HEALTHY, &WITH_STACKS][bytes.len() % 2];
    let heap = Heap::walk(process, &BINARIES).unwrap();
    let scan = Scan::with(&heap, &suppressions, |_| {});
    let judged: u64 = blocks_by_verdict(&scan).iter().sum();
    let live = heap.blocks().count() as u64;
    assert_eq!(judged + scan.suppressed().blocks, live);
}

/// Finds what is retained in a healthy core. The input is written over its program's `.debug_info`
/// and the `.debug_abbrev` that follows.
pub fn dwarf_types(bytes: &[u8]) {
    static PROGRAM: LazyLock<Vec<u8>> =
        LazyLock::new(|| std::fs::read(sample("cores/planted")).unwrap());
    static DWARF: LazyLock<Range<usize>> = LazyLock::new(|| {
        let file = object::File::parse(&**PROGRAM).unwrap();
        let range = |name| file.section_by_name(name).unwrap().file_range().unwrap();
        let ((start, _), (last, size)) = (range(".debug_info"), range(".debug_abbrev"));
        start as usize..(last + size) as usize
    });
    let mut program = PROGRAM.clone();
    let length = bytes.len().min(DWARF.len());
    program[DWARF.start..][..length].copy_from_slice(&bytes[..length]);
    let image = Input::from_bytes("planted", program).and_then(Image::parse);
    let binaries = BINARIES.clone().with(image.unwrap()).unwrap();
    let heap = Heap::walk(&HEALTHY, &binaries).unwrap();
    assert_all_is_retained(&Scan::new(&heap));
}

/// Does what `gmonfix allocator --verify` does.
fn walk(process: &Process) {
    if let Ok(heap) = Heap::verify(process, &BINARIES) {
        let document = AllocatorDocument::new(&heap);
        document.write_text(&mut sink()).unwrap();
    }
}

/// Does what `gmonfix leaks` does. The different views of one scan must agree.
fn scan(process: &Process) {
    let Ok(heap) = Heap::verify(process, &BINARIES) else {
        return;
    };
    let scan = Scan::new(&heap);
    let blocks = blocks_by_verdict(&scan);
    let live = heap.histogram().into_iter().map(|class| class.tally.blocks);
    assert_eq!(blocks.iter().sum::<u64>(), live.sum::<u64>());

    let groups = scan.leaks();
    let grouped = groups.list.iter().map(|group| group.tally.blocks);
    assert_eq!(blocks[1..].iter().sum::<u64>(), grouped.sum::<u64>());
    let owned = scan.owners().iter().map(|owner| owner.tally.blocks);
    assert_eq!(owned.sum::<u64>(), blocks_in_use(&scan));
    assert_all_is_retained(&scan);
    if let Some(leak) = scan.blocks().last() {
        assert_eq!(scan.why(leak.address).unwrap().verdict, Some(leak.verdict));
    }

    let mut options = LeakOptions::default();
    options.preview = true;
    let document = LeakDocument::new(&scan, &groups, None, options).unwrap();
    document.write_text(&mut sink()).unwrap();
}

fn blocks_by_verdict(scan: &Scan<'_>) -> [u64; Verdict::ALL.len()] {
    Verdict::ALL.map(|verdict| scan.total(verdict).blocks)
}

fn blocks_in_use(scan: &Scan<'_>) -> u64 {
    scan.total(Verdict::Reachable).blocks + scan.total(Verdict::Possible).blocks
}

fn assert_all_is_retained(scan: &Scan<'_>) {
    let retained = scan.retained().tops.into_iter().map(|row| row.tally.blocks);
    assert_eq!(retained.sum::<u64>(), blocks_in_use(scan));
}
