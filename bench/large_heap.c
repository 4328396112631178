/* large_heap tree|list BLOCKS: keeps BLOCKS blocks, linked in a random order, and loses one in a
 * hundred more. Then it prints a line, and another for each that it reads. Built with
 * -fsanitize=leak, those lines are the seconds that LeakSanitizer's scan takes. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

__attribute__((weak)) int __lsan_do_recoverable_leak_check(void);

void **root;

static uint64_t next(void) {
    static uint64_t state = 1;
    state ^= state << 13, state ^= state >> 7;
    return state ^= state << 17;
}

__attribute__((noinline)) static void build(size_t count, int is_tree) {
    size_t size = count * sizeof(void *);
    void ***nodes = mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++) {
        nodes[i] = calloc(1, 32 + next() % 16 * 8);
        if (i % 100 == 0) *(volatile char *)calloc(1, 56) = 1;
    }
    for (size_t i = count - 1; i > 0; i--) {
        size_t j = next() % (i + 1);
        void **swapped = nodes[i];
        nodes[i] = nodes[j], nodes[j] = swapped;
    }
    for (size_t i = 1; i < count; i++) {
        if (is_tree) nodes[(i - 1) / 2][1 + i % 2] = nodes[i], nodes[i][3] = nodes[next() % count];
        else nodes[i - 1][1] = nodes[i];
    }
    root = nodes[0];
    munmap(nodes, size);
}

__attribute__((noinline)) static void scrub(void) {
    volatile char area[16384];
    for (size_t i = 0; i < sizeof area; i++) area[i] = 0;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    build(atol(argv[2]), !strcmp(argv[1], "tree"));
    scrub();
    dprintf(1, "ready\n");
    for (char byte; read(0, &byte, 1) == 1;) {
        double start = now();
        if (__lsan_do_recoverable_leak_check) __lsan_do_recoverable_leak_check();
        dprintf(1, "%f\n", now() - start);
    }
    _exit(0);
}
