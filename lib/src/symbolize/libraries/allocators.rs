//! The functions and the libraries of allocators.

use super::starts_with_any;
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
