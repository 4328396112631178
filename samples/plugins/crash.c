/* Prints its stack as glibc does, and then a bare address. */
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void on_crash(int signal) {
    void *stack[16];
    backtrace_symbols_fd(stack, backtrace(stack, 16), STDOUT_FILENO);
    printf("signal %d; its handler is at %p\n", signal, (void *)on_crash);
    fflush(stdout);
    _exit(0);
}

static int peek(int *pointer) {
    int sum = 1;
    sum += *pointer;
    return sum;
}

int main(void) {
    signal(SIGSEGV, on_crash);
    return peek(NULL);
}
