/* The way of a count from a thread's table, through the pending one, to the totals. */
#include "recorder.h"

/* Time that no sample stood for is shown if it is more than this many samples, and more than one
 * part in so many of the rest. Less than that is what threads ran since their last sample. */
#define NOTABLE_SAMPLES 10U
#define NOTABLE_PARTS 50U

static struct table *thread_tables;
static struct table *idle_thread_tables;
/* By runtime address. */
static struct table *pending;
/* By address in the profile. */
static struct table *totals;
static bool is_discarding;
static bool ran_out_of_memory;

/* Adds to a table that is used only under the lock, and so can be replaced by a larger one. */
static void add_to_shared(struct table **table, uintptr_t from, uintptr_t to, uint64_t count) {
    if (table_is_full(*table)) {
        struct table *smaller = *table;
        struct table *larger = table_create(smaller);
        if (!larger) {
            ran_out_of_memory = true;
            return;
        }
        for (size_t index = 0; index < table_length(smaller); index++) {
            const struct slot *slot = &smaller->slots[index];
            if (slot->to != 0) {
                table_add(larger, slot->from, slot->to, slot->count);
            }
        }
        *table = larger;
        table_destroy(smaller);
    }
    table_add(*table, from, to, count);
}

/* Gives a thread a table with room, if there is memory for one. A full table is not freed or
 * copied, because a hook that a signal interrupted may still count in it. */
static void make_room(struct table **own) {
    if (!*own) {
        system_watch_thread();
        *own = idle_thread_tables;
        if (*own) {
            idle_thread_tables = (*own)->next_idle;
        }
    }
    if (table_is_full(*own)) {
        struct table *larger = table_create(*own);
        if (larger) {
            larger->next = thread_tables;
            thread_tables = larger;
            *own = larger;
        }
    }
}

void counts_add_new_call(uintptr_t from, uintptr_t to, struct table **own) {
    if (!system_lock()) {
        return;
    }
    make_room(own);
    if (table_is_full(*own)) {
        ran_out_of_memory = true;
    } else {
        table_add(*own, from, to, 1);
    }
    system_unlock();
}

/* A bin of the histogram covers two bytes. A table cannot hold the address zero. */
static uintptr_t bin_of(uintptr_t address) {
    uintptr_t bin = address & ~(uintptr_t)1;
    return bin != 0 ? bin : GENERATED_CODE_ADDRESS;
}

void counts_add_time(uintptr_t runtime_address, uint64_t nanoseconds) {
    add_to_shared(&pending, SAMPLE, bin_of(runtime_address), nanoseconds);
}

void counts_add_settled_time(uintptr_t profile_address, uint64_t nanoseconds) {
    if (!is_discarding) {
        add_to_shared(&totals, SAMPLE, bin_of(profile_address), nanoseconds);
    }
}

bool counts_add_time_not_sampled(uint64_t missing, uint64_t sampled, uint32_t rate) {
    bool is_notable = missing * rate > NOTABLE_SAMPLES * NANOSECONDS_PER_SECOND &&
                      missing * NOTABLE_PARTS > sampled;
    if (is_notable) {
        counts_add_settled_time(NOT_SAMPLED_ADDRESS, missing);
    }
    return is_notable;
}

void counts_release_table(struct table **own) {
    if (*own) {
        (*own)->next_idle = idle_thread_tables;
        idle_thread_tables = *own;
        *own = NULL;
    }
}

/* The thread may go on counting meanwhile: it writes `count`, and this writes `drained`. */
static void drain_thread_table(struct table *table) {
    size_t length = table_length(table);
    for (size_t index = 0; index < length; index++) {
        struct slot *slot = &table->slots[index];
        uint64_t count = __atomic_load_n(&slot->count, __ATOMIC_RELAXED);
        if (count != slot->drained) {
            add_to_shared(&pending, slot->from, slot->to, count - slot->drained);
            slot->drained = count;
        }
    }
}

static void add_to_totals(const struct slot *slot) {
    uintptr_t from = slot->from == SAMPLE ? SAMPLE : modules_profile_address(slot->from);
    add_to_shared(&totals, from, modules_profile_address(slot->to), slot->count);
}

void counts_settle(void) {
    for (struct table *table = thread_tables; table; table = table->next) {
        drain_thread_table(table);
    }
    /* This comes second, so that it finds every module that has a count by now. */
    system_find_modules();
    for (size_t index = 0; index < table_length(pending) && !is_discarding; index++) {
        if (pending->slots[index].to != 0) {
            add_to_totals(&pending->slots[index]);
        }
    }
    /* Windows may kill this thread at any point, and then settles again on the way out. */
    struct table *settled = pending;
    pending = NULL;
    table_destroy(settled);
    modules_drop_leaving();
}

void counts_set_paused(bool is_paused) {
    if (is_paused != is_discarding) {
        counts_settle();
        is_discarding = is_paused;
    }
}

struct table *counts_totals(void) {
    return totals;
}

bool counts_ran_out_of_memory(void) {
    return ran_out_of_memory;
}

void counts_forget(void) {
    /* Another thread may have been changing these at the fork, so they are not even freed. */
    thread_tables = NULL;
    idle_thread_tables = NULL;
    pending = NULL;
    totals = NULL;
    ran_out_of_memory = false;
}
