/* `leaky HOW` loses blocks in some way. Each line that a test looks for has a mark in its comment. */
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noinline, noclone))

static void *volatile last;
static void *volatile kept[100000];
static char **words;

APART static void lose(size_t size) {
    last = malloc(size); /* lose */
    last = NULL;
}

static void healthy(void) {
    kept[0] = malloc(100);
    free(last = malloc(50));
    char *text = strdup("all is well");
    puts(text);
    free(text);
}

/* Each function of the family loses one block, and a freed block has the only pointer to another. */
static void family(void) {
    void *aligned;
    last = calloc(3, 7);                    /* calloc */
    last = realloc(malloc(5), 100000);      /* realloc */
    last = reallocarray(NULL, 11, 3);       /* reallocarray */
    last = memalign(64, 44);                /* memalign */
    last = aligned_alloc(256, 512);         /* aligned_alloc */
    last = valloc(66);                      /* valloc */
    last = strdup("0123456789");            /* strdup */
    if (posix_memalign(&aligned, 32, 77)) { /* posix_memalign */
        abort();
    }
    void *volatile *holder = last = malloc(400);
    holder[20] = malloc(88); /* held */
    free((void *)holder);
    kept[0] = malloc(9);
    last = realloc(kept[0], (size_t)1 << 60);
}

static void *churn(void *rounds) {
    for (long round = 0; round != (long)rounds; round++) {
        void *volatile block = malloc(16 + round % 500); /* churn */
        free(realloc(block, 600));
    }
    return NULL;
}

/* Children that are forked while other threads allocate each lose a block, and inherit a lost one. */
static void forks(void) {
    for (int index = 0; index < 2; index++) {
        pthread_create(&(pthread_t){0}, NULL, churn, (void *)-1);
    }
    lose(1000); /* A thread that started later could inherit its address in a register. */
    for (int index = 0, status; index < atoi(words[2]); index++) {
        if (fork() == 0) {
            churn((void *)1000);
            lose(10);
            _exit(0);
        }
        if (wait(&status) < 0 || status != 0) {
            abort();
        }
    }
}

/* Each of the plugins that are named is loaded, loses a block, and makes way for the next. */
static void plugins(void) {
    for (char **path = words + 2; *path; path++) {
        void *plugin = dlopen(*path, RTLD_NOW);
        ((void (*)(void))dlsym(plugin, "run"))();
        dlclose(plugin);
    }
}

static void on_signal(int number) {
    lose(number);
    last = NULL;
}

static void in_coroutine(void) {
    lose(30);
    last = NULL;
}

APART static void realigned(size_t size) {
    _Alignas(64) volatile char local[64];
    last = alloca(size + (local[0] = 1));
    lose(20);
    last = NULL;
}

/* It loses blocks under a signal's frame, a realigned frame, and on a small stack of its own. */
static void odd_stacks(void) {
    static ucontext_t caller, coroutine;
    static char stack[4096 + 1024];
    signal(SIGUSR1, on_signal);
    raise(SIGUSR1);
    realigned(100);
    memset(stack, 7, 4096);
    getcontext(&coroutine);
    coroutine.uc_stack = (stack_t){.ss_sp = stack + 4096, .ss_size = 1024};
    coroutine.uc_link = &caller;
    makecontext(&coroutine, in_coroutine, 0);
    swapcontext(&caller, &coroutine);
    if (memchr(stack, 0, 4096)) {
        abort();
    }
}

/* It runs the command that follows, and ends well whatever that does. */
static void spawns(void) {
    pid_t child;
    posix_spawn(&child, words[2], NULL, NULL, words + 2, environ);
    waitpid(child, NULL, 0);
}

/* The heap peaks at 3,000,000 bytes, and has 1,001,000 when the process is killed. */
static void peak(void) {
    for (int index = 0; index < 1000; index++) {
        kept[index] = malloc(1000); /* stays */
    }
    for (int round = 1; round <= 3; round++) {
        free(last = malloc(round == 2 ? 2000000 : 500000)); /* passes */
    }
    lose(1000);
    raise(SIGKILL);
}

/* For each line of its input it keeps 100 blocks, loses 10, and prints its process ID. */
static void serves(void) {
    for (int count = 0; getchar() != EOF; fflush(stdout)) {
        for (int index = 0; index < 100; index++) {
            kept[count++] = malloc(64); /* cache */
        }
        for (int index = 0; index < 10; index++) {
            lose(48);
        }
        printf("%d\n", getpid());
    }
}

static void *free_last(void *unused) {
    free(last);
    return unused;
}

/* The heap peaks at 1,000,000 bytes. Then 100 threads each free a block, and allocate none. */
static void hands_over(void) {
    free(last = malloc(1000000)); /* early */
    for (int index = 0; index < 100; index++) {
        pthread_t thread;
        last = malloc(50000);
        pthread_create(&thread, NULL, free_last, NULL);
        pthread_join(thread, NULL);
    }
}

/* A worker loses 100 blocks, and its parent none. */
static void worker(void) {
    if (fork() == 0) {
        for (int index = 0; index < 100; index++) {
            lose(48);
        }
        _exit(0);
    }
    wait(NULL);
}

int main(int count, char **arguments) {
    static const struct {
        const char *name;
        void (*run)(void);
    } ways[] = {
        {"healthy", healthy},       {"family", family}, {"forks", forks}, {"plugins", plugins},
        {"odd-stacks", odd_stacks}, {"spawns", spawns}, {"peak", peak},   {"serves", serves},
        {"hands-over", hands_over}, {"worker", worker},
    };
    words = arguments;
    for (size_t index = 0; count > 1 && index < sizeof ways / sizeof *ways; index++) {
        if (strcmp(arguments[1], ways[index].name) == 0) {
            ways[index].run();
            return 0;
        }
    }
    return 9;
}
