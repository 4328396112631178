/* The gmonfix call counter counts the calls of code that was compiled with -pg, in memory that
 * `gmonfix record` shares with the program and reads from outside. So the counts outlive a crash.
 *
 * Build all the files together; those for another system or processor compile to nothing:
 *
 *     gcc -O2 -shared *.c -o gmonfix_rt.dll
 *
 * It is a guest in someone else's process. It handles no signal, starts no thread and opens no
 * file, and it does nothing until -pg code runs. Any of it may run inside a signal handler, inside
 * the program's own malloc, or in the child of a fork. So it takes no lock and calls no malloc.
 *
 * `record/counts.rs` reads the structures below, and has their offsets.
 */
#ifndef GMONFIX_COUNTER_H
#define GMONFIX_COUNTER_H

#include "target.h"

/* The variable that says where the shared memory is. */
#define ARENA_VARIABLE "GMONFIX_COUNTS"
#define ARENA_MAGIC 0x31636d67U

/* ---- The shared memory. It is handed out in chunks, and a block is known by its first chunk. */

#define CHUNK_SIZE 4096U
#define CHUNK_COUNT 65536U
/* A 32-bit process has room for only the first part. */
#define USABLE_CHUNKS (sizeof(void *) == 4 ? CHUNK_COUNT / 4 : CHUNK_COUNT)

struct arena {
    uint32_t magic;
    /* No chunk from this one on has ever been used. */
    uint32_t chunks_in_use;
    uint32_t programs_started;
    uint32_t lost_calls;
    /* For each chunk, the block of the program that has it, or zero. */
    _Alignas(CHUNK_SIZE) uint32_t owners[CHUNK_COUNT];
};

enum kind { UNFINISHED, PROGRAM, MODULE, TABLE };

struct block {
    uint32_t kind;
    uint32_t chunks;
    /* The program's block of this kind that was made before. */
    uint32_t previous;
    /* For a table, whether its thread has ended. For a module on Windows, whether it is loaded. */
    uint32_t flag;
};

/* A process, from a fork or an exec to its end or the next exec. */
struct program {
    struct block block;
    uint32_t process_id;
    uint32_t number;
    uint32_t is_paused;
    uint32_t executable;
    uint32_t last_module;
    uint32_t last_table;
};

#define MODULE_PATH_OFFSET 64

/* One binary at one address. */
struct module {
    struct block block;
    uint64_t start;
    uint64_t size;
    /* In nanoseconds since 1970. A file that has changed since then is another build. */
    uint64_t first_seen;
    /* Where in `path` the loader's own name for it starts. */
    uint32_t name_offset;
    _Alignas(MODULE_PATH_OFFSET) char path[CHUNK_SIZE - MODULE_PATH_OFFSET];
    /* Its headers, which tell one build from another. */
    char first_page[CHUNK_SIZE];
};

/* The hooks are written for this layout, which tables.c checks. */
#define HASH_MULTIPLIER 0x61c88647 /* 2^32 divided by the square of the golden ratio. */
#define SLOT_SIZE 32
#define SLOT_SIZE_LOG2 5
#define SLOT_TO_OFFSET 8
#define SLOT_COUNT_OFFSET 16
#define TABLE_CAPACITY_OFFSET 16
#define TABLE_SLOTS_OFFSET 64

/* The `to` of a slot that is being filled, or one of whose modules has been unloaded. */
#define RETIRED 1U

/* The calls from one place to one function. */
struct slot {
    /* The return address in the caller. */
    uint64_t from;
    /* An address in the callee, or zero in an empty slot, or RETIRED. */
    _Alignas(sizeof(uint64_t)) uintptr_t to;
    /* Only the table's thread writes this. */
    _Alignas(sizeof(uint64_t)) uint64_t count;
    uint32_t offset_in_callee;
    uint16_t caller_module;
    uint16_t callee_module;
};

/* A hash table with linear probing, in which one thread counts. */
struct table {
    struct block block;
    /* The number of slots that a hash can pick. More follow, so that a probe never wraps around. */
    uint64_t capacity;
    uint32_t used;
    _Alignas(TABLE_SLOTS_OFFSET) struct slot slots[];
};

/* ---- What the counter keeps in the process's own memory. */

struct thread {
    struct table *table;
    /* How many times the thread is inside `tables_add_call`. */
    uintptr_t depth;
};

/* The hooks count nothing while this is set: in a pause, and if there is no recorder. */
extern INTERNAL bool is_off;

/* ---- arena.c */

/* This program's block, which is made at the first call. Null if there is no recorder or no room.
 */
INTERNAL struct program *arena_program(void);
/* The same, but null until it has been made. */
INTERNAL struct program *arena_started_program(void);
/* A block of zeros with room for `size` bytes, or null. */
INTERNAL void *arena_allocate(struct program *program, size_t size);
/* Makes a block that has been filled in the program's last table or its last module. */
INTERNAL void arena_publish(struct program *program, struct block *block, enum kind kind);
/* The block with this number. That of zero is null. */
INTERNAL void *arena_block(uint32_t number);
INTERNAL uint32_t arena_number(const void *block);
INTERNAL void arena_count_lost_call(void);
INTERNAL void arena_set_paused(bool is_paused);
/* Makes the child of a fork a program of its own. */
INTERNAL void arena_start_child(void);

/* ---- modules.c */

/* The module whose file the loader calls `name`, and which is loaded at `start`. It is added unless
 * this build has been there before. Null if there is no room. */
INTERNAL struct module *modules_note(struct program *program, uintptr_t start, uintptr_t size,
                                     const char *name);

/* ---- tables.c */

/* The slot of an arc, or the empty one that ends the search for it. */
INTERNAL struct slot *tables_find(struct table *table, uintptr_t from, uintptr_t to);
/* The hooks' slow path: counts a call that is not in the table of the calling `thread`. */
INTERNAL void tables_add_call(uintptr_t from, uintptr_t to, struct thread *thread);
/* Lets a later thread go on counting in the table of one that is ending. */
INTERNAL void tables_release(struct thread *thread);
/* Stops counting in the slots of a module that is being unloaded, since another may get its
 * addresses. */
INTERNAL void tables_retire(uintptr_t start, uintptr_t size);

/* ---- What each system provides. */

/* Maps the memory that ARENA_VARIABLE names. Null if there is none. */
INTERNAL struct arena *system_attach(void);
/* Calls `arena_start_child` if this is the child of a fork, and that has not been done. */
INTERNAL void system_notice_fork(void);
/* Called once, when the memory has been attached. */
INTERNAL void system_start(void);
INTERNAL uint32_t system_process_id(void);
/* Nanoseconds since 1970. */
INTERNAL uint64_t system_time(void);
/* The module that holds `address`, or null. */
INTERNAL struct module *system_module_at(struct program *program, uintptr_t address);
INTERNAL struct module *system_executable(struct program *program);
/* Writes what goes before `name` in the path of its file, and returns its length. */
INTERNAL size_t system_path_prefix(const char *name, char *path, size_t size);
/* Arranges for `tables_release` when the calling thread ends. */
INTERNAL void system_watch_thread(struct thread *thread);
/* The thread's `errno`, or its last error on Windows. */
INTERNAL int system_get_error(void);
INTERNAL void system_set_error(int error);

#endif
