/* `stacks HOW` spends its time under callers that only whole stacks can show. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

static char source[1 << 22], copy[1 << 22];
static int numbers[100000];

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Runs `function`, and prints its name and its processor time. */
#define TIMED(function)                                                                            \
    do {                                                                                           \
        double start = seconds();                                                                  \
        function();                                                                                \
        printf(#function " %f\n", seconds() - start);                                              \
    } while (0)

NO_INLINE void work(unsigned milliseconds) {
    SPIN(milliseconds);
}

/* ---- library: the time is in the C library, or in a callback from it. */

static int compare(const void *one, const void *other) {
    return *(const int *)one - *(const int *)other;
}

NO_INLINE void copy_all(size_t size) {
    memcpy(copy, source, size);
    STAY();
}

NO_INLINE void snapshot(void) {
    for (double end = seconds() + 0.3; seconds() < end;) {
        copy_all(sizeof copy);
    }
}

NO_INLINE void rank(void) {
    for (double end = seconds() + 0.2; seconds() < end;) {
        for (int index = 0; index < 100000; index++) {
            numbers[index] = index * 7919 % 100003;
        }
        qsort(numbers, 100000, sizeof *numbers, compare);
    }
}

/* ---- callers: one caller makes nearly all calls, and the other takes all the time. */

NO_INLINE void often(void) {
    for (int call = 0; call < 10000; call++) {
        work(0);
    }
}

NO_INLINE void seldom(void) {
    work(300);
    STAY();
}

/* ---- inlined: two phases of equal length that have no frames. */

static inline void load_phase(void) {
    work(150);
}

static inline void save_phase(void) {
    work(150);
}

/* ---- signal: the time is in a handler, which runs on a stack of its own. */

static void handler(int number) {
    work(200 + 0 * number);
    STAY();
}

NO_INLINE void interrupted(void) {
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK};
    sigaction(SIGALRM, &action, NULL);
    ualarm(10000, 0);
    SPIN(50);
}

/* ---- deep: 1,000 frames of 1 KiB each. */

NO_INLINE void descend(int depth) {
    volatile char room[1024];
    room[0] = 0;
    depth > 0 ? descend(depth - 1) : work(200);
    room[0]++;
}

/* ---- lost: generated code that has moved the stack pointer and cleared the frame pointer. */

NO_INLINE void run_generated(void) {
    /* push %rbp; push $0; xor %ebp, %ebp; 1: dec %rdi; jnz 1b; pop %rax; pop %rbp; ret */
    static const char code[] = "\x55\x6a\x00\x31\xed\x48\xff\xcf\x75\xfb\x58\x5d\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(long))memcpy(page, code, sizeof code))(500000000);
    STAY();
}

/* ---- threads: one hog, three light threads, and a wait. */

static void *thread(void *is_hog) {
    pthread_setname_np(pthread_self(), is_hog ? "hog" : "light");
    work(is_hog ? 360 : 40);
    return NULL;
}

NO_INLINE void slow_query(void) {
    usleep(600000);
    STAY();
}

static void run_threads(void) {
    pthread_t threads[4];
    for (int index = 0; index < 4; index++) {
        pthread_create(&threads[index], NULL, thread, index == 0 ? threads : NULL);
    }
    for (int index = 0; index < 4; index++) {
        pthread_join(threads[index], NULL);
    }
    slow_query();
}

int main(int count, char **arguments) {
    const char *how = count > 1 ? arguments[1] : "";
    if (strcmp(how, "library") == 0) {
        memset(source, 1, sizeof source);
        TIMED(snapshot);
        TIMED(rank);
    } else if (strcmp(how, "callers") == 0) {
        often();
        seldom();
    } else if (strcmp(how, "inlined") == 0) {
        load_phase();
        save_phase();
    } else if (strcmp(how, "signal") == 0) {
        interrupted();
    } else if (strcmp(how, "deep") == 0) {
        descend(1000);
    } else if (strcmp(how, "lost") == 0) {
        run_generated();
    } else if (strcmp(how, "threads") == 0) {
        run_threads();
    } else if (strcmp(how, "short") == 0) {
        work(2);
    } else if (strcmp(how, "killed") == 0) {
        seldom();
        raise(atoi(arguments[2]));
    } else if (strcmp(how, "forever") == 0) {
        for (puts("running"), fflush(stdout);;) {
            seldom();
        }
    }
    return 0;
}
