//! What each writer of gmon.out does, and how to tell which one wrote a file.
//!
//! The facts are from each producer's source. A new producer is one more constant and one more
//! test in [`identify_producer`].

use super::binary::BinaryFacts;
use crate::address::{Endian, Width};
use crate::format::gmon::{Dialect, Gmon, Histogram};
use crate::image::Container;

/// The habits and limits of one writer of gmon.out.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Producer {
    /// What a summary calls it, where the dialect does not say enough.
    pub(super) name: Option<&'static str>,
    pub(super) dialect: Dialect,
    pub(super) range: HistogramRange,
    pub(super) bins: BinStorage,
    pub(crate) arcs: ArcKind,
    /// It rounds an arc's caller down by less than this many bytes.
    pub(super) caller_rounding: u64,
    /// Whether the high half of a 64-bit call count is garbage.
    pub(super) has_narrow_counts: bool,
    /// Whether it may keep only the low 32 bits of a 64-bit target's addresses.
    pub(super) has_narrow_addresses: bool,
    /// The sizes that its table of arcs may have. A file of a full table has one arc less.
    pub(super) arc_tables: &'static [ArcTable],
    pub(super) threads: ThreadSupport,
    /// Whether a forked child keeps its parent's counts and samples, and loses its timer.
    pub(super) child_repeats_parent: bool,
    /// What a reader of its figures has to know.
    pub(crate) note: Option<&'static str>,
}

/// What a producer's histogram covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum HistogramRange {
    /// The range between two symbols that its start-up code names, such as `__eprol` and `etext`.
    StartupSymbols,
    /// Exactly the `.text` section.
    TextSection,
    /// The executable segment, in whole pages and at its static addresses.
    StaticPages,
    /// Only where there are samples, so that its ends say nothing about the binary.
    Samples,
}

/// How a producer stores the count of a bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum BinStorage {
    /// 16 bits in the target's byte order, which stop at 65,535 or wrap there.
    Plain,
    /// 16 bits that are little-endian on any target, and stop at 65,535.
    LittleEndian,
    /// 32 bits, which readers take for two bins.
    Wide,
    /// 16 bits, with the histogram repeated to hold what overflows.
    Repeated,
}

/// What a producer's arcs count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ArcKind {
    /// Calls, counted by the hook. An arc ends just after the callee's call of the hook.
    Hook,
    /// Calls through the PLT only. An arc ends at the callee's first byte.
    Plt,
    /// Samples. An arc ends at the sampled address, anywhere in the callee.
    Sampled,
    /// It only samples, and writes no arcs.
    None,
}

/// What threads do to a producer's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ThreadSupport {
    /// It sees all threads.
    Full,
    /// Its hook drops a call while another thread is inside it.
    LosesCalls,
    /// It loses calls in that way, and samples only the thread that started it.
    SamplesOneThread,
}

/// The size of a table of arcs, from the `ARCDENSITY`, `MINARCS` and `MAXARCS` of its `gmon.h`.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct ArcTable {
    percent_of_code: u64,
    least: u64,
    most: u64,
}

impl ArcTable {
    /// The number of arcs in the file once the table for `code_bytes` of code is full.
    pub(super) fn capacity(&self, code_bytes: u64) -> u64 {
        let entries = code_bytes.saturating_mul(self.percent_of_code) / 100;
        // The first entry holds the number of those in use.
        entries.clamp(self.least, self.most) - 1
    }
}

/// 4.4BSD's, which MinGW, Cygwin and many boards copied. Once it is full, no call is counted.
const BSD_ARC_TABLE: ArcTable = ArcTable {
    percent_of_code: 2,
    least: 50,
    most: 65_534,
};

/// glibc's, which NuttX copied. When it fills, glibc writes no file and NuttX adds no more arcs.
const GLIBC_ARC_TABLE: ArcTable = ArcTable {
    percent_of_code: 3,
    least: 50,
    most: 1 << 20,
};

/// OpenOCD spreads its samples over at most this many bins.
pub(super) const OPENOCD_MOST_BINS: u64 = 128 * 1024;

pub(super) const GLIBC: Producer = Producer {
    name: None,
    dialect: Dialect::Gnu,
    range: HistogramRange::StartupSymbols,
    bins: BinStorage::Plain,
    arcs: ArcKind::Hook,
    // Two words.
    caller_rounding: 16,
    has_narrow_counts: false,
    has_narrow_addresses: false,
    arc_tables: &[],
    threads: ThreadSupport::LosesCalls,
    child_repeats_parent: true,
    note: None,
};

/// glibc's dynamic linker, for the library that `LD_PROFILE` names.
const LD_PROFILE: Producer = Producer {
    dialect: Dialect::Shobj,
    range: HistogramRange::StaticPages,
    arcs: ArcKind::Plt,
    caller_rounding: 1,
    threads: ThreadSupport::Full,
    child_repeats_parent: false,
    ..GLIBC
};

/// The C libraries of the BSDs, and any file of their dialects that has no binary to say more.
const BSD: Producer = Producer {
    dialect: Dialect::Bsd44,
    arc_tables: &[BSD_ARC_TABLE, GLIBC_ARC_TABLE],
    ..GLIBC
};

const MINGW: Producer = Producer {
    name: Some("MinGW"),
    dialect: Dialect::Bsd44,
    range: HistogramRange::StartupSymbols,
    bins: BinStorage::Plain,
    arcs: ArcKind::Hook,
    caller_rounding: 4,
    // A `long` has 32 bits, and the four bytes after it are never cleared.
    has_narrow_counts: true,
    has_narrow_addresses: false,
    arc_tables: &[BSD_ARC_TABLE],
    threads: ThreadSupport::SamplesOneThread,
    child_repeats_parent: false,
    note: None,
};

/// Cygwin's `-pg`, from which MinGW's was copied. Its `long` has 64 bits.
const CYGWIN: Producer = Producer {
    name: Some("Cygwin"),
    has_narrow_counts: false,
    threads: ThreadSupport::LosesCalls,
    ..MINGW
};

/// Cygwin's `profiler` command, which needs no `-pg` and writes a file for each module.
pub(super) const CYGWIN_PROFILER: Producer = Producer {
    name: Some("Cygwin's profiler"),
    range: HistogramRange::TextSection,
    arcs: ArcKind::None,
    arc_tables: &[],
    threads: ThreadSupport::Full,
    ..CYGWIN
};

/// A runtime inside firmware: NuttX's, MicroPython's or a board's own. They save memory by rounding
/// callers coarsely, each in its own way.
const FIRMWARE: Producer = Producer {
    caller_rounding: 1024,
    threads: ThreadSupport::Full,
    child_repeats_parent: false,
    ..BSD
};

const PSP_SDK: Producer = Producer {
    name: Some("PSP SDK"),
    bins: BinStorage::Wide,
    caller_rounding: 4,
    arc_tables: &[],
    note: Some(
        "the PSP SDK gives each tick to the function that was entered last, even after it has returned",
    ),
    ..FIRMWARE
};

/// What the producers have in common that sample from outside, and not from start-up code.
const SAMPLER: Producer = Producer {
    name: None,
    dialect: Dialect::Gnu,
    range: HistogramRange::Samples,
    bins: BinStorage::Plain,
    arcs: ArcKind::None,
    caller_rounding: 1,
    has_narrow_counts: false,
    has_narrow_addresses: false,
    arc_tables: &[],
    threads: ThreadSupport::Full,
    child_repeats_parent: false,
    note: None,
};

/// OpenOCD's `profile` command.
pub(super) const OPENOCD: Producer = Producer {
    name: Some("OpenOCD"),
    bins: BinStorage::LittleEndian,
    has_narrow_addresses: true,
    ..SAMPLER
};

/// Another tool that samples firmware, through a probe or an emulator. It may have OpenOCD's habits.
const PROBE: Producer = Producer {
    name: None,
    ..OPENOCD
};

/// elfutils' `stackprof`, which writes a file for each module, with static addresses.
const STACKPROF: Producer = Producer {
    name: Some("stackprof"),
    arcs: ArcKind::Sampled,
    // An unwinder may give the byte before a return address.
    caller_rounding: 2,
    note: Some("its arcs count samples and not calls, so they are shown as stacks of two frames"),
    ..SAMPLER
};

/// Our own recorder, whose maps file says which module each address is in.
pub(super) const RECORDER: Producer = Producer {
    name: Some("gmonfix's recorder"),
    bins: BinStorage::Repeated,
    arcs: ArcKind::Hook,
    ..SAMPLER
};

/// A file with the recorder's bins and no maps file, such as one module that was extracted.
pub(super) const FINE_BINS: Producer = Producer {
    name: None,
    bins: BinStorage::Plain,
    caller_rounding: GLIBC.caller_rounding,
    ..RECORDER
};

/// Works out which runtime wrote `gmon`, from the shape of its records and from the `binary`, if
/// there is one. `dialect` is the one that the file was read in.
///
/// The binary counts for more than the dialect, which a rewrite may have converted.
pub(super) fn identify_producer(
    gmon: &Gmon<'_>,
    dialect: Dialect,
    binary: Option<&BinaryFacts>,
) -> &'static Producer {
    let is_gnu = dialect == Dialect::Gnu;
    let is_hosted = binary.is_some_and(|binary| binary.image.is_paged);
    if dialect == Dialect::Shobj {
        return &LD_PROFILE;
    }
    if is_gnu && has_stackprof_shape(gmon) {
        return &STACKPROF;
    }
    if is_gnu && !is_hosted && has_openocd_shape(gmon) {
        return &OPENOCD;
    }
    match binary {
        Some(binary) if binary.is_standalone() => identify_standalone(gmon, is_gnu, binary),
        Some(_) if is_gnu && is_hosted && has_two_byte_bins(gmon) => &FINE_BINS,
        Some(binary) if binary.image.container == Container::Pe => identify_windows(gmon, binary),
        _ if is_gnu => &GLIBC,
        _ => &BSD,
    }
}

/// Guesses the producer for firmware or a statically linked program: the C library if it has the
/// start-up code of `-pg`, a debug probe if there are no arcs and no runtime, the PSP SDK by its
/// symbol and bins, or else a firmware's own runtime.
fn identify_standalone(gmon: &Gmon<'_>, is_gnu: bool, binary: &BinaryFacts) -> &'static Producer {
    let has_runtime = binary.has_monstartup || !binary.image.has_symbol_table();
    if binary.has_pg_startup {
        return if is_gnu { &GLIBC } else { &BSD };
    }
    if is_gnu && gmon.arcs.is_empty() && !has_runtime {
        return &PROBE;
    }
    if !is_gnu && binary.has_ftext && has_psp_shape(gmon) {
        return &PSP_SDK;
    }
    &FIRMWARE
}

/// Guesses the producer for a PE binary: Cygwin's profiler if there are no arcs and the histogram
/// covers exactly `.text`, or else Cygwin's or MinGW's `-pg`, by which of the two built the binary.
fn identify_windows(gmon: &Gmon<'_>, binary: &BinaryFacts) -> &'static Producer {
    const SECTION_ALIGNMENT: u64 = 4096;
    let text_bytes = binary
        .image
        .code
        .first()
        .map(|text| text.end.0 - text.start.0);
    let covers_text = |histogram: &Histogram<'_>| {
        Some(histogram.span()) == text_bytes && histogram.low.0.is_multiple_of(SECTION_ALIGNMENT)
    };
    if gmon.arcs.is_empty() && gmon.histograms.first().is_some_and(covers_text) {
        &CYGWIN_PROFILER
    } else if binary.is_cygwin {
        &CYGWIN
    } else {
        &MINGW
    }
}

/// Whether there are histograms, and all of them pass `test`.
fn all_histograms(gmon: &Gmon<'_>, test: impl Fn(&Histogram<'_>) -> bool) -> bool {
    !gmon.histograms.is_empty() && gmon.histograms.iter().all(test)
}

/// Whether all bins are two bytes wide. The runtimes of `-pg` all have bins of four bytes or more.
pub(super) fn has_two_byte_bins(gmon: &Gmon<'_>) -> bool {
    all_histograms(gmon, |histogram| {
        histogram.bins() as u64 == histogram.span() / 2
    })
}

/// Whether the file has no arcs, 32-bit addresses, and as many bins as OpenOCD would give it.
fn has_openocd_shape(gmon: &Gmon<'_>) -> bool {
    let has_its_bins = |histogram: &Histogram<'_>| {
        histogram.bins() as u64 == (histogram.span() / 2).min(OPENOCD_MOST_BINS)
    };
    gmon.word.width == Width::Bits32 && gmon.arcs.is_empty() && all_histograms(gmon, has_its_bins)
}

/// Whether the file could be the PSP SDK's, which is 32-bit and little-endian, and has four bytes
/// of count for each four bytes of code.
fn has_psp_shape(gmon: &Gmon<'_>) -> bool {
    (gmon.word.width, gmon.word.endian) == (Width::Bits32, Endian::Little)
        && all_histograms(gmon, |histogram| {
            histogram.bins() as u64 == 2 * histogram.span().div_ceil(4)
        })
}

/// Whether the file could be stackprof's, which has a bin for each byte or counts something other
/// than seconds, and has at least one sample for each count of an arc. A file with no arcs must
/// have a bin for each byte.
fn has_stackprof_shape(gmon: &Gmon<'_>) -> bool {
    let has_byte_bins = all_histograms(gmon, |histogram| histogram.has_byte_bins());
    let counts_events = all_histograms(gmon, |histogram| histogram.unit() != "seconds");
    if gmon.arcs.is_empty() {
        return has_byte_bins;
    }
    (has_byte_bins || counts_events) && gmon.calls() <= gmon.samples()
}
