/* Loads each plugin that is named, runs it, and unloads it again. */
#include <dlfcn.h>
#include <stdio.h>

int main(int count, char **paths) {
    for (int i = 1; i < count; i++) {
        void *plugin = dlopen(paths[i], RTLD_NOW);
        if (!plugin) return fprintf(stderr, "%s\n", dlerror());
        ((void (*)(void))dlsym(plugin, "run_plugin"))();
        dlclose(plugin);
    }
    return 0;
}
