//! The functions through which programs allocate.

/// Their names, without the prefix that an allocator or a sanitizer may add.
pub(crate) const ALLOCATION_FUNCTIONS: [&str; 17] = [
    "malloc",
    "calloc",
    "realloc",
    "reallocarray",
    "reallocf",
    "memalign",
    "posix_memalign",
    "aligned_alloc",
    "valloc",
    "pvalloc",
    "mallocx",
    "rallocx",
    "xallocx",
    "smallocx",
    // jemalloc's `malloc` jumps here, and leaves no frame of its own.
    "malloc_default",
    "operator new",
    "operator new[]",
];
