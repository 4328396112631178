//! The descriptor of each format: how it is recognized, imported and rewritten.
//!
//! This is the first module that may use both the importers and the rewriters, so the choice among
//! them is made here.

use super::job::Job;
use super::{dump, gmon};
use crate::diagnostic::NOT_UTF8;
use crate::files::{Input, text};
use crate::format::detect::{self, Format, Signature};
use crate::format::gmon::Dialect;
use crate::format::{foreign, log, perf_script};
use crate::locate::Locator;
use crate::profile::Profile;
use crate::rewrite::{self, Rewritten};
use crate::{Error, ErrorKind, Hint, Result};

/// Reads one file into one profile, or into a series of them.
type Importer = fn(Job<'_>) -> Result<Vec<Profile>>;

/// How files of a format are written again with static addresses.
#[derive(Clone, Copy)]
enum Rewriter {
    None,
    /// One file becomes one file of the same format.
    Single(for<'a> fn(&'a Input, &Locator) -> Result<Rewritten<'a>>),
    /// Any number of files are merged into one, perhaps of another dialect.
    Merging(for<'a> fn(&'a [Input], &Locator, Option<Dialect>) -> Result<Rewritten<'a>>),
}

/// Everything that is known about one format.
pub(super) struct Descriptor {
    /// Its name and its recognizer, which the modules that only read bytes need too.
    signature: &'static Signature,
    pub import: Importer,
    rewrite: Rewriter,
}

/// The formats that hold profiles.
static DESCRIPTORS: &[Descriptor] = &[
    Descriptor {
        signature: &detect::GMON,
        import: gmon::read,
        rewrite: Rewriter::Merging(rewrite::gmon::rewrite),
    },
    Descriptor {
        signature: &detect::GPERFTOOLS_HEAP,
        import: dump::heap::read_gperftools,
        rewrite: Rewriter::Single(rewrite::dump::gperftools_heap),
    },
    Descriptor {
        signature: &detect::GPERFTOOLS_CPU,
        import: dump::cpu::read,
        rewrite: Rewriter::Single(rewrite::dump::gperftools_cpu),
    },
    Descriptor {
        signature: &detect::JEMALLOC,
        import: dump::heap::read_jemalloc,
        rewrite: Rewriter::Single(rewrite::dump::jemalloc),
    },
    Descriptor {
        signature: &detect::DMPROF,
        import: dump::dmprof::read,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::DMALLOC,
        import: dump::dmalloc::read,
        rewrite: Rewriter::Single(rewrite::dump::dmalloc),
    },
    Descriptor {
        signature: &detect::MTRACE,
        import: dump::mtrace::read,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::HEAPTRACK,
        import: dump::heaptrack::read,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::MASSIF,
        import: dump::massif::read,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::PERF_SCRIPT,
        import: dump::sampled::read_perf_script,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::LEAK_SANITIZER,
        import: dump::leak_report::read_lsan,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::VALGRIND,
        import: dump::leak_report::read_valgrind,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::FOLDED,
        import: dump::sampled::read_folded,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::SYMBOLIZED,
        import: dump::symbolized::read,
        rewrite: Rewriter::None,
    },
    Descriptor {
        signature: &detect::PPROF,
        #[cfg(feature = "pprof")]
        import: dump::pprof::read,
        #[cfg(not(feature = "pprof"))]
        import: |_| {
            let cause = "this is a pprof profile, which this build cannot read";
            Err(Error::new(ErrorKind::Unsupported, cause))
        },
        rewrite: Rewriter::None,
    },
];

impl Descriptor {
    /// The descriptor of a file that was given as a profile, or an error that says what it is.
    pub(super) fn of_file(file: &Input) -> Result<&'static Self> {
        let format = Format::detect(file.bytes());
        let mut descriptors = DESCRIPTORS.iter();
        descriptors
            .find(|descriptor| Some(descriptor.signature.format) == format)
            .ok_or_else(|| not_a_profile(file, format))
    }
}

/// The error for a file that holds no profile. `format` is what it was recognized as.
pub(super) fn not_a_profile(file: &Input, format: Option<Format>) -> Error {
    /// The shortest header of a gmon.out and its first record take more bytes than this.
    const SHORTEST_PROFILE: usize = 24;
    let (path, length) = (file.path().to_owned(), file.bytes().len());
    let (cause, hint) = if format == Some(Format::Core) {
        ("this is a core file".into(), Some(Hint::ScanCore(path)))
    } else if format == Some(Format::Binary) {
        let cause = "this is a binary, not a profile";
        (cause.into(), Some(Hint::ListSymbols(path)))
    } else if let Some(explanation) = foreign::explanation(file.bytes()) {
        (explanation.into(), None)
    } else if length == 0 {
        let cause = "the file is empty; did the program that wrote it exit normally?";
        (cause.into(), None)
    } else if log::has_frames(file.bytes()) {
        let cause = "this is a log with stacks, but with no leak report to add up";
        (cause.into(), Some(Hint::NameLogFrames))
    } else if perf_script::lacks_fields(file.bytes()) {
        (perf_script::FIELDS_TO_KEEP.into(), None)
    } else if length < SHORTEST_PROFILE {
        let cause = format!("the file ends at byte {length}: it is truncated, or not a profile");
        (cause, None)
    } else {
        let mut cause =
            "this is not a gmon.out, a heap dump or a profile in any known format".to_owned();
        if !text::is_text(file.bytes()) {
            cause += &format!("; if it is meant to be text, {}", NOT_UTF8);
        }
        (cause, None)
    };
    Error::new(ErrorKind::Unsupported, cause)
        .with_hint(hint)
        .in_file(file.path())
}

impl<'a> Rewritten<'a> {
    /// Puts the names of its addresses before a heap dump or a CPU profile of gperftools or
    /// jemalloc. This crate, jeprof and gperftools' pprof read the result without the binaries.
    pub fn with_names(dump: &'a Input, locator: &Locator) -> Result<Self> {
        let dumps = std::slice::from_ref(dump);
        locator.check(dumps)?;
        let format = Descriptor::of_file(dump)?.signature.format;
        Ok(rewrite::dump::with_names(dump, format, locator)?.made_from(dumps, locator))
    }

    /// Rewrites a heap dump, or one or more gmon.out files into one. `dialect` converts the latter.
    pub fn new(profiles: &'a [Input], locator: &Locator, dialect: Option<Dialect>) -> Result<Self> {
        locator.check(profiles)?;
        let stands_alone = profiles.len() == 1 && dialect.is_none();
        let mut merge = None;
        for file in profiles {
            let descriptor = Descriptor::of_file(file)?;
            let obstacle = match descriptor.rewrite {
                Rewriter::Merging(rewrite) => {
                    merge = Some(rewrite);
                    continue;
                }
                Rewriter::Single(rewrite) if stands_alone => {
                    return Ok(rewrite(file, locator)?.made_from(profiles, locator));
                }
                Rewriter::None if stands_alone => "which is not rewritten",
                Rewriter::Single(_) | Rewriter::None => {
                    "and a rewrite merges and converts only gmon.out files"
                }
            };
            let cause = format!("this is {}, {obstacle}", descriptor.signature.format);
            let error = Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::MakeReport);
            return Err(error.in_file(file.path()));
        }
        let merge = merge.ok_or_else(|| Error::usage("there is no profile to rewrite"))?;
        Ok(merge(profiles, locator, dialect)?.made_from(profiles, locator))
    }
}
