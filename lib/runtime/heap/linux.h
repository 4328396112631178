/* What the files of the hook's layer for Linux share. */
#ifndef GMONFIX_HEAP_LINUX_H
#define GMONFIX_HEAP_LINUX_H

#include "heap.h"

#ifdef __linux__

/* The functions of the program's own allocator. */
struct allocator {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    void *(*memalign)(size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
    size_t (*malloc_usable_size)(void *);
};

extern INTERNAL struct allocator allocator;
/* Whether everything has been looked up, and the hook has been started if it can be. */
extern INTERNAL bool is_ready;

/* ---- linux.c */

/* Does what `is_ready` says, as far as it can yet. Returns whether `allocator` may be called. */
INTERNAL bool linux_prepare(void);
/* From now on the hook makes no system call, since a seccomp filter may punish any. */
INTERNAL void linux_enter_sandbox(void);
/* Whether this is the child of a `vfork`, which has the memory of its parent. */
INTERNAL bool linux_is_borrowing_memory(void);

static inline bool has_allocator(void) {
    return is_ready || linux_prepare();
}

/* ---- linux_new.c and linux_process.c. Each looks up the functions that its own pass calls to. */

INTERNAL void linux_find_operators(void);
INTERNAL void linux_find_process_functions(void);

#endif
#endif
