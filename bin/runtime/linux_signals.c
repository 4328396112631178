/* The recorder's signal handlers, which the program neither sees nor displaces.
 *
 * A signal that would end the process first has the profile written. Where the program has a
 * handler of its own, or ignores the signal, the recorder stays out of the way.
 */
#include "linux.h"

#ifdef __linux__

#include <errno.h>
#include <unistd.h>

DEFINE_REAL(sigaction)
DEFINE_REAL(signal)
DEFINE_REAL(__sysv_signal)
DEFINE_REAL(sigprocmask)
DEFINE_REAL(pthread_sigmask)
DEFINE_REAL(raise)
DEFINE_REAL(kill)

/* A crash is not among them: its core file should show the fault, and memory may be damaged. */
static const int fatal_signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGABRT, SIGUSR1,
                                    SIGUSR2, SIGPIPE, SIGALRM, SIGTERM, SIGXCPU};
#define FATAL_SIGNAL_COUNT (sizeof fatal_signals / sizeof *fatal_signals)

static const struct sigaction default_action = {.sa_handler = SIG_DFL};

/* What the program believes the action for the timers' signal to be. */
static struct sigaction program_sample_action;

static void on_fatal_signal(int number) {
    process_write_profile();
    real_sigaction()(number, &default_action, NULL);
    /* It stays pending until this handler returns. */
    real_raise()(number);
}

static void on_sample_signal(int number, siginfo_t *info, void *context) {
    if (sampler_sent(info)) {
        sampler_take_sample(context);
    } else if (program_sample_action.sa_handler == SIG_DFL) {
        on_fatal_signal(number);
    } else if (program_sample_action.sa_handler == SIG_IGN) {
        return;
    } else if (program_sample_action.sa_flags & SA_SIGINFO) {
        program_sample_action.sa_sigaction(number, info, context);
    } else {
        program_sample_action.sa_handler(number);
    }
}

static bool is_fatal(int number) {
    for (size_t index = 0; index < FATAL_SIGNAL_COUNT; index++) {
        if (fatal_signals[index] == number) {
            return true;
        }
    }
    return false;
}

/* Installs the recorder's handler for a fatal signal, if the default action is in force. */
static void guard(int number) {
    struct sigaction action;
    if (!is_fatal(number) || !process_is_recorded() ||
        real_sigaction()(number, NULL, &action) != 0 || action.sa_handler != SIG_DFL) {
        return;
    }
    action = (struct sigaction){.sa_handler = on_fatal_signal, .sa_flags = SA_RESTART};
    sigfillset(&action.sa_mask);
    real_sigaction()(number, &action, NULL);
}

void signals_install(void) {
    /* Go's threads have small stacks, and insist on SA_ONSTACK. */
    struct sigaction action = {.sa_sigaction = on_sample_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    sigfillset(&action.sa_mask);
    real_sigaction()(SAMPLE_SIGNAL, &action, &program_sample_action);
    for (size_t index = 0; index < FATAL_SIGNAL_COUNT; index++) {
        guard(fatal_signals[index]);
    }
}

void signals_set_mask(int how, const sigset_t *mask, sigset_t *old_mask) {
    real_pthread_sigmask()(how, mask, old_mask);
}

/* ---- The program's own handlers. */

EXPORTED int sigaction(int number, const struct sigaction *action, struct sigaction *old_action) {
    if (number == SAMPLE_SIGNAL && process_is_recorded()) {
        struct sigaction replaced = program_sample_action;
        if (action) {
            program_sample_action = *action;
        }
        if (old_action) {
            *old_action = replaced;
        }
        return 0;
    }
    int result = real_sigaction()(number, action, old_action);
    if (result == 0 && old_action && old_action->sa_handler == on_fatal_signal) {
        *old_action = default_action;
    }
    guard(number);
    return result;
}

static sighandler_t set_handler(__typeof__(signal) *real_setter, int number, sighandler_t handler) {
    if (number == SAMPLE_SIGNAL) {
        struct sigaction replaced;
        sigaction(number, &(struct sigaction){.sa_handler = handler}, &replaced);
        return replaced.sa_handler;
    }
    sighandler_t replaced = real_setter(number, handler);
    guard(number);
    return replaced == on_fatal_signal ? SIG_DFL : replaced;
}

EXPORTED sighandler_t signal(int number, sighandler_t handler) {
    return set_handler(real_signal(), number, handler);
}

/* This is what `signal` means in a program that was compiled as strict ISO C. */
EXPORTED sighandler_t __sysv_signal(int number, sighandler_t handler) {
    return set_handler(real___sysv_signal(), number, handler);
}

/* With SA_RESETHAND the kernel itself brings the default action back, and the program's handler
 * then ends the process by sending the signal again. */
EXPORTED int raise(int number) {
    guard(number);
    return real_raise()(number);
}

EXPORTED int kill(pid_t process, int number) {
    guard(number);
    return real_kill()(process, number);
}

/* ---- Many servers block every signal in their workers, which must still be sampled. */

static const sigset_t *sparing_sample_signal(int how, const sigset_t *mask, sigset_t *copy) {
    if (!mask || how == SIG_UNBLOCK) {
        return mask;
    }
    *copy = *mask;
    sigdelset(copy, SAMPLE_SIGNAL);
    return copy;
}

EXPORTED int sigprocmask(int how, const sigset_t *mask, sigset_t *old_mask) {
    sigset_t copy;
    return real_sigprocmask()(how, sparing_sample_signal(how, mask, &copy), old_mask);
}

EXPORTED int pthread_sigmask(int how, const sigset_t *mask, sigset_t *old_mask) {
    sigset_t copy;
    return real_pthread_sigmask()(how, sparing_sample_signal(how, mask, &copy), old_mask);
}

#endif
