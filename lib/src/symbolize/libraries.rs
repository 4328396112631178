//! Tells the code of allocators and of the C, C++ and Rust standard libraries from a user's own.

use crate::image::names::ALLOCATION_FUNCTIONS;
use crate::profile::names;

/// What the name of a function says about its part in an allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AllocatorRole {
    /// Programs call it, so whatever it calls is the allocator's too.
    Entry,
    /// Only an allocator has a function of this name.
    Internal,
    /// An allocator has a function of this name, but a program may have one too.
    PerhapsInternal,
}

/// The prefixes of jemalloc, of its Rust crate, of tcmalloc, of glibc, of FreeBSD's C library and of
/// the sanitizers.
const ENTRY_PREFIXES: [&str; 8] = [
    "",
    "je_",
    "_rjem_",
    "tc_",
    "__libc_",
    "__GI___libc_",
    "__",
    "__interceptor_",
];

/// What jemalloc's `operator new` jumps to in one version or another. Each is a template over a `bool`.
const JEMALLOC_NEWS: [&str; 4] = [
    "newImpl",
    "alignedNewImpl",
    "fallback_impl",
    "fallbackNewImpl",
];

/// Parts of the names of Rust's ways into its global allocator.
const RUST_ENTRIES: [&str; 7] = [
    "__rust_alloc",
    "__rust_realloc",
    "__rg_alloc",
    "__rg_realloc",
    "__rdl_alloc",
    "__rdl_realloc",
    "jemallocator::",
];

/// The starts of names inside jemalloc, tcmalloc and the sanitizers.
const INTERNALS: [&str; 17] = [
    "__sanitizer::",
    "je_",
    "_rjem_",
    "tc_new",
    "tc_malloc",
    "tcmalloc::",
    "TCMalloc",
    "MallocHook",
    "HeapProfileTable::",
    "DoSampledAllocation",
    "prof_backtrace",
    "prof_tctx_create",
    "prof_alloc_prep",
    "imalloc_body",
    "irallocx",
    "ixallocx",
    "do_rallocx",
];

/// The starts of the names of their functions, and of libumem's, that have no telling prefix.
const PLAIN_INTERNALS: [&str; 20] = [
    "prof_",
    "imalloc",
    "batch_alloc",
    "do_malloc",
    "do_calloc",
    "do_realloc",
    "do_memalign",
    "do_allocate_full",
    "malloc_fast_path",
    "memalign_fast_path",
    "memalign_pages",
    "slow_alloc",
    "NewHook",
    "RecordAlloc",
    "GetStackTrace",
    "getpcstack",
    "umem_",
    "_umem_",
    "vmem_",
    "_vmem_",
];

/// The part that the function with this demangled name has in an allocator, if it has one.
pub(crate) fn allocator_role(name: &str) -> Option<AllocatorRole> {
    if name.contains("::") || name.starts_with("__r") {
        let own_path = name.split(['<', '(']).find(|part| !part.is_empty());
        if own_path.is_some_and(|path| RUST_ENTRIES.iter().any(|entry| path.contains(entry))) {
            return Some(AllocatorRole::Entry);
        }
    }
    let takes_bool = name.contains("<false>") || name.contains("<true>");
    let short = names::short(name);
    let name = bare_name(&short);
    let is_jemalloc_new = JEMALLOC_NEWS.contains(&name);
    let is_entry = |prefix: &&str| {
        let unprefixed = name.strip_prefix(prefix);
        unprefixed.is_some_and(|rest| ALLOCATION_FUNCTIONS.contains(&rest))
    };
    if ENTRY_PREFIXES.iter().any(is_entry) || is_jemalloc_new && takes_bool {
        Some(AllocatorRole::Entry)
    } else if starts_with_any(name, &INTERNALS) || name.contains("_je_") {
        // A project that bundles jemalloc may put a prefix of its own before `je_`.
        Some(AllocatorRole::Internal)
    } else if is_jemalloc_new || starts_with_any(name, &PLAIN_INTERNALS) {
        Some(AllocatorRole::PerhapsInternal)
    } else {
        None
    }
}

/// Whether a function is one of the layers that CPython puts over `malloc`, such as
/// `PyObject_Malloc` or `_PyMem_DebugRawAlloc`.
pub(crate) fn is_python_allocator(name: &str) -> bool {
    const FAMILIES: [&str; 2] = ["PyMem_", "PyObject_"];
    const OPERATIONS: [&str; 4] = ["Malloc", "Calloc", "Realloc", "Alloc"];
    let name = name.trim_start_matches('_');
    let Some(rest) = FAMILIES.iter().find_map(|family| name.strip_prefix(family)) else {
        return false;
    };
    let operation = rest.trim_start_matches("Debug").trim_start_matches("Raw");
    OPERATIONS.contains(&bare_name(operation))
}

/// The name of a function without its parameters, if that suggests a program's own wrapper of
/// `malloc`, as `xmalloc`, `ngx_alloc` and `zmalloc_usable` do. It has only letters, digits,
/// underscores and colons, so it can be part of a pattern.
pub(crate) fn wrapper_name(name: &str) -> Option<String> {
    const PARTS: [&str; 4] = ["malloc", "calloc", "realloc", "strdup"];
    let qualified = names::qualified(name);
    let name = bare_name(&qualified);
    let own = name.rsplit("::").next()?.to_ascii_lowercase();
    let allocates = own.ends_with("alloc") && !own.ends_with("dealloc");
    let is_wrapper = allocates || PARTS.iter().any(|part| own.contains(part));
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b':');
    // A nameless frame is called after its module, which may be `libmalloc.so+0x10`.
    (is_wrapper && !qualified.contains('+') && name.bytes().all(is_plain)).then(|| name.to_owned())
}

/// A [short](names::short) name without a return type, an anonymous namespace or a clone's suffix.
fn bare_name(short: &str) -> &str {
    let name = if short.contains("operator") {
        short
    } else {
        short.rsplit(' ').next().unwrap_or(short)
    };
    let name = name.trim_start_matches("::");
    name.split('.').next().unwrap_or(name)
}

/// Whether the shared library with this file name is an allocator.
pub(crate) fn is_allocator_library(file_name: &str) -> bool {
    const STARTS: [&str; 7] = [
        "libjemalloc",
        "jemalloc.",
        "libtcmalloc",
        "libmimalloc",
        "libumem",
        "libdmalloc",
        "libc_malloc_debug",
    ];
    starts_with_any(file_name, &STARTS)
}

/// Whether the module with this file name is a standard library, the loader or an allocator.
pub(crate) fn is_standard_module(file_name: &str) -> bool {
    /// The names of such libraries, up to their version or extension.
    const STEMS: [&str; 22] = [
        "ld",
        "ld64",
        "libc",
        "libm",
        "libmvec",
        "libdl",
        "librt",
        "libpthread",
        "libthr",
        "libsys",
        "libresolv",
        "libgcc_s",
        "libstdc++",
        "libc++",
        "libc++abi",
        "libcxxrt",
        "libunwind",
        "libstd",
        "libprofiler",
        "msvcrt",
        "ucrtbase",
        "ntdll",
    ];
    let is_library = file_name.contains(".so") || file_name.ends_with(".dll");
    let Some(end) = file_name.find(['.', '-']) else {
        return file_name == "[vdso]";
    };
    let (stem, rest) = file_name.split_at(end);
    // `libc-2.17.so` is the C library, and `libc-client.so` is not.
    let is_version = rest.starts_with('.')
        || rest[1..].starts_with(|first: char| first.is_ascii_digit())
        || matches!(stem, "ld" | "libstd" | "libunwind");
    is_library && is_version && STEMS.contains(&stem)
        || file_name.starts_with("libnss_")
        || file_name.starts_with("libsystem_")
        || is_allocator_library(file_name)
}

/// Guesses from its folders or its bare name whether a source file belongs to a standard library, a sanitizer
/// or jemalloc.
pub(crate) fn is_standard_source(path: &str) -> bool {
    /// Folders of libstdc++, libc++, glibc, the sanitizers, Rust's library and the crates that it is
    /// built from.
    const FOLDERS: [&str; 20] = [
        "include/c++/",
        "/libstdc++-v3/",
        "/libcxx/include/",
        "/libcxx/src/",
        "/libgcc/",
        "/libsanitizer/",
        "/compiler-rt/",
        "/lib/gcc/",
        "/lib/clang/",
        "-gnu/bits/",
        "/usr/include/bits/",
        "/rustc/",
        "/rust/deps/",
        "library/core/src/",
        "library/alloc/src/",
        "library/std/src/",
        "library/stdarch/",
        "/hashbrown-",
        "jemallocator-",
        "/jemalloc/src/",
    ];
    let path = path.replace('\\', "/");
    FOLDERS.iter().any(|folder| path.contains(folder))
        || is_bare_libstdcxx_file(&path)
        || is_glibc_file(&path)
}

/// Whether `path` is only the name of a file, as Valgrind prints it, and one of those of libstdc++
/// through which programs allocate. Names that a program may well have are not listed.
fn is_bare_libstdcxx_file(path: &str) -> bool {
    const FILES: &str = "alloc_traits.h allocated_ptr.h basic_string.h basic_string.tcc deque.tcc \
        hashtable_policy.h new_allocator.h shared_ptr.h shared_ptr_base.h std_function.h stl_algo.h \
        stl_algobase.h stl_bvector.h stl_construct.h stl_deque.h stl_function.h stl_heap.h \
        stl_iterator.h stl_list.h stl_map.h stl_multimap.h stl_multiset.h stl_numeric.h stl_pair.h \
        stl_queue.h stl_set.h stl_stack.h stl_tempbuf.h stl_tree.h stl_uninitialized.h stl_vector.h \
        unique_ptr.h vector.tcc";
    is_among(FILES, path)
}

/// Whether `word` is one of `words`, which have blanks between them.
fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// Whether `path` is one of the files of glibc through which programs allocate: its name alone, as
/// Valgrind prints it, or with its folder, as the sanitizers do. Any file under `sysdeps/` counts too.
fn is_glibc_file(path: &str) -> bool {
    const FOLDERS: &str =
        "dirent dlfcn elf io libio locale misc nptl posix stdio-common stdlib string time wcsmbs";
    /// The names without their `.c`. A program's own `getline.c` would stand in for glibc's.
    const STEMS: &str = "allocatestack asprintf canonicalize dl-catch dl-deps dl-error-skeleton dl-init \
        dl-libc dl-load dl-object dl-open dl-tls dl-version dlerror dlopen fdopendir getaddrinfo \
        getcwd getdelim getline iofdopen iofgets iofopen iofopncook iofread iofwrite iogetdelim \
        iogetline iopopen ioputs loadlocale opendir pthread_create regcomp regex_internal regexec \
        rtld rtld-malloc scandir scandir-tail setenv setlocale strdup strndup tsearch tzfile tzset \
        vasprintf vfprintf-internal wcsdup";
    let path = path.trim_start_matches("./");
    // glibc builds each of its folders from inside it, and reaches the code for one system from there.
    if path.starts_with("sysdeps/") || path.contains("../sysdeps/") {
        return true;
    }
    let Some(path) = path.strip_suffix(".c") else {
        return false;
    };
    match path.split_once('/') {
        Some((folder, stem)) => is_among(FOLDERS, folder) && is_among(STEMS, stem),
        None => is_among(STEMS, path),
    }
}

/// Whether a function's name shows that it belongs to a standard library or an allocator.
///
/// `file` is its source file, if that is known. Names that a program could have as well count only
/// where there is none. A PLT stub counts as such a function.
pub(crate) fn is_standard_function(name: &str, symbol: Option<&str>, file: Option<&str>) -> bool {
    const CPP_SCOPES: [&str; 4] = ["std::", "__gnu_cxx::", "__cxxabiv1::", "__gnu_debug::"];
    /// Start-up code, and the functions of the C library that allocate, for when it is linked in.
    const C_FUNCTIONS: [&str; 22] = [
        "_start",
        "start_thread",
        "clone",
        "clone3",
        "call_init",
        "strdup",
        "strndup",
        "wcsdup",
        "asprintf",
        "vasprintf",
        "getline",
        "getdelim",
        "fopen",
        "fopen64",
        "fdopen",
        "opendir",
        "realpath",
        "qsort",
        "qsort_r",
        "setenv",
        "tsearch",
        "pthread_create",
    ];
    const C_STARTS: [&str; 8] = [
        "__interceptor_",
        "_GLOBAL__sub_I_eh_alloc",
        "__libc_",
        "__GI_",
        "_IO_",
        "_dl_",
        "__cxa_",
        "__gthread_",
    ];
    if matches!(
        allocator_role(name),
        Some(AllocatorRole::Entry | AllocatorRole::Internal)
    ) {
        return true;
    }
    let is_cpp = name.contains("::")
        && !name.starts_with('<')
        && starts_with_any(&names::qualified(name), &CPP_SCOPES);
    // A stub is on the way to a library, and its cost belongs to the line that called it.
    if is_cpp || starts_with_any(name, &C_STARTS) || name.ends_with("@plt") {
        return true;
    }
    if let Some(file) = file {
        return file.ends_with(".rs") && is_rust_standard(name);
    }
    // C reserves the names that start with two underscores for its library.
    let is_c = C_FUNCTIONS.contains(&name) || name.starts_with("__") && !name.contains("_MOD_");
    // A C++ program may have a namespace `core` of its own.
    let may_be_rust =
        symbol.is_none_or(|symbol| symbol.starts_with("_R") || symbol.contains("17h"));
    is_c || may_be_rust && !name.ends_with(')') && is_rust_standard(name)
}

/// Whether a function is where a runtime calls `main` or a thread's function. Every stack ends alike
/// from there on.
#[cfg_attr(not(feature = "leaks"), expect(dead_code))]
pub(crate) fn is_start_up_function(name: &str) -> bool {
    name == "start_thread"
        || name.starts_with("__libc_start_")
        || name.contains("::__rust_begin_short_backtrace")
}

/// Whether a Rust path is in the standard library. `<T as Trait>::f` is if both the type and the
/// trait are, since only then can no other crate have written it.
fn is_rust_standard(name: &str) -> bool {
    const CRATES: [&str; 5] = ["std::", "core::", "alloc::", "hashbrown::", "__rustc::"];
    let Some(implementation) = name.strip_prefix('<') else {
        return starts_with_any(name, &CRATES);
    };
    let (the_type, the_trait) = implementation
        .rsplit_once(" as ")
        .unwrap_or((implementation, "core::"));
    let the_type = the_type
        .trim_start_matches(['&', '[', '(', '*'])
        .trim_start_matches("mut ");
    let path = the_type.split(['<', '>']).next().unwrap_or(the_type);
    // A type with no path is a primitive or a parameter.
    (starts_with_any(path, &CRATES) || !path.contains("::")) && starts_with_any(the_trait, &CRATES)
}

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_allocators_ways_in_are_known_under_any_prefix() {
        for name in [
            "void* fallbackNewImpl<false>(unsigned long)",
            "void* fallback_impl<true>(unsigned long)",
            "operator new[](unsigned long, std::align_val_t)",
            "je_malloc_default",
            "calloc.part.0",
            "__rustc::__rust_alloc_zeroed",
            "<tikv_jemallocator::Jemalloc as core::alloc::global::GlobalAlloc>::alloc",
        ] {
            assert_eq!(allocator_role(name), Some(AllocatorRole::Entry), "{name}");
        }
        for name in [
            "duckdb_je_prof_backtrace",
            "tcmalloc::allocate_full_cpp_throw_oom(unsigned long)",
        ] {
            assert_eq!(
                allocator_role(name),
                Some(AllocatorRole::Internal),
                "{name}"
            );
        }
        for name in [
            "new",
            "zmalloc",
            "Pool::operator new(unsigned long)",
            "a::malloc(int)",
        ] {
            assert_eq!(allocator_role(name), None, "{name}");
        }
    }

    #[test]
    fn wrappers_of_malloc_are_known_by_their_names() {
        for (name, expected) in [
            ("ngx_alloc", Some("ngx_alloc")),
            ("ztrymalloc_usable.part.0", Some("ztrymalloc_usable")),
            ("void* pool::Alloc<int>(unsigned long)", Some("pool::Alloc")),
            ("load(std::vector<int, std::allocator<int> >)", None),
            ("allocate_buffers", None),
            ("libmymalloc.so+0x10", None),
        ] {
            assert_eq!(wrapper_name(name).as_deref(), expected, "{name}");
        }
    }

    #[test]
    fn names_that_only_look_standard_are_the_users() {
        for (name, symbol, is_standard) in [
            (
                "void std::vector<A>::_M_realloc_insert<A>(A&&)",
                "_ZNSt6vector",
                true,
            ),
            ("std::vector<int> load(int)", "_Z4loadi", false),
            ("core::Engine::start()", "_ZN4core6Engine5startEv", false),
            ("alloc::raw_vec::finish_grow", "_RNv", true),
            (
                "<alloc::vec::Vec<app::A> as core::clone::Clone>::clone",
                "_RNv",
                true,
            ),
            ("<app::A as core::clone::Clone>::clone", "_RNv", false),
            ("<alloc::string::String as app::Load>::load", "_RNv", false),
        ] {
            assert_eq!(
                is_standard_function(name, Some(symbol), None),
                is_standard,
                "{name}"
            );
        }
        for (module, is_standard) in [
            ("libc.so.6", true),
            ("libc-2.17.so", true),
            ("ld-linux-x86-64.so.2", true),
            ("libstdc++.so.6.0.30", true),
            ("libc-client.so", false),
            ("libcurl.so.4", false),
            ("ld.gold", false),
        ] {
            assert_eq!(is_standard_module(module), is_standard, "{module}");
        }
        for (file, is_standard) in [
            ("stl_vector.h", true),
            ("stl_loader.cpp", false),
            ("stl_loader.h", false),
            ("./csu/../sysdeps/nptl/libc_start_call_main.h", true),
            ("/home/me/app/sysdeps/linux.c", false),
        ] {
            assert_eq!(is_standard_source(file), is_standard, "{file}");
        }
    }
}
