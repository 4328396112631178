/* Wraps the functions by which a C runtime gives its caller a block, takes one back, or ends the
 * process. A runtime that is linked into a module is that module's code, and calls HeapAlloc. */
#include "windows_layer.h"

#ifdef _WIN32

/* None of the functions has more arguments, and each leaves them to its caller to pop. */
typedef void *runtime_function(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

static void *pass(const struct binding *binding, const struct call *call) {
    const uintptr_t *arguments = call->arguments;
    return ((runtime_function *)binding->original)(arguments[0], arguments[1], arguments[2],
                                                   arguments[3], arguments[4]);
}

/* The size that `call` asks for. One that overflows is refused by the runtime, and is not zero. */
static size_t size_of(const struct function *function, const struct call *call) {
    size_t count = function->count != 0 ? call->arguments[function->count - 1] : 1;
    size_t size = 0;
    return __builtin_mul_overflow(call->arguments[function->size - 1], count, &size) ? SIZE_MAX
                                                                                     : size;
}

static uintptr_t allocate(const struct binding *binding, struct call *call) {
    void *block = pass(binding, call);
    size_t size = size_of(binding->function, call);
    struct registers caller = caller_of(call);
    hook_clear(block, size);
    hook_allocated(block, size, &caller);
    return (uintptr_t)block;
}

/* A size of zero frees the block. */
static uintptr_t resize(const struct binding *binding, struct call *call) {
    void *old_block = (void *)call->arguments[0];
    struct block old = hook_resizing(old_block);
    void *block = pass(binding, call);
    size_t size = size_of(binding->function, call);
    struct registers caller = caller_of(call);
    if (!old_block) {
        hook_clear(block, size);
    }
    hook_resized(old_block, old, !block && size != 0, block, size, &caller);
    return (uintptr_t)block;
}

static uintptr_t release(const struct binding *binding, struct call *call) {
    hook_freeing((void *)call->arguments[0]);
    return (uintptr_t)pass(binding, call);
}

/* Notes a block whose size the runtime has chosen. */
static void note_text(const struct binding *binding, const struct call *call, void *text) {
    if (text) {
        struct registers caller = caller_of(call);
        hook_allocated(text, binding->measure(text), &caller);
    }
}

/* The function returns a new block, unless it has been given a buffer. */
static uintptr_t return_text(const struct binding *binding, struct call *call) {
    uint8_t position = binding->function->buffer;
    uintptr_t buffer = position != 0 ? call->arguments[position - 1] : 0;
    void *text = pass(binding, call);
    note_text(binding, call, buffer == 0 ? text : NULL);
    return (uintptr_t)text;
}

/* The function returns an error number, and a new block through its first argument. */
static uintptr_t store_text(const struct binding *binding, struct call *call) {
    uintptr_t error = (uintptr_t)pass(binding, call);
    note_text(binding, call, (int)error == 0 ? *(void **)call->arguments[0] : NULL);
    return error;
}

static uintptr_t exit_program(const struct binding *binding, struct call *call) {
    windows_exiting(binding, call);
    return (uintptr_t)pass(binding, call);
}

static const struct function functions[] = {
    {"malloc", allocate, .size = 1},
    {"_malloc_base", allocate, .size = 1},
    {"_malloc_dbg", allocate, .size = 1},
    {"_aligned_malloc", allocate, .size = 1},
    {"_aligned_offset_malloc", allocate, .size = 1},
    {"calloc", allocate, .size = 2, .count = 1},
    {"_calloc_base", allocate, .size = 2, .count = 1},
    {"_calloc_dbg", allocate, .size = 2, .count = 1},
    {"realloc", resize, .size = 2},
    {"_realloc_base", resize, .size = 2},
    {"_realloc_dbg", resize, .size = 2},
    {"_expand", resize, .size = 2},
    {"_aligned_realloc", resize, .size = 2},
    {"_aligned_offset_realloc", resize, .size = 2},
    {"_recalloc", resize, .size = 3, .count = 2},
    {"_aligned_recalloc", resize, .size = 3, .count = 2},
    {"_aligned_offset_recalloc", resize, .size = 3, .count = 2},
    {"free", .wrapper = release},
    {"_free_base", .wrapper = release},
    {"_free_dbg", .wrapper = release},
    {"_aligned_free", .wrapper = release},
    {"_aligned_free_dbg", .wrapper = release},
    {"_strdup", .wrapper = return_text},
    {"_wcsdup", .wrapper = return_text},
    {"_mbsdup", .wrapper = return_text},
    {"_tempnam", .wrapper = return_text},
    {"_wtempnam", .wrapper = return_text},
    {"_fullpath", return_text, .buffer = 1},
    {"_wfullpath", return_text, .buffer = 1},
    {"_getcwd", return_text, .buffer = 1},
    {"_wgetcwd", return_text, .buffer = 1},
    {"_getdcwd", return_text, .buffer = 2},
    {"_wgetdcwd", return_text, .buffer = 2},
    {"_dupenv_s", .wrapper = store_text},
    {"_wdupenv_s", .wrapper = store_text},
    {"exit", .wrapper = exit_program},
    {"_exit", .wrapper = exit_program},
    {"quick_exit", .wrapper = exit_program},
/* These are `new`, `new[]`, `delete` and `delete[]`. */
#ifdef _WIN64
    {"??2@YAPEAX_K@Z", allocate, .size = 1},
    {"??_U@YAPEAX_K@Z", allocate, .size = 1},
    {"??3@YAXPEAX@Z", .wrapper = release},
    {"??_V@YAXPEAX@Z", .wrapper = release},
#else
    {"??2@YAPAXI@Z", allocate, .size = 1},
    {"??_U@YAPAXI@Z", allocate, .size = 1},
    {"??3@YAXPAX@Z", .wrapper = release},
    {"??_V@YAXPAX@Z", .wrapper = release},
#endif
};

void runtimes_bind(const BYTE *runtime) {
    void *measure = imports_find_export(runtime, "_msize");
    for (size_t index = 0; measure && index < COUNT_OF(functions); index++) {
        void *original = imports_find_export(runtime, functions[index].name);
        entries_bind((struct binding){&functions[index], original, runtime, measure});
    }
}

#endif
