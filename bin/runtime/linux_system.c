/* The lock, memory and files on Linux, by calls that are safe in a signal handler. */
#include "linux.h"

#ifdef __linux__

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOCK_RETRY_NANOSECONDS 20000

THREAD_LOCAL struct table *thread_table;

static bool is_locked;
static THREAD_LOCAL bool holds_lock;
/* What the holder of the lock gets back when it lets go. */
static sigset_t saved_mask;
static int saved_errno;
static int saved_cancel_state;

bool system_lock(void) {
    if (holds_lock) {
        return false;
    }
    int error = errno;
    sigset_t all;
    sigset_t mask;
    sigfillset(&all);
    signals_set_mask(SIG_SETMASK, &all, &mask);
    holds_lock = true;
    int cancel_state = PTHREAD_CANCEL_ENABLE;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    while (__atomic_test_and_set(&is_locked, __ATOMIC_ACQUIRE)) {
        /* Unlike a yield, a sleep lets a holder of lower priority run. */
        nanosleep(&(struct timespec){.tv_nsec = LOCK_RETRY_NANOSECONDS}, NULL);
    }
    saved_mask = mask;
    saved_errno = error;
    saved_cancel_state = cancel_state;
    return true;
}

void system_unlock(void) {
    sigset_t mask = saved_mask;
    int error = saved_errno;
    int cancel_state = saved_cancel_state;
    __atomic_clear(&is_locked, __ATOMIC_RELEASE);
    pthread_setcancelstate(cancel_state, NULL);
    holds_lock = false;
    signals_set_mask(SIG_SETMASK, &mask, NULL);
    errno = error;
}

void system_reset_lock(void) {
    is_locked = false;
}

void *system_allocate(size_t size) {
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

void system_free(void *memory, size_t size) {
    munmap(memory, size);
}

uint64_t system_file_date(const char *path) {
    struct stat status;
    if (stat(path, &status) != 0) {
        return 0;
    }
    return (uint64_t)status.st_mtim.tv_sec * NANOSECONDS_PER_SECOND +
           (uint64_t)status.st_mtim.tv_nsec;
}

uint32_t system_process_id(void) {
    return (uint32_t)getpid();
}

/* The folder is kept by its path, since a daemon closes every descriptor. */
static char folder[PATH_MAX];
static int open_file;

void system_choose_folder(void) {
    const char *chosen = getenv("GMONFIX_DIR");
    if (!realpath(chosen ? chosen : ".", folder)) {
        system_complain("gmonfix: the folder for the profile (GMONFIX_DIR) cannot be reached\n");
    }
}

/* Room for the folder, a slash and a name. */
struct path {
    char text[PATH_MAX + NAME_MAX + 1];
};

/* These are static because a signal handler may have little stack. */
static struct path first_path;
static struct path second_path;

static const char *in_folder(struct path *path, const char *name) {
    char *end = stpcpy(stpcpy(path->text, folder), "/");
    stpncpy(end, name, NAME_MAX);
    return path->text;
}

bool system_file_exists(const char *name) {
    return access(in_folder(&first_path, name), F_OK) == 0;
}

bool system_create_file(const char *name) {
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    open_file = open(in_folder(&first_path, name), flags, DEFFILEMODE);
    return open_file >= 0;
}

/* A write past `ulimit -f` or into a closed pipe raises a signal. That must not reach the program,
 * which did not ask for the write. */
static ssize_t write_without_signal(int file, const char *bytes, size_t size) {
    sigset_t signals;
    sigset_t mask;
    sigset_t pending_before;
    sigfillset(&signals);
    signals_set_mask(SIG_SETMASK, &signals, &mask);
    sigpending(&pending_before);
    ssize_t written = write(file, bytes, size);
    if (written < 0 && (errno == EFBIG || errno == EPIPE)) {
        int raised = errno == EFBIG ? SIGXFSZ : SIGPIPE;
        if (!sigismember(&pending_before, raised)) {
            sigemptyset(&signals);
            sigaddset(&signals, raised);
            sigtimedwait(&signals, NULL, &(struct timespec){0});
        }
    }
    signals_set_mask(SIG_SETMASK, &mask, NULL);
    return written;
}

static bool write_all(int file, const char *bytes, size_t size) {
    while (size > 0) {
        ssize_t written = write_without_signal(file, bytes, size);
        if (written <= 0) {
            return false;
        }
        bytes += written;
        size -= (size_t)written;
    }
    return true;
}

bool system_write_file(const void *bytes, size_t size) {
    return write_all(open_file, bytes, size);
}

bool system_close_file(void) {
    return close(open_file) == 0;
}

bool system_rename_file(const char *old_name, const char *new_name) {
    return rename(in_folder(&first_path, old_name), in_folder(&second_path, new_name)) == 0;
}

void system_remove_file(const char *name) {
    unlink(in_folder(&first_path, name));
}

void system_complain(const char *text) {
    write_all(STDERR_FILENO, text, strlen(text));
}

#endif
