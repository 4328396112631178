/* `crowded THREADS LOADS` starts so many threads that only wait, loads and unloads a plugin so many
 * times, and works for about a second. Built as a library, it is that plugin. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

void work(long turns) {
    for (unsigned product = 3; turns-- > 0;) {
        product *= product;
        __asm__ volatile("" : "+r"(product));
    }
}

static void *wait_for_ever(void *unused) {
    pause();
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3) {
        return 2;
    }
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    for (int left = atoi(arguments[1]); left > 0; left--) {
        pthread_create(&(pthread_t){0}, &small, wait_for_ever, NULL);
    }
    for (int left = atoi(arguments[2]); left > 0; left--) {
        void *plugin = dlopen("./plugin.so", RTLD_NOW);
        ((void (*)(long))dlsym(plugin, "work"))(10000);
        dlclose(plugin);
    }
    work(atoi(arguments[2]) > 0 ? 0 : 1000000000);
    return 0;
}
