/* `hosts HOW` does something that a profiler could disturb, and prints what it has seen. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

static unsigned char buffer[8 << 20];

static void work(void) {
    SPIN(150);
}

/* Any system call but `write` and `exit_group` kills it. */
static void seccomp(void) {
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_write, 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    puts("entering");
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, filter});
    work();
    puts("still here");
}

static void real_time_signals(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    work();
    for (int number = SIGRTMIN, got; number <= SIGRTMAX; number++) {
        kill(getpid(), number);
        sigwait(&all, &got);
        printf("%d ", got);
    }
}

/* Every signal arrives, however many come while a thread is being sampled. */
static volatile long signals_seen;

static void count_signal(int number) {
    signals_seen += number == SIGRTMIN;
}

static void signal_storm(void) {
    signal(SIGRTMIN, count_signal);
    for (int sent = 0; sent < 100000; sent++) {
        raise(SIGRTMIN);
    }
    printf("%ld", signals_seen);
}

/* A coroutine whose small stack follows a block of data, and a signal stack that is gone. */
static void small_stacks(void) {
    static ucontext_t caller, coroutine;
    stack_t gone = {.ss_sp = mmap(NULL, 65536, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), .ss_size = 65536};
    sigaltstack(&gone, NULL);
    memset(buffer, 7, 4096);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = buffer + 4096, .ss_size = 256};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, work, 0);
    swapcontext(&caller, &coroutine);
    int changed = 0;
    for (int index = 0; index < 4096; index++) {
        changed += buffer[index] != 7;
    }
    printf("%d bytes changed", changed);
}

/* A daemon whose data file has the descriptor of standard error, and that gives up its rights. */
static void reused_descriptor(void) {
    close(STDERR_FILENO);
    int data = open("data.db", O_RDWR | O_CREAT | O_TRUNC, 0644);
    dprintf(data, "precious\n");
    lseek(data, 0, SEEK_SET);
    if (setuid(65534) != 0 && getuid() == 0) {
        abort();
    }
    work();
}

static void *sleep_for_ever(void *unused) {
    for (;;) {
        pause();
    }
    return unused;
}

/* Each thread of an inner profiler would take a timer, and so a pending signal. */
static void few_signals_allowed(void) {
    setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){200, 200});
    for (int index = 0; index < 300; index++) {
        pthread_create(&(pthread_t){0}, NULL, sleep_for_ever, NULL);
    }
    work();
    printf("%d", timer_create(CLOCK_MONOTONIC, NULL, &(timer_t){0}));
}

/* Linux does not restart `epoll_wait` after a stop. */
static void waits(void) {
    int events = epoll_create1(0), interrupted = 0;
    int timer[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, timer);
    epoll_ctl(events, EPOLL_CTL_ADD, timer[0], &(struct epoll_event){.events = EPOLLIN});
    if (fork() == 0) {
        for (char byte = 0; write(timer[1], &byte, 1) == 1 && read(timer[1], &byte, 1) == 1 && !byte;) {
        }
        _exit(0);
    }
    for (int round = 0; round < 50000; round++) {
        while (epoll_wait(events, &(struct epoll_event){0}, 1, 10000) < 0) {
            interrupted++;
        }
        char byte;
        interrupted += read(timer[0], &byte, 1) != 1;
        interrupted += write(timer[0], &(char){round == 49999}, 1) != 1;
    }
    wait(NULL);
    printf("%d interrupted", interrupted);
}

/* Large reads and writes, each of which a signal would cut short. */
static void transfers(void) {
    int zeros = open("/dev/zero", O_RDONLY), cut_short = 0, pipe_ends[2], sockets[2];
    for (int round = 0; round < 20; round++) {
        buffer[sizeof buffer - 1] = 1;
        cut_short += read(zeros, buffer, sizeof buffer) != sizeof buffer || buffer[sizeof buffer - 1];
        cut_short += getrandom(buffer, sizeof buffer / 8, 0) != sizeof buffer / 8;
    }
    if (pipe(pipe_ends) != 0 || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) != 0) {
        abort();
    }
    for (size_t index = 0; index < sizeof buffer; index++) {
        buffer[index] = index % 251;
    }
    if (fork() == 0) {
        static unsigned char got[sizeof buffer];
        for (int round = 0; round < 10; round++) {
            for (size_t size = 0; size < sizeof got;) {
                size += read(pipe_ends[0], got + size, sizeof got - size);
            }
            cut_short += memcmp(got, buffer, sizeof got) != 0;
            cut_short += recv(sockets[0], got, sizeof got, MSG_WAITALL) != sizeof got;
            cut_short += memcmp(got, buffer, sizeof got) != 0;
        }
        printf("%d and ", cut_short);
        exit(0);
    }
    for (int round = 0; round < 10; round++) {
        struct iovec halves[] = {{buffer, 1000}, {buffer + 1000, sizeof buffer - 1000}};
        cut_short += write(pipe_ends[1], buffer, sizeof buffer) != sizeof buffer;
        cut_short += writev(sockets[1], halves, 2) != sizeof buffer;
    }
    close(pipe_ends[1]);
    close(sockets[1]);
    wait(NULL);
    printf("%d cut short", cut_short);
}

/* Starts children as a debugger does. */
static void tracer(void) {
    int refused = 0;
    for (int round = 0, status; round < 300; round++) {
        if (fork() == 0) {
            _exit(ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0);
        }
        refused += wait(&status) < 0 || status != 0;
    }
    printf("%d refused", refused);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } hosts[] = {
        {"seccomp", seccomp},
        {"real-time-signals", real_time_signals},
        {"signal-storm", signal_storm},
        {"small-stacks", small_stacks},
        {"reused-descriptor", reused_descriptor},
        {"few-signals-allowed", few_signals_allowed},
        {"waits", waits},
        {"transfers", transfers},
        {"tracer", tracer},
    };
    for (size_t index = 0; count > 1 && index < sizeof hosts / sizeof *hosts; index++) {
        if (strcmp(arguments[1], hosts[index].name) == 0) {
            hosts[index].run();
            return 42;
        }
    }
    return 1;
}
