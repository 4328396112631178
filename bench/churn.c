// Replaces random blocks of a pool, from 1,024 stacks and in 16 sizes: churn ALLOCATIONS
#include <stdlib.h>

enum { POOL = 50000, DEPTH = 10, SIZES = 16 };

static void *pool[POOL];

static void *allocate(int depth, int path);
static void *left(int depth, int path) { return allocate(depth, path); }
static void *right(int depth, int path) { return allocate(depth, path); }

static void *allocate(int depth, int path) {
    if (depth == 0) return malloc(16 * (1 + rand() % SIZES));
    return (path & 1 ? left : right)(depth - 1, path >> 1);
}

int main(int argc, char **argv) {
    for (long count = argc > 1 ? atol(argv[1]) : 0; count > 0; count--) {
        int slot = rand() % POOL;
        free(pool[slot]);
        pool[slot] = allocate(DEPTH, rand());
    }
}
