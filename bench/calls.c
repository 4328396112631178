/* `calls THREADS` makes 126 million calls of a small function on each thread. */
#include <pthread.h>
#include <stdlib.h>

#define MOST_THREADS 16

static __attribute__((noinline)) long fibonacci(long n) {
    __asm__ volatile("");
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

static void *work(void *unused) {
    (void)unused;
    return (void *)fibonacci(38);
}

int main(int count, char **arguments) {
    int thread_count = count > 1 ? atoi(arguments[1]) : 1;
    pthread_t threads[MOST_THREADS];
    for (int index = 0; index < thread_count; index++) {
        pthread_create(&threads[index], NULL, work, NULL);
    }
    for (int index = 0; index < thread_count; index++) {
        pthread_join(threads[index], NULL);
    }
    return 0;
}
