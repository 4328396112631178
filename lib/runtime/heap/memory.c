/* The hook's own memory, and its locks. */
#include "heap.h"

#define FIRST_AREA_SIZE ((size_t)4 << 20)
/* Each area is twice as large as the one before, so many times. A 32-bit process has little room.
 */
#define MOST_DOUBLINGS (sizeof(void *) == 4 ? 2U : 12U)
#define SPINS_PER_YIELD 256U
#define SIZE_CLASSES 32

/* What a lock holds while it is taken. It is another in the child of a fork, which can so tell a
 * lock whose thread was left behind. */
static uint32_t generation = 1;

static struct {
    _Alignas(CACHE_LINE) uint32_t lock;
    /* For each power of two, a list of the memory that has been given back. */
    void *returned[SIZE_CLASSES];
} pool;

bool lock_take(uint32_t *lock) { // NOLINT(readability-non-const-parameter)
    for (unsigned spins = 1;; spins++) {
        uint32_t holder = LOAD(*lock);
        if (holder != generation && REPLACE(*lock, holder, generation)) {
            return holder != 0;
        }
        if (spins % SPINS_PER_YIELD == 0) {
            system_yield();
        }
    }
}

void lock_release(uint32_t *lock) { // NOLINT(readability-non-const-parameter)
    STORE(*lock, 0);
}

void locks_forked(void) {
    generation++;
}

/* The last area, or a new one if that has no room for `size` bytes. */
static struct area *area_with_room(size_t size) {
    uint32_t count = hook.area_count;
    if (count > 0 && hook.areas[count - 1].size - hook.areas[count - 1].used >= size) {
        return &hook.areas[count - 1];
    }
    size_t usual = FIRST_AREA_SIZE << (count < MOST_DOUBLINGS ? count : MOST_DOUBLINGS);
    size = size > usual ? size : usual;
    void *start = count < MOST_AREAS ? system_map(size) : NULL;
    if (!start) {
        return NULL;
    }
    hook.areas[count] = (struct area){.start = (uintptr_t)start, .size = size};
    STORE(hook.area_count, count + 1);
    return &hook.areas[count];
}

void memory_reserve(size_t size) {
    lock_take(&pool.lock);
    area_with_room(size);
    lock_release(&pool.lock);
}

void *memory_allocate(size_t size) {
    size = (size + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
    void *memory = NULL;
    lock_take(&pool.lock);
    struct area *area = area_with_room(size);
    if (area) {
        memory = POINTER(area->start + area->used);
        area->used += size;
    } else {
        STORE(hook.is_on, false);
        sums_count_missed_call();
    }
    lock_release(&pool.lock);
    return memory;
}

void *memory_borrow(unsigned bits) {
    lock_take(&pool.lock);
    void **memory = pool.returned[bits];
    if (memory) {
        pool.returned[bits] = *memory;
    }
    lock_release(&pool.lock);
    size_t size = (size_t)1 << bits;
    return memory ? __builtin_memset(memory, 0, size) : memory_allocate(size);
}

void memory_return(void *memory, unsigned bits) {
    lock_take(&pool.lock);
    *(void **)memory = pool.returned[bits];
    STORE(pool.returned[bits], memory);
    lock_release(&pool.lock);
}
