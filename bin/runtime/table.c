/* A hash table of counts, with linear probing. The assembly hooks repeat `table_find`. */
#include "recorder.h"

#define FIRST_CAPACITY 512U
#define HASH_BITS 32U

_Static_assert(sizeof(struct slot) == SLOT_SIZE && SLOT_SIZE == 1 << SLOT_SIZE_LOG2, "slot size");
_Static_assert(offsetof(struct slot, to) == sizeof(uintptr_t), "`to` follows `from`");
_Static_assert(offsetof(struct slot, count) == SLOT_COUNT_OFFSET, "offset of the count");
_Static_assert(offsetof(struct table, capacity) == 0, "offset of the capacity");
_Static_assert(offsetof(struct table, slots) == TABLE_SLOTS_OFFSET, "offset of the slots");

static size_t most_keys(size_t capacity) {
    return capacity / 2;
}

/* Even if every key picks the last slot, an empty one follows them. */
static size_t slot_count(size_t capacity) {
    return capacity + most_keys(capacity);
}

static size_t table_size(size_t capacity) {
    return sizeof(struct table) + slot_count(capacity) * sizeof(struct slot);
}

struct table *table_create(const struct table *smaller) {
    size_t capacity = smaller ? 2 * smaller->capacity : FIRST_CAPACITY;
    struct table *table = system_allocate(table_size(capacity));
    if (table) {
        table->capacity = capacity;
    }
    return table;
}

void table_destroy(struct table *table) {
    if (table) {
        system_free(table, table_size(table->capacity));
    }
}

size_t table_length(const struct table *table) {
    return table ? slot_count(table->capacity) : 0;
}

bool table_is_full(const struct table *table) {
    return !table || table->used >= most_keys(table->capacity);
}

struct slot *table_find(struct table *table, uintptr_t from, uintptr_t to) {
    uint32_t hash = (uint32_t)(from + 2 * to) * (uint32_t)HASH_MULTIPLIER;
    struct slot *slot = &table->slots[((uint64_t)hash * table->capacity) >> HASH_BITS];
    while (slot->to != 0 && (slot->to != to || slot->from != from)) {
        slot++;
    }
    return slot;
}

void table_add(struct table *table, uintptr_t from, uintptr_t to, uint64_t count) {
    struct slot *slot = table_find(table, from, to);
    if (slot->to == 0) {
        slot->from = from;
        slot->to = to;
        table->used++;
    }
    slot->count += count;
}
