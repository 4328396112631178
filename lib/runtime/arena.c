/* Hands out the shared memory. All programs of a recording take from it at the same time, and the
 * recorder gives back what belonged to those that have ended. */
#include "counter.h"

#define FIRST_CHUNK ((uint32_t)(sizeof(struct arena) / CHUNK_SIZE))
/* Searching memory that is full takes long, so this many requests are refused before the next. */
#define REFUSALS_PER_SEARCH 65536U

bool is_off;

static struct arena *arena;
static struct program *own_program;

void *arena_block(uint32_t number) {
    return number != 0 ? (char *)arena + (size_t)number * CHUNK_SIZE : NULL;
}

uint32_t arena_number(const void *block) {
    return block ? (uint32_t)((size_t)((const char *)block - (char *)arena) / CHUNK_SIZE) : 0;
}

/* Gives `count` chunks from `first` on to `owner`, or none of them. Returns how many were free. */
static uint32_t claim(uint32_t first, uint32_t count, uint32_t owner) {
    uint32_t *owners = &arena->owners[first];
    uint32_t claimed = 0;
    while (claimed < count && LOAD(owners[claimed]) == 0 && REPLACE(owners[claimed], 0, owner)) {
        claimed++;
    }
    for (uint32_t index = 0; claimed < count && index < claimed; index++) {
        STORE(owners[index], 0);
    }
    return claimed;
}

/* With no `program`, the block is its own owner. */
void *arena_allocate(struct program *program, size_t size) {
    static uint32_t refusals_left;
    uint32_t refusals = LOAD(refusals_left);
    if (refusals > 0) {
        STORE(refusals_left, refusals - 1);
        return NULL;
    }
    uint32_t count = (uint32_t)((size + CHUNK_SIZE - 1) / CHUNK_SIZE);
    for (uint32_t first = FIRST_CHUNK; first + count <= USABLE_CHUNKS;) {
        uint32_t claimed = claim(first, count, program ? arena_number(program) : first);
        if (claimed < count) {
            first += claimed + 1;
            continue;
        }
        uint32_t in_use = LOAD(arena->chunks_in_use);
        while (in_use < first + count && !REPLACE(arena->chunks_in_use, in_use, first + count)) {
            in_use = LOAD(arena->chunks_in_use);
        }
        struct block *block = arena_block(first);
        block->chunks = count;
        return block;
    }
    STORE(refusals_left, REFUSALS_PER_SEARCH);
    return NULL;
}

void arena_publish(struct program *program, struct block *block, enum kind kind) {
    uint32_t *last = kind == TABLE ? &program->last_table : &program->last_module;
    STORE(block->kind, kind);
    do {
        block->previous = LOAD(*last);
    } while (!REPLACE(*last, block->previous, arena_number(block)));
}

/* Threads that come here together each do the work, and the first to finish wins. So none waits
 * for another, which a fork may have left behind. */
static bool attach(void) {
    if (LOAD(arena)) {
        return true;
    }
    struct arena *found = system_attach();
    if (!found || found->magic != ARENA_MAGIC) {
        is_off = true;
        return false;
    }
    if (REPLACE(arena, NULL, found)) {
        system_start();
    }
    return true;
}

struct program *arena_program(void) {
    if (!arena_started_program() && attach()) {
        struct program *program = arena_allocate(NULL, sizeof *program);
        if (program) {
            program->process_id = system_process_id();
            program->number = __atomic_add_fetch(&arena->programs_started, 1, __ATOMIC_ACQ_REL);
            if (REPLACE(own_program, NULL, program)) {
                program->executable = arena_number(system_executable(program));
            }
            /* The recorder frees only what it knows to be a program, so a loser is one too. */
            STORE(program->block.kind, PROGRAM);
        }
    }
    return LOAD(own_program);
}

struct program *arena_started_program(void) {
    if (LOAD(own_program)) {
        system_notice_fork();
    }
    return LOAD(own_program);
}

void arena_count_lost_call(void) {
    if (LOAD(arena) && LOAD(arena->lost_calls) < INT32_MAX) {
        __atomic_add_fetch(&arena->lost_calls, 1, __ATOMIC_RELAXED);
    }
}

void arena_set_paused(bool is_paused) {
    struct program *program = arena_program();
    if (program) {
        is_off = is_paused;
        STORE(program->is_paused, is_paused);
    }
}

void arena_start_child(void) {
    own_program = NULL;
    if (is_off) {
        arena_set_paused(true);
    }
}
