// A random heap that is held in many ways: growth SEED SHUFFLE GROWN
//
// SEED decides the lists and their blocks. SHUFFLE decides the order in which threads start, and which
// blocks their registers, their stacks and the cursors point at. The list with the number GROWN, if there is
// one, gets 100 more blocks of 200 bytes. Each thread has a list of its own too. It prints "ready".
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { LISTS = 6, THREADS = 4 };

struct node {
    struct node *next;
};

struct node *cursor0, *list0, *list1, *cursor1, *list2, *list3;
struct {
    struct node *list4, *list5;
} server;
static struct node **const lists[LISTS] = {&list0, &list1, &list2, &list3, &server.list4, &server.list5};
static unsigned shuffle;
static pthread_barrier_t started;

static void push(struct node **list, int count, size_t size) {
    while (count-- > 0) {
        struct node *node = calloc(1, size);
        node->next = *list;
        *list = node;
    }
}

// The head of a list, or one of its first blocks.
static struct node *any_block(void) {
    struct node *node = *lists[rand_r(&shuffle) % LISTS];
    for (int steps = rand_r(&shuffle) % 2 * rand_r(&shuffle) % 40; steps > 0; steps--) node = node->next;
    return node;
}

static void *work(void *number) {
    struct node *own = NULL, *volatile borrowed = any_block();
    push(&own, 100 * (1 + (long)number), 88);
    register struct node *in_register __asm__("r12") = any_block();
    pthread_barrier_wait(&started);
    for (;;) {
        __asm__ volatile("" : : "r"(in_register), "r"(borrowed));
        pause();
    }
}

int main(int, char **arguments) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    unsigned seed = atoi(arguments[1]);
    shuffle = atoi(arguments[2]);
    for (int list = 0; list < LISTS; list++) push(lists[list], 50 << rand_r(&seed) % 4, 24 << rand_r(&seed) % 2);
    int grown = atoi(arguments[3]);
    if (grown < LISTS) push(lists[grown], 100, 200);
    cursor0 = any_block()->next, cursor1 = any_block()->next;
    pthread_barrier_init(&started, NULL, 2);
    for (long first = rand_r(&shuffle), count = 0; count < THREADS; count++) {
        pthread_create(&(pthread_t){0}, NULL, work, (void *)((first + count) % THREADS));
        pthread_barrier_wait(&started);
    }
    puts("ready"), fflush(stdout);
    pause();
}
