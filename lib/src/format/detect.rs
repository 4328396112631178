//! Tells formats apart by their contents; names and extensions are never consulted.

use std::fmt;

use super::heap::{gperftools, jemalloc};
use super::{
    cpu, dmalloc, dmprof, folded, foreign, gmon, heaptrack, leak_report, massif, mtrace,
    perf_script, pprof, symbolized,
};

/// A kind of file that this crate knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A gprof profile.
    Gmon,
    /// An ELF core file.
    Core,
    /// A minidump of Windows.
    Minidump,
    /// An executable or a library: PE, ELF, Mach-O or XCOFF.
    Binary,
    /// A gperftools heap, growth or sampled heap profile.
    GperftoolsHeap,
    /// A gperftools CPU profile.
    GperftoolsCpu,
    /// A jemalloc `heap_v2` dump.
    Jemalloc,
    /// A dump from Chromium's Deep Memory Profiler.
    Dmprof,
    /// A dmalloc log.
    Dmalloc,
    /// A glibc mtrace log.
    Mtrace,
    /// pprof's protocol buffer.
    Pprof,
    /// A heaptrack recording, interpreted or raw.
    Heaptrack,
    /// The snapshots of Valgrind's massif.
    Massif,
    /// The text that `perf script` prints.
    PerfScript,
    /// A log with LeakSanitizer's report.
    LeakSanitizer,
    /// A log with the leak report of Valgrind's Memcheck.
    Valgrind,
    /// The results of Dr. Memory, with its leaks.
    DrMemory,
    /// Folded stacks, as flame graph tools take them.
    Folded,
    /// A heap dump or a CPU profile after a `--- symbol` section, which has its names.
    Symbolized,
}

/// What a format is called, and how its files are recognized.
pub(crate) struct Signature {
    pub format: Format,
    /// The stable name for scripts.
    name: &'static str,
    /// The name for a sentence, with its article.
    phrase: &'static str,
    recognize: fn(&[u8]) -> bool,
}

pub(crate) static CORE: Signature = Signature {
    format: Format::Core,
    name: "core",
    phrase: "a core file",
    recognize: is_core,
};

pub(crate) static MINIDUMP: Signature = Signature {
    format: Format::Minidump,
    name: "minidump",
    phrase: "a minidump",
    recognize: |bytes| bytes.starts_with(b"MDMP"),
};

pub(crate) static BINARY: Signature = Signature {
    format: Format::Binary,
    name: "binary",
    phrase: "an executable or a library",
    recognize: is_binary,
};

pub(crate) static GPERFTOOLS_CPU: Signature = Signature {
    format: Format::GperftoolsCpu,
    name: "gperftools-cpu",
    phrase: "a gperftools CPU profile",
    recognize: cpu::is_gperftools_cpu,
};

pub(crate) static DMPROF: Signature = Signature {
    format: Format::Dmprof,
    name: "dmprof",
    phrase: "a dmprof heap dump",
    recognize: dmprof::is_dmprof,
};

pub(crate) static GPERFTOOLS_HEAP: Signature = Signature {
    format: Format::GperftoolsHeap,
    name: "gperftools-heap",
    phrase: "a gperftools heap profile",
    recognize: gperftools::is_gperftools_heap,
};

pub(crate) static JEMALLOC: Signature = Signature {
    format: Format::Jemalloc,
    name: "jemalloc",
    phrase: "a jemalloc heap dump",
    recognize: jemalloc::is_jemalloc,
};

pub(crate) static MTRACE: Signature = Signature {
    format: Format::Mtrace,
    name: "mtrace",
    phrase: "an mtrace log",
    recognize: mtrace::is_mtrace,
};

pub(crate) static PPROF: Signature = Signature {
    format: Format::Pprof,
    name: "pprof",
    phrase: "a pprof profile",
    recognize: pprof::is_pprof,
};

pub(crate) static DMALLOC: Signature = Signature {
    format: Format::Dmalloc,
    name: "dmalloc",
    phrase: "a dmalloc log",
    recognize: dmalloc::is_dmalloc,
};

pub(crate) static HEAPTRACK: Signature = Signature {
    format: Format::Heaptrack,
    name: "heaptrack",
    phrase: "a heaptrack recording",
    recognize: heaptrack::is_heaptrack,
};

pub(crate) static MASSIF: Signature = Signature {
    format: Format::Massif,
    name: "massif",
    phrase: "a massif profile",
    recognize: massif::is_massif,
};

pub(crate) static PERF_SCRIPT: Signature = Signature {
    format: Format::PerfScript,
    name: "perf-script",
    phrase: "the text of `perf script`",
    recognize: perf_script::is_perf_script,
};

pub(crate) static LEAK_SANITIZER: Signature = Signature {
    format: Format::LeakSanitizer,
    name: "lsan",
    phrase: "a LeakSanitizer report",
    recognize: leak_report::lsan::is_report,
};

pub(crate) static VALGRIND: Signature = Signature {
    format: Format::Valgrind,
    name: "valgrind",
    phrase: "a leak report of Valgrind",
    recognize: leak_report::valgrind::is_report,
};

pub(crate) static DR_MEMORY: Signature = Signature {
    format: Format::DrMemory,
    name: "drmemory",
    phrase: "a leak report of Dr. Memory",
    recognize: leak_report::dr_memory::is_report,
};

pub(crate) static FOLDED: Signature = Signature {
    format: Format::Folded,
    name: "folded",
    phrase: "a file of folded stacks",
    recognize: folded::is_folded,
};

pub(crate) static SYMBOLIZED: Signature = Signature {
    format: Format::Symbolized,
    name: "symbolized",
    phrase: "a dump with its names",
    recognize: symbolized::is_symbolized,
};

pub(crate) static GMON: Signature = Signature {
    format: Format::Gmon,
    name: "gmon",
    phrase: "a gmon.out profile",
    // The oldest dialect has no magic number, and a protocol buffer can pass for its header.
    recognize: |bytes| gmon::is_gmon(bytes) && !pprof::is_protocol_buffer(bytes),
};

/// Every format. The first that recognizes a file wins, so those with no magic number come last.
static SIGNATURES: &[&Signature] = &[
    &CORE,
    &MINIDUMP,
    &BINARY,
    &GPERFTOOLS_CPU,
    &DMPROF,
    &GPERFTOOLS_HEAP,
    &JEMALLOC,
    &MTRACE,
    &HEAPTRACK,
    &MASSIF,
    &SYMBOLIZED,
    &PPROF,
    &DMALLOC,
    &GMON,
    &PERF_SCRIPT,
    &LEAK_SANITIZER,
    &VALGRIND,
    &DR_MEMORY,
    &FOLDED,
];

impl Format {
    /// The format of a file with these contents, which must be unpacked already.
    ///
    /// ```
    /// use gmonfix::format::Format;
    /// assert_eq!(Format::detect(b"heap_v2/524288\n"), Some(Format::Jemalloc));
    /// ```
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        // Such a file may quote a report, or pass for a format that has no magic number.
        if foreign::explanation(bytes).is_some() {
            return None;
        }
        let mut signatures = SIGNATURES.iter();
        Some(signatures.find(|it| (it.recognize)(bytes))?.format)
    }

    /// A stable name for scripts, such as `gmon` or `jemalloc`.
    pub fn name(self) -> &'static str {
        self.signature().name
    }

    fn signature(self) -> &'static Signature {
        let found = SIGNATURES.iter().find(|signature| signature.format == self);
        found.expect("every format has a signature")
    }
}

/// For a sentence, with its article: `a jemalloc heap dump`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.signature().phrase)
    }
}

/// Whether `bytes` start an ELF core: `e_type` is `ET_CORE`, in the byte order that `EI_DATA` gives.
pub(crate) fn is_core(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF")
        && matches!(
            (bytes.get(5), bytes.get(16..18)),
            (Some(1), Some([4, 0])) | (Some(2), Some([0, 4]))
        )
}

/// Whether `bytes` start a PE, Mach-O or XCOFF file, or any ELF file, even a core or a damaged one.
fn is_binary(bytes: &[u8]) -> bool {
    use object::FileKind::*;
    // A damaged ELF file is still an ELF file, and its reader can say what is wrong with it.
    bytes.starts_with(b"\x7fELF")
        || matches!(
            object::FileKind::parse(bytes),
            Ok(Pe32 | Pe64 | MachO32 | MachO64 | MachOFat32 | MachOFat64 | Xcoff32 | Xcoff64)
        )
}
