/* Many short threads that block every signal, make thousands of different calls, and load plugins
 * in turn at the same time as each other. */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>

#include "application.h"

#define WAVES 100
#define THREADS 4

#define TEN(code) code code code code code code code code code code

static NO_INLINE void leaf(void) {
    __asm__ volatile("");
}

static NO_INLINE void three_thousand_sites(void) {
    TEN(TEN(TEN(leaf(); leaf(); leaf();)))
    __asm__ volatile("");
}

static void *worker(void *path) {
    three_thousand_sites();
    void *plugin = dlopen(path, RTLD_NOW);
    ((int (*)(int))dlsym(plugin, "plugin_run"))(1);
    dlclose(plugin);
    BURN(2000);
    return NULL;
}

int main(void) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    for (int wave = 0; wave < WAVES; wave++) {
        pthread_t threads[THREADS];
        for (int index = 0; index < THREADS; index++) {
            pthread_create(&threads[index], NULL, worker, index == 0 ? "./beta.so" : "./alpha.so");
        }
        for (int index = 0; index < THREADS; index++) {
            pthread_join(threads[index], NULL);
        }
    }
    return 0;
}
