//! The memory, threads and mappings of a core or a live process.
