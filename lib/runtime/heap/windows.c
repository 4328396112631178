/* The start and the end of the heap hook in a Windows process, and what it needs of the system.
 * `record/windows/hooked.rs` is the other side. */
#include "windows_layer.h"

#ifdef _WIN32

/* The hook's file is NAME\BITS\gmonfix_heap.dll, and the shared memory is this prefix and NAME. The
 * name of each event has one more character. */
#define NAME_PREFIX L"Local\\"
#define NAME_SIZE (MAX_PATH + 16)
#define BELL_CHARACTER L'!'
#define FIRST_ANSWER_CHARACTER 0x4e00
/* A 32-bit process has room for only so much of it. */
#define MOST_MAPPED_BY_32_BITS ((size_t)64 << 20)
#define WAIT_MILLISECONDS 100
#define OWN_THREAD_BITS 6

enum stage { RUNNING, BEING_SCANNED, SCANNED };

struct own_thread {
    struct thread thread;
    /* Its call of a C runtime's `exit`, if it has made one, and that runtime. */
    const struct call *exit_call;
    const BYTE *exit_runtime;
    bool is_ending_process;
};

_Static_assert(sizeof(struct own_thread) <= 1 << OWN_THREAD_BITS, "it fits its memory");

static wchar_t name[NAME_SIZE] = NAME_PREFIX;
static size_t name_length = COUNT_OF(NAME_PREFIX) - 1;
static HANDLE gmonfix;
static HANDLE bell;
/* Each is opened by the first thread that has its request. */
static HANDLE answers[REQUEST_COUNT];
static DWORD thread_slot = TLS_OUT_OF_INDEXES;
static uint32_t thread_count = 1;
static uint32_t stage;

/* The executable imports this, so that the hook is loaded. */
EXPORTED const int gmonfix_heap_hook = 1;

/* The compiler calls these two, and the hook links with no C runtime. */
void *memset(void *to, int byte, size_t size) {
    void *next = to;
    __asm__ volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(byte) : "memory");
    return to;
}

void *memcpy(void *to, const void *from, size_t size) {
    void *next = to;
    __asm__ volatile("rep movsb" : "+D"(next), "+S"(from), "+c"(size) : : "memory");
    return to;
}

static HANDLE open_event(wchar_t last_character) {
    wchar_t event_name[NAME_SIZE];
    __builtin_memcpy(event_name, name, sizeof name);
    event_name[name_length] = last_character;
    return OpenEventW(EVENT_MODIFY_STATE | SYNCHRONIZE, FALSE, event_name);
}

/* The position of the last backslash in `path` before `end`, or zero. */
static size_t last_backslash(const wchar_t *path, size_t end) {
    while (end > 0 && path[--end] != L'\\') {
    }
    return end;
}

/* Maps the shared memory, and says how much of it. The hook needs no variable of the environment,
 * which a program may not pass on to its child. */
static struct shared *attach(HMODULE own_module, size_t *size) {
    wchar_t path[MAX_PATH];
    size_t end = GetModuleFileNameW(own_module, path, MAX_PATH);
    end = last_backslash(path, last_backslash(path, end));
    size_t start = last_backslash(path, end) + 1;
    while (start < end) {
        name[name_length++] = path[start++];
    }
    HANDLE memory = OpenFileMappingW(FILE_MAP_WRITE, FALSE, name);
    if (!memory) {
        return NULL;
    }
    struct shared *shared = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, sizeof *shared);
    if (shared) {
        *size = (size_t)shared->chunks * CHUNK_SIZE;
        if (sizeof(void *) == 4 && *size > MOST_MAPPED_BY_32_BITS) {
            *size = MOST_MAPPED_BY_32_BITS;
        }
        UnmapViewOfFile(shared);
        shared = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, *size);
    }
    CloseHandle(memory);
    return shared;
}

static void start(HMODULE own_module) {
    size_t size = 0;
    struct shared *shared = attach(own_module, &size);
    if (!shared) {
        return;
    }
    gmonfix = OpenProcess(SYNCHRONIZE, FALSE, shared->system[0]);
    bell = open_event(BELL_CHARACTER);
    thread_slot = TlsAlloc();
    if (gmonfix && bell && thread_slot != TLS_OUT_OF_INDEXES) {
        heaps_add(GetProcessHeap());
        hook_start(shared, size);
    }
    if (LOAD(hook.is_on)) {
        kernel_bind();
        imports_start(own_module);
    }
}

/* The calling thread's variables, or null if it has none yet. */
static struct own_thread *own_thread(void) {
    DWORD error = GetLastError();
    struct own_thread *own = TlsGetValue(thread_slot);
    SetLastError(error);
    return own;
}

static void end_thread(void) {
    struct own_thread *own = own_thread();
    if (own && LOAD(hook.is_on)) {
        TlsSetValue(thread_slot, NULL);
        hook_thread_ending(&own->thread);
        memory_return(own, OWN_THREAD_BITS);
    }
}

void windows_miss_calls(void) {
    STORE(hook.missed_calls, hook.missed_calls + 1);
    sums_count_missed_call();
}

void windows_exiting(const struct binding *binding, const struct call *call) {
    struct own_thread *own = LOAD(hook.is_on) ? (struct own_thread *)system_thread() : NULL;
    if (own) {
        own->exit_call = call;
        own->exit_runtime = binding->runtime;
    }
}

/* The last call that the program's own code has made. The frames of `exit` lie where those of
 * `main` were, and have gaps in which a pointer to a lost block may be left. */
static const struct call *programs_last_call(const struct own_thread *own,
                                             const struct call *call) {
    MEMORY_BASIC_INFORMATION code;
    bool is_from_exit = own->exit_call &&
                        VirtualQuery((void *)call->return_address, &code, sizeof code) &&
                        code.AllocationBase == own->exit_runtime;
    return is_from_exit ? own->exit_call : call;
}

/* Has the process scanned, unless that has been done. `call` is null if no code of the program's is
 * left on the thread's stack. */
static void await_scan(const struct call *call) {
    struct own_thread *own = LOAD(hook.is_on) ? (struct own_thread *)system_thread() : NULL;
    if (own && REPLACE(stage, RUNNING, BEING_SCANNED)) {
        own->is_ending_process = true;
        heaps_set_ending_thread(call ? programs_last_call(own, call) : NULL);
        hook_ending();
        STORE(stage, SCANNED);
    }
}

/* A thread may be killed while it has one of the hook's locks, and DLLs free blocks afterwards. */
static void turn_off_unless_alone(void) {
    if (LOAD(thread_count) > 1) {
        STORE(hook.is_on, false);
    }
}

/* The scan comes before the other threads are killed, since their stacks and registers are roots.
 */
void windows_ending(const struct call *call) {
    await_scan(call);
    while (LOAD(stage) == BEING_SCANNED) {
        Sleep(1);
    }
    turn_off_unless_alone();
}

/* The process may end with its last thread. If it has ended in another way that no wrapper has
 * seen, its other threads have been killed with their roots, and it is not scanned. */
static void end_process(void) {
    turn_off_unless_alone();
    await_scan(NULL);
}

BOOL WINAPI DllMainCRTStartup(HINSTANCE own_module, DWORD reason, void *reserved) {
    (void)reserved;
    DWORD error = GetLastError();
    if (reason == DLL_PROCESS_ATTACH) {
        start(own_module);
    } else if (reason == DLL_THREAD_ATTACH) {
        __atomic_add_fetch(&thread_count, 1, __ATOMIC_RELAXED);
    } else if (reason == DLL_THREAD_DETACH) {
        end_thread();
        __atomic_sub_fetch(&thread_count, 1, __ATOMIC_RELEASE);
    } else {
        end_process();
    }
    SetLastError(error);
    return TRUE;
}

struct thread *system_thread(void) {
    struct own_thread *own = own_thread();
    if (!own) {
        own = memory_borrow(OWN_THREAD_BITS);
        TlsSetValue(thread_slot, own);
    }
    return own ? &own->thread : NULL;
}

/* The loader tells of every thread's end. */
void system_watch_thread(struct thread *thread) {
    (void)thread;
}

/* Windows keeps the bounds of a fiber's stack too, but not those of any other coroutine's. */
uintptr_t system_stack_end(uintptr_t stack_pointer, bool is_guess) {
    const NT_TIB *thread = thread_block();
    if (stack_pointer >= (uintptr_t)thread->StackLimit &&
        stack_pointer < (uintptr_t)thread->StackBase) {
        return (uintptr_t)thread->StackBase;
    }
    return is_guess ? 0 : UINTPTR_MAX;
}

void *system_map(size_t size) {
    DWORD error = GetLastError();
    void *start = VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
    SetLastError(error);
    return start;
}

uint32_t system_process_id(void) {
    return GetCurrentProcessId();
}

/* Unlike a sleep of no length, this lets a thread of a lower priority run. */
void system_yield(void) {
    SwitchToThread();
}

void system_ring(struct shared *shared) {
    (void)shared;
    DWORD error = GetLastError();
    SetEvent(bell);
    SetLastError(error);
}

bool system_wait(struct shared *shared, uint32_t index) {
    (void)shared;
    DWORD error = GetLastError();
    if (!answers[index]) {
        answers[index] = open_event((wchar_t)(FIRST_ANSWER_CHARACTER + index));
    }
    const struct own_thread *own = own_thread();
    bool is_ending = own && own->is_ending_process;
    if (is_ending) {
        heaps_list_if_wanted();
    }
    /* A process that has given up its rights may be unable to open the event. */
    HANDLE objects[] = {gmonfix, answers[index]};
    DWORD time = is_ending || !answers[index] ? 1 : WAIT_MILLISECONDS;
    DWORD result = WaitForMultipleObjects(answers[index] ? 2 : 1, objects, FALSE, time);
    SetLastError(error);
    return result != WAIT_OBJECT_0 && result != WAIT_FAILED;
}

#endif
