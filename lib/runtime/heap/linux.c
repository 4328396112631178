/* The heap hook in a Linux process, into which gmonfix has it preloaded: its start, and what it
 * needs of the system. */
#include "linux.h"

#ifdef __linux__

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __aarch64__
#define LARGEST_PAGE 65536
#else
#define LARGEST_PAGE 4096
#endif
/* Older headers lack these. */
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif
#ifndef MADV_NOHUGEPAGE
#define MADV_NOHUGEPAGE 15
#endif
#define DECIMAL 10
#define WAIT_NANOSECONDS 100000000
#define YIELD_NANOSECONDS 20000
/* Linux maps nothing this close to the end of the first thread's stack. */
#define FIRST_STACK_GAP ((uintptr_t)128 << 20)
/* The tables of a process in a sandbox cannot grow past this. */
#define SANDBOX_RESERVE ((size_t)4 << 30)

extern void *__libc_stack_end;
int __cxa_atexit(void (*function)(void *), void *argument, void *binary);
int __cxa_at_quick_exit(void (*function)(void *), void *binary);

struct allocator allocator;
bool is_ready;

/* Any other model may call malloc at a thread's first access. */
static __thread struct {
    struct thread thread;
    /* The start of the mapping that has its stack, once that has been needed. */
    uintptr_t stack_start;
} self __attribute__((tls_model("initial-exec")));

/* The first word is the ID of the process. The kernel clears the page in the child of any fork,
 * even of `_Fork` or a bare `clone`, which run no handlers. */
static _Alignas(LARGEST_PAGE) uint32_t own_page[LARGEST_PAGE / sizeof(uint32_t)];

static bool is_in_sandbox;
static pthread_key_t thread_key;
static bool has_thread_key;

/* A system call that leaves `errno` as it is, and at which no thread is cancelled. */
static void call_system(long number, const void *first, long second, long third,
                        const void *fourth) {
    int error = errno;
    syscall(number, first, second, third, fourth);
    errno = error;
}

static void on_thread_end(void *unused) {
    (void)unused;
    hook_thread_ending(system_thread());
}

/* Linux before 4.14, and qemu, do not clear the page. */
static void clear_own_page(void) {
    own_page[0] = 0;
}

/* The child must notice the fork before it starts a thread. */
static void on_fork_in_child(void) {
    system_thread();
}

static void on_exit_of_process(void *unused) {
    (void)unused;
    hook_ending();
}

static void start(void) {
    const char *id = getenv(SHARED_VARIABLE);
    if (!id) {
        return;
    }
    struct shared *shared = shmat((int)strtol(id, NULL, DECIMAL), NULL, 0);
    if ((intptr_t)shared == -1) {
        return;
    }
    if (shared->magic != SHARED_MAGIC) {
        shmdt(shared);
        return;
    }
    size_t size = (size_t)shared->chunks * CHUNK_SIZE;
    /* A core of the program would otherwise have all of it. */
    madvise(shared, size, MADV_DONTDUMP);
    own_page[0] = (uint32_t)getpid();
    has_thread_key = pthread_key_create(&thread_key, on_thread_end) == 0;
    hook_start(shared, size);
}

#define FIND(function) allocator.function = dlsym(RTLD_NEXT, #function)

/* The first call comes before the program has a second thread. `dlsym` may itself allocate, and
 * does without if it must. */
bool linux_prepare(void) {
    static bool is_preparing;
    if (is_preparing) {
        return allocator.malloc != NULL;
    }
    is_preparing = true;
    int error = errno;
    FIND(free);
    FIND(calloc);
    FIND(realloc);
    FIND(memalign);
    FIND(aligned_alloc);
    FIND(posix_memalign);
    FIND(valloc);
    FIND(pvalloc);
    FIND(malloc_usable_size);
    FIND(malloc);
    linux_find_process_functions();
    linux_find_operators();
    /* A sanitizer has an allocator and a leak check of its own. */
    bool has_sanitizer = dlsym(RTLD_DEFAULT, "__sanitizer_get_allocated_size") != NULL;
    /* Another `malloc` may come before ours, and jemalloc has a second family of functions. */
    Dl_info first = {0};
    Dl_info own = {0};
    dladdr(dlsym(RTLD_DEFAULT, "malloc"), &first);
    dladdr(&allocator, &own);
    hook.can_be_bypassed = first.dli_fbase != own.dli_fbase || dlsym(RTLD_DEFAULT, "mallocx");
    /* The program must not find a failure of ours. The second call frees the message. */
    dlerror();
    dlerror();
    /* The loader may allocate before the C library has its environment. */
    if (environ && !has_sanitizer) {
        start();
    }
    is_ready = environ != NULL || has_sanitizer;
    errno = error;
    is_preparing = false;
    return true;
}

/* The first allocation may come from inside the functions that this calls, so it cannot call them.
 * A handler that is registered this early runs after the destructors of every library. */
__attribute__((constructor)) static void register_handlers(void) {
    has_allocator();
    if (hook.is_on) {
        int error = errno;
        if (madvise(own_page, sizeof own_page, MADV_WIPEONFORK) != 0) {
            pthread_atfork(NULL, NULL, clear_own_page);
        }
        pthread_atfork(NULL, NULL, on_fork_in_child);
        __cxa_atexit(on_exit_of_process, NULL, NULL);
        __cxa_at_quick_exit(on_exit_of_process, NULL);
        errno = error;
    }
}

void linux_enter_sandbox(void) {
    if (LOAD(hook.is_on) && !LOAD(is_in_sandbox)) {
        memory_reserve(SANDBOX_RESERVE);
        STORE(is_in_sandbox, true);
    }
}

bool linux_is_borrowing_memory(void) {
    system_thread();
    return !LOAD(is_in_sandbox) && own_page[0] != (uint32_t)getpid();
}

struct thread *system_thread(void) {
    if (__builtin_expect(own_page[0] == 0, false)) {
        /* A filter that allows a fork allows this too. */
        own_page[0] = (uint32_t)getpid();
        hook_forked();
    }
    return &self.thread;
}

void system_watch_thread(struct thread *thread) {
    if (has_thread_key) {
        pthread_setspecific(thread_key, thread);
    }
}

/* glibc puts a thread's descriptor at the end of its stack, and that of the first thread below its
 * stack. Where a coroutine's stack ends is not known, so only unwind tables are followed there. */
uintptr_t system_stack_end(uintptr_t stack_pointer, bool is_guess) {
    uintptr_t first_end = (uintptr_t)__libc_stack_end;
    if (first_end - stack_pointer < FIRST_STACK_GAP) {
        return first_end;
    }
    uintptr_t descriptor = (uintptr_t)pthread_self();
    if (!is_guess) {
        return stack_pointer < descriptor ? descriptor : UINTPTR_MAX;
    }
    if (self.stack_start == 0) {
        uintptr_t found = request_number(ASK_MAPPING, descriptor, 0);
        self.stack_start = found != 0 ? found : descriptor;
    }
    return stack_pointer >= self.stack_start && stack_pointer < descriptor ? descriptor : 0;
}

void *system_map(size_t size) {
    if (LOAD(is_in_sandbox)) {
        return NULL;
    }
    int error = errno;
    /* An allocator may have replaced `mmap` by a function that allocates. */
    long start = syscall(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1L, 0L);
    if (start != -1) {
        /* Little of it is touched. */
        madvise((void *)start, size, MADV_NOHUGEPAGE);
    }
    errno = error;
    return start != -1 ? (void *)start : NULL;
}

uint32_t system_process_id(void) {
    return LOAD(is_in_sandbox) ? own_page[0] : (uint32_t)getpid();
}

/* A sleep lets even a thread of a lower priority run. */
void system_yield(void) {
    if (!LOAD(is_in_sandbox)) {
        call_system(SYS_nanosleep, &(struct timespec){.tv_nsec = YIELD_NANOSECONDS}, 0, 0, NULL);
    }
}

/* gmonfix also looks by itself now and then. */
void system_ring(struct shared *shared) {
    if (!LOAD(is_in_sandbox)) {
        call_system(SYS_futex, &shared->bell, FUTEX_WAKE, 1, NULL);
    }
}

/* gmonfix holds a robust mutex, whose first word loses the owner's ID when that ends in any way. */
bool system_wait(struct shared *shared, uint32_t index) {
    if ((LOAD(shared->system[0]) & FUTEX_TID_MASK) == 0) {
        return false;
    }
    if (!LOAD(is_in_sandbox)) {
        call_system(SYS_futex, &shared->states[index], FUTEX_WAIT, ASKED,
                    &(struct timespec){.tv_nsec = WAIT_NANOSECONDS});
    }
    return true;
}

#endif
