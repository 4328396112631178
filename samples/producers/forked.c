/* The parent calls `setup` 2,000 times. Then it forks three children, unless it has an argument. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

volatile unsigned sink;

void setup(void) {
    for (int i = 0; i < 100000; i++) sink += i;
}

void work(void) {
    for (int i = 0; i < 100000; i++) sink += i * 3;
}

int main(int count, char **arguments) {
    for (int i = 0; i < 2000; i++) setup();
    for (int child = 1; child <= 3 && count == 1; child++) {
        if (fork() == 0) {
            for (int i = 0; i < 100 * child; i++) work();
            exit(0);
        }
    }
    while (wait(0) > 0) continue;
    return arguments == 0;
}
