/* Follows the modules of a Linux process through /proc/self/maps. Unlike the loader's own list,
 * that can be read in a signal handler, and has whole paths. */
#include "linux.h"

#ifdef __linux__

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DECIMAL 10
#define HEX 16

/* Returns the field after the one that `text` is in. */
static char *next_field(char *text) {
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* Takes a line such as `7f12000-7f15000 r-xp 00001000 fe:00 4711   /usr/lib/libz.so.1`. */
static void add_if_code(char *line) {
    char *permissions = next_field(line);
    char *offset = next_field(permissions);
    char *inode = next_field(next_field(offset));
    char *path = next_field(inode);
    if (*path == '\0' || permissions[2] != 'x') {
        return;
    }
    /* A file that is removed while it is loaded gains this suffix, and is still the same module. */
    char *suffix = strstr(path, " (deleted)");
    if (suffix) {
        *suffix = '\0';
    }
    char *dash = NULL;
    struct mapping mapping = {
        .start = strtoull(line, &dash, HEX),
        .file_offset = strtoull(offset, NULL, HEX),
        .version = strtoull(inode, NULL, DECIMAL),
        .path = path,
        .is_deleted = suffix != NULL,
    };
    mapping.size = strtoull(dash + 1, NULL, HEX) - mapping.start;
    modules_add(&mapping);
}

/* Takes the modules that the file `maps` lists for those that are loaded. Returns false, and leaves
 * the known modules as they are, if it cannot be read or is empty. */
static bool read_modules(const char *maps) {
    static char chunk[PATH_MAX];
    static char line[2 * PATH_MAX];
    int file = open(maps, O_RDONLY | O_CLOEXEC);
    if (file < 0) {
        return false;
    }
    ssize_t size = read(file, chunk, sizeof chunk);
    bool has_lines = size > 0;
    if (has_lines) {
        modules_mark_leaving(0, UINTPTR_MAX);
    }
    for (size_t length = 0; size > 0; size = read(file, chunk, sizeof chunk)) {
        for (ssize_t index = 0; index < size; index++) {
            if (chunk[index] == '\n') {
                line[length] = '\0';
                add_if_code(line);
                length = 0;
            } else if (length + 1 < sizeof line) {
                line[length++] = chunk[index];
            }
        }
    }
    close(file);
    return has_lines;
}

void system_find_modules(void) {
    /* The process's list is empty once its main thread has called `pthread_exit`. The thread's list
     * comes second because qemu-user emulates only the process's. After a `chroot` there may be
     * neither. */
    if (!read_modules("/proc/self/maps")) {
        read_modules("/proc/thread-self/maps");
    }
}

static void settle(void) {
    if (system_lock()) {
        counts_settle();
        system_unlock();
    }
}

void __cxa_finalize(void *module);

DEFINE_REAL(dlclose)
DEFINE_REAL(__cxa_finalize)

static THREAD_LOCAL unsigned dlclose_depth;

/* `dlopen` is left alone, since what it finds depends on which module calls it. */
EXPORTED int dlclose(void *handle) {
    settle();
    dlclose_depth++;
    int result = real_dlclose()(handle);
    dlclose_depth--;
    settle();
    return result;
}

/* A module calls this as the last of its destructors. The loader still holds its lock then, so no
 * other thread can have loaded a plugin at the same address, as it may by the end of `dlclose`. */
EXPORTED void __cxa_finalize(void *module) {
    real___cxa_finalize()(module);
    if (dlclose_depth > 0) {
        settle();
    }
}

#endif
