/* What the recorder's files for Linux share. */
#ifndef GMONFIX_LINUX_H
#define GMONFIX_LINUX_H

#include "recorder.h"

#ifdef __linux__

#include <dlfcn.h>
#include <signal.h>

/* The timers' signal. It is not SIGPROF, which a program may use itself. Valgrind and qemu take
 * the last few real-time signals, and programs the first few. */
#define SAMPLE_SIGNAL (SIGRTMAX - 6)

/* The recorder stands in for some functions of the C library, and then calls the real one.
 * DEFINE_REAL(name) provides `real_name()`, which returns that. `dlsym` must not be called in a
 * signal handler, so the look-up is done at start-up, or earlier if another library needs it. */
#define DEFINE_REAL(name)                                                                          \
    static __typeof__(name) *real_##name(void) {                                                   \
        static void *found;                                                                        \
        if (!found) {                                                                              \
            found = dlsym(RTLD_NEXT, #name);                                                       \
        }                                                                                          \
        return (__typeof__(name) *)found;                                                          \
    }                                                                                              \
    __attribute__((constructor)) static void look_up_##name(void) {                                \
        real_##name();                                                                             \
    }

/* The calling thread's table of calls, or null. The hooks read it. */
INTERNAL extern THREAD_LOCAL struct table *thread_table;

/* ---- linux_process.c */

/* Starts recording, unless that has been done. */
INTERNAL void process_start(void);
/* False in a child of `vfork`, which shares its parent's memory and must leave that alone. */
INTERNAL bool process_is_recorded(void);
INTERNAL void process_write_profile(void);

/* ---- linux_sampler.c */

/* Starts with the calling thread, at the start of the process or in the child of a fork. */
INTERNAL void sampler_start(void);
/* Whether a signal came from one of the recorder's timers. */
INTERNAL bool sampler_sent(const siginfo_t *info);
/* Gives the calling thread's time since its last sample to the place where a signal found it. */
INTERNAL void sampler_take_sample(const ucontext_t *context);
/* Accounts for the time that no sample has stood for, and returns the true rate. Hold the lock. */
INTERNAL uint32_t sampler_finish(void);

/* ---- linux_signals.c */

INTERNAL void signals_install(void);
/* `pthread_sigmask` as the C library has it, which can block the timers' signal too. */
INTERNAL void signals_set_mask(int how, const sigset_t *mask, sigset_t *old_mask);

/* ---- linux_system.c */

/* Frees the lock in the child of a fork, where the thread that held it does not exist. */
INTERNAL void system_reset_lock(void);

#endif
#endif
