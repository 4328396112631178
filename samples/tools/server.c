// A program whose heap is known.
//   load_table     1 x 200,000 bytes, freed at the end; the heap peaks just before that
//   open_session  10 x     100 bytes, lost
//   add_name      10 x      30 bytes, to which only the lost sessions point
//   keep_config    1 x   4,096 bytes, still reachable at exit
//   format_reply  25 x      64 bytes, each freed at once
// With an argument it only computes, three times as long in `encrypt_all` as in `compress_all`.
#include <stdlib.h>

struct session {
    char *name;
    char state[100 - sizeof(char *)];
} __attribute__((packed));

static void *config;

static void keep_config(void) { config = malloc(4096); }
static void *load_table(void) { return malloc(200000); }
static void add_name(struct session *session) { session->name = malloc(30); }
static void open_session(void) { add_name(calloc(1, sizeof(struct session))); }
static void format_reply(void) { free(malloc(64)); }

// Overwrites the stack, where a pointer to the last session would still be found.
static void wipe_stack(void) {
    volatile char bytes[8192];
    for (size_t i = 0; i < sizeof bytes; i++) bytes[i] = 0;
}

static void spin(long rounds) {
    for (volatile long i = 0; i < rounds; i++) {}
}
static void encrypt_all(void) { spin(150000000); }
static void compress_all(void) { spin(50000000); }

int main(int argc, char **argv) {
    if (argc > 1) {
        encrypt_all();
        compress_all();
        return 0;
    }
    keep_config();
    for (int i = 0; i < 25; i++) format_reply();
    void *table = load_table();
    for (int i = 0; i < 10; i++) open_session();
    free(table);
    wipe_stack();
}
