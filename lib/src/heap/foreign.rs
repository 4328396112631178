//! Allocators whose heaps cannot be walked.

use crate::process::{Modules, Process};
use crate::text::file_name;
use crate::{Error, ErrorKind, Result};

struct Foreign {
    name: &'static str,
    /// How the names of its libraries start.
    libraries: &'static [&'static str],
    /// What an executable defines if it is linked in.
    symbols: &'static [&'static str],
    advice: &'static str,
}

const USE_GLIBC: &str = "run the program with glibc's malloc to scan it";

const FOREIGN: [Foreign; 5] = [
    Foreign {
        name: "jemalloc",
        libraries: &["libjemalloc"],
        symbols: &["mallctl", "je_mallctl", "_rjem_mallctl"],
        advice: "run it with MALLOC_CONF=prof:true,prof_final:true,prof_leak:true \
                 and read the jeprof.*.heap file with `gmonfix report`",
    },
    Foreign {
        name: "tcmalloc",
        libraries: &["libtcmalloc"],
        symbols: &["tc_malloc", "TCMallocInternalMalloc"],
        advice: "run it with HEAPPROFILE=/tmp/app (in libtcmalloc, not libtcmalloc_minimal) \
                 and read /tmp/app.*.heap with `gmonfix report`",
    },
    Foreign {
        name: "mimalloc",
        libraries: &["libmimalloc"],
        // Python has a private copy that it rarely uses, so `mi_malloc` alone shows nothing.
        symbols: &["mi_malloc_usable_size"],
        advice: USE_GLIBC,
    },
    Foreign {
        name: "a sanitizer's allocator",
        libraries: &["libasan.", "liblsan.", "libtsan.", "libclang_rt."],
        symbols: &["__asan_init", "__lsan_init", "__tsan_init", "__msan_init"],
        advice: "use its own leak check, or build without -fsanitize",
    },
    Foreign {
        name: "musl's malloc",
        libraries: &["ld-musl-", "libc.musl-"],
        symbols: &[],
        advice: USE_GLIBC,
    },
];

/// Refuses a process that has one. glibc's heap may be there too, but says little about it.
pub(super) fn refuse(process: &Process, modules: &Modules<'_>) -> Result<()> {
    let executable = process.entry.and_then(|entry| modules.at(entry));
    let is_present = |foreign: &&Foreign| {
        let is_its_library = |path: &str| {
            foreign
                .libraries
                .iter()
                .any(|name| file_name(path).starts_with(name))
        };
        process.files.iter().any(|file| is_its_library(&file.path))
            || executable.is_some_and(|module| module.address_of(foreign.symbols).is_some())
    };
    match FOREIGN.iter().find(is_present) {
        Some(Foreign { name, advice, .. }) => {
            let cause = format!("the process uses {name}, whose heap cannot be walked; {advice}");
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
        None => Ok(()),
    }
}
