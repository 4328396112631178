/* Samples each thread on Windows, from a thread of the recorder's own.
 *
 * In each round that thread stops the others for a moment, and notes where they are. Windows
 * advances a thread's CPU time only every 10 to 16 ms. When it does, the new time is shared among
 * the places where the thread was seen running, which makes times true at any rate.
 */
#include "windows_parts.h"

#ifdef _WIN32

#include <tlhelp32.h>

#define NANOSECONDS_PER_TICK 100U /* The unit of FILETIME. */
#define NANOSECONDS_PER_MILLISECOND 1000000U
#define HIGH_RESOLUTION_TIMER 2U /* CREATE_WAITABLE_TIMER_HIGH_RESOLUTION, since Windows 10. */

/* A thread whose CPU time stood still for this many rounds is left alone until it moves again. */
#define IDLE_ROUNDS 32U
/* The sampler rests this many times as long as a round took, which bounds its cost to the program,
 * but no longer than the limit, so that a loaded machine is still sampled. */
#define REST_FACTOR 10U
#define LONGEST_REST (UINT64_C(10) * NANOSECONDS_PER_MILLISECOND)
/* The length of the function by which ntdll.dll enters the kernel for one system call. */
#define SYSTEM_CALL_BYTES 32U

struct sampled_thread {
    struct sampled_thread *next;
    HANDLE handle;
    DWORD id;
    /* Its CPU time up to which all has been given to some address. */
    uint64_t time_accounted;
    uint64_t time_seen;
    unsigned rounds_since_it_ran;
    /* Where it has been seen running since `time_accounted`. */
    uintptr_t places[IDLE_ROUNDS];
    unsigned place_count;
    /* Where it was last seen running; zero before the first time. */
    uintptr_t last_place;
    /* Its registers in the round before. */
    uintptr_t last_counter;
    uintptr_t last_stack;
};

/* New threads are added at the head, under the lock. Only the sampler removes any. */
static struct sampled_thread *threads;
static HANDLE sampler_thread;
static DWORD sampler_id;
static uint32_t wanted_rate;
static uint64_t sample_count;
static uint64_t time_sampled;
/* The time of threads that ended before their first sample. The next first sample of any thread
 * takes it, since short threads mostly do the same work as each other. */
static uint64_t time_of_short_threads;

/* ---- Whether a thread is waiting. */

static const char *const waiting_call_names[] = {
    "NtDelayExecution",
    "NtRemoveIoCompletion",
    "NtRemoveIoCompletionEx",
    "NtSignalAndWaitForSingleObject",
    "NtWaitForAlertByThreadId",
    "NtWaitForKeyedEvent",
    "NtWaitForMultipleObjects",
    "NtWaitForSingleObject",
    "NtWaitForWorkViaWorkerFactory",
};
#define WAITING_CALL_COUNT (sizeof waiting_call_names / sizeof *waiting_call_names)
static uintptr_t waiting_calls[WAITING_CALL_COUNT];

/* The modules that make system calls. The second is there only in a program with windows. */
static HMODULE ntdll;
static HMODULE win32u;

static void find_waiting_calls(void) {
    ntdll = GetModuleHandleW(L"ntdll.dll");
    win32u = GetModuleHandleW(L"win32u.dll");
    for (size_t index = 0; index < WAITING_CALL_COUNT; index++) {
        waiting_calls[index] = (uintptr_t)GetProcAddress(ntdll, waiting_call_names[index]);
    }
}

static bool is_in_waiting_call(uintptr_t counter) {
    for (size_t index = 0; index < WAITING_CALL_COUNT; index++) {
        if (counter - waiting_calls[index] < SYSTEM_CALL_BYTES) {
            return true;
        }
    }
    return false;
}

/* Any system call can block, as a read from a pipe does. Then the thread does not move. */
static bool is_stuck_in_system(const struct sampled_thread *thread, uintptr_t counter,
                               uintptr_t stack) {
    if (counter != thread->last_counter || stack != thread->last_stack) {
        return false;
    }
    MEMORY_BASIC_INFORMATION memory;
    return VirtualQuery((const void *)counter, &memory, sizeof memory) != 0 &&
           (memory.AllocationBase == ntdll || (win32u && memory.AllocationBase == win32u));
}

/* ---- One round. */

static uint64_t to_nanoseconds(FILETIME time) {
    ULARGE_INTEGER ticks = {.u = {time.dwLowDateTime, time.dwHighDateTime}};
    return ticks.QuadPart * NANOSECONDS_PER_TICK;
}

static uint64_t cpu_time(HANDLE thread) {
    FILETIME created;
    FILETIME ended;
    FILETIME kernel;
    FILETIME user;
    if (!GetThreadTimes(thread, &created, &ended, &kernel, &user)) {
        return 0;
    }
    return to_nanoseconds(kernel) + to_nanoseconds(user);
}

/* Notes where a thread is, unless it is waiting.
 *
 * GetThreadContext itself stops a running thread for as long as it takes. SuspendThread would keep
 * the registers from changing afterwards, which a sample does not need. It could also hang the
 * program: ExitProcess may end this thread before it has resumed the one that is exiting. */
static void look_at(struct sampled_thread *thread) {
    CONTEXT context = {.ContextFlags = CONTEXT_CONTROL};
    if (!GetThreadContext(thread->handle, &context)) {
        return;
    }
#ifdef _WIN64
    uintptr_t counter = context.Rip;
    uintptr_t stack = context.Rsp;
#else
    uintptr_t counter = context.Eip;
    uintptr_t stack = context.Esp;
#endif
    system_lock();
    bool is_running = !is_in_waiting_call(counter) && !is_stuck_in_system(thread, counter, stack);
    if (is_running && thread->place_count < IDLE_ROUNDS) {
        /* The module may be gone by the time that this place gets its share of the time. */
        thread->places[thread->place_count++] = modules_profile_address(counter);
    }
    thread->last_counter = counter;
    thread->last_stack = stack;
    system_unlock();
}

/* Shares a thread's new time among the places where it was seen. With none, the time waits. */
static void share_time(struct sampled_thread *thread) {
    if (thread->place_count == 0 || thread->time_seen == thread->time_accounted) {
        return;
    }
    uint64_t time = thread->time_seen - thread->time_accounted;
    if (thread->last_place == 0) {
        time += time_of_short_threads;
        time_of_short_threads = 0;
    }
    for (unsigned index = 0; index < thread->place_count; index++) {
        counts_add_settled_time(thread->places[index], quotient(time, thread->place_count));
    }
    sample_count += thread->place_count;
    time_sampled += time;
    thread->time_accounted = thread->time_seen;
    thread->last_place = thread->places[thread->place_count - 1];
    thread->place_count = 0;
}

/* Accounts for the rest of the time of a thread that will not be seen again. */
static void share_last_time(struct sampled_thread *thread) {
    if (thread->place_count == 0 && thread->last_place != 0) {
        thread->places[thread->place_count++] = thread->last_place;
    }
    share_time(thread);
    time_of_short_threads += thread->time_seen - thread->time_accounted;
}

/* Returns whether the thread's CPU time has advanced. */
static bool read_time(struct sampled_thread *thread) {
    uint64_t time = cpu_time(thread->handle);
    if (time <= thread->time_seen) {
        return false;
    }
    thread->time_seen = time;
    return true;
}

static void remove_thread(struct sampled_thread *thread) {
    system_lock();
    share_last_time(thread);
    struct sampled_thread **link = &threads;
    while (*link != thread) {
        link = &(*link)->next;
    }
    *link = thread->next;
    system_unlock();
    CloseHandle(thread->handle);
    system_free(thread, sizeof *thread);
}

static void sample(struct sampled_thread *thread) {
    if (read_time(thread)) {
        thread->rounds_since_it_ran = 0;
    }
    if (thread->rounds_since_it_ran < IDLE_ROUNDS) {
        thread->rounds_since_it_ran++;
        look_at(thread);
        system_lock();
        share_time(thread);
        system_unlock();
    } else if (WaitForSingleObject(thread->handle, 0) == WAIT_OBJECT_0) {
        remove_thread(thread);
    }
}

static uint64_t wall_clock(void) {
    LARGE_INTEGER count;
    LARGE_INTEGER frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (uint64_t)((double)count.QuadPart / (double)frequency.QuadPart * NANOSECONDS_PER_SECOND);
}

static void rest(HANDLE timer, uint64_t nanoseconds) {
    /* A negative time counts from now. */
    LARGE_INTEGER due = {.QuadPart = -(LONGLONG)quotient(nanoseconds, NANOSECONDS_PER_TICK)};
    if (timer && SetWaitableTimer(timer, &due, 0, NULL, NULL, FALSE)) {
        WaitForSingleObject(timer, INFINITE);
    } else {
        Sleep((DWORD)quotient(nanoseconds, NANOSECONDS_PER_MILLISECOND));
    }
}

static DWORD WINAPI run_sampler(void *unused) {
    (void)unused;
    HANDLE timer = CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION_TIMER, TIMER_ALL_ACCESS);
    uint64_t period = quotient(NANOSECONDS_PER_SECOND, wanted_rate);
    for (;;) {
        uint64_t start = wall_clock();
        struct sampled_thread *next = __atomic_load_n(&threads, __ATOMIC_ACQUIRE);
        while (next) {
            struct sampled_thread *thread = next;
            next = thread->next;
            sample(thread);
        }
        uint64_t fair_rest = min(REST_FACTOR * (wall_clock() - start), LONGEST_REST);
        rest(timer, max(period, fair_rest));
    }
    return 0;
}

/* ---- The list of threads. */

static bool is_known(DWORD id) {
    const struct sampled_thread *thread = threads;
    while (thread && thread->id != id) {
        thread = thread->next;
    }
    return thread != NULL;
}

static void add_thread(DWORD id) {
    DWORD access = THREAD_GET_CONTEXT | THREAD_QUERY_INFORMATION | SYNCHRONIZE;
    system_lock();
    HANDLE handle = id == sampler_id || is_known(id) ? NULL : OpenThread(access, FALSE, id);
    struct sampled_thread *thread = handle ? system_allocate(sizeof *thread) : NULL;
    if (thread) {
        uint64_t time = cpu_time(handle);
        *thread = (struct sampled_thread){
            .next = threads, .handle = handle, .id = id, .time_accounted = time, .time_seen = time};
        __atomic_store_n(&threads, thread, __ATOMIC_RELEASE);
    }
    system_unlock();
}

void sampler_add_this_thread(void) {
    add_thread(GetCurrentThreadId());
}

void sampler_start(void) {
    wanted_rate = settings_rate();
    find_waiting_calls();
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    for (BOOL has_one = Thread32First(snapshot, &entry); has_one;
         has_one = Thread32Next(snapshot, &entry)) {
        if (entry.th32OwnerProcessID == GetCurrentProcessId()) {
            add_thread(entry.th32ThreadID);
        }
    }
    CloseHandle(snapshot);
    /* It begins to run only when the loader is done, so it finds its own ID in place. */
    sampler_thread = CreateThread(NULL, 0, run_sampler, NULL, 0, &sampler_id);
    SetThreadPriority(sampler_thread, THREAD_PRIORITY_TIME_CRITICAL);
}

uint32_t sampler_finish(void) {
    for (struct sampled_thread *thread = threads; thread; thread = thread->next) {
        read_time(thread);
        share_last_time(thread);
    }
    counts_add_time((uintptr_t)run_sampler, cpu_time(sampler_thread));
    uint64_t rate =
        time_sampled ? quotient(sample_count * NANOSECONDS_PER_SECOND, time_sampled) : 0;
    rate = rate == 0 || rate > wanted_rate ? wanted_rate : rate;
    counts_add_time_not_sampled(time_of_short_threads, time_sampled, (uint32_t)rate);
    return (uint32_t)rate;
}

#endif
