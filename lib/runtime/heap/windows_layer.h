/* The heap hook in a Windows process. gmonfix makes it the executable's first import, so it starts
 * before any code of the program's, and puts wrappers into the import tables of the other modules.
 *
 *     windows.c           its start and end, and what the other files need of the system
 *     windows_imports.c   patches each module
 *     windows_entries.c   gives each function that is wrapped an entry point
 *     windows_kernel.c    wraps the functions of kernel32
 *     windows_runtimes.c  wraps those of each C runtime
 *     windows_heaps.c     lists the heaps for a scan
 *
 * Only what the program's own modules ask for is noted. The system's blocks, which it may know only
 * by an encoded pointer, are roots of a scan. But any module may free a noted block.
 */
#ifndef GMONFIX_HEAP_WINDOWS_LAYER_H
#define GMONFIX_HEAP_WINDOWS_LAYER_H

#include "heap.h"

#ifdef _WIN32

/* This puts the functions of psapi.h into kernel32.dll, which is all that the hook links with. */
#define PSAPI_VERSION 2
#include <windows.h>

#define COUNT_OF(array) (sizeof(array) / sizeof(array)[0])

#ifdef _WIN64
#define PRESERVED_REGISTERS 8
#else
#define PRESERVED_REGISTERS 4
#endif
#define MOST_ARGUMENTS 10

/* A call of a wrapper, as it lies on the stack. */
struct call {
    /* How many of the arguments the function takes off the stack, as one of Win32 may. */
    uintptr_t popped_arguments;
    /* The registers that the caller can rely on, of which the frame pointer is the last. */
    uintptr_t preserved[PRESERVED_REGISTERS];
    uintptr_t return_address;
    uintptr_t arguments[MOST_ARGUMENTS];
};

/* Whose code a module is. */
enum owner { OF_SYSTEM, OF_PROGRAM };

struct binding;

/* A function that is wrapped. */
struct function {
    const char *name;
    uintptr_t (*wrapper)(const struct binding *binding, struct call *call);
    /* The positions, from 1, of the arguments whose product is the block's size, and of the buffer
     * without which it allocates one. Zero stands for none. */
    uint8_t size;
    uint8_t count;
    uint8_t buffer;
    uint8_t popped_arguments;
    /* Whether the system's calls of it are wrapped too. */
    bool is_for_all;
};

/* Such a function, as one module has it. */
struct binding {
    const struct function *function;
    void *original;
    /* The C runtime that it is of, and that one's `_msize`. */
    const BYTE *runtime;
    size_t (*measure)(void *block);
};

/* The start of the calling thread's environment block. */
static inline const NT_TIB *thread_block(void) {
    const NT_TIB *block = NULL;
#ifdef _WIN64
    __asm__("movq %%gs:%c1, %0" : "=r"(block) : "i"(offsetof(NT_TIB, Self)));
#else
    __asm__("movl %%fs:%c1, %0" : "=r"(block) : "i"(offsetof(NT_TIB, Self)));
#endif
    return block;
}

/* ---- windows.c */

/* Notes that the calling thread has called a C runtime's `exit`. */
void windows_exiting(const struct binding *binding, const struct call *call);
/* Has the process scanned, unless that has been done. The calling thread is about to end it. */
void windows_ending(const struct call *call);
/* Notes that the program may allocate blocks which the hook does not see. */
void windows_miss_calls(void);

/* ---- windows_imports.c */

/* Patches the modules that are loaded, and from then on each that is being loaded. */
void imports_start(HMODULE own_module);
/* The function that `module` exports as `name`, or null. Unlike GetProcAddress, it starts no
 * module and follows no forwarder. */
void *imports_find_export(const BYTE *module, const char *name);

/* ---- windows_entries.c. Only the thread that has the loader's lock binds and unbinds. */

/* Has `binding.original` wrapped in the modules that are patched from now on, unless it is null. */
void entries_bind(struct binding binding);
void entries_unbind(const BYTE *runtime);
/* The function that a module of `owner` is to call for `original`, which may be that one itself. */
void *entries_replacement(void *original, enum owner owner);

/* The registers with which `call` will return. */
static inline struct registers caller_of(const struct call *call) {
    return (struct registers){call->return_address, (uintptr_t)call->arguments,
                              call->preserved[PRESERVED_REGISTERS - 1]};
}

/* ---- windows_kernel.c and windows_runtimes.c */

void kernel_bind(void);
void runtimes_bind(const BYTE *runtime);

/* ---- windows_heaps.c */

/* Adds a heap to those that are listed for a scan. */
void heaps_add(HANDLE heap);
/* Forgets a heap that is about to be destroyed, and its blocks. */
void heaps_remove(HANDLE heap);
/* Tells a scan that the calling thread ends the process, and left the program's code by `call`.
 * Without one, none of its stack is in use. */
void heaps_set_ending_thread(const struct call *call);
/* Lists the heaps' entries, if a scan has asked for that. */
void heaps_list_if_wanted(void);

#endif
#endif
