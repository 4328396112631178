/* The gmonfix heap hook notes the size and the stack of each block that a program allocates.
 *
 * A layer for each system catches the calls of the allocator, passes them on, and tells hook.c.
 * The other files are the same on every system, and call no library.
 *
 *     stacks.c    walks the stack by simple rules, and gives each distinct stack a number
 *     rules.c     keeps those rules, for each of which it asks gmonfix once
 *     blocks.c    has the size and the stack of each live block
 *     sums.c      adds up each stack's blocks in the shared memory, where they outlive a crash
 *     requests.c  asks gmonfix, and waits for the answer
 *     memory.c    has the hook's own memory, and its locks
 *
 * All that a leak scan needs is in the process's private memory. So a core has it, and so does the
 * child of a fork. A thread may be stopped or left behind at any instruction, so every change
 * leaves the tables readable. `heap/hook/tables.rs` reads them, and has their offsets.
 *
 * The hook handles no signal, starts no thread, opens no file and prints nothing.
 */
#ifndef GMONFIX_HEAP_H
#define GMONFIX_HEAP_H

#include "shared.h"

#define HOOK_MAGIC UINT64_C(0x316b6f6f68666d67)
#define MOST_AREAS 48
#define CACHE_LINE 64

/* ---- The private memory. Addresses that gmonfix reads have 64 bits on every target. */

#define POINTER(address) ((void *)(uintptr_t)(address))

/* One mapping of the hook's own. */
struct area {
    uint64_t start;
    uint64_t size;
    uint64_t used;
};

/* A stack: its innermost frame, and the number of the stack of that frame's caller. Each thread has
 * a tree of them, and no node has the number zero. */
struct node {
    /* The `name` of the frame's rule, or one of the two below. */
    uint64_t name;
    uint32_t caller;
    /* The callee that was used last, and the caller's callee that was used before this one. */
    uint32_t first_callee;
    uint32_t next;
    /* The offset of its `struct sums` in the shared memory, or zero. */
    uint32_t sums;
};

/* The names of the two roots of a tree, for stacks that are whole and for those that are not. */
#define NO_CALLERS 0U
#define UNKNOWN_CALLERS 1U

#define NODES_PER_PAGE 1024U
#define MOST_NODE_PAGES (sizeof(void *) == 4 ? 1U << 14 : 1U << 18)

/* One binary at one address. */
struct module {
    uint64_t next;
    uint64_t start;
    uint64_t size;
    uint64_t name;
    uint64_t text_size;
    char text[];
};

/* The addresses are divided into zones of 4 GiB, and those into regions of 64 KiB. */
#define REGION_BITS 16
#define REGIONS_PER_ZONE 65536U
#define ZONE_COUNT (sizeof(void *) == 4 ? 1U : 65536U)

/* A block that starts in a region. A slot that is empty has no `node`. */
struct entry {
    _Alignas(sizeof(uint64_t)) uint16_t offset;
    uint16_t size;
    uint32_t node;
};

/* The `size` of a block of at least so many bytes, of which a region can have only one. */
#define LARGE UINT16_MAX

struct region {
    /* The address of a hash table of entries, plus the binary logarithm of its capacity. */
    uint64_t table;
    uint64_t large_size;
    uint32_t lock;
    uint32_t used;
};

/* gmonfix finds this among the hook's variables, by its magic number. */
struct hook {
    uint64_t magic;
    /* The addresses of two arrays of addresses: of each zone's regions, and of each page of nodes.
     */
    uint64_t zones;
    uint64_t node_pages;
    /* The first of two lists. */
    uint64_t modules;
    uint64_t histories;
    uint64_t shared;
    uint64_t shared_size;
    /* gmonfix's number for this program. In the child of a fork it is zero until that allocates. */
    uint32_t program;
    /* It is zero until the hook has started, and again once gmonfix is gone or memory has run out.
     */
    uint32_t is_on;
    uint32_t node_page_count;
    /* The nodes before this one are of the processes that this one was forked from. */
    uint32_t first_own_node;
    /* The calls that were not noted because they interrupted the hook. */
    uint32_t missed_calls;
    /* The number of the program with which the last `exec` began. Node numbers are its own. */
    uint32_t first_program;
    uint32_t area_count;
    /* How many blocks with no note the child of a fork can have inherited, if the program has no
     * way past the hook: one for each thread that was left behind. */
    uint32_t threads_at_fork;
    /* Whether the program has a way to its allocator that the hook does not see. */
    uint64_t can_be_bypassed;
    struct area areas[MOST_AREAS];
};

extern INTERNAL struct hook hook;

/* The registers with which a function of the allocator will return. */
struct registers {
    uintptr_t address;
    uintptr_t stack_pointer;
    uintptr_t frame_pointer;
};

/* The registers of the caller of the function in which this is written. */
#define CALLER                                                                                     \
    (&(struct registers){(uintptr_t)__builtin_return_address(0), (uintptr_t)__builtin_dwarf_cfa(), \
                         *(uintptr_t *)__builtin_frame_address(0)})

#define MOST_FRAMES (sizeof(void *) == 4 ? 512U : 2048U)

struct frame {
    uintptr_t address;
    uintptr_t stack_pointer;
    /* It is zero unless the frame's rule needs it. */
    uintptr_t frame_pointer;
    /* Where the frame's return address is saved. */
    const uintptr_t *return_slot;
    /* The `name` of its rule. */
    uint64_t name;
    /* The number of the stack of this frame and all its callers. */
    uint32_t node;
};

/* Each thread has the rules and the stacks that it has used lately at hand. For each hash there is
 * one rule, and a set of stacks. */
#define RECENT_RULE_BITS 10
#define RECENT_SET_BITS 7
#define STACKS_PER_SET 4U
#define MOST_RECENT_CALLERS 64U

struct recent_rule {
    uintptr_t address;
    struct rule rule;
};

/* A frame that is `distance` bytes beyond the innermost has saved this return address. */
struct saved_address {
    uintptr_t distance;
    uintptr_t address;
};

/* A stack is the same again if its innermost frame is, and each return address is in its slot. */
struct recent_stack {
    uintptr_t address;
    uintptr_t stack_pointer;
    /* It has room for MOST_RECENT_CALLERS, from its first use on. */
    struct saved_address *callers;
    uint32_t caller_count;
    uint32_t node;
};

/* The part of a chunk of the shared memory that has not been used, as offsets. */
struct room {
    uint32_t next;
    uint32_t end;
};

/* The stacks that a thread has had. When it ends, a later thread takes them over. */
struct history {
    uint64_t next;
    /* Whether its thread is inside `realloc`, so that one block is in no table. */
    uint32_t is_resizing;
    uint32_t is_taken;
    uint32_t next_node;
    uint32_t roots[2];
    struct room links;
    struct room sums;
    /* The value of `rules_unloads` for which `last` and what is recent hold. */
    uint32_t unloads;
    /* The number of frames of the last stack that was walked. */
    size_t depth;
    struct recent_rule recent_rules[1U << RECENT_RULE_BITS];
    struct recent_stack recent_stacks[1U << RECENT_SET_BITS][STACKS_PER_SET];
    /* The last stack, outermost frame first, and the new frames of the next, innermost first. */
    struct frame last[MOST_FRAMES];
    struct frame fresh[MOST_FRAMES];
};

struct thread {
    struct history *history;
    /* What it has not yet added to the `live_bytes` of the totals. */
    intptr_t live_bytes;
    volatile bool is_in_hook;
};

/* What is noted of a block. It has no `node` if nothing is. */
struct block {
    size_t size;
    uint32_t node;
};

/* ---- hook.c, which is all that a system's layer calls. Each function keeps `errno` if those of
 * the system do, and does nothing while the hook is off. */

/* Starts noting, with the `shared` memory of which `size` bytes are mapped. */
INTERNAL void hook_start(struct shared *shared, size_t size);
/* Notes a block that the allocator has just returned, unless that is null. */
INTERNAL void hook_allocated(void *address, size_t size, const struct registers *caller);
/* Clears the start of a block whose contents are undefined, unless it is null. */
INTERNAL void hook_clear(void *address, size_t size);
/* Forgets a block that is about to be freed. Afterwards another thread may have its address. */
INTERNAL void hook_freeing(void *address);
/* These two go around a call of `realloc`. If that `has_failed`, the old block stays as it was. */
INTERNAL struct block hook_resizing(void *address);
INTERNAL void hook_resized(void *old_address, struct block old, bool has_failed, void *address,
                           size_t size, const struct registers *caller);
INTERNAL struct block hook_find(void *address);
/* Forgets the rules of the module that holds `address`, which is being unloaded. */
INTERNAL void hook_unloading(uintptr_t address);
INTERNAL void hook_thread_ending(struct thread *thread);
/* Makes the child of a fork a program of its own. It must have only one thread. */
INTERNAL void hook_forked(void);
/* Waits while gmonfix scans the process, if it wants to. */
INTERNAL void hook_ending(void);

/* ---- memory.c */

/* A lock is zero while it is free. Returns whether a fork had left it taken, in the middle of a
 * change. */
INTERNAL bool lock_take(uint32_t *lock);
INTERNAL void lock_release(uint32_t *lock);
INTERNAL void locks_forked(void);
/* `size` bytes of zeros at the start of a cache line. If there are none, the hook is turned off. */
INTERNAL void *memory_allocate(size_t size);
/* The same for a size of `1 << bits`, which can be given back. */
INTERNAL void *memory_borrow(unsigned bits);
INTERNAL void memory_return(void *memory, unsigned bits);
/* Maps so many bytes now, for a process that may soon be forbidden to. */
INTERNAL void memory_reserve(size_t size);

/* ---- requests.c */

/* Asks gmonfix, and returns the request with its answer, which must be given to `request_end`. If
 * gmonfix is gone, it turns the hook off and returns null. */
INTERNAL struct request *request_ask(enum question question,
                                     const uint64_t arguments[REQUEST_ARGUMENTS]);
INTERNAL void request_end(struct request *request);
/* Asks a question whose answer is one number, or zero if there is none. */
INTERNAL uint64_t request_number(enum question question, uint64_t first, uint64_t second);

/* ---- rules.c */

/* How many modules have been unloaded. */
extern INTERNAL uint32_t rules_unloads;

INTERNAL bool rules_start(void);
/* The rule for the frame that has these registers. Null if the hook has been turned off. */
INTERNAL const struct rule *rules_find(const struct registers *frame, bool is_interrupted);
INTERNAL void rules_retire(uintptr_t address);

/* ---- stacks.c */

static inline struct node *stacks_node(uint32_t number) {
    const uint64_t *pages = POINTER(hook.node_pages);
    return (struct node *)POINTER(pages[number / NODES_PER_PAGE]) + number % NODES_PER_PAGE;
}

INTERNAL bool stacks_start(void);
/* The number of the stack of `caller`, or zero if the hook has been turned off. */
INTERNAL uint32_t stacks_number(struct history *history, const struct registers *caller);

/* ---- blocks.c */

INTERNAL bool blocks_start(void);
/* Notes a block. Returns the one that was at its address, if that was freed unseen. */
INTERNAL struct block blocks_insert(uintptr_t address, struct block block);
INTERNAL struct block blocks_remove(uintptr_t address);
INTERNAL struct block blocks_find(uintptr_t address);

/* ---- sums.c */

/* Those of this program, or null if no sums are kept. */
extern INTERNAL struct totals *sums_totals;
/* How many threads have a history. */
extern INTERNAL uint32_t sums_threads;

INTERNAL void sums_add_node(struct history *history, uint32_t number);
INTERNAL void sums_add_block(struct thread *thread, struct block block);
INTERNAL void sums_remove_block(struct thread *thread, struct block block);
INTERNAL void sums_flush(struct thread *thread);
INTERNAL void sums_count_missed_call(void);

/* ---- What each system provides. None of it may allocate, or change `errno` or the last error. */

/* The calling thread's variables, which start as zeros, or null if it can have none. It also calls
 * `hook_forked` if this is the child of a fork, and that has not been done. */
INTERNAL struct thread *system_thread(void);
/* Arranges for `hook_thread_ending` when the calling thread ends. */
INTERNAL void system_watch_thread(struct thread *thread);
/* The end of the stack that `stack_pointer` is in, from which on nothing is read. For a rule that
 * `is_guess`, everything up to there must surely be readable, and zero says that this is unknown.
 */
INTERNAL uintptr_t system_stack_end(uintptr_t stack_pointer, bool is_guess);
/* `size` bytes of zeros at the start of a page, or null. */
INTERNAL void *system_map(size_t size);
INTERNAL uint32_t system_process_id(void);
/* Lets other threads run for a moment. */
INTERNAL void system_yield(void);
/* Wakes gmonfix, after the bell has been changed. */
INTERNAL void system_ring(struct shared *shared);
/* Waits a while for the state of the request with this `index` to be other than ASKED. Returns
 * whether gmonfix is still there. */
INTERNAL bool system_wait(struct shared *shared, uint32_t index);

#endif
