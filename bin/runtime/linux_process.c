/* The life of a Linux process: its start, its forks, and each way in which it can end. */
#include "linux.h"

#ifdef __linux__

#include <errno.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

static pid_t recorded_process;

bool process_is_recorded(void) {
    return getpid() == recorded_process;
}

static void write_profile(bool even_if_empty) {
    if (!process_is_recorded() || !system_lock()) {
        return;
    }
    uint32_t rate = sampler_finish();
    counts_settle();
    if (even_if_empty || counts_totals()) {
        profile_write(rate);
    }
    system_unlock();
}

void process_write_profile(void) {
    write_profile(true);
}

static void on_exit_write_profile(int status, void *unused) {
    (void)status;
    (void)unused;
    process_write_profile();
}

static void start_in_child(void) {
    system_reset_lock();
    thread_table = NULL;
    counts_forget();
    profile_forget_name();
    sampler_start();
    /* This comes last. A fatal signal before it must not wait for a lock that nobody will free, or
     * write the parent's counts over the parent's files. */
    recorded_process = getpid();
}

__attribute__((constructor)) void process_start(void) {
    if (recorded_process != 0) {
        return;
    }
    int saved_errno = errno;
    recorded_process = getpid();
    system_choose_folder();
    if (system_lock()) {
        system_find_modules();
        system_unlock();
    }
    signals_install();
    sampler_start();
    pthread_atfork(NULL, NULL, start_in_child);
    /* Unlike `atexit`, this is not tied to the recorder's module, so it runs after the destructors
     * of all the others. */
    on_exit(on_exit_write_profile, NULL);
    (void)at_quick_exit(process_write_profile);
    errno = saved_errno;
}

DEFINE_REAL(_exit)
DEFINE_REAL(daemon)

EXPORTED void _exit(int status) {
    process_write_profile();
    real__exit()(status);
    __builtin_unreachable();
}

EXPORTED void _Exit(int status) {
    _exit(status);
}

/* The parent exits inside the C library, out of the recorder's sight. */
EXPORTED int daemon(int keeps_folder, int keeps_streams) {
    process_write_profile();
    return real_daemon()(keeps_folder, keeps_streams);
}

/* ---- An exec replaces the recorder with the rest of the program. Each variant is wrapped, because
 * inside the C library they call each other directly. If it fails, the recording goes on. */

DEFINE_REAL(execve)
DEFINE_REAL(execvpe)
DEFINE_REAL(fexecve)

/* A child that was forked only to run another program leaves no empty files. */
static void before_exec(void) {
    write_profile(false);
}

EXPORTED int execve(const char *path, char *const arguments[], char *const environment[]) {
    before_exec();
    return real_execve()(path, arguments, environment);
}

EXPORTED int execvpe(const char *name, char *const arguments[], char *const environment[]) {
    before_exec();
    return real_execvpe()(name, arguments, environment);
}

EXPORTED int fexecve(int file, char *const arguments[], char *const environment[]) {
    before_exec();
    return real_fexecve()(file, arguments, environment);
}

EXPORTED int execv(const char *path, char *const arguments[]) {
    return execve(path, arguments, environ);
}

EXPORTED int execvp(const char *name, char *const arguments[]) {
    return execvpe(name, arguments, environ);
}

/* Runs `exec` on a list of arguments that ends with null, and then perhaps an environment. */
static int exec_list(__typeof__(execve) *exec, const char *program, const char *first, va_list rest,
                     bool has_environment) {
    va_list counted;
    va_copy(counted, rest);
    size_t count = 1;
    for (const char *argument = first; argument; argument = va_arg(counted, const char *)) {
        count++;
    }
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t index = 1; index < count; index++) {
        arguments[index] = va_arg(rest, char *);
    }
    return exec(program, arguments, has_environment ? va_arg(rest, char **) : environ);
}

EXPORTED int execl(const char *path, const char *first, ...) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execve, path, first, rest, false);
    va_end(rest);
    return result;
}

EXPORTED int execle(const char *path, const char *first, ...) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execve, path, first, rest, true);
    va_end(rest);
    return result;
}

EXPORTED int execlp(const char *name, const char *first, ...) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(execvpe, name, first, rest, false);
    va_end(rest);
    return result;
}

#endif
