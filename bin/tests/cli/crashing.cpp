// Crashes in the way that its argument names, while three threads wait. The tests find lines by
// their comments.
#include <cassert>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

struct User {
    int id;
};
static int *volatile nowhere;
static void (*volatile no_function)();

__attribute__((noipa)) User *look_up(int) { return nullptr; }

static inline int id_of(User *user) {
    return user->id / 3; // fault
}

__attribute__((noipa)) int serve(int key) {
    User *user = look_up(key);
    return id_of(user) + 1; // serve
}

__attribute__((noipa)) void check(int key) {
    assert(key == 7); // assertion
}

__attribute__((noipa)) int descend(int depth) {
    return depth < 0 ? 0 : descend(depth + 1) / 3;
}

__attribute__((noipa)) int call_nothing() {
    no_function(); // null call
    return 1;
}

__attribute__((noipa)) void jump_to_nothing() { no_function(); }

// Overwrites its own return address with zeros, and perhaps crashes before it returns.
__attribute__((noipa)) int smash(bool crashes_first) {
    char buffer[32];
    char *volatile start = buffer;
    memset(start, 0, (char *)__builtin_dwarf_cfa() - start);
    return crashes_first ? serve(0) / 3 : *start;
}

static void coroutine() { nowhere[1] = 1; }

static void on_fault(int) {
    *nowhere = 1; // handler
}

static void *work(void *) {
    for (;;) pause(); // waiting
}

int main(int count, char **arguments) {
    for (int i = 0; i < 3; i++) {
        pthread_t thread;
        pthread_create(&thread, nullptr, work, nullptr);
        pthread_setname_np(thread, "worker");
    }
    usleep(500000);
    const char *mode = arguments[1];
    if (!strcmp(mode, "wait")) {
        puts("ready");
        fflush(stdout);
        pause();
    }
    if (!strcmp(mode, "assert")) check(count);
    if (!strcmp(mode, "overflow")) descend(count);
    if (!strcmp(mode, "null-call")) call_nothing();
    if (!strcmp(mode, "null-jump")) jump_to_nothing(); // null jump
    if (!strncmp(mode, "smash", 5)) smash(mode[5]);
    if (!strcmp(mode, "coroutine")) {
        static ucontext_t context;
        static char stack[1 << 16];
        getcontext(&context);
        context.uc_stack.ss_sp = stack;
        context.uc_stack.ss_size = sizeof stack;
        makecontext(&context, coroutine, 0);
        setcontext(&context);
    }
    if (!strncmp(mode, "handler", 7)) {
        struct sigaction action = {};
        action.sa_handler = on_fault;
        action.sa_flags = SA_RESETHAND;
        sigaction(SIGSEGV, &action, nullptr);
    }
    if (!strcmp(mode, "handler-of-null-call")) no_function();
    return serve(count) * 2; // main
}
