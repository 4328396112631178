//! One walker an allocator.
