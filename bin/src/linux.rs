//! How the process sets itself up on Linux.

use nix::sys::signal::{SIGXFSZ, SigSet};

/// To be called before any thread starts.
pub(crate) fn prepare() {
    // Past `ulimit -f`, a write should fail and be cleaned up, and not kill the process.
    let _ = SigSet::from(SIGXFSZ).thread_block();
    #[cfg(target_env = "gnu")]
    use_huge_pages();
}

/// Asks for huge pages for the first part of a heap that all threads share. With small ones, half the time of a large
/// report goes to page faults.
///
/// Allocators that do this themselves reserve a gigabyte, and so fail under `ulimit -v`.
#[cfg(target_env = "gnu")]
#[expect(unsafe_code)]
fn use_huge_pages() {
    use nix::libc::{
        M_ARENA_MAX, M_MMAP_THRESHOLD, M_TRIM_THRESHOLD, MADV_HUGEPAGE, madvise, mallopt,
    };

    const PART: usize = 30 << 20;
    const HUGE_PAGE: usize = 2 << 20;
    // SAFETY: these change only where malloc gets its memory, and when it gives it back.
    unsafe {
        mallopt(M_MMAP_THRESHOLD, (PART + HUGE_PAGE) as i32);
        mallopt(M_ARENA_MAX, 1);
        mallopt(M_TRIM_THRESHOLD, (4 * PART) as i32);
    }
    // Once they are freed, malloc hands these untouched pages out again.
    let mut parts = [Vec::<u8>::new(), Vec::new()];
    for part in &mut parts {
        if part.try_reserve_exact(PART).is_ok() {
            let skipped = part.as_ptr().align_offset(HUGE_PAGE);
            let start = part.as_mut_ptr().wrapping_add(skipped);
            // SAFETY: the range is inside `part`, and the advice changes none of its contents.
            unsafe { madvise(start.cast(), PART - HUGE_PAGE, MADV_HUGEPAGE) };
        }
    }
}
