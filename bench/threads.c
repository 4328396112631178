/* `threads N BLOCKS`: each of N threads replaces 20 million blocks, of which it keeps BLOCKS alive. */
#include <pthread.h>
#include <stdlib.h>

static long kept;

static void *churn(void *unused) {
    void **blocks = calloc(kept, sizeof *blocks);
    for (long round = 0; round < 20000000; round++) {
        free(blocks[round % kept]);
        blocks[round % kept] = malloc(16 + round % kept % 100);
    }
    return unused ? unused : blocks;
}

int main(int count, char **arguments) {
    pthread_t threads[2];
    int thread_count = count > 2 ? atoi(arguments[1]) : 0;
    kept = count > 2 ? atol(arguments[2]) : 0;
    for (int index = 0; index < thread_count; index++) {
        pthread_create(&threads[index], NULL, churn, NULL);
    }
    for (int index = 0; index < thread_count; index++) {
        pthread_join(threads[index], NULL);
    }
}
