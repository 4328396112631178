//! `leaks` and `allocator`.
