// The ways in which servers and runtimes hold their blocks: shapes SHAPE
//
// Each shape keeps 50 blocks of 312 bytes in a place that is easy to overlook. The program then loses
// 7 blocks of 200 bytes, prints the id of the process to scan and "ready", and waits.
// Build it with -O0: an optimiser would keep copies of the pointers, or drop the calls.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef LOST
#define LOST 7
#endif
enum { KEPT = 50, PAGE = 4096, GUARD_INSTALL = 102 };
static const size_t TERABYTE = (size_t)1 << 40;
static const int RW = PROT_READ | PROT_WRITE, PRIVATE = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

uint64_t words[KEPT];
sem_t holding;

static void *block(void) { return calloc(1, 312); }

static void scrub(void) {
    volatile char area[16384];
    for (size_t i = 0; i < sizeof area; i++) area[i] = 0;
}

static void *map(size_t size, int protection, int flags, int file) {
    void *memory = mmap(NULL, size, protection, flags, file, 0);
    if (memory == MAP_FAILED) perror("mmap"), exit(1);
    return memory;
}

static void fill(void **table) {
    for (int i = 0; i < KEPT; i++) table[i] = block();
}

static void go_on_as_child(void) {
    if (fork() != 0) pause();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

// The child has not touched the table, as a new worker of nginx or PostgreSQL has not.
static void fill_and_fork(void **table) { fill(table), go_on_as_child(); }

static void *map_file(int file, size_t size) {
    if (ftruncate(file, size) != 0) perror("ftruncate"), exit(1);
    return map(size, RW, MAP_SHARED, file);
}

static void shared(void) { fill_and_fork(map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1)); }

static void shared_read_only(void) {
    void **table = map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1);
    fill_and_fork(table);
    mprotect(table, PAGE, PROT_READ);
}

static void shared_system_v(void) {
    int id = shmget(IPC_PRIVATE, PAGE, 0600);
    void **table = shmat(id, NULL, 0);
    shmctl(id, IPC_RMID, NULL);
    fill_and_fork(table);
}

static void shared_file(void) { fill_and_fork(map_file(open("table", O_RDWR | O_CREAT, 0600), PAGE)); }

// The caller removes the file, whose name is in the environment. By default no core holds such a file.
static void shared_named(void) { fill(map_file(open(getenv("TABLE"), O_RDWR), PAGE)); }

static void shared_sparse(void) {
    char *memory = map_file(memfd_create("table", 0), TERABYTE);
    fill_and_fork((void **)(memory + TERABYTE / 2));
}

static void set_coredump_filter(const char *bits) {
    FILE *filter = fopen("/proc/self/coredump_filter", "w");
    fputs(bits, filter), fclose(filter);
}

// Shared memory that the process keeps out of its core, as large databases do.
static void *map_undumped(void) {
    set_coredump_filter("0x31");
    return map(PAGE, RW, MAP_SHARED | MAP_ANONYMOUS, -1);
}

static void shared_not_dumped(void) { fill(map_undumped()); }

static void unused_shared_not_dumped(void) { map_undumped(), fill((void **)words); }

// A counter in the top 16 bits, as in Boost's lock-free queue. Each node leads to the next.
static void tagged(void) {
    for (uint64_t i = 1; i <= KEPT; i++) {
        uint64_t *node = block();
        node[0] = words[0];
        words[0] = (uintptr_t)node | i << 48;
    }
}

// The payload of a NaN, with 17 bits above it, as in LuaJIT and SpiderMonkey.
static void boxed(void) {
    for (int i = 0; i < KEPT; i++) words[i] = (uintptr_t)block() | ~(uint64_t)0 << 47;
}

// Instructions of ten bytes, each with a pointer as its operand, as a JVM or V8 writes them.
static char *emit(char *code, size_t operand_size) {
    for (int i = 0; i < KEPT; i++) {
        void *operand = block();
        memset(code + 16 * i, 0x90, 16);
        memcpy(code + 16 * i + 2, &operand, operand_size);
    }
    return code;
}

static void jit(void) { emit(map(PAGE, RW | PROT_EXEC, PRIVATE, -1), 8); }

// Without PIE the heap is below 4 GiB, and its addresses fit in shorter instructions.
static void jit_short(void) { emit(map(PAGE, RW | PROT_EXEC, PRIVATE, -1), 4); }

static void jit_sealed(void) { mprotect(emit(map(PAGE, RW, PRIVATE, -1), 8), PAGE, PROT_READ | PROT_EXEC); }

static void jit_in_block(void) {
    words[0] = (uintptr_t)emit(aligned_alloc(PAGE, 256 << 10), 8);
    mprotect((void *)words[0], PAGE, RW | PROT_EXEC);
}

// Address space that is reserved and never used, and as much that is used in one place.
static void reserved(void) {
    map(16 * TERABYTE, PROT_NONE, PRIVATE, -1);
    char *sparse = map(16 * TERABYTE, PROT_NONE, PRIVATE, -1);
    mprotect(sparse + TERABYTE, PAGE, RW);
    fill((void **)(sparse + TERABYTE));
    mprotect(sparse + TERABYTE, PAGE, PROT_NONE);
}

static void *hold(void *ends) {
    void *volatile held[KEPT];
    if (!ends) fill((void **)held);
    scrub(), sem_post(&holding);
    while (!ends) pause();
    return NULL;
}

// Starts a thread on a stack whose lowest page is a guard region, as glibc 2.42 makes them. Before
// Linux 6.13 there are none, and the stack is an ordinary one.
static void guarded_stack(void) {
    size_t size = 256 << 10;
    char *stack = map(size, RW, PRIVATE | MAP_STACK, -1);
    madvise(stack, PAGE, GUARD_INSTALL);
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setstack(&attributes, stack, size);
    pthread_create(&thread, &attributes, hold, NULL), sem_wait(&holding);
}

// The child of a process with threads has their stacks, but not the threads.
static void forked_from_threads(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, hold, NULL), sem_wait(&holding);
    go_on_as_child();
}

// A guard region in a stack that glibc keeps after its thread has ended. Only it leads to that thread's DTV.
static void guarded_cached_stack(void) {
    void *stack;
    size_t size;
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes), pthread_attr_setstacksize(&attributes, 256 << 10);
    pthread_create(&thread, &attributes, hold, "ends");
    pthread_getattr_np(thread, &attributes), pthread_attr_getstack(&attributes, &stack, &size);
    pthread_attr_destroy(&attributes), pthread_join(thread, NULL);
    madvise(stack, PAGE, GUARD_INSTALL);
    fill((void **)words);
}

// A mapping that lies just after a library, as the next one that is loaded comes below it.
static void after_library(void) {
    for (int i = 0; i < 200; i++) map(PAGE, PROT_NONE, PRIVATE, -1);
    void **table = map(256 << 10, RW, PRIVATE, -1);
    if (!dlopen("./lib0.so", RTLD_NOW)) exit(1);
    fill(table + 30000);
}

// 1,100 libraries, each with a variable that holds a block.
static void many_libraries(void) {
    for (int i = 0; i < 1100; i++) {
        char path[32];
        snprintf(path, sizeof path, "./lib%d.so", i);
        *(void **)dlsym(dlopen(path, RTLD_NOW), "in_library") = malloc(8);
    }
    fill((void **)words);
}

// Has gcore leave out the first page of each binary.
static void no_headers(void) { set_coredump_filter("0x3"), fill((void **)words); }

// A table that starts as the header of a large block does, as one of a JVM's can.
static void lookalike(void) {
    uint64_t *table = map(16 * PAGE, RW, PRIVATE, -1);
    table[1] = 8 * PAGE | 2;
    fill((void **)table + 2);
    words[0] = (uintptr_t)malloc(1 << 20);
}

static void plain(void) { fill((void **)words); }

static void lose(void) {
    for (int i = 0; i < LOST; i++) memset(malloc(200), 0, 200);
    free(malloc(1));
}

static void wait_for_scan(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    scrub();
    dprintf(1, "%d\nready\n", getpid());
    scrub();
    for (;;) pause();
}

static ucontext_t caller, coroutine;

static void hold_and_switch(void) {
    void *table[KEPT];
    fill(table);
    swapcontext(&caller, &coroutine);
}

// The coroutine's stack is a local array, so the frame that switched to it is below its stack pointer.
static void local_coroutine(void) {
    char stack[64 << 10] = {0};
    getcontext(&coroutine);
    coroutine.uc_stack.ss_sp = stack;
    coroutine.uc_stack.ss_size = sizeof stack;
    makecontext(&coroutine, wait_for_scan, 0);
    hold_and_switch();
}

// With `retain:false`, jemalloc unmaps these, and leaves entries with no extent in its tree.
static void unmapped_extents(void) {
    void *large[4];
    for (int i = 0; i < 4; i++) large[i] = malloc(10 << 20);
    for (int i = 0; i < 4; i++) free(large[i]), large[i] = NULL;
    fill((void **)words);
}

static void *lose_and_wait(void *unused) {
    lose(), scrub(), sem_post(&holding);
    for (;;) pause();
}

// A thread loses blocks of its own. Its stack, and with it its local storage, is a block.
static void stack_from_malloc(void) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, aligned_alloc(PAGE, 1 << 20), 1 << 20);
    pthread_create(&thread, &attributes, lose_and_wait, NULL);
    sem_wait(&holding);
}

// Writes zeros to 20 MB of blocks, and frees all but the last.
static void freed_zeros(void) {
    void *blocks[200];
    for (int i = 0; i < 200; i++) blocks[i] = malloc(100000), explicit_bzero(blocks[i], 100000);
    for (int i = 0; i < 199; i++) free(blocks[i]);
    words[0] = (uintptr_t)blocks[199];
}

static void hold_and_switch_to(ucontext_t *contexts) {
    void *table[KEPT];
    fill(table);
    swapcontext(contexts, contexts + 1);
}

// The contexts are in a block, and the flags of the stack are whatever was there.
static void local_coroutine_in_block(void) {
    char stack[64 << 10] = {0};
    ucontext_t *contexts = memset(malloc(2 * sizeof *contexts), 0x2a, 2 * sizeof *contexts);
    getcontext(contexts + 1);
    contexts[1].uc_stack.ss_sp = stack;
    contexts[1].uc_stack.ss_size = sizeof stack;
    makecontext(contexts + 1, wait_for_scan, 0);
    hold_and_switch_to(contexts);
}

// Loses one more block, whose address stays far below the stack pointer.
static void lose_in_deep_frame(void) {
    void *volatile frame[8192] = {calloc(1, 200)};
}

// A block that looks like a `stack_t` of the stack in use, as a buffer's address and length can.
static void stack_lookalike(void) {
    uint64_t *record = calloc(1, 1024);
    record[0] = (uintptr_t)&record - 4096, record[2] = 4096;
    words[0] = (uintptr_t)record;
    lose_in_deep_frame();
}

struct __attribute__((packed)) entry { char tag; void *pointer; char rest[7]; };
struct entry entries[KEPT];

static void packed(void) {
    for (int i = 0; i < KEPT; i++) entries[i].tag = 1, entries[i].pointer = block();
}

// Each block has the pointer to the next, at another offset.
static void packed_list(void) {
    for (int i = 0; i < KEPT; i++) {
        char *node = block();
        memcpy(node + 1 + i % 3, words, sizeof node);
        words[0] = (uintptr_t)node;
    }
}

static void not_dumped(void) {
    words[0] = (uintptr_t)map(16 * PAGE, RW, PRIVATE, -1);
    madvise((void *)words[0], 16 * PAGE, MADV_DONTDUMP);
    fill((void **)words[0]);
}

static void in_epoll(void) {
    int set = epoll_create1(0);
    for (int i = 0; i < KEPT; i++)
        epoll_ctl(set, EPOLL_CTL_ADD, eventfd(0, 0), &(struct epoll_event){EPOLLIN, {.ptr = block()}});
}

static void in_timers(void) {
    timer_t timer;
    for (int i = 0; i < KEPT; i++)
        timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGALRM, .sigev_value.sival_ptr = block()}, &timer);
}

static void in_signals(void) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGRTMIN), sigprocmask(SIG_BLOCK, &set, NULL);
    for (int i = 0; i < KEPT; i += 2) {
        sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_ptr = block()});
        pthread_sigqueue(pthread_self(), SIGRTMIN, (union sigval){.sival_ptr = block()});
    }
}

static void in_pipe(void) {
    int ends[2];
    pipe(ends);
    for (int i = 0; i < KEPT; i++) write(ends[1], &(void *){block()}, sizeof(void *));
}

static void in_eventfd(void) {
    for (int i = 0; i < KEPT; i++) eventfd_write(eventfd(0, 0), (uintptr_t)block());
}

static int new_ring(struct io_uring_params *parameters) {
    int ring = syscall(SYS_io_uring_setup, 1, parameters);
    if (ring < 0) perror("io_uring_setup"), exit(1);
    return ring;
}

static void in_ring_buffers(void) {
    struct iovec buffers[KEPT];
    int ring = new_ring(&(struct io_uring_params){0});
    map(PAGE, RW, MAP_SHARED, ring);
    for (int i = 0; i < KEPT; i++) buffers[i] = (struct iovec){block(), 312};
    syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, buffers, KEPT);
}

// Reads from an empty pipe, which never complete. The ring's one entry is used again for each.
static void in_ring_requests(void) {
    struct io_uring_params parameters = {0};
    int ring = new_ring(&parameters), ends[2];
    char *queues = map(PAGE, RW, MAP_SHARED, ring);
    struct io_uring_sqe *entry = mmap(NULL, PAGE, RW, MAP_SHARED, ring, IORING_OFF_SQES);
    pipe(ends);
    for (int i = 0; i < KEPT; i++) {
        *entry = (struct io_uring_sqe){.opcode = IORING_OP_READ, .fd = ends[0], .addr = (uintptr_t)block(), .len = 312};
        ++*(unsigned *)(queues + parameters.sq_off.tail);
        syscall(SYS_io_uring_enter, ring, 1, 0, 0, NULL, 0);
    }
    entry->addr = 0;
}

static void in_aio(void) {
    aio_context_t context = 0;
    if (syscall(SYS_io_setup, KEPT, &context) != 0) perror("io_setup"), exit(1);
    for (int i = 0; i < KEPT; i++) {
        struct iocb poll = {.aio_data = (uintptr_t)block(), .aio_lio_opcode = IOCB_CMD_POLL, .aio_fildes = eventfd(0, 0), .aio_buf = 1};
        syscall(SYS_io_submit, context, 1, &(struct iocb *){&poll});
    }
}

static void *fill_cache_and_wait(void *unused) {
    void *table[KEPT];
    for (int i = 0; i < KEPT; i++) table[i] = malloc(500);
    for (int i = 0; i < KEPT; i++) free(table[i]), table[i] = NULL;
    scrub(), sem_post(&holding);
    for (;;) pause();
}

// The child's new thread gets the stack of one of the parent's, and with it the place of its cache.
static void thread_after_fork(void) {
    pthread_t thread;
    fill((void **)words);
    for (int i = 0; i < 3; i++) pthread_create(&thread, NULL, fill_cache_and_wait, NULL), sem_wait(&holding);
    go_on_as_child();
    pthread_create(&thread, NULL, fill_cache_and_wait, NULL), sem_wait(&holding);
}

// A heap that is not malloc's, as under Wine or a garbage collector.
static void own_heap(void) { memset(map(4 << 20, RW, PRIVATE, -1), 1, 4 << 20); }

static void much_code(void) { memset(map(4 << 20, RW | PROT_EXEC, PRIVATE, -1), 0x90, 4 << 20); }

#define SHAPE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } shapes[] = {
    SHAPE(shared), SHAPE(shared_read_only), SHAPE(shared_system_v), SHAPE(shared_file), SHAPE(shared_sparse),
    SHAPE(shared_not_dumped), SHAPE(tagged), SHAPE(boxed), SHAPE(jit), SHAPE(jit_short), SHAPE(jit_sealed),
    SHAPE(jit_in_block), SHAPE(reserved), SHAPE(guarded_stack), SHAPE(guarded_cached_stack),
    SHAPE(after_library), SHAPE(many_libraries), SHAPE(no_headers), SHAPE(forked_from_threads),
    SHAPE(shared_named), SHAPE(unused_shared_not_dumped), SHAPE(lookalike), SHAPE(plain),
    SHAPE(local_coroutine), SHAPE(unmapped_extents), SHAPE(stack_from_malloc), SHAPE(freed_zeros),
    SHAPE(local_coroutine_in_block), SHAPE(packed), SHAPE(packed_list), SHAPE(not_dumped), SHAPE(in_epoll),
    SHAPE(in_timers), SHAPE(in_signals), SHAPE(in_pipe), SHAPE(in_eventfd), SHAPE(in_ring_buffers),
    SHAPE(in_ring_requests), SHAPE(in_aio), SHAPE(thread_after_fork), SHAPE(own_heap),
    SHAPE(stack_lookalike), SHAPE(much_code),
};

int main(int argc, char **argv) {
    sem_init(&holding, 0, 0);
    lose();
    for (size_t i = 0; i < sizeof shapes / sizeof *shapes; i++)
        if (argc > 1 && !strcmp(argv[1], shapes[i].name)) shapes[i].run();
    wait_for_scan();
}
