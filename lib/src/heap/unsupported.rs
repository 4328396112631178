//! Allocators whose heaps cannot be walked.

use crate::address::RuntimeAddress;
use crate::process::{LoadedBinary, Modules, Process};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

struct UnsupportedAllocator {
    name: &'static str,
    /// How the names of its libraries start.
    libraries: &'static [&'static str],
    /// Symbols that an executable defines if the allocator is linked into it.
    symbols: &'static [&'static str],
    /// A string that shows the allocator in an executable that has lost its symbols.
    telltale_text: Option<&'static str>,
    /// A symbol of programs that have a private copy of the allocator, and still use `malloc`.
    unless_defined: &'static [&'static str],
    advice: &'static str,
    /// What to do with the files that `advice` leads to.
    hint: Option<Hint>,
}

const USE_GLIBC: &str = "run the program with glibc's malloc to scan it";

static UNSUPPORTED: [UnsupportedAllocator; 6] = [
    UnsupportedAllocator {
        name: "jemalloc",
        libraries: &["libjemalloc"],
        symbols: &["mallctl", "je_mallctl", "_rjem_mallctl"],
        telltale_text: Some("<jemalloc>: "),
        unless_defined: &[],
        advice: "it is not laid out as in jemalloc 5.0 to 5.3, or its records are not in the core; \
                 run it with MALLOC_CONF=prof:true,prof_final:true,prof_leak:true \
                 to get a jeprof.*.heap file",
        hint: Some(Hint::MakeReport),
    },
    UnsupportedAllocator {
        name: "tcmalloc",
        libraries: &["libtcmalloc"],
        symbols: &["tc_malloc", "TCMallocInternalMalloc"],
        telltale_text: Some("TCMALLOC_RELEASE_RATE"),
        unless_defined: &[],
        advice: "it is not laid out as in gperftools 2.6 to 2.18, or its records are not in the core; \
                 run it with HEAPPROFILE=/tmp/app (in libtcmalloc, not libtcmalloc_minimal) \
                 to get /tmp/app.*.heap",
        hint: Some(Hint::MakeReport),
    },
    UnsupportedAllocator {
        name: "the debugging tcmalloc",
        libraries: &["libtcmalloc_debug", "libtcmalloc_minimal_debug"],
        symbols: &[],
        telltale_text: None,
        unless_defined: &[],
        advice: "run the program with the plain libtcmalloc to scan it",
        hint: None,
    },
    UnsupportedAllocator {
        name: "mimalloc",
        libraries: &["libmimalloc"],
        symbols: &["mi_malloc"],
        telltale_text: None,
        unless_defined: &["Py_Initialize"],
        advice: USE_GLIBC,
        hint: None,
    },
    UnsupportedAllocator {
        name: "a sanitizer's allocator",
        libraries: &["libasan.", "liblsan.", "libtsan.", "libclang_rt."],
        symbols: &["__asan_init", "__lsan_init", "__tsan_init", "__msan_init"],
        telltale_text: None,
        unless_defined: &[],
        advice: "use its own leak check, or build without -fsanitize",
        hint: None,
    },
    UnsupportedAllocator {
        name: "musl's malloc",
        libraries: &["ld-musl-", "libc.musl-"],
        symbols: &[],
        telltale_text: None,
        unless_defined: &[],
        advice: USE_GLIBC,
        hint: None,
    },
];

/// Fails, with advice, if the process has loaded or linked in an allocator of the `UNSUPPORTED`
/// table whose name is not among those that were `walked`. glibc's heap may be there too, but says
/// little about such a process.
pub(super) fn refuse_if_present(
    process: &Process,
    modules: &Modules<'_>,
    walked: &[&str],
) -> Result<()> {
    let executable = process
        .entry_point
        .and_then(|entry| modules.binary_at(RuntimeAddress(entry)));
    for allocator in &UNSUPPORTED {
        if walked.contains(&allocator.name) {
            continue;
        }
        if allocator.is_loaded_by(process)
            || executable.is_some_and(|binary| allocator.is_linked_into(binary))
        {
            let (name, advice) = (allocator.name, allocator.advice);
            let cause = format!("the process uses {name}, whose heap cannot be walked; {advice}");
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(allocator.hint.clone()));
        }
    }
    Ok(())
}

impl UnsupportedAllocator {
    /// Whether `process` has mapped a file whose name starts as those of this allocator's libraries
    /// do.
    fn is_loaded_by(&self, process: &Process) -> bool {
        process.files.mappings().iter().any(|mapping| {
            let name = file_name(&mapping.path);
            self.libraries
                .iter()
                .any(|library| name.starts_with(library))
        })
    }

    /// Whether this allocator is a part of `binary`, by its symbols or, if that is stripped, by its
    /// messages. A program that is known to keep a private copy, as Python does of mimalloc, does
    /// not count.
    fn is_linked_into(&self, binary: LoadedBinary<'_>) -> bool {
        if binary.address_of(self.unless_defined).is_some() {
            return false;
        }
        match (binary.bytes_if_stripped(), self.telltale_text) {
            (Some(bytes), Some(text)) => memchr::memmem::find(bytes, text.as_bytes()).is_some(),
            _ => binary.address_of(self.symbols).is_some(),
        }
    }
}
