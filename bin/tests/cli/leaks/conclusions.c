// A process whose memory has one plain explanation: conclusions MODE
//
// It prints "ready". For each line of its input it then follows the advice that it expects, or
// grows, and prints "alive". Build it with -O0.
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#define COUNT 10000

struct entry {
    struct entry *next;
    char *body;
};

static struct {
    long requests;
    struct entry *cache;
} server;

static char *blocks[COUNT];

// Allocates blocks of `size` bytes, and frees all but one in `kept_one_in`.
static void thin_out(size_t size, int kept_one_in) {
    for (int i = 0; i < COUNT; i++) blocks[i] = memset(malloc(size), 1, size);
    for (int i = 0; i < COUNT; i++)
        if ((i + 1) % kept_one_in) free(blocks[i]), blocks[i] = NULL;
}

// Adds 2,000 entries to the cache, and loses 200 blocks.
static void serve(void) {
    for (int i = 0; i < 2000; i++) {
        struct entry *entry = malloc(sizeof *entry);
        *entry = (struct entry){server.cache, memset(malloc(1000), 1, 1000)};
        server.cache = entry;
        if (i % 10 == 0) memset(malloc(120), 1, 120);
    }
}

static void release(void) {
    void (*of_tcmalloc)(void) = dlsym(RTLD_DEFAULT, "MallocExtension_ReleaseFreeMemory");
    int (*of_jemalloc)(const char *, void *, void *, void *, size_t) = dlsym(RTLD_DEFAULT, "mallctl");
    if (of_tcmalloc) of_tcmalloc();
    else if (of_jemalloc) of_jemalloc("arena.4096.purge", NULL, NULL, NULL, 0);
    else malloc_trim(0);
}

// Frees blocks of 2,000 bytes between blocks of 40 that stay, and prints the ID of its thread.
static void *pin(void *started) {
    for (int i = 0; i < COUNT; i++) blocks[i] = memset(malloc(i % 2 ? 40 : 2000), 1, i % 2 ? 40 : 2000);
    for (int i = 0; i < COUNT; i += 2) free(blocks[i]), blocks[i] = NULL;
    printf("%d\n", gettid());
    pthread_barrier_wait(started);
    for (;;) pause();
}

// Frees a million small blocks, which stay in the fastbins.
static void free_small_blocks(void) {
    void **list = NULL;
    for (int i = 0; i < 1000000; i++) {
        void **block = malloc(24);
        *block = list, list = block;
    }
    blocks[0] = malloc(24);
    for (void **next; list; list = next) next = *list, free(list);
}

static void *use_stack(void *unused) {
    char buffer[60000];
    return memset(buffer, 1, sizeof buffer), unused;
}

// Maps 30 MB in pieces, and keeps the first piece only.
static void lose_mappings(void) {
    for (int i = 0; i < 300; i++) {
        char *piece = mmap(NULL, 100000, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memset(piece, 3, 100000);
        if (i == 0) blocks[0] = piece;
    }
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    // A huge page would make two megabytes resident for one byte that is written.
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    const char *mode = argv[argc - 1];
    if (!strcmp(mode, "sparse")) thin_out(4000, 100);
    if (!strcmp(mode, "dense")) thin_out(3000, 4);
    if (!strcmp(mode, "small")) thin_out(16, 1);
    if (!strcmp(mode, "untouched")) blocks[0] = malloc(64 << 20);
    if (!strcmp(mode, "reserved")) *(char *)mmap(NULL, 128 << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 1;
    if (!strcmp(mode, "inside")) blocks[0] = (char *)calloc(1, 1000) + 500;
    if (!strcmp(mode, "mapped")) {
        char **own = mmap(NULL, 16 << 20, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        memset(own, 1, 16 << 20);
        own[0] = calloc(1, 50000);
    }
    if (!strcmp(mode, "fastbins")) free_small_blocks();
    if (!strcmp(mode, "lost-mappings")) lose_mappings(), use_stack(NULL);
    for (int i = 0; !strcmp(mode, "unjoined") && i < 510; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, use_stack, NULL);
        if (i % 51 == 50) pthread_join(thread, NULL);
    }
    if (!strcmp(mode, "pinned")) {
        static pthread_barrier_t started;
        pthread_barrier_init(&started, NULL, 2);
        pthread_create(&(pthread_t){0}, NULL, pin, &started);
        pthread_barrier_wait(&started);
    }
    int is_server = !strcmp(mode, "serve");
    if (is_server) serve();
    // The stack has a pointer to the head of the cache, as it would after a request.
    struct entry *volatile latest = server.cache;
    if (is_server) printf("%p\n", latest->next->body);
    puts("ready"), fflush(stdout);
    for (char byte; read(0, &byte, 1) == 1;) is_server ? serve() : release(), puts("alive"), fflush(stdout);
    _exit(0);
}
