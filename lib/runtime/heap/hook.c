/* What happens when a program starts, allocates, frees, forks and ends. */
#include "heap.h"

struct hook hook = {.magic = HOOK_MAGIC};

/* NOLINTNEXTLINE(readability-magic-numbers) */
_Static_assert(offsetof(struct hook, program) == 56, "gmonfix knows this offset");

/* It is held while a program or a history is started. */
static uint32_t start_lock;

/* The calling thread, or null if the call is not to be noted. */
static struct thread *enter(void) {
    struct thread *thread = LOAD(hook.is_on) ? system_thread() : NULL;
    if (thread && thread->is_in_hook) {
        /* A signal handler has interrupted the hook, which may hold a lock. */
        STORE(hook.missed_calls, hook.missed_calls + 1);
        sums_count_missed_call();
        return NULL;
    }
    if (thread) {
        thread->is_in_hook = true;
        __atomic_signal_fence(__ATOMIC_SEQ_CST);
    }
    return thread;
}

static void leave(struct thread *thread) {
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    thread->is_in_hook = false;
}

static void start_program(void) {
    struct shared *shared = POINTER(hook.shared);
    STORE(hook.program, __atomic_add_fetch(&shared->programs_started, 1, __ATOMIC_RELAXED));
    uint64_t totals = request_number(ASK_START, (uintptr_t)&hook, hook.first_program);
    sums_totals = totals != 0 && totals < hook.shared_size ? POINTER(hook.shared + totals) : NULL;
}

void hook_start(struct shared *shared, size_t size) {
    hook.shared = (uintptr_t)shared;
    hook.shared_size = size;
    if (shared->magic == SHARED_MAGIC && blocks_start() && stacks_start() && rules_start()) {
        STORE(hook.is_on, true);
        start_program();
        hook.first_program = hook.program;
    }
}

/* Gives `thread` the history of one that has ended, or a new one. */
__attribute__((noinline)) static void take_history(struct thread *thread) {
    lock_take(&start_lock);
    if (hook.program == 0) {
        start_program();
    }
    struct history *history = POINTER(hook.histories);
    while (history && LOAD(history->is_taken)) {
        history = POINTER(history->next);
    }
    if (!history) {
        history = memory_allocate(sizeof *history);
        if (history) {
            history->next = hook.histories;
            STORE(hook.histories, (uintptr_t)history);
        }
    }
    if (history) {
        history->is_taken = true;
        history->depth = 0;
        __atomic_add_fetch(&sums_threads, 1, __ATOMIC_RELAXED);
    }
    lock_release(&start_lock);
    thread->history = history;
    system_watch_thread(thread);
}

static void add_block(struct thread *thread, void *address, size_t size,
                      const struct registers *caller) {
    if (!thread->history) {
        take_history(thread);
    }
    struct block block = {size, thread->history ? stacks_number(thread->history, caller) : 0};
    if (block.node != 0) {
        struct block freed_unseen = blocks_insert((uintptr_t)address, block);
        if (freed_unseen.node != 0) {
            sums_remove_block(thread, freed_unseen);
        }
        sums_add_block(thread, block);
    }
}

void hook_allocated(void *address, size_t size, const struct registers *caller) {
    struct thread *thread = address ? enter() : NULL;
    if (thread) {
        add_block(thread, address, size, caller);
        leave(thread);
    }
}

void hook_clear(void *address, size_t size) {
    if (address && LOAD(hook.is_on)) {
        size_t most = ((struct shared *)POINTER(hook.shared))->cleared_size;
        __builtin_memset(address, 0, size < most ? size : most);
    }
}

void hook_freeing(void *address) {
    struct thread *thread = address ? enter() : NULL;
    if (thread) {
        sums_remove_block(thread, blocks_remove((uintptr_t)address));
        leave(thread);
    }
}

struct block hook_resizing(void *address) {
    struct block block = {0};
    struct thread *thread = address ? enter() : NULL;
    if (thread) {
        if (!thread->history) {
            take_history(thread);
        }
        if (thread->history) {
            STORE(thread->history->is_resizing, true);
        }
        block = blocks_remove((uintptr_t)address);
        leave(thread);
    }
    return block;
}

void hook_resized(void *old_address, struct block old, bool has_failed, void *address, size_t size,
                  const struct registers *caller) {
    struct thread *thread = enter();
    if (!thread) {
        return;
    }
    if (!has_failed) {
        sums_remove_block(thread, old);
    } else if (old.node != 0) {
        blocks_insert((uintptr_t)old_address, old);
    }
    if (address) {
        add_block(thread, address, size, caller);
    }
    if (thread->history) {
        STORE(thread->history->is_resizing, false);
    }
    leave(thread);
}

struct block hook_find(void *address) {
    struct block block = {0};
    struct thread *thread = address ? enter() : NULL;
    if (thread) {
        block = blocks_find((uintptr_t)address);
        leave(thread);
    }
    return block;
}

void hook_unloading(uintptr_t address) {
    if (LOAD(hook.is_on)) {
        rules_retire(address);
    }
}

void hook_thread_ending(struct thread *thread) {
    sums_flush(thread);
    struct history *history = thread->history;
    thread->history = NULL;
    if (history) {
        __atomic_sub_fetch(&sums_threads, 1, __ATOMIC_RELAXED);
        STORE(history->is_taken, false);
    }
}

void hook_forked(void) {
    struct thread *thread = system_thread();
    hook.first_own_node = hook.node_page_count * NODES_PER_PAGE;
    hook.histories = 0;
    hook.program = 0;
    sums_totals = NULL;
    hook.threads_at_fork += sums_threads;
    sums_threads = 0;
    locks_forked();
    *thread = (struct thread){0};
}

void hook_ending(void) {
    if (LOAD(hook.is_on) && system_thread() &&
        ((struct shared *)POINTER(hook.shared))->waits_at_end) {
        if (hook.program == 0 && hook.can_be_bypassed) {
            start_program();
        }
        request_number(hook.program != 0 ? ASK_END : ASK_EMPTY_END,
                       (uintptr_t)__builtin_frame_address(0), 0);
    }
}
