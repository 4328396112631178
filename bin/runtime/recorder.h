/* The gmonfix recorder counts the calls of code that was compiled with -pg, samples the CPU time of
 * every thread, and leaves gmon.PID.out and gmon.PID.maps when the process ends.
 *
 * Build all the files together; those for another system or processor compile to nothing:
 *
 *     gcc -O2 -shared *.c -o gmonfix_rt.dll
 *
 * Counts travel through three kinds of table. Each thread counts its calls in a table of its own.
 * From there they are drained into the pending table, which also takes the samples. Before a module
 * goes away, and at the end, pending counts move to the totals, under addresses that stay unique
 * however often a range of memory is reused.
 *
 * Any of this may run inside a signal handler, or inside the program's own malloc. So the recorder
 * takes memory straight from the system, and uses no stdio.
 */
#ifndef GMONFIX_RECORDER_H
#define GMONFIX_RECORDER_H

#ifdef __linux__
#define _GNU_SOURCE 1
#endif

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(_WIN32) && (defined(__x86_64__) || defined(__i386__))
#define EXPORTED __declspec(dllexport)
#define INTERNAL
#elif defined(__linux__) && (defined(__x86_64__) || defined(__aarch64__))
#define EXPORTED __attribute__((visibility("default")))
#define INTERNAL __attribute__((visibility("hidden")))
/* Any other model may call malloc at a thread's first access. */
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))
#else
#error "the recorder is for Linux on x86-64 and AArch64, and for MinGW on Win32 and Win64"
#endif

#define NANOSECONDS_PER_SECOND UINT64_C(1000000000)

/* Divides a time or a count. On Win32, `/` on 64 bits would make the DLL depend on libgcc's. */
static inline uint64_t quotient(uint64_t dividend, uint64_t divisor) {
    return (uint64_t)((double)dividend / (double)divisor);
}

/* No system maps code this low, so these addresses can stand for something else. */
#define NOT_SAMPLED_ADDRESS 0x1000U
#define GENERATED_CODE_ADDRESS 0x2000U

/* ---- table.c: a hash table of counts, which the assembly hooks also read. */

/* The hooks are written for this layout, which table.c checks. */
#define HASH_MULTIPLIER 0x61c88647 /* 2^32 divided by the square of the golden ratio. */
#define SLOT_SIZE 32
#define SLOT_SIZE_LOG2 5
#define SLOT_COUNT_OFFSET 16
#define TABLE_SLOTS_OFFSET 32

/* The `from` of a slot that holds nanoseconds of CPU time at `to`, and not calls. */
#define SAMPLE 0U

struct slot {
    /* The return address in the caller. */
    _Alignas(SLOT_SIZE) uintptr_t from;
    /* An address in the callee, or zero in an empty slot. */
    uintptr_t to;
    /* Only the table's owner writes this, so it needs no lock. */
    _Alignas(SLOT_COUNT_OFFSET) uint64_t count;
    /* How much of `count` has moved on to the next table. */
    uint64_t drained;
};

struct table {
    /* The number of slots that a hash can pick. More follow, so that a probe never wraps around. */
    size_t capacity;
    size_t used;
    /* For the tables of threads: the list of all, and the list of those whose thread has ended. */
    struct table *next;
    struct table *next_idle;
    struct slot slots[];
};

/* An empty table that is larger than `smaller`, which may be null. Null if there is no memory. */
INTERNAL struct table *table_create(const struct table *smaller);
INTERNAL void table_destroy(struct table *table);
/* The number of slots, empty ones included. A null table has none. */
INTERNAL size_t table_length(const struct table *table);
/* Whether another key must go into a larger table. A null table is full. */
INTERNAL bool table_is_full(const struct table *table);
/* The slot of a key, or the empty one where it would go. */
INTERNAL struct slot *table_find(struct table *table, uintptr_t from, uintptr_t to);
/* Adds to the count of a key, which must be in the table unless that has room. */
INTERNAL void table_add(struct table *table, uintptr_t from, uintptr_t to, uint64_t count);

/* ---- counts.c: all of the tables. Hold the lock, except for the first function. */

/* The hooks' slow path: counts a call that is not yet in `*own`, the calling thread's table. */
INTERNAL void counts_add_new_call(uintptr_t from, uintptr_t to, struct table **own);
INTERNAL void counts_add_time(uintptr_t runtime_address, uint64_t nanoseconds);
/* The same for an address that has been through `modules_profile_address`. */
INTERNAL void counts_add_settled_time(uintptr_t profile_address, uint64_t nanoseconds);
/* Shows time that no sample stood for, unless it is slight. Returns whether it did. */
INTERNAL bool counts_add_time_not_sampled(uint64_t missing, uint64_t sampled, uint32_t rate);
/* Lets a later thread go on counting in the table of one that is ending. */
INTERNAL void counts_release_table(struct table **own);
/* Moves all that has been counted to the totals, while its addresses still mean what they did. */
INTERNAL void counts_settle(void);
/* Keeps or discards what is counted from now on. */
INTERNAL void counts_set_paused(bool is_paused);
/* Null while nothing has been counted. */
INTERNAL struct table *counts_totals(void);
INTERNAL bool counts_ran_out_of_memory(void);
/* Starts again from zero, in the child of a fork. */
INTERNAL void counts_forget(void);

/* ---- modules.c: the code that is or was loaded, and its addresses in the profile. Hold the lock.
 */

struct mapping {
    uintptr_t start;
    uintptr_t size;
    uintptr_t file_offset;
    /* Tells a rebuilt file from the earlier one of its name: the inode, or the PE time stamp. */
    uintptr_t version;
    const char *path;
    /* Whether the system says that the file which is mapped is no longer at `path`. */
    bool is_deleted;
};

struct module {
    struct module *next;
    /* Where it is now, or was last. */
    struct mapping mapping;
    /* Where the profile has it. No two modules overlap there. */
    uintptr_t profile_start;
    /* What `system_file_date` said of its file when the module was first seen. */
    uint64_t file_date;
    bool is_loaded;
    /* Set while it is no longer in memory, and still owns the pending counts of its addresses. */
    bool is_leaving;
};

/* Notes code that is loaded. It may be known already. */
INTERNAL void modules_add(const struct mapping *mapping);
/* Whether the module's file has been rebuilt or removed since it was loaded. */
INTERNAL bool modules_was_replaced(const struct module *module);
/* Marks the modules that overlap a range as leaving, until `modules_add` shows otherwise. */
INTERNAL void modules_mark_leaving(uintptr_t start, uintptr_t size);
INTERNAL void modules_drop_leaving(void);
INTERNAL uintptr_t modules_profile_address(uintptr_t runtime_address);
INTERNAL const struct module *modules_first(void);
/* Counts the modules that have gone, after which an address that was noted may mean another. */
INTERNAL unsigned modules_unload_count(void);

/* ---- profile.c: the two files. Hold the lock. */

/* Writes the totals. A later call by the same process replaces its files. */
INTERNAL void profile_write(uint32_t rate);
/* Makes the next files get a name of their own, in the child of a fork. */
INTERNAL void profile_forget_name(void);

/* ---- settings.c */

/* The most samples to take in a second of a thread's CPU time. */
INTERNAL uint32_t settings_rate(void);

/* ---- What each system provides. */

/* Takes the one lock, with signals blocked. Returns false if this thread already holds it, which
 * happens when a function that the recorder calls was replaced by one compiled with -pg. */
INTERNAL bool system_lock(void);
/* Also restores `errno`, or the last error on Windows, to what it was at `system_lock`. */
INTERNAL void system_unlock(void);
/* Memory full of zeros, or null. */
INTERNAL void *system_allocate(size_t size);
INTERNAL void system_free(void *memory, size_t size);
/* Arranges for `counts_release_table` when the calling thread ends. */
INTERNAL void system_watch_thread(void);
/* Brings the modules up to date, on a system that does not announce them. */
INTERNAL void system_find_modules(void);
/* When the file at `path` was last written, in any unit, or 0 if that is unknown. Hold the lock. */
INTERNAL uint64_t system_file_date(const char *path);
INTERNAL uint32_t system_process_id(void);
/* Settles on the folder for the files, before the program can change its current one. */
INTERNAL void system_choose_folder(void);
/* These take names inside that folder. One file is open at a time, and creating it fails if it
 * exists. Each returns whether it succeeded. */
INTERNAL bool system_file_exists(const char *name);
INTERNAL bool system_create_file(const char *name);
INTERNAL bool system_write_file(const void *bytes, size_t size);
INTERNAL bool system_close_file(void);
INTERNAL bool system_rename_file(const char *old_name, const char *new_name);
INTERNAL void system_remove_file(const char *name);
/* Writes to standard error. */
INTERNAL void system_complain(const char *text);

#endif
