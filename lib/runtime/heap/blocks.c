/* The live blocks. Each region of addresses has a small hash table and a lock of its own, and
 * allocators give each thread other regions. A table is at least three eighths full when it has
 * grown, so a block then takes at most 22 bytes. A block alone in its region takes 88, and a table
 * never shrinks. */
#include "heap.h"

#define ZONE_BITS 32
#define ENTRY_SIZE_BITS 3U
/* The smallest table fills a cache line. */
#define FIRST_CAPACITY_BITS 3U
#define HASH_MULTIPLIER 0x9e3779b1U
#define HASH_BITS 32U

struct table {
    struct entry *entries;
    unsigned bits;
};

bool blocks_start(void) {
    hook.zones = (uintptr_t)memory_allocate(ZONE_COUNT * sizeof(uint64_t));
    return hook.zones != 0;
}

static struct table table_of(const struct region *region) {
    unsigned bits = region->table % CACHE_LINE;
    return (struct table){POINTER(region->table - bits), bits};
}

static size_t capacity_of(struct table table) {
    return table.entries ? (size_t)1 << table.bits : 0;
}

static size_t home_of(struct table table, uint16_t offset) {
    return offset * HASH_MULTIPLIER >> (HASH_BITS - table.bits);
}

/* Writes all of an entry in one instruction. */
static void put(struct entry *slot, struct entry entry) {
    __atomic_store(slot, &entry, __ATOMIC_RELEASE);
}

/* The slot of the block at `offset`, or the empty one that ends the search for it. */
static struct entry *slot_of(struct table table, uint16_t offset) {
    size_t mask = ((size_t)1 << table.bits) - 1;
    size_t index = home_of(table, offset);
    while (table.entries[index].node != 0 && table.entries[index].offset != offset) {
        index = (index + 1) & mask;
    }
    return &table.entries[index];
}

/* Moves a region's blocks to a new table. One that was there twice is then there once. */
__attribute__((noinline)) static bool rebuild(struct region *region, unsigned bits) {
    struct table old = table_of(region);
    struct table new = {memory_borrow(bits + ENTRY_SIZE_BITS), bits};
    if (!new.entries) {
        return false;
    }
    uint32_t used = 0;
    for (size_t index = 0; index < capacity_of(old); index++) {
        if (old.entries[index].node != 0) {
            struct entry *slot = slot_of(new, old.entries[index].offset);
            used += slot->node == 0;
            *slot = old.entries[index];
        }
    }
    region->used = used;
    STORE(region->table, (uintptr_t) new.entries + bits);
    if (old.entries) {
        memory_return(old.entries, old.bits + ENTRY_SIZE_BITS);
    }
    return true;
}

/* Takes the lock of the region of `address`. Null if its zone has no block, and none `is_coming`.
 */
static struct region *lock_region(uintptr_t address, bool is_coming) {
    uint64_t *zone =
        (uint64_t *)POINTER(hook.zones) + ((uint64_t)address >> ZONE_BITS) % ZONE_COUNT;
    if (LOAD(*zone) == 0 && is_coming) {
        REPLACE(*zone, 0, (uintptr_t)memory_allocate(REGIONS_PER_ZONE * sizeof(struct region)));
    }
    struct region *regions = POINTER(LOAD(*zone));
    if (!regions) {
        return NULL;
    }
    struct region *region = &regions[(address >> REGION_BITS) % REGIONS_PER_ZONE];
    if (lock_take(&region->lock) && region->table != 0) {
        rebuild(region, table_of(region).bits);
    }
    return region;
}

static struct block block_of(const struct region *region, struct entry entry) {
    return (struct block){entry.size == LARGE ? (size_t)region->large_size : entry.size,
                          entry.node};
}

struct block blocks_insert(uintptr_t address, struct block block) {
    struct block old = {0};
    struct region *region = lock_region(address, true);
    if (!region) {
        return old;
    }
    struct table table = table_of(region);
    if (region->used < capacity_of(table) / 4 * 3 ||
        rebuild(region, table.entries ? table.bits + 1 : FIRST_CAPACITY_BITS)) {
        struct entry *slot = slot_of(table_of(region), (uint16_t)address);
        old = block_of(region, *slot);
        region->used += old.node == 0;
        if (block.size >= LARGE) {
            region->large_size = block.size;
        }
        uint16_t size = block.size < LARGE ? (uint16_t)block.size : LARGE;
        put(slot, (struct entry){(uint16_t)address, size, block.node});
    }
    lock_release(&region->lock);
    return old;
}

/* Empties a slot, and moves up the entries whose searches would end there. */
static void close_gap(struct table table, size_t gap) {
    size_t mask = ((size_t)1 << table.bits) - 1;
    for (size_t index = (gap + 1) & mask; table.entries[index].node != 0;
         index = (index + 1) & mask) {
        size_t home = home_of(table, table.entries[index].offset);
        if (((index - home) & mask) >= ((index - gap) & mask)) {
            put(&table.entries[gap], table.entries[index]);
            gap = index;
        }
    }
    put(&table.entries[gap], (struct entry){0});
}

static struct block look_up(uintptr_t address, bool removes) {
    struct block block = {0};
    struct region *region = lock_region(address, false);
    if (!region) {
        return block;
    }
    struct table table = table_of(region);
    if (table.entries) {
        struct entry *slot = slot_of(table, (uint16_t)address);
        block = block_of(region, *slot);
        if (removes && block.node != 0) {
            close_gap(table, (size_t)(slot - table.entries));
            region->used--;
        }
    }
    lock_release(&region->lock);
    return block;
}

struct block blocks_remove(uintptr_t address) {
    return look_up(address, true);
}

struct block blocks_find(uintptr_t address) {
    return look_up(address, false);
}
