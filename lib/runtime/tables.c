/* Each thread's table of calls. The assembly hooks repeat `tables_find`.
 *
 * A signal handler may count a call at any point of this code. That can put one arc into two slots,
 * which is harmless: the recorder adds them up. */
#include "counter.h"

#define FIRST_CAPACITY 512U
#define HASH_BITS 32U
/* A thread comes back here in a signal handler, and also if a function of the C library has been
 * replaced by one that was compiled with -pg. The latter would have no end. */
#define MOST_DEPTH 4U

_Static_assert(sizeof(struct slot) == SLOT_SIZE && SLOT_SIZE == 1 << SLOT_SIZE_LOG2, "slot size");
_Static_assert(offsetof(struct slot, to) == SLOT_TO_OFFSET, "offset of the callee");
_Static_assert(offsetof(struct slot, count) == SLOT_COUNT_OFFSET, "offset of the count");
_Static_assert(offsetof(struct table, capacity) == TABLE_CAPACITY_OFFSET, "offset of the capacity");
_Static_assert(offsetof(struct table, slots) == TABLE_SLOTS_OFFSET, "offset of the slots");

static size_t most_keys(size_t capacity) {
    return capacity / 2;
}

/* Even if every key picks the last slot, an empty one follows them. */
static size_t slot_count(size_t capacity) {
    return capacity + most_keys(capacity) + MOST_DEPTH;
}

static struct slot *first_slot(struct table *table, uintptr_t from, uintptr_t to) {
    uint32_t hash = (uint32_t)(from + 2 * to) * (uint32_t)HASH_MULTIPLIER;
    return &table->slots[(hash * table->capacity) >> HASH_BITS];
}

struct slot *tables_find(struct table *table, uintptr_t from, uintptr_t to) {
    struct slot *slot = first_slot(table, from, to);
    while (slot->to != 0 && (slot->to != to || slot->from != from)) {
        slot++;
    }
    return slot;
}

/* The table of a thread that has ended, or null. */
static struct table *take_idle_table(struct program *program) {
    struct table *table = arena_block(LOAD(program->last_table));
    while (table && !(LOAD(table->block.flag) && REPLACE(table->block.flag, true, false))) {
        table = arena_block(table->block.previous);
    }
    return table;
}

/* The thread's table, with room for another arc. A full table is not freed or copied, because a
 * hook that a signal interrupted may still count in it. */
static struct table *table_with_room(struct program *program, struct thread *thread) {
    if (!thread->table) {
        system_watch_thread(thread);
        thread->table = take_idle_table(program);
    }
    struct table *table = thread->table;
    if (table && table->used < most_keys((size_t)table->capacity)) {
        return table;
    }
    size_t capacity = table ? 2 * (size_t)table->capacity : FIRST_CAPACITY;
    table = arena_allocate(program, sizeof *table + slot_count(capacity) * sizeof(struct slot));
    if (table) {
        table->capacity = capacity;
        arena_publish(program, &table->block, TABLE);
        thread->table = table;
    }
    return table;
}

/* The slot that had this arc before its module was unloaded, or else a new one. */
static struct slot *slot_for(struct table *table, const struct slot *arc) {
    for (struct slot *slot = first_slot(table, (uintptr_t)arc->from, arc->to);; slot++) {
        if (slot->from == arc->from && slot->offset_in_callee == arc->offset_in_callee &&
            slot->caller_module == arc->caller_module &&
            slot->callee_module == arc->callee_module) {
            return slot;
        }
        if (REPLACE(slot->to, 0, RETIRED)) {
            __atomic_add_fetch(&table->used, 1, __ATOMIC_RELAXED);
            slot->from = arc->from;
            slot->offset_in_callee = arc->offset_in_callee;
            slot->caller_module = arc->caller_module;
            slot->callee_module = arc->callee_module;
            return slot;
        }
    }
}

/* Returns whether there was room for the call. */
static bool add_call(uintptr_t from, uintptr_t to, struct thread *thread) {
    struct program *program = arena_program();
    struct module *callee = program ? system_module_at(program, to) : NULL;
    if (!callee) {
        return false;
    }
    struct slot arc = {
        .from = from,
        .to = to,
        .offset_in_callee = (uint32_t)(to - callee->start),
        .caller_module = (uint16_t)arena_number(
            from - callee->start < callee->size ? callee : system_module_at(program, from)),
        .callee_module = (uint16_t)arena_number(callee),
    };
    struct table *table = table_with_room(program, thread);
    if (!table) {
        return false;
    }
    struct slot *slot = slot_for(table, &arc);
    slot->count++;
    STORE(slot->to, to);
    return true;
}

void tables_add_call(uintptr_t from, uintptr_t to, struct thread *thread) {
    if (thread->depth == MOST_DEPTH) {
        arena_count_lost_call();
        return;
    }
    thread->depth++;
    int error = system_get_error();
    if (!add_call(from, to, thread)) {
        arena_count_lost_call();
    }
    system_set_error(error);
    thread->depth--;
}

void tables_release(struct thread *thread) {
    struct table *table = thread->table;
    thread->table = NULL;
    if (table) {
        STORE(table->block.flag, true);
    }
}

static bool has_module_at(const struct program *program, uintptr_t start) {
    const struct module *module = arena_block(LOAD(program->last_module));
    while (module && module->start != start) {
        module = arena_block(module->block.previous);
    }
    return module;
}

void tables_retire(uintptr_t start, uintptr_t size) {
    const struct program *program = arena_started_program();
    if (!program || !has_module_at(program, start)) {
        return;
    }
    struct table *table = arena_block(LOAD(program->last_table));
    for (; table; table = arena_block(table->block.previous)) {
        struct slot *end = &table->slots[slot_count((size_t)table->capacity)];
        for (struct slot *slot = table->slots; slot < end; slot++) {
            uintptr_t to = LOAD(slot->to);
            if (to != 0 && (to - start < size || slot->from - start < size)) {
                STORE(slot->to, RETIRED);
            }
        }
    }
}
