/* Of the planted time, libplain has 8 parts, libcodec 4, the plugin alpha 3 and the plugin beta 1. */
#include <stdio.h>
#include <stdlib.h>

#include "application.h"

#ifdef _WIN32
#include <windows.h>
#define LOAD(name) LoadLibraryA(name ".dll")
#define FIND (void *)GetProcAddress
#define UNLOAD FreeLibrary
#define PAUSE() Sleep(300)
#define THREAD_FUNCTION DWORD WINAPI
#define START(thread, function) (thread) = CreateThread(NULL, 0, function, NULL, 0, NULL)
#define JOIN(thread) WaitForSingleObject(thread, INFINITE)
typedef HANDLE thread_handle;
#else
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>
#define LOAD(name) dlopen("./" name ".so", RTLD_NOW)
#define FIND dlsym
#define UNLOAD dlclose
#define PAUSE() usleep(300000)
#define THREAD_FUNCTION void *
#define START(thread, function) pthread_create(&(thread), NULL, function, NULL)
#define JOIN(thread) pthread_join(thread, NULL)
typedef pthread_t thread_handle;
#endif

#define THREADS 4
#define ROUNDS 500
#define ENCODES_PER_ROUND 20

void codec_flush(void);

static THREAD_FUNCTION worker(void *unused) {
    (void)unused;
    for (int round = 0; round < ROUNDS; round++) {
        for (int value = 0; value < ENCODES_PER_ROUND; value++) {
            codec_encode(value);
        }
        codec_flush();
        plain_compress();
    }
    PAUSE(); /* Waiting costs nothing. */
    return 0;
}

static NO_INLINE void run_plugin(void *plugin, int times) {
    int (*run)(int) = FIND(plugin, "plugin_run");
    printf("%p\n", (void *)run);
    run(times);
    UNLOAD(plugin);
}

int main(void) {
    thread_handle threads[THREADS];
    for (int index = 0; index < THREADS; index++) {
        START(threads[index], worker);
    }
    for (int index = 0; index < THREADS; index++) {
        JOIN(threads[index]);
    }
    run_plugin(LOAD("alpha"), 2 * ROUNDS);
    run_plugin(LOAD("beta"), ROUNDS);
    run_plugin(LOAD("alpha"), ROUNDS);
    return 0;
}
