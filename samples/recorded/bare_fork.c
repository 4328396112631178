/* A child that no fork handler runs in, and that outlives its parent. */
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "spin.h"

NO_INLINE void step(void) {
    STAY();
}

NO_INLINE void steps(int count) {
    while (count-- > 0) {
        step();
    }
}

int main(void) {
    steps(10);
    if (syscall(SYS_fork) == 0) {
        steps(100);
        usleep(50000);
        steps(1000);
        puts("finished");
    }
    return 0;
}
