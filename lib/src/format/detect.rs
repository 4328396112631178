//! Tells formats apart by their contents; names and extensions are never consulted.

use std::fmt;

use super::heap::{gperftools, jemalloc};
use super::{cpu, dmalloc, dmprof, gmon, mtrace, pprof};

/// A kind of file that this crate knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// A gprof profile.
    Gmon,
    /// An ELF core file.
    Core,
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
}

type Recognizer = fn(&[u8]) -> bool;

/// The first that matches wins, so formats with a weak signature come last.
const RECOGNIZERS: [(Format, Recognizer); 10] = [
    (Format::Core, is_core),
    (Format::Binary, is_binary),
    (Format::GperftoolsCpu, cpu::is_gperftools_cpu),
    (Format::Dmprof, dmprof::is_dmprof),
    (Format::GperftoolsHeap, gperftools::is_gperftools_heap),
    (Format::Jemalloc, jemalloc::is_jemalloc),
    (Format::Mtrace, mtrace::is_mtrace),
    (Format::Pprof, pprof::is_pprof),
    (Format::Dmalloc, dmalloc::is_dmalloc),
    (Format::Gmon, gmon::is_gmon),
];

impl Format {
    /// The format of a file with these contents, which must be unpacked already.
    ///
    /// ```
    /// use gmonfix::format::Format;
    /// assert_eq!(Format::detect(b"heap_v2/524288\n"), Some(Format::Jemalloc));
    /// ```
    pub fn detect(bytes: &[u8]) -> Option<Self> {
        RECOGNIZERS
            .iter()
            .find_map(|&(format, recognizes)| recognizes(bytes).then_some(format))
    }

    /// A stable name for scripts, such as `gmon` or `jemalloc`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Gmon => "gmon",
            Self::Core => "core",
            Self::Binary => "binary",
            Self::GperftoolsHeap => "gperftools-heap",
            Self::GperftoolsCpu => "gperftools-cpu",
            Self::Jemalloc => "jemalloc",
            Self::Dmprof => "dmprof",
            Self::Dmalloc => "dmalloc",
            Self::Mtrace => "mtrace",
            Self::Pprof => "pprof",
        }
    }
}

/// For a sentence, with its article: `a jemalloc heap dump`.
impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Gmon => "a gmon.out profile",
            Self::Core => "a core file",
            Self::Binary => "an executable or a library",
            Self::GperftoolsHeap => "a gperftools heap profile",
            Self::GperftoolsCpu => "a gperftools CPU profile",
            Self::Jemalloc => "a jemalloc heap dump",
            Self::Dmprof => "a dmprof heap dump",
            Self::Dmalloc => "a dmalloc log",
            Self::Mtrace => "an mtrace log",
            Self::Pprof => "a pprof profile",
        })
    }
}

/// `e_type` is `ET_CORE`, in the byte order that `EI_DATA` gives.
fn is_core(bytes: &[u8]) -> bool {
    bytes.starts_with(b"\x7fELF")
        && matches!(
            (bytes.get(5), bytes.get(16..18)),
            (Some(1), Some([4, 0])) | (Some(2), Some([0, 4]))
        )
}

fn is_binary(bytes: &[u8]) -> bool {
    use object::FileKind::*;
    // A damaged ELF file is still an ELF file, and its reader can say what is wrong with it.
    bytes.starts_with(b"\x7fELF")
        || matches!(
            object::FileKind::parse(bytes),
            Ok(Pe32 | Pe64 | MachO32 | MachO64 | MachOFat32 | MachOFat64 | Xcoff32 | Xcoff64)
        )
}
