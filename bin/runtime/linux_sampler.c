/* Samples each thread on Linux, with a timer on that thread's own CPU clock.
 *
 * Such a timer fires no faster than the kernel's tick. So a sample stands for all the CPU time that
 * its thread has used since the one before, which makes times true at any rate.
 */
#include "linux.h"

#ifdef __linux__

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

struct sampled_thread {
    bool has_timer;
    timer_t timer;
    /* The thread's CPU clock at its last sample, or at its start. */
    uint64_t last_clock;
    /* Where that sample found it; zero before the first. */
    uintptr_t last_address;
    unsigned unloads_at_last_sample;
};

static THREAD_LOCAL struct sampled_thread this_thread;
static pthread_key_t thread_end_key;
static bool has_thread_end_key;
static uint32_t wanted_rate;
static uint64_t process_clock_at_start;
static uint64_t time_accounted;
/* The time of threads that ended before their first sample. The next first sample of any thread
 * takes it, since short threads mostly do the same work as each other. */
static uint64_t time_of_short_threads;

static uint64_t to_nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * NANOSECONDS_PER_SECOND + (uint64_t)time.tv_nsec;
}

static uint64_t read_clock(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return to_nanoseconds(time);
}

static void account(uintptr_t address, uint64_t time) {
    counts_add_time(address, time);
    time_accounted += time;
}

static uint64_t take_thread_time(void) {
    uint64_t earlier = this_thread.last_clock;
    this_thread.last_clock = read_clock(CLOCK_THREAD_CPUTIME_ID);
    return this_thread.last_clock - earlier;
}

static void end_thread(void *unused) {
    (void)unused;
    if (!system_lock()) {
        return;
    }
    if (this_thread.has_timer) {
        timer_delete(this_thread.timer);
        this_thread.has_timer = false;
        if (this_thread.last_address != 0 &&
            this_thread.unloads_at_last_sample == modules_unload_count()) {
            account(this_thread.last_address, take_thread_time());
        } else {
            time_of_short_threads += take_thread_time();
        }
    }
    counts_release_table(&thread_table);
    system_unlock();
}

void system_watch_thread(void) {
    if (!has_thread_end_key) {
        has_thread_end_key = pthread_key_create(&thread_end_key, end_thread) == 0;
    }
    if (has_thread_end_key) {
        /* The destructor runs for any value but null. */
        pthread_setspecific(thread_end_key, &this_thread);
    }
}

static void start_timer(void) {
    sigset_t sample_signal;
    sigemptyset(&sample_signal);
    sigaddset(&sample_signal, SAMPLE_SIGNAL);
    signals_set_mask(SIG_UNBLOCK, &sample_signal, NULL);
    if (!system_lock()) {
        return;
    }
    system_watch_thread();
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID,
        .sigev_signo = SAMPLE_SIGNAL,
        .sigev_value.sival_ptr = &thread_end_key,
    };
    event._sigev_un._tid = (pid_t)syscall(SYS_gettid);
    this_thread = (struct sampled_thread){.last_clock = read_clock(CLOCK_THREAD_CPUTIME_ID)};
    this_thread.has_timer = timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &this_thread.timer) == 0;
    if (this_thread.has_timer) {
        uint64_t period = NANOSECONDS_PER_SECOND / wanted_rate;
        struct itimerspec schedule = {
            /* The first sample comes at the first tick, so that a short thread has a chance. */
            .it_value.tv_nsec = 1,
            .it_interval.tv_sec = (time_t)(period / NANOSECONDS_PER_SECOND),
            .it_interval.tv_nsec = (long)(period % NANOSECONDS_PER_SECOND),
        };
        timer_settime(this_thread.timer, 0, &schedule, NULL);
    }
    system_unlock();
}

void sampler_start(void) {
    if (wanted_rate == 0) {
        wanted_rate = settings_rate();
    }
    process_clock_at_start = read_clock(CLOCK_PROCESS_CPUTIME_ID);
    time_accounted = 0;
    time_of_short_threads = 0;
    start_timer();
}

bool sampler_sent(const siginfo_t *info) {
    return info->si_code == SI_TIMER && info->si_value.sival_ptr == &thread_end_key;
}

void sampler_take_sample(const ucontext_t *context) {
#ifdef __x86_64__
    uintptr_t address = (uintptr_t)context->uc_mcontext.gregs[REG_RIP];
#else
    uintptr_t address = context->uc_mcontext.pc;
#endif
    if (!system_lock()) {
        return;
    }
    uint64_t time = take_thread_time();
    if (this_thread.last_address == 0) {
        time += time_of_short_threads;
        time_of_short_threads = 0;
    }
    account(address, time);
    this_thread.last_address = address;
    this_thread.unloads_at_last_sample = modules_unload_count();
    system_unlock();
}

uint32_t sampler_finish(void) {
    struct timespec tick = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    uint64_t ticks_per_second = NANOSECONDS_PER_SECOND / to_nanoseconds(tick);
    uint32_t rate = ticks_per_second < wanted_rate ? (uint32_t)ticks_per_second : wanted_rate;

    uint64_t used = read_clock(CLOCK_PROCESS_CPUTIME_ID) - process_clock_at_start;
    uint64_t missing = used > time_accounted ? used - time_accounted : 0;
    if (counts_add_time_not_sampled(missing, time_accounted, rate)) {
        time_accounted += missing;
    }
    return rate;
}

/* ---- Each new thread starts its timer before it runs the program's function. */

struct thread_start {
    union {
        void *(*posix)(void *);
        int (*c11)(void *);
    } function;
    void *argument;
};

/* Returns a copy of `start` for the new thread, or null. */
static struct thread_start *hand_over(struct thread_start start) {
    process_start();
    struct thread_start *copy = malloc(sizeof *copy);
    if (copy) {
        *copy = start;
    }
    return copy;
}

static struct thread_start take_over(struct thread_start *copy) {
    struct thread_start start = *copy;
    free(copy);
    start_timer();
    return start;
}

static void *run_posix_thread(void *copy) {
    struct thread_start start = take_over(copy);
    return start.function.posix(start.argument);
}

static int run_c11_thread(void *copy) {
    struct thread_start start = take_over(copy);
    return start.function.c11(start.argument);
}

/* <threads.h> came only with glibc 2.28. Its `thrd_t` is a `pthread_t`, and success is zero. */
int thrd_create(pthread_t *thread, int (*function)(void *), void *argument);
#define THRD_NOMEM 3

DEFINE_REAL(pthread_create)
DEFINE_REAL(thrd_create)

EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                            void *(*function)(void *), void *argument) {
    struct thread_start *start = hand_over((struct thread_start){{.posix = function}, argument});
    int error = start ? real_pthread_create()(thread, attributes, run_posix_thread, start) : EAGAIN;
    if (error) {
        free(start);
    }
    return error;
}

EXPORTED int thrd_create(pthread_t *thread, int (*function)(void *), void *argument) {
    struct thread_start *start = hand_over((struct thread_start){{.c11 = function}, argument});
    int error = start ? real_thrd_create()(thread, run_c11_thread, start) : THRD_NOMEM;
    if (error) {
        free(start);
    }
    return error;
}

#endif
