// A threaded program with thousands of kept, freed and lost blocks of all sizes, for any allocator.
//
//     workload [abort|churn|beside-glibc|double-free]
//
// It prints the address of each block that it loses, and `ready`. For each line of input it then
// prints the allocator's own count of the live bytes, and `alive`.
//
// `abort` plants fewer blocks and leaves a core. With `churn`, more threads allocate and free
// meanwhile, and lose nothing. `beside-glibc` takes some blocks from glibc's malloc. `double-free`
// frees a block twice, and prints it last.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <unistd.h>

enum { WAITING = 3, ENDED = 3, CHURNING = 4, ROUNDS = 600, SLOTS = 1024 };
// The number of the statistics that are summed over all of jemalloc's arenas.
#define ALL_ARENAS "4096"

int mallctl(const char *, void *, size_t *, void *, size_t) __attribute__((weak));
int MallocExtension_GetNumericProperty(const char *, size_t *) __attribute__((weak));

void **kept[1 + WAITING + ENDED];
static void *mailboxes[SLOTS];
static int rounds = ROUNDS, largest_bits = 20;
static void *(*glibc_calloc)(size_t, size_t);
static pthread_barrier_t barrier;

static unsigned next(unsigned *state) { return (*state = *state * 1103515245 + 12345) >> 8; }

// Mostly small, with some of every magnitude.
static size_t any_size(unsigned *state) {
    int bits = next(state) % 16 ? 3 + next(state) % 9 : 3 + next(state) % (largest_bits - 2);
    return sizeof(void *) + next(state) % (1u << bits);
}

static void *allocate(unsigned *state) {
    size_t size = any_size(state);
    void *block = 0;
    // jemalloc can add pages to an aligned block, and old pointers in those would keep lost blocks alive.
    if (next(state) % 16 == 0 && posix_memalign(&block, 64 << next(state) % 8, size) == 0)
        return memset(block, 0, mallctl ? malloc_usable_size(block) : size);
    return calloc(1, size);
}

// A block that is never freed.
static void *allocate_for_good(unsigned *state) {
    if (glibc_calloc && next(state) % 4 == 0)
        return glibc_calloc(1, any_size(state));
    return allocate(state);
}

static void report(void *block) {
    char line[32];
    write(1, line, snprintf(line, sizeof line, "%p\n", block));
}

// Each round keeps a block, loses one, and frees one that is the last to point at the lost one.
__attribute__((noinline)) static void plant(long thread) {
    unsigned state = thread + 1;
    void **freed[ROUNDS];
    for (int round = 0; round < rounds; round++) {
        void **keeper = allocate_for_good(&state);
        *keeper = kept[thread];
        kept[thread] = keeper;
        freed[round] = allocate(&state);
        *freed[round] = allocate_for_good(&state);
        report(*freed[round]);
    }
    for (int round = 0; round < rounds; round++)
        free(freed[round]);
}

static void free_twice(void) {
    void *volatile block = malloc(100), *volatile other = malloc(100);
    report(block);
    free(block);
    free(other);
    free(block);
}

__attribute__((noinline)) static void scrub_stack(void) {
    char area[32768];
    explicit_bzero(area, sizeof area);
}

static void flush_cache(void) {
    if (mallctl)
        mallctl("thread.tcache.flush", 0, 0, 0, 0);
}

// tcmalloc and glibc's malloc both call sbrk, each under a lock of its own. If two threads do so at
// once, both heaps get the same memory. So threads take turns to allocate.
static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;

static void *work(void *argument) {
    long thread = (long)argument;
    pthread_mutex_lock(&turn);
    plant(thread);
    pthread_mutex_unlock(&turn);
    scrub_stack();
    if (thread > WAITING)
        return 0;
    pthread_barrier_wait(&barrier);
    for (;;) {
        pthread_barrier_wait(&barrier);
        flush_cache();
        pthread_barrier_wait(&barrier);
    }
}

// Swaps parents of one child each through the mailboxes, so that threads free each other's blocks.
static void *churn(void *argument) {
    unsigned state = (long)argument;
    for (int round = 0; round < 20000; round++) {
        void **parent = allocate(&state);
        *parent = allocate(&state);
        if (round % 8 == 0)
            parent = realloc(parent, any_size(&state));
        parent = __atomic_exchange_n(&mailboxes[next(&state) % SLOTS], parent, __ATOMIC_ACQ_REL);
        if (parent)
            free(*parent);
        free(parent);
    }
    return 0;
}

static void *start_churning_threads(void *argument) {
    for (long seed = (long)argument;; seed += CHURNING) {
        pthread_t thread;
        pthread_create(&thread, 0, churn, (void *)seed);
        pthread_join(thread, 0);
    }
}

static void nap(int number) { usleep(2000); }

// A timer interrupts whichever thread runs, so that some wait in a handler that is on top of malloc.
static void start_churning(void) {
    signal(SIGPROF, nap);
    setitimer(ITIMER_PROF, &(struct itimerval){{0, 4000}, {0, 4000}}, 0);
    pthread_t thread;
    for (long seed = 0; seed < CHURNING; seed++)
        pthread_create(&thread, 0, start_churning_threads, (void *)seed);
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGPROF);
    pthread_sigmask(SIG_BLOCK, &timer, 0);
}

// jemalloc counts cached blocks and its own as allocated.
static size_t live_bytes(void) {
    size_t allocated = 0, internal = 0, size = sizeof allocated;
    uint64_t epoch = 1;
    if (!mallctl) {
        MallocExtension_GetNumericProperty("generic.current_allocated_bytes", &allocated);
        return allocated;
    }
    pthread_barrier_wait(&barrier);
    flush_cache();
    pthread_barrier_wait(&barrier);
    mallctl("epoch", 0, 0, &epoch, sizeof epoch);
    mallctl("stats.allocated", &allocated, &size, 0, 0);
    mallctl("stats.arenas." ALL_ARENAS ".internal", &internal, &size, 0, 0);
    return allocated - internal;
}

int main(int argc, char **argv) {
    const char *mode = argc > 1 ? argv[1] : "";
    if (strcmp(mode, "abort") == 0)
        rounds = 20, largest_bits = 16;
    if (strcmp(mode, "beside-glibc") == 0) {
        glibc_calloc = dlsym(dlopen("libc.so.6", RTLD_NOW), "calloc");
        // glibc sets up its malloc on the first call, which threads must not race for.
        report(glibc_calloc(1, 1));
    }
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 17);
    pthread_barrier_init(&barrier, 0, 1 + WAITING);
    pthread_t threads[1 + WAITING + ENDED];
    pthread_mutex_lock(&turn);
    for (long thread = 1; thread <= WAITING + ENDED; thread++)
        pthread_create(&threads[thread], &small_stack, work, (void *)thread);
    pthread_mutex_unlock(&turn);
    for (long thread = WAITING + 1; thread <= WAITING + ENDED; thread++)
        pthread_join(threads[thread], 0);
    pthread_mutex_lock(&turn);
    plant(0);
    pthread_mutex_unlock(&turn);
    scrub_stack();
    pthread_barrier_wait(&barrier);
    if (strcmp(mode, "churn") == 0)
        start_churning();
    if (strcmp(mode, "double-free") == 0)
        free_twice();
    // The other threads get time to fall asleep.
    usleep(100000);
    if (strcmp(mode, "abort") == 0)
        abort();
    write(1, "ready\n", 6);
    for (char line[32]; read(0, line, 1) == 1;)
        write(1, line, snprintf(line, sizeof line, "%zu\nalive\n", live_bytes()));
}
