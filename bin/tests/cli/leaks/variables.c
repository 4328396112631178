// A process whose variables are hard to tell apart: variables table | shared
//
// It prints "ready", and waits for the end of its input. Build it with -O0 -g.
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

struct entry {
    struct entry *next;
    char *body;
};

// One slot in every four pages is used, so most of the table is never written.
#define SLOTS_APART 2048
static struct entry *table[64 * SLOTS_APART];

static void fill_table(void) {
    for (size_t slot = 0; slot < sizeof table / sizeof *table; slot += SLOTS_APART) {
        table[slot] = calloc(1, sizeof(struct entry));
        table[slot]->body = calloc(1, 100);
    }
}

// Applies X to the suffixes _00 to _ff.
#define SIXTEEN(X, p) X(p##0) X(p##1) X(p##2) X(p##3) X(p##4) X(p##5) X(p##6) X(p##7) \
                      X(p##8) X(p##9) X(p##a) X(p##b) X(p##c) X(p##d) X(p##e) X(p##f)
#define GROUPS(X) SIXTEEN(X, _0) SIXTEEN(X, _1) SIXTEEN(X, _2) SIXTEEN(X, _3) \
                  SIXTEEN(X, _4) SIXTEEN(X, _5) SIXTEEN(X, _6) SIXTEEN(X, _7) \
                  SIXTEEN(X, _8) SIXTEEN(X, _9) SIXTEEN(X, _a) SIXTEEN(X, _b) \
                  SIXTEEN(X, _c) SIXTEEN(X, _d) SIXTEEN(X, _e) SIXTEEN(X, _f)

static void *holder_of(void *block) {
    void **holder = calloc(1, sizeof *holder);
    *holder = block;
    return holder;
}

// In each group, `both` leads to the 40 bytes of `small` and to the 72 of `large`, through a block each.
#define DECLARE(group) static void *small##group, *large##group, *both##group[2];
#define FILL(group)                               \
    small##group = calloc(1, 40);                 \
    large##group = calloc(1, 72);                 \
    both##group[0] = holder_of(small##group);     \
    both##group[1] = holder_of(large##group);
GROUPS(DECLARE)

static void share_blocks_and_lose_a_list(void) {
    GROUPS(FILL)
    void *list = NULL;
    for (int i = 0; i < 50000; i++) list = holder_of(list);
    // The last pointers in the registers and on the stack are then to a block of no group.
    for (int i = 0; i < 2; i++) list = holder_of(NULL);
}

int main(int argc, char **argv) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    strcmp(argv[argc - 1], "table") ? share_blocks_and_lose_a_list() : fill_table();
    // This call of the allocator leaves its own values in the registers.
    free(memset(malloc(5000), 0, 5000));
    write(1, "ready\n", 6);
    for (char byte; read(0, &byte, 1) == 1;) {}
}
