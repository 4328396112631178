/* The hook that -pg code calls on AArch64. There it is an ordinary call, around which the compiler
 * keeps the arguments, so it needs no assembly of its own. */
#include "linux.h"

#ifdef __aarch64__

struct frame_record {
    const struct frame_record *caller;
    uintptr_t return_address;
};

/* Removes the signature that -mbranch-protection puts into a saved return address. */
static uintptr_t without_signature(uintptr_t address) {
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link)); /* xpaclri, which older processors skip. */
    return link;
}

/* GCC passes the caller's address and older releases of Clang do not. Both have it in the frame
 * record of the function that is being entered. */
EXPORTED void _mcount(void) {
    const struct frame_record *own = __builtin_frame_address(0);
    uintptr_t from = without_signature(own->caller->return_address);
    uintptr_t to = without_signature(own->return_address);
    struct table *table = thread_table;
    struct slot *slot = table ? table_find(table, from, to) : NULL;
    if (slot && slot->to != 0) {
        /* A signal handler may make the same call between a plain load and store. */
        __atomic_fetch_add(&slot->count, 1, __ATOMIC_RELAXED);
    } else {
        counts_add_new_call(from, to, &thread_table);
    }
}

#endif
