//! Allocators whose heaps cannot be walked.

use super::variables::variables_of;
use super::walker::WalkInput;
use crate::address::RuntimeAddress;
use crate::process::{LoadedBinary, Process, Ranges, search_words, thread_stacks};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

struct UnsupportedAllocator {
    name: &'static str,
    /// How the names of its libraries start. A `$` stands for the end of the name.
    libraries: &'static [&'static str],
    /// Symbols that an executable defines if the allocator is linked into it.
    symbols: &'static [&'static str],
    /// A string that shows the allocator in an executable that has lost its symbols.
    telltale_text: Option<&'static str>,
    /// A symbol of programs that have a private copy of the allocator, and still use `malloc`.
    unless_defined: &'static [&'static str],
    /// Whether it is the C library's, and so is there whichever allocator the program uses.
    is_always_linked: bool,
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
        is_always_linked: false,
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
        is_always_linked: false,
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
        is_always_linked: false,
        advice: "run the program with the plain libtcmalloc to scan it",
        hint: None,
    },
    UnsupportedAllocator {
        name: "mimalloc",
        libraries: &["libmimalloc"],
        symbols: &["mi_malloc"],
        telltale_text: None,
        unless_defined: &["Py_Initialize"],
        is_always_linked: false,
        advice: USE_GLIBC,
        hint: None,
    },
    UnsupportedAllocator {
        name: "a sanitizer's allocator",
        libraries: &["libasan.", "liblsan.", "libtsan.", "libclang_rt."],
        symbols: &["__asan_init", "__lsan_init", "__tsan_init", "__msan_init"],
        telltale_text: None,
        unless_defined: &[],
        is_always_linked: false,
        advice: "use its own leak check, or build without -fsanitize",
        hint: None,
    },
    UnsupportedAllocator {
        name: "musl's malloc",
        libraries: &["ld-musl-", "libc.musl-", "libc.so$"],
        symbols: &["__init_libc", "__malloc_context"],
        telltale_text: Some("No error information\0"),
        unless_defined: &[],
        is_always_linked: true,
        advice: USE_GLIBC,
        hint: None,
    },
];

/// Fails, with advice, if the process uses an allocator of the `UNSUPPORTED` table whose name is not
/// among those that were `walked`. glibc's heap may be there too, but
/// says little about such a process. One that is only linked is no obstacle if there is another heap.
pub(super) fn refuse_if_used(input: &WalkInput<'_>, walked: &[&str]) -> Result<()> {
    let process = input.process;
    let executable = process
        .entry_point
        .and_then(|entry| input.modules.binary_at(RuntimeAddress(entry)));
    for allocator in &UNSUPPORTED {
        if walked.contains(&allocator.name) || (allocator.is_always_linked && !walked.is_empty()) {
            continue;
        }
        let is_used = match allocator.library_in(process) {
            Some(library) => walked.is_empty() || is_bound_to(process, library),
            None => {
                executable.is_some_and(|binary| allocator.is_linked_into(binary))
                    && (walked.is_empty() || executable_has_other_heap(input))
            }
        };
        if is_used {
            let (name, advice) = (allocator.name, allocator.advice);
            let cause = format!("the process uses {name}, whose heap cannot be walked; {advice}");
            return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(allocator.hint.clone()));
        }
    }
    Ok(())
}

/// Whether another binary has the address of code in `library`, as it has once the loader has bound
/// one of its calls to that.
fn is_bound_to(process: &Process, library: &str) -> bool {
    let (memory, files) = (&process.memory, &process.files);
    let others = memory.segments_where(|segment| {
        !segment.executable
            && files.is_in_binary(segment.start)
            && files.path_at(segment.start) != Some(library)
    });
    // An older gdb lists none of the code that it leaves out, so then the bindings cannot be seen.
    let mut mappings = files.mappings().iter();
    if !mappings.any(|mapping| mapping.path == library && mapping.may_hold_code()) {
        return true;
    }
    let bindings = search_words(memory, &others, |_, word| {
        files
            .mapping_at(word)
            .filter(|mapping| mapping.path == library && mapping.may_hold_code())
    });
    !bindings.is_empty()
}

/// Whether a variable of the executable points into memory that is no known heap, no stack and no
/// binary's, as one does once an allocator that is linked in has handed out a block.
fn executable_has_other_heap(input: &WalkInput<'_>) -> bool {
    let process = input.process;
    let stacks = thread_stacks(process, &Ranges::default());
    let unknown = (process.anonymous_writable_memory())
        .without(&input.claimed)
        .without(&stacks.into_iter().map(|stack| stack.range).collect());
    let executable = process.executable();
    // Without the executable's header, it is not known where its variables end and a heap begins.
    if executable
        .and_then(|mapping| process.files.end_of_binary(mapping))
        .is_none()
    {
        return true;
    }
    let variables = variables_of(process, executable.map(|mapping| &*mapping.path));
    let unknown = unknown.without(&variables);
    let is_thread = |word| {
        process
            .threads
            .iter()
            .any(|it| it.thread_pointer == Some(word))
    };
    let pointers = search_words(&process.memory, &variables, |_, word| {
        (unknown.contains(word) && !is_thread(word)).then_some(word)
    });
    !pointers.is_empty()
}

impl UnsupportedAllocator {
    /// The path of the library of this allocator that `process` has mapped, if any.
    fn library_in<'a>(&self, process: &'a Process) -> Option<&'a str> {
        let mut paths = process
            .files
            .mappings()
            .iter()
            .map(|mapping| &*mapping.path);
        paths.find(|path| {
            let name = file_name(path);
            self.libraries
                .iter()
                .any(|library| match library.strip_suffix('$') {
                    Some(whole) => name == whole,
                    None => name.starts_with(library),
                })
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
