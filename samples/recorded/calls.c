/* Calls that are hard to count: of a nested function, in a fork handler, and in short children. */
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

NO_INLINE void in_child(void) {
    STAY();
}

static void *job(void *unused) {
    return unused;
}

static void *start_threads_for_ever(void *unused) {
    for (pthread_t thread;; usleep(100)) {
        pthread_create(&thread, NULL, job, NULL);
        pthread_join(thread, NULL);
    }
    return unused;
}

NO_INLINE int enclosing(int count) {
    volatile int total = 0;
    NO_INLINE void nested(int value) {
        total += value;
    }
    for (int value = 0; value < count; value++) {
        nested(value);
    }
    return total;
}

int main(void) {
    enclosing(1000);
    pthread_atfork(NULL, NULL, in_child);
    pthread_create(&(pthread_t){0}, NULL, start_threads_for_ever, NULL);
    for (int child = 0; child < 200; child++) {
        if (fork() == 0) {
            _exit(0);
        }
        wait(NULL);
    }
    return 0;
}
