/* The hook that -pg code calls on AArch64. There it is an ordinary call, around which the compiler
 * keeps the arguments, so it needs no assembly of its own. */
#include "counter.h"

#ifdef __aarch64__

extern INTERNAL __thread struct thread this_thread __attribute__((tls_model("initial-exec")));

extern INTERNAL uintptr_t table_mask[];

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
    if (is_off) {
        return;
    }
    const struct frame_record *own = __builtin_frame_address(0);
    uintptr_t from = without_signature(own->caller->return_address);
    uintptr_t to = without_signature(own->return_address);
    struct table *table = table_mask[0] ? this_thread.table : NULL;
    struct slot *slot = table ? tables_find(table, from, to) : NULL;
    if (slot && slot->to != 0) {
        /* A signal handler may make the same call between a plain load and store. */
        __atomic_fetch_add(&slot->count, 1, __ATOMIC_RELAXED);
    } else {
        tables_add_call(from, to, &this_thread);
    }
}

#endif
