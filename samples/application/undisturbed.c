/* Prints what a recorder might disturb: arguments in registers, errno, and the program's signals. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>

#include "application.h"

typedef double wide __attribute__((vector_size(32)));

NO_INLINE double numbers(long a, long b, long c, long d, long e, long f, double u, double v,
                         double w, double x, double y, double z) {
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + u + 2 * v + 3 * w + 4 * x + 5 * y + 6 * z;
}

#if defined(__x86_64__) && !defined(_WIN32)
NO_INLINE __attribute__((target("avx"))) double upper_lanes(wide vector) {
    return vector[2] + vector[3];
}

NO_INLINE __attribute__((target("avx"))) void print_upper_lanes(void) {
    printf("%g\n", upper_lanes((wide){1, 2, 30, 40}));
}
#endif

#ifdef __i386__
NO_INLINE __attribute__((regparm(3))) int in_registers(int a, int b, int c) {
    return a + 10 * b + 100 * c;
}
#endif

NO_INLINE int read_errno(void) {
    return errno;
}

#ifndef _WIN32
#include <sys/time.h>

static volatile sig_atomic_t handled;

static void on_signal(int number) {
    handled = number;
}

static void use_signals(void) {
    for (int number = 1; number < SIGRTMAX - 1; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_DFL) {
            printf("%d is not at its default\n", number);
        }
        if (signal(number, on_signal) != SIG_ERR) {
            raise(number);
            printf("%d %d\n", number, handled);
        }
    }
    handled = 0;
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_usec = 50000}, NULL);
    while (!handled) {
    }
    printf("%d came first\n", handled);
}
#endif

int main(int count, char **arguments) {
    printf("%s %g\n", arguments[count - 1], numbers(count, 2, 3, 4, 5, 6, 0.5, 1.5, 2, 3, 4, 5));
    errno = EDOM;
    printf("%d\n", read_errno());
#if defined(__x86_64__) && !defined(_WIN32)
    if (__builtin_cpu_supports("avx")) {
        print_upper_lanes();
    }
#endif
#ifdef __i386__
    printf("%d\n", in_registers(count, 2, 3));
#endif
#ifndef _WIN32
    use_signals();
#endif
    return 42;
}
