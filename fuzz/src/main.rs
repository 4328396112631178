//! Every fuzz target, in one program for libFuzzer. `FUZZ_TARGET` names the one to run, and without
//! it the program lists them. `scripts/fuzz` builds and runs it.

#![no_main]

mod binaries;
mod commands;
mod core_sample;
mod cores;
mod dumps;
mod files;
mod gmon;
mod logs;
mod stacks;

use std::sync::LazyLock;

use gmonfix::format::Format;

type Target = fn(&[u8]);

/// The fastest come first. Each has its seeds and its dictionary in `fuzz/prepare`.
const TARGETS: &[(&str, Target)] = &[
    ("gmon", gmon::round_trip),
    ("nm", binaries::listing),
    ("compression", files::compressed),
    ("folded", |bytes| dumps::read(Format::Folded, bytes)),
    ("log", logs::symbolize),
    ("massif", |bytes| dumps::read(Format::Massif, bytes)),
    ("lsan", |bytes| dumps::read(Format::LeakSanitizer, bytes)),
    ("drmemory", |bytes| dumps::read(Format::DrMemory, bytes)),
    ("valgrind", |bytes| dumps::read(Format::Valgrind, bytes)),
    ("perf_script", |bytes| {
        dumps::read(Format::PerfScript, bytes)
    }),
    ("pprof", |bytes| dumps::read(Format::Pprof, bytes)),
    ("heaptrack", |bytes| dumps::read(Format::Heaptrack, bytes)),
    ("mtrace", |bytes| dumps::read(Format::Mtrace, bytes)),
    ("dmalloc", |bytes| dumps::read(Format::Dmalloc, bytes)),
    ("symbolized", |bytes| dumps::read(Format::Symbolized, bytes)),
    ("jemalloc", |bytes| dumps::read(Format::Jemalloc, bytes)),
    ("gperftools_heap", |bytes| {
        dumps::read(Format::GperftoolsHeap, bytes)
    }),
    ("gperftools_cpu", |bytes| {
        dumps::read(Format::GperftoolsCpu, bytes)
    }),
    ("perf_map", dumps::perf_map),
    ("maps", gmon::maps),
    ("dmprof", dumps::dmprof),
    ("policy", dumps::policy),
    ("dwo", |bytes| {
        binaries::debug_file("split", "split.dwo", bytes)
    }),
    ("dwp", |bytes| {
        binaries::debug_file("split", "split.dwp", bytes)
    }),
    ("dwz", |bytes| {
        binaries::debug_file("shared", "common.debug", bytes)
    }),
    ("pdb", |bytes| {
        binaries::debug_file("shapes.exe", "shapes.pdb", bytes)
    }),
    ("suppressions", cores::suppressions),
    ("elf_core", cores::headers),
    ("minidump", stacks::minidump),
    ("core_stacks", stacks::core),
    ("glibc_heap", cores::glibc_heap),
    ("umem_heap", cores::umem_heap),
    ("jemalloc_heap", cores::jemalloc_heap),
    ("tcmalloc_heap", cores::tcmalloc_heap),
    ("binary", commands::any_binary),
    ("whole_command", commands::any_profile),
    ("dwarf_types", cores::dwarf_types),
    ("leaks", cores::leaks),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let Ok(wanted) = std::env::var("FUZZ_TARGET") else {
        for (name, _) in TARGETS {
            println!("{name}");
        }
        std::process::exit(0);
    };
    let found = TARGETS.iter().find(|(name, _)| *name == wanted);
    found.expect("FUZZ_TARGET names a target").1
});

fn start() {
    LazyLock::force(&CHOSEN);
    // libfuzzer-sys's hook aborts even at the panics of the PDB crates, which the library catches.
    // A panic that nothing catches aborts without it too.
    std::panic::set_hook(Box::new(|panic| eprintln!("{panic}")));
    // Work that stays on this thread is faster for small inputs, and takes the same path each time.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    pool.use_current_thread().build_global().unwrap();
}

libfuzzer_sys::fuzz_target!(init: start(), |bytes: &[u8]| CHOSEN(bytes));
