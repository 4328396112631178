/* Two threads make 20 million calls. */
#include <pthread.h>

volatile int sink;

void leaf(void) { sink = 1; }

void *work(void *unused) {
    for (int i = 0; i < 10000000; i++) leaf();
    return unused;
}

int main(void) {
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(threads + i, 0, work, 0);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], 0);
}
