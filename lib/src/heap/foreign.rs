//! Allocators whose heaps cannot be walked.

use crate::process::{Modules, Process};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

struct Foreign {
    name: &'static str,
    /// How the names of its libraries start.
    libraries: &'static [&'static str],
    /// What an executable defines if it is linked in.
    symbols: &'static [&'static str],
    /// Text of its own, which shows it in an executable that has lost its symbols.
    mark: Option<&'static str>,
    advice: &'static str,
    /// What to do with the files that `advice` leads to.
    hint: Option<Hint>,
}

const USE_GLIBC: &str = "run the program with glibc's malloc to scan it";

static FOREIGN: [Foreign; 5] = [
    Foreign {
        name: "jemalloc",
        libraries: &["libjemalloc"],
        symbols: &["mallctl", "je_mallctl", "_rjem_mallctl"],
        mark: Some("<jemalloc>: "),
        advice: "run it with MALLOC_CONF=prof:true,prof_final:true,prof_leak:true \
                 to get a jeprof.*.heap file",
        hint: Some(Hint::MakeReport),
    },
    Foreign {
        name: "tcmalloc",
        libraries: &["libtcmalloc"],
        symbols: &["tc_malloc", "TCMallocInternalMalloc"],
        mark: Some("TCMALLOC_RELEASE_RATE"),
        advice: "run it with HEAPPROFILE=/tmp/app (in libtcmalloc, not libtcmalloc_minimal) \
                 to get /tmp/app.*.heap",
        hint: Some(Hint::MakeReport),
    },
    Foreign {
        name: "mimalloc",
        libraries: &["libmimalloc"],
        symbols: &["mi_malloc"],
        mark: None,
        advice: USE_GLIBC,
        hint: None,
    },
    Foreign {
        name: "a sanitizer's allocator",
        libraries: &["libasan.", "liblsan.", "libtsan.", "libclang_rt."],
        symbols: &["__asan_init", "__lsan_init", "__tsan_init", "__msan_init"],
        mark: None,
        advice: "use its own leak check, or build without -fsanitize",
        hint: None,
    },
    Foreign {
        name: "musl's malloc",
        libraries: &["ld-musl-", "libc.musl-"],
        symbols: &[],
        mark: None,
        advice: USE_GLIBC,
        hint: None,
    },
];

/// Refuses a process that has one. glibc's heap may be there too, but says little about it.
pub(super) fn refuse(process: &Process, modules: &Modules<'_>) -> Result<()> {
    let executable = process.entry.and_then(|entry| modules.at(entry));
    // Python has a private copy of mimalloc, and still gets its memory from `malloc`.
    let is_python =
        executable.is_some_and(|module| module.address_of(&["Py_Initialize"]).is_some());
    let is_linked_in = |foreign: &Foreign| {
        executable.is_some_and(|module| match module.stripped_bytes().zip(foreign.mark) {
            Some((bytes, mark)) => memchr::memmem::find(bytes, mark.as_bytes()).is_some(),
            None => module.address_of(foreign.symbols).is_some(),
        })
    };
    let is_present = |foreign: &&Foreign| {
        let is_its_library = |path: &str| {
            foreign
                .libraries
                .iter()
                .any(|name| file_name(path).starts_with(name))
        };
        process.files.iter().any(|file| is_its_library(&file.path))
            || is_linked_in(foreign) && !(is_python && foreign.name == "mimalloc")
    };
    match FOREIGN.iter().find(is_present) {
        Some(Foreign {
            name, advice, hint, ..
        }) => {
            let cause = format!("the process uses {name}, whose heap cannot be walked; {advice}");
            Err(Error::new(ErrorKind::Unsupported, cause).with_hint(hint.clone()))
        }
        None => Ok(()),
    }
}
