/* Takes the place of `malloc` and its family, and passes each call to the program's own. */
#include "linux.h"

#ifdef __linux__

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

/* Notes a block whose contents are undefined, and returns it. */
static void *noted(void *block, size_t size, const struct registers *caller) {
    hook_clear(block, size);
    hook_allocated(block, size, caller);
    return block;
}

EXPORTED void *malloc(size_t size) {
    return has_allocator() ? noted(allocator.malloc(size), size, CALLER) : NULL;
}

EXPORTED void *calloc(size_t count, size_t size) {
    void *block = has_allocator() ? allocator.calloc(count, size) : NULL;
    hook_allocated(block, count * size, CALLER);
    return block;
}

static void *resize(void *old, size_t size, const struct registers *caller) {
    if (!has_allocator()) {
        return NULL;
    }
    if (!old) {
        return noted(allocator.realloc(NULL, size), size, caller);
    }
    struct block before = hook_resizing(old);
    void *block = allocator.realloc(old, size);
    hook_resized(old, before, !block && size != 0, block, size, caller);
    return block;
}

EXPORTED void *realloc(void *old, size_t size) {
    return resize(old, size, CALLER);
}

EXPORTED void *reallocarray(void *old, size_t count, size_t size) {
    size_t product = 0;
    if (__builtin_mul_overflow(count, size, &product)) {
        errno = ENOMEM;
        return NULL;
    }
    return resize(old, product, CALLER);
}

EXPORTED void free(void *block) {
    if (has_allocator()) {
        hook_freeing(block);
        allocator.free(block);
    }
}

/* These take a size and an alignment too, which no allocator needs. */
EXPORTED void free_sized(void *block, size_t size) {
    (void)size;
    free(block);
}

EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size) {
    (void)alignment;
    free_sized(block, size);
}

EXPORTED void *memalign(size_t alignment, size_t size) {
    return has_allocator() ? noted(allocator.memalign(alignment, size), size, CALLER) : NULL;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size) {
    return has_allocator() ? noted(allocator.aligned_alloc(alignment, size), size, CALLER) : NULL;
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size) {
    int error = has_allocator() ? allocator.posix_memalign(block, alignment, size) : ENOMEM;
    if (error == 0) {
        noted(*block, size, CALLER);
    }
    return error;
}

EXPORTED void *valloc(size_t size) {
    return has_allocator() ? noted(allocator.valloc(size), size, CALLER) : NULL;
}

/* This one rounds the size up to whole pages, all of which the program may use. */
EXPORTED void *pvalloc(size_t size) {
    size_t page = (size_t)getpagesize();
    void *block = has_allocator() ? allocator.pvalloc(size) : NULL;
    return noted(block, (size + page - 1) / page * page, CALLER);
}

/* A scan reads only the bytes that were asked for, so the program must keep no pointer in others.
 */
EXPORTED size_t malloc_usable_size(void *block) {
    struct block known = hook_find(block);
    if (known.node != 0) {
        return known.size;
    }
    return has_allocator() ? allocator.malloc_usable_size(block) : 0;
}

#endif
