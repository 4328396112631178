/* Takes the place of C++'s `operator new` and `operator delete`.
 *
 * Those of the C++ library call `malloc` and `free`, so their calls are only passed on. Those of
 * jemalloc, tcmalloc and mimalloc do not, but mean the same. So here they become such calls.
 */
#include "linux.h"

#ifdef __linux__

#include <dlfcn.h>
#include <stdlib.h>

/* No operator has more arguments than these, and one that has fewer ignores the rest. */
typedef void *operator_new(size_t size, size_t second, size_t third);
typedef void operator_delete(void *block, size_t second, size_t third);

/* Each symbol, with whether its second argument is an alignment and whether it throws. */
#define NEW_OPERATORS(EACH)                                                                        \
    EACH(_Znwm, false, true)                                                                       \
    EACH(_Znam, false, true)                                                                       \
    EACH(_ZnwmRKSt9nothrow_t, false, false)                                                        \
    EACH(_ZnamRKSt9nothrow_t, false, false)                                                        \
    EACH(_ZnwmSt11align_val_t, true, true)                                                         \
    EACH(_ZnamSt11align_val_t, true, true)                                                         \
    EACH(_ZnwmSt11align_val_tRKSt9nothrow_t, true, false)                                          \
    EACH(_ZnamSt11align_val_tRKSt9nothrow_t, true, false)

#define DELETE_OPERATORS(EACH)                                                                     \
    EACH(_ZdlPv)                                                                                   \
    EACH(_ZdaPv)                                                                                   \
    EACH(_ZdlPvm)                                                                                  \
    EACH(_ZdaPvm)                                                                                  \
    EACH(_ZdlPvRKSt9nothrow_t)                                                                     \
    EACH(_ZdaPvRKSt9nothrow_t)                                                                     \
    EACH(_ZdlPvSt11align_val_t)                                                                    \
    EACH(_ZdaPvSt11align_val_t)                                                                    \
    EACH(_ZdlPvmSt11align_val_t)                                                                   \
    EACH(_ZdaPvmSt11align_val_t)                                                                   \
    EACH(_ZdlPvSt11align_val_tRKSt9nothrow_t)                                                      \
    EACH(_ZdaPvSt11align_val_tRKSt9nothrow_t)

/* The operator with this `symbol` to which calls are passed. Null if it is the allocator's, or if
 * the program has started without any. */
static void *find_operator(const char *symbol) {
    void *function = dlsym(RTLD_NEXT, symbol);
    Dl_info own = {0};
    Dl_info of_malloc = {0};
    if (!function || !dladdr(function, &own) || !dladdr((void *)allocator.malloc, &of_malloc)) {
        return NULL;
    }
    return own.dli_fbase != of_malloc.dli_fbase ? function : NULL;
}

/* The operator that calls the program's handler and throws, for when there is no memory. A plugin
 * may have brought the C++ library. */
static operator_new *find_failing_operator(const char *symbol) {
    static const char *const libraries[] = {"libstdc++.so.6", "libc++.so.1"};
    void *function = dlsym(RTLD_NEXT, symbol);
    for (size_t index = 0; !function && index < sizeof libraries / sizeof *libraries; index++) {
        void *library = dlopen(libraries[index], RTLD_LAZY | RTLD_NOLOAD);
        function = library ? dlsym(library, symbol) : NULL;
    }
    return function;
}

/* A block for `operator new`, or null. With no `alignment` it has that of `malloc`. */
static void *allocate(size_t size, size_t alignment, const struct registers *caller) {
    void *block = alignment != 0 ? allocator.memalign(alignment, size) : allocator.malloc(size);
    hook_clear(block, size);
    hook_allocated(block, size, caller);
    return block;
}

#define DEFINE_NEW(symbol, is_aligned, throws)                                                     \
    static operator_new *next##symbol;                                                             \
    EXPORTED void *symbol(size_t size, size_t second, size_t third) {                              \
        has_allocator();                                                                           \
        if (next##symbol) {                                                                        \
            return next##symbol(size, second, third);                                              \
        }                                                                                          \
        void *block = allocate(size, (is_aligned) ? second : 0, CALLER);                           \
        operator_new *failing = block ? NULL : find_failing_operator(#symbol);                     \
        if (!block && !failing && (throws)) {                                                      \
            abort();                                                                               \
        }                                                                                          \
        return failing ? failing(size, second, third) : block;                                     \
    }

#define DEFINE_DELETE(symbol)                                                                      \
    static operator_delete *next##symbol;                                                          \
    EXPORTED void symbol(void *block, size_t second, size_t third) {                               \
        if (next##symbol) {                                                                        \
            next##symbol(block, second, third);                                                    \
        } else {                                                                                   \
            free(block);                                                                           \
        }                                                                                          \
    }

NEW_OPERATORS(DEFINE_NEW)
DELETE_OPERATORS(DEFINE_DELETE)

#define FIND_DELETE(symbol) next##symbol = find_operator(#symbol);
#define FIND_NEW(symbol, is_aligned, throws) FIND_DELETE(symbol)

void linux_find_operators(void) {
    NEW_OPERATORS(FIND_NEW)
    DELETE_OPERATORS(FIND_DELETE)
}

#endif
