//! The tools that record stacks, and what their users can change to get a better recording.

/// The tool that wrote a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tool {
    Dmalloc,
    DrMemory,
    GperftoolsCpu,
    /// gperftools' heap profiler, or Go's, which writes the same format.
    GperftoolsHeap,
    Heaptrack,
    Jemalloc,
    LeakSanitizer,
    Massif,
    Mtrace,
    Perf,
    /// Whatever wrote a file in pprof's format.
    Pprof,
    Valgrind,
}

impl Tool {
    /// What makes it sample more blocks.
    pub(super) fn to_sample_more(self) -> &'static str {
        match self {
            Self::GperftoolsHeap => {
                "lower TCMALLOC_SAMPLE_PARAMETER or, in Go, runtime.MemProfileRate"
            }
            Self::Jemalloc => "lower lg_prof_sample in MALLOC_CONF",
            _ => "have the profiler sample more often",
        }
    }

    /// Why some of its samples have no frame, and what would give them some.
    pub(super) fn why_no_frames(self) -> &'static str {
        match self {
            Self::Dmalloc => {
                "dmalloc finds no caller for code that was built without dmalloc.h, \
                 unless it was configured to read return addresses; include that \
                 header last in each source file"
            }
            Self::DrMemory => "Dr. Memory found none; build with frame pointers",
            Self::GperftoolsCpu => "the profiler recorded no address for those samples",
            Self::GperftoolsHeap => {
                "the profiler's unwinder found none; build with -fno-omit-frame-pointer, or set \
                 TCMALLOC_STACKTRACE_METHOD to libgcc or libunwind"
            }
            Self::Heaptrack => "heaptrack's unwinder found none; build with -funwind-tables",
            Self::Jemalloc => {
                "the profiler's unwinder found none; build with -fno-omit-frame-pointer and \
                 -funwind-tables, or use a jemalloc that was configured with \
                 --enable-prof-libunwind"
            }
            Self::LeakSanitizer => {
                "the unwinder found none; build with -fno-omit-frame-pointer, or set \
                 LSAN_OPTIONS=fast_unwind_on_malloc=0"
            }
            Self::Massif => "massif recorded no stacks for it; run Valgrind with --detailed-freq=1",
            Self::Mtrace => "those lines of the log name no caller",
            Self::Perf => "perf printed none for those samples; record with -g",
            Self::Pprof => "the profiler recorded no location for those samples",
            Self::Valgrind => "Valgrind found none; raise its --num-callers",
        }
    }

    /// Why a file of its may have no stack at all.
    pub(super) fn why_empty(self) -> &'static str {
        match self {
            Self::Jemalloc => {
                "it is empty: either sampling was off (prof_active:false or \
                 prof_thread_active_init:false in MALLOC_CONF), no sampled block was live \
                 (lg_prof_sample says how often it samples), or the program's malloc is not \
                 jemalloc's"
            }
            Self::Heaptrack => {
                "it has no allocation: the program may be linked statically, have an allocator of \
                 its own, or leave its work to a child process"
            }
            Self::GperftoolsHeap => {
                "it is empty: either no block was recorded before the dump, or the program's \
                 malloc is not tcmalloc's"
            }
            Self::GperftoolsCpu => {
                "it has no samples: either the run was shorter than one period, or the process \
                 was waiting, or SIGPROF was blocked or handled by the program"
            }
            Self::Massif => "it has no snapshot",
            _ => "it is empty",
        }
    }

    /// What makes a leak checker list every leak.
    pub(super) fn to_list_all_leaks(self) -> &'static str {
        match self {
            Self::LeakSanitizer => "take max_leaks out of LSAN_OPTIONS, and keep the whole log",
            Self::DrMemory => {
                "Dr. Memory gives the size of only the first leak of each stack; keep its whole \
                 results.txt, and compare `inuse_objects`"
            }
            _ => "run Valgrind with --leak-check=full --show-leak-kinds=all",
        }
    }
}
