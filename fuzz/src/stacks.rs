//! The targets for backtraces: a minidump, and the stacks and registers of a core.

use std::io::sink;
use std::sync::LazyLock;

use gmonfix::image::Binaries;
use gmonfix::process::Process;
use gmonfix::stacks::Backtraces;

use crate::core_sample::{CoreSample, Part};
use crate::cores::glibc_samples;
use crate::files::{input, sample, search_in};

static BINARIES: LazyLock<Binaries> = LazyLock::new(|| {
    let mut search = search_in("cores");
    // The C library of this system may be the one that the sample ran with.
    search.sysroot = None;
    search.search_dirs.push(sample("minidump"));
    Binaries::open(search).unwrap()
});

pub fn minidump(bytes: &[u8]) {
    if let Some(Ok(backtraces)) = input(bytes).map(|file| Backtraces::from_input(file, &BINARIES)) {
        backtraces.write_text(&mut sink()).unwrap();
    }
}

/// Changes to a core. The first byte picks the machine, and either the notes, which have the registers, or
/// the memory, which has the stacks.
pub fn core(bytes: &[u8]) {
    static SAMPLES: LazyLock<[[CoreSample; 3]; 2]> =
        LazyLock::new(|| [Part::HeadersAndNotes, Part::WritableMemory].map(glibc_samples));
    if let [choice, changes @ ..] = bytes {
        SAMPLES[usize::from(choice % 2)][usize::from(choice % 3)].with_changes(changes, unwind);
    }
}

fn unwind(process: &Process) {
    if let Ok(backtraces) = Backtraces::of_process(process, &BINARIES) {
        backtraces.write_text(&mut sink()).unwrap();
    }
}
