/* Works in short bursts between messages to another process, and prints the share of its processor
 * time that the work has by its own clock. */
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "spin.h"

static double own_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

NO_INLINE void think(void) {
    SPIN(0.0625);
}

NO_INLINE void talk(int questions, int answers) {
    double thinking = 0, start;
    for (char byte = 0; (start = own_seconds()) < 1;) {
        think();
        thinking += own_seconds() - start;
        if (write(questions, &byte, 1) != 1 || read(answers, &byte, 1) != 1) {
            _exit(1);
        }
    }
    printf("%f\n", thinking / start);
}

int main(void) {
    int questions[2], answers[2];
    if (pipe(questions) != 0 || pipe(answers) != 0) {
        return 1;
    }
    if (fork() == 0) {
        close(questions[1]);
        for (char byte; read(questions[0], &byte, 1) == 1 && write(answers[1], &byte, 1) == 1;) {
        }
        _exit(0);
    }
    talk(questions[1], answers[0]);
    return 0;
}
