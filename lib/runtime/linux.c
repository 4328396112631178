/* The counter in a Linux process, into which `gmonfix record` has it preloaded. */
#include "counter.h"

#ifdef __linux__

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <time.h>
#include <unistd.h>

#ifdef __aarch64__
#define LARGEST_PAGE 65536
#else
#define LARGEST_PAGE 4096
#endif
/* Older headers lack this. */
#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif
#define DECIMAL 10
#define NANOSECONDS_PER_SECOND 1000000000U

/* Any other model may call malloc at a thread's first access. */
INTERNAL __thread struct thread this_thread __attribute__((tls_model("initial-exec")));

/* The hooks take their thread's table through the first word, which is all ones. The kernel clears
 * the page in the child of any fork, even of `_Fork` or a bare `clone`, which run no handlers. */
INTERNAL _Alignas(LARGEST_PAGE) uintptr_t table_mask[LARGEST_PAGE / sizeof(uintptr_t)];

/* A loaded binary. This is glibc's `struct dl_find_object`, which older headers lack. */
struct binary {
    uint64_t flags;
    uintptr_t start;
    uintptr_t end;
    const struct link_map *map;
    uint64_t unused[2 * sizeof(uint64_t)];
};

static void (*next_finalize)(void *);
/* `_dl_find_object`, which glibc has had since 2.35. Unlike `dl_iterate_phdr` it takes no lock. */
static int (*find_object)(uintptr_t, struct binary *);

static pthread_key_t thread_key;
static bool has_thread_key;

/* These are looked up at the start, since `dlsym` may call malloc. */
__attribute__((constructor)) static void look_up_functions(void) {
    int error = errno;
    next_finalize = dlsym(RTLD_NEXT, "__cxa_finalize");
    find_object = dlsym(RTLD_NEXT, "_dl_find_object");
    /* The program must not find a failure of ours. */
    dlerror();
    errno = error;
}

struct search {
    uintptr_t address;
    uintptr_t start;
    uintptr_t end;
    const char *name;
};

static int compare_with_binary(struct dl_phdr_info *binary, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    search->start = 0;
    search->end = 0;
    for (size_t index = 0; index < binary->dlpi_phnum; index++) {
        const ElfW(Phdr) *segment = &binary->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD) {
            uintptr_t start = binary->dlpi_addr + segment->p_vaddr;
            search->start = search->end == 0 ? start : search->start;
            search->end = start + segment->p_memsz;
        }
    }
    search->name = binary->dlpi_name;
    return search->address >= search->start && search->address < search->end;
}

/* Fills in the binary that holds the search's address, and returns whether there is one. */
static bool find_binary(struct search *search) {
    struct binary binary;
    if (!find_object) {
        return dl_iterate_phdr(compare_with_binary, search) != 0;
    }
    if (find_object(search->address, &binary) != 0) {
        return false;
    }
    search->start = binary.start;
    search->end = binary.end;
    search->name = binary.map->l_name;
    return true;
}

struct module *system_module_at(struct program *program, uintptr_t address) {
    struct search search = {.address = address};
    if (!find_binary(&search)) {
        return NULL;
    }
    return modules_note(program, search.start, search.end - search.start, search.name);
}

struct module *system_executable(struct program *program) {
    return system_module_at(program, getauxval(AT_PHDR));
}

/* The loader has no name for the executable, and keeps that of a plugin as it was given. */
size_t system_path_prefix(const char *name, char *path, size_t size) {
    if (name[0] == '\0') {
        ssize_t length = readlink("/proc/self/exe", path, size);
        return length > 0 ? (size_t)length : 0;
    }
    if (name[0] == '/' || !getcwd(path, size)) {
        return 0;
    }
    size_t length = __builtin_strlen(path);
    path[length] = '/';
    return length + 1;
}

/* Each binary calls this as it is unloaded. The loader holds its lock meanwhile, so no other binary
 * can have taken its addresses yet. */
EXPORTED void __cxa_finalize(void *binary) {
    if (!next_finalize) {
        look_up_functions();
    }
    next_finalize(binary);
    struct search search = {.address = (uintptr_t)binary};
    if (arena_started_program() && find_binary(&search)) {
        tables_retire(search.start, search.end - search.start);
    }
}

struct arena *system_attach(void) {
    const char *id = getenv(ARENA_VARIABLE);
    void *start = id ? shmat((int)strtol(id, NULL, DECIMAL), NULL, 0) : NULL;
    if (!start || (intptr_t)start == -1) {
        return NULL;
    }
    /* A core of the program would otherwise have all of it. */
    madvise(start, (size_t)CHUNK_COUNT * CHUNK_SIZE, MADV_DONTDUMP);
    madvise(table_mask, sizeof table_mask, MADV_WIPEONFORK);
    STORE(table_mask[0], UINTPTR_MAX);
    return start;
}

static void on_thread_end(void *thread) {
    system_notice_fork();
    tables_release(thread);
}

void system_notice_fork(void) {
    if (LOAD(table_mask[0]) == 0) {
        this_thread.table = NULL;
        STORE(table_mask[0], UINTPTR_MAX);
        arena_start_child();
    }
}

/* Linux before 4.14, and qemu, do not clear the mask. */
static void on_fork_in_child(void) {
    table_mask[0] = 0;
    system_notice_fork();
}

void system_start(void) {
    pthread_atfork(NULL, NULL, on_fork_in_child);
    STORE(has_thread_key, pthread_key_create(&thread_key, on_thread_end) == 0);
}

void system_watch_thread(struct thread *thread) {
    if (LOAD(has_thread_key)) {
        pthread_setspecific(thread_key, thread);
    }
}

uint32_t system_process_id(void) {
    return (uint32_t)getpid();
}

uint64_t system_time(void) {
    struct timespec now = {0};
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)now.tv_nsec;
}

int system_get_error(void) {
    return errno;
}

void system_set_error(int error) {
    errno = error;
}

#endif
