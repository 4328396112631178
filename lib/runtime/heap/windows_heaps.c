/* Lists the entries of the process's heaps for a scan, which cannot ask Windows for them from
 * outside. By them it tells free memory, which is no root, from the system's own blocks, which are.
 *
 * `process/live_windows/heap_lister.rs` leads, and `heap/hook/windows.rs` reads the list.
 */
#include "windows_layer.h"

#ifdef _WIN32

/* A heap that is not listed is scanned as any other memory is. */
#define MOST_HEAPS 1024
#define ENTRIES_IN_PART 65535
#define PRESERVED_WORDS 32
#define MAGIC_SIZE 8

/* The scan sets WANTED, MAY_LIST and DONE, and the hook sets the others. */
enum step { UNWANTED, WANTED, LOCKING, LOCKED, MAY_LIST, LISTED, DONE };

struct lister {
    char magic[MAGIC_SIZE];
    volatile LONG step;
    /* The ID of the process that scans. */
    volatile DWORD scanner;
    DWORD listing_thread;
    DWORD ending_thread;
    /* Unless a thread is ending the process, the scan starts one here. */
    union {
        LPTHREAD_START_ROUTINE thread_function;
        uint64_t thread_function_as_number;
    };
    uint64_t listing_stack;
    uint64_t shared_memory;
    uint64_t program_counter;
    uint64_t stack_pointer;
    uint64_t preserved_registers[PRESERVED_WORDS];
};

/* One allocation of the list. */
struct part {
    char magic[MAGIC_SIZE];
    uint64_t address;
    uint64_t previous;
    uint64_t count;
    struct heap_entry {
        uint64_t start;
        uint32_t size;
        uint32_t flags;
    } entries[ENTRIES_IN_PART];
};

static DWORD WINAPI run_listing_thread(void *unused);

static struct lister lister = {.magic = "gmfxlist", .thread_function = run_listing_thread};

static SRWLOCK heaps_lock = SRWLOCK_INIT;
static HANDLE heaps[MOST_HEAPS];
static size_t heap_count;

void heaps_add(HANDLE heap) {
    AcquireSRWLockExclusive(&heaps_lock);
    if (heap_count < MOST_HEAPS) {
        heaps[heap_count++] = heap;
    }
    ReleaseSRWLockExclusive(&heaps_lock);
}

void heaps_remove(HANDLE heap) {
    AcquireSRWLockExclusive(&heaps_lock);
    for (size_t index = 0; index < heap_count; index++) {
        if (heaps[index] == heap) {
            heaps[index] = heaps[--heap_count];
        }
    }
    ReleaseSRWLockExclusive(&heaps_lock);
    PROCESS_HEAP_ENTRY entry = {0};
    while (HeapWalk(heap, &entry)) {
        if (entry.wFlags & PROCESS_HEAP_ENTRY_BUSY) {
            hook_freeing(entry.lpData);
        }
    }
}

void heaps_set_ending_thread(const struct call *call) {
    lister.stack_pointer = (uintptr_t)thread_block()->StackBase - sizeof(void *);
    if (call) {
        lister.program_counter = call->return_address;
        lister.stack_pointer = (uintptr_t)call->arguments;
        __builtin_memcpy(lister.preserved_registers, call->preserved, sizeof call->preserved);
#ifdef _WIN64
        /* The first four arguments are in the caller's frame only by the hook's doing. */
        lister.stack_pointer += 4 * sizeof(void *);
        __asm__ volatile(".irp number, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15\n"
                         "    movups %%xmm\\number, 16 * \\number(%0)\n"
                         ".endr"
                         :
                         : "r"(lister.preserved_registers)
                         : "memory");
#endif
    }
    STORE(lister.ending_thread, GetCurrentThreadId());
}

/* Adds `entry` to the list whose last part is `*last`. It fails if there is no memory. */
static bool add_entry(struct part **last, const PROCESS_HEAP_ENTRY *entry) {
    if (!*last || (*last)->count == ENTRIES_IN_PART) {
        struct part *part = VirtualAlloc(NULL, sizeof *part, MEM_COMMIT, PAGE_READWRITE);
        if (!part) {
            return false;
        }
        for (size_t index = 0; index < MAGIC_SIZE; index++) {
            part->magic[index] = "gmfxheap"[index];
        }
        part->address = (uintptr_t)part;
        part->previous = (uintptr_t)*last;
        *last = part;
    }
    (*last)->entries[(*last)->count++] =
        (struct heap_entry){(uintptr_t)entry->lpData, entry->cbData, entry->wFlags};
    return true;
}

static void free_list(struct part *last) {
    while (last) {
        struct part *previous = (struct part *)(uintptr_t)last->previous;
        VirtualFree(last, 0, MEM_RELEASE);
        last = previous;
    }
}

/* The last part of the list. It is null unless the list is whole, as that of a damaged heap is not.
 */
static struct part *list_entries(void) {
    struct part *last = NULL;
    for (size_t index = 0; index < heap_count; index++) {
        PROCESS_HEAP_ENTRY entry = {0};
        while (HeapWalk(heaps[index], &entry) && add_entry(&last, &entry)) {
        }
        if (GetLastError() != ERROR_NO_MORE_ITEMS) {
            free_list(last);
            return NULL;
        }
        SetLastError(ERROR_SUCCESS);
    }
    return last;
}

static bool advance(enum step from, enum step to) {
    return InterlockedCompareExchange(&lister.step, (LONG)to, (LONG)from) == (LONG)from;
}

/* Waits until the scan has moved on from `step`, or has been killed. */
static void wait_while(enum step step, HANDLE scanner) {
    while (lister.step == (LONG)step && WaitForSingleObject(scanner, 1) != WAIT_OBJECT_0) {
    }
}

/* Once the step is LOCKED, other threads may be suspended with any lock but those of the heaps. */
void heaps_list_if_wanted(void) {
    if (!advance(WANTED, LOCKING)) {
        return;
    }
    HANDLE scanner = OpenProcess(SYNCHRONIZE, FALSE, lister.scanner);
    lister.listing_thread = GetCurrentThreadId();
    lister.listing_stack = (uintptr_t)&scanner;
    lister.shared_memory = hook.shared;
    AcquireSRWLockExclusive(&heaps_lock);
    for (size_t index = 0; index < heap_count; index++) {
        HeapLock(heaps[index]);
    }
    advance(LOCKING, LOCKED);
    wait_while(LOCKED, scanner);
    struct part *list = lister.step == MAY_LIST ? list_entries() : NULL;
    advance(MAY_LIST, LISTED);
    wait_while(LISTED, scanner);

    free_list(list);
    for (size_t index = 0; index < heap_count; index++) {
        HeapUnlock(heaps[index]);
    }
    ReleaseSRWLockExclusive(&heaps_lock);
    if (scanner) {
        CloseHandle(scanner);
    }
    lister.listing_stack = 0;
    InterlockedExchange(&lister.step, UNWANTED);
}

static DWORD WINAPI run_listing_thread(void *unused) {
    (void)unused;
    heaps_list_if_wanted();
    return 0;
}

#endif
