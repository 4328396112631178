// Plants blocks of known fate, prints "name address size verdict" for each, and stops.
//
//     planted abort|wait|exit [CASE]...
//
// `abort` leaves a core. `wait` prints "ready", and then answers each line of its input with "alive"
// after losing 1,000 blocks and keeping 500. `exit` suits Valgrind. The cases are at the end.
// Build it with -O0: an optimiser would keep copies of the lost pointers, or drop the calls.
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <ucontext.h>
#include <unistd.h>

#include <initializer_list>

struct Left { virtual ~Left() {} long a[3]; };
struct Right { virtual ~Right() {} long b[3]; };
struct Both : Left, Right {};
struct Item { ~Item() {} long field[5]; };
struct Session { virtual ~Session() {} char name[168] = "session-4711"; };

void **global_root, **in_mapping, **cache;
void *kept[64];
char *interior;
Item *array;
Right *second_base;
thread_local void *in_tls;
sem_t planted;

void say(const char *line) { (void)!write(1, line, strlen(line)); }

void note(const char *name, void *block, size_t size, const char *verdict) {
    char line[128];
    snprintf(line, sizeof line, "%s %p %zu %s\n", name, block, size, verdict);
    say(line);
}

void **plant(const char *name, size_t size, const char *verdict) {
    void *block = memset(malloc(size), 0, size);
    note(name, block, size, verdict);
    return static_cast<void **>(block);
}

// Clears the stack that calls have used, and passes harmless values through the registers.
void scrub() {
    char area[12288], line[128];
    snprintf(line, sizeof line, "%s %p %zu %s", "", area, sizeof area, "");
    memset(area, 0, sizeof area);
    for (size_t size = 1; size < 512; size += size / 2 + 1) memmove(area, area + 1024, size);
}

// Calls from so deep that all which the call leaves on the stack is in reach of `scrub`.
void cleanly(void (*function)()) {
    volatile char depth[512] = {};
    (void)depth, function();
}

void start(void *(*function)(void *), void *argument = nullptr, pthread_t *id = nullptr) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 256 << 10);
    pthread_create(id ? id : &thread, &small, function, argument);
    sem_wait(&planted);
}

[[noreturn]] void rest() {
    scrub();
    sem_post(&planted);
    for (;;) pause();
}

void *map(size_t size) { return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

void keep_blocks() {
    global_root = plant("global", 48, "reachable");
    global_root[0] = plant("chained", 56, "reachable");
    in_tls = plant("tls", 72, "reachable");
    in_mapping = static_cast<void **>(map(4096));
    in_mapping[7] = plant("mapped", 88, "reachable");
    interior = reinterpret_cast<char *>(plant("interior", 300, "possible")) + 104;
    array = new Item[7]();
    note("new-array", reinterpret_cast<size_t *>(array) - 1, 7 * sizeof(Item) + sizeof(size_t), "reachable");
    second_base = new Both();
    note("second-base", static_cast<Both *>(second_base), sizeof(Both), "reachable");
}

void lose_blocks() {
    for (int i = 0; i < 10; i++) plant("plain", 100, "definite");
    plant("large", 200000, "definite");
    note("object", new Session(), sizeof(Session), "definite");
}

void lose_list() {
    void **node = plant("list-head", 120, "definite");
    for (int i = 0; i < 5; i++) node = static_cast<void **>(node[2] = plant("list-node", 136, "indirect"));
}

void lose_cycle() {
    void **one = plant("cycle", 152, "cycle"), **other = plant("cycle", 152, "cycle");
    one[2] = other, other[2] = one;
}

void lose_through_free() {
    void **holder = static_cast<void **>(calloc(1, 200));
    holder[10] = plant("only-in-freed", 216, "definite");
    free(holder);
}

void lose_below_stack_top() {
    void *volatile deep[4096];
    deep[0] = plant("only-below-stack-top", 232, "definite");
}

void fill_free_lists() {
    void *blocks[60];
    for (int i = 0; i < 60; i++) blocks[i] = calloc(1, i % 2 ? 24 : 2000);
    for (int i = 0; i < 58; i++) free(blocks[i]);
    global_root[1] = blocks[58], global_root[2] = blocks[59];
    memset(blocks, 0, sizeof blocks);
}

void lose_in_thread() {
    plant("other-arena", 264, "definite");
    free(malloc(40));
}

void *worker(void *) {
    void *volatile held = plant("thread-stack", 248, "reachable");
    cleanly(lose_in_thread);
    cleanly(lose_below_stack_top);
    rest();
    return held;
}

void hold_in_handler(int) {
    void *volatile held = plant("alternate-stack", 280, "reachable");
    (void)held, rest();
}

// With an argument, the alternate stack is a part of the thread's own, above what it interrupts.
void *signalled(void *is_nested) {
    stack_t alternate = {is_nested ? alloca(64 << 10) : map(64 << 10), 0, 64 << 10};
    sigaltstack(&alternate, nullptr);
    struct sigaction action = {};
    action.sa_handler = hold_in_handler, action.sa_flags = SA_ONSTACK | SA_SIGINFO;
    sigaction(SIGUSR1, &action, nullptr);
    [] {
        void *volatile held = plant("interrupted-stack", 296, "reachable");
        cleanly(lose_below_stack_top);
        scrub();
        (void)held, raise(SIGUSR1);
    }();
    return nullptr;
}

void *switched(void *) {
    static ucontext_t from, to;
    void *volatile held = plant("suspended-stack", 312, "reachable");
    getcontext(&to);
    to.uc_stack = {plant("coroutine-stack", 64 << 10, "reachable"), 0, 64 << 10};
    makecontext(&to, [] { hold_in_handler(0); }, 0);
    scrub(), swapcontext(&from, &to);
    return held;
}

void *ends(void *) {
    void *volatile held[512] = {plant("ended-thread", 328, "definite")};
    (void)held, scrub();
    sem_post(&planted);
    return nullptr;
}

// Enough to need a second heap in its arena.
void *fills_heaps(void *) {
    void **head = nullptr;
    for (int i = 0; i < (sizeof(void *) == 8 ? 700 : 30); i++) {
        void **node = static_cast<void **>(malloc(100000));
        node[0] = head, head = node;
        if (i % 10 == 0) plant("between-heaps", 344, "definite");
    }
    rest();
}

void *churns(void *) {
    void *blocks[64] = {};
    sem_post(&planted);
    for (unsigned seed = 1;;) {
        void *&block = blocks[rand_r(&seed) % 64];
        free(block);
        block = malloc(rand_r(&seed) % 2 ? rand_r(&seed) % 100 : rand_r(&seed) % 5000);
    }
}

// The complement of a pointer, and zero once a vector register has the pointer.
volatile unsigned long hidden;

void *holds_in_vector(void *) {
    cleanly([] { hidden = ~reinterpret_cast<unsigned long>(plant("vector-register", 360, "reachable")); });
    scrub();
    sem_post(&planted);
#if defined(__x86_64__)
    asm volatile("not %0; movq %0, %%xmm7; xor %0, %0; mov %0, (%1); 1: mov $34, %%eax; syscall; jmp 1b" ::"d"(hidden), "S"(&hidden));
#elif defined(__i386__)
    asm volatile("not %0; movd %0, %%xmm7; xor %0, %0; mov %0, (%1); 1: mov $29, %%eax; int $0x80; jmp 1b" ::"d"(hidden), "S"(&hidden));
#elif defined(__aarch64__)
    asm volatile("mvn %0, %0; fmov d7, %0; mov %0, 0; str %0, [%1]; 1: yield; b 1b" ::"r"(hidden), "r"(&hidden));
#endif
    return nullptr;
}

// Makes the main heap grow, after something else has taken the memory that follows it.
void outgrow(void **foreign) {
    static int next;
    if (foreign) foreign[3] = plant("in-foreign-memory", 376, "reachable");
    for (int i = 0; i < 15; i++) kept[next++] = plant("after-gap", 100000, "reachable");
    plant("after-gap", 392, "definite");
}

void block_break() {
    auto end = (reinterpret_cast<unsigned long>(sbrk(0)) + 4095) & ~4095ul;
    mmap(reinterpret_cast<void *>(end), 4096, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    outgrow(nullptr);
}

void align() {
    note("aligned", memalign(256, 1000), 1000, "definite");
    note("aligned-large", memalign(1 << 16, 300000), 300000, "definite");
    note("aligned-kept", kept[63] = memalign(4096, 300000), 300000, "reachable");
}

void overflow() {
    char *block = static_cast<char *>(kept[62] = plant("overflowed", 3000, "reachable"));
    void **victim = plant("victim", 3000, "unknown");
    kept[61] = victim, victim[20] = plant("behind-victim", 3000, "unknown");
    memset(block, 'A', 3016);
}

void write_after_free() {
    void **block = plant("freed", 408, "unknown");
    free(block);
    memset(block, 'B', sizeof(void *));
}

void grow() {
    for (int i = 0; i < 1000; i++) memset(malloc(424), 0, 424);
    for (int i = 0; i < 500; i++) {
        void **node = static_cast<void **>(calloc(1, 440));
        node[0] = cache, cache = node;
    }
}

const struct { const char *name; void (*run)(); } cases[] = {
    {"threads", [] { for (int i = 0; i < 100; i++) start(worker); }},
    {"alternate-stack", [] { start(signalled), start(signalled, &planted); }},
    {"coroutine", [] { start(switched); }},
    {"ended-thread", [] { pthread_t id; start(ends, nullptr, &id), pthread_join(id, nullptr); }},
    {"heaps", [] { start(fills_heaps); }},
    {"churn", [] { for (int i = 0; i < 3; i++) start(churns); }},
    {"vector", [] { for (start(holds_in_vector); hidden;) usleep(1000); }},
    {"sbrk", [] { outgrow(static_cast<void **>(sbrk(5000))); }},
    {"no-brk", block_break},
    {"aligned", align},
    {"overflow", overflow},
    {"write-after-free", write_after_free},
    {"grow", grow},
};

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    sem_init(&planted, 0, 0);
    start(worker);
    for (auto step : {lose_blocks, lose_list, lose_cycle, lose_through_free, keep_blocks}) cleanly(step);
    for (int i = 2; i < argc; i++)
        for (auto &each : cases)
            if (!strcmp(argv[i], each.name)) scrub(), cleanly(each.run);
    cleanly(fill_free_lists);
    cleanly(lose_below_stack_top);
    scrub();
    usleep(50000);
    if (argc < 2 || !strcmp(argv[1], "abort")) abort();
    if (!strcmp(argv[1], "exit")) _exit(0);
    say("ready\n");
    for (char byte; read(0, &byte, 1) == 1;) cleanly(grow), scrub(), say("alive\n");
    _exit(0);
}
