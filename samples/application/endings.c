/* `endings HOW` calls `before` 100 times, and then ends or goes on in the way that HOW names. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "application.h"

void moncontrol(int is_on);

static NO_INLINE void before(void) {
    __asm__ volatile("");
}

static NO_INLINE void after(void) {
    __asm__ volatile("");
}

static void call(void (*function)(void), int times) {
    for (int time = 0; time < times; time++) {
        function();
    }
}

static void send_again(int number) {
    raise(number);
}

int main(int count, char **arguments) {
    const char *how = count > 1 ? arguments[1] : "";
    if (strcmp(how, "execed") == 0) {
        call(after, 7);
        return 0;
    }
    call(before, 100);
    if (strcmp(how, "exit") == 0) {
        exit(5);
    } else if (strcmp(how, "_exit") == 0) {
        _exit(6);
    } else if (strcmp(how, "abort") == 0) {
        abort();
    } else if (strcmp(how, "interrupt") == 0) {
        signal(SIGINT, SIG_DFL);
        sigqueue(getpid(), SIGINT, (union sigval){0});
    } else if (strcmp(how, "terminate") == 0) {
        sigqueue(getpid(), SIGTERM, (union sigval){0});
    } else if (strcmp(how, "handler") == 0) {
        sigaction(SIGTERM, &(struct sigaction){.sa_handler = send_again, .sa_flags = SA_RESETHAND}, 0);
        sigqueue(getpid(), SIGTERM, (union sigval){0});
    } else if (strcmp(how, "exec") == 0) {
        execl("/absent", "absent", (char *)NULL);
        execlp(arguments[0], arguments[0], "execed", (char *)NULL);
    } else if (strcmp(how, "fork") == 0) {
        if (fork() == 0) {
            call(after, 7);
            _exit(0);
        }
        wait(NULL);
    } else if (strcmp(how, "vfork") == 0) {
        if (vfork() == 0) {
            execl(arguments[0], arguments[0], "execed", (char *)NULL);
            _exit(1);
        }
        wait(NULL);
    } else if (strcmp(how, "daemon") == 0 && daemon(0, 1) == 0) {
        closefrom(3);
        call(after, 7);
    } else if (strcmp(how, "pause") == 0) {
        moncontrol(0);
        call(after, 1000);
        moncontrol(1);
        call(after, 7);
    }
    return 0;
}
