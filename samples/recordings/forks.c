/* `forks CHILDREN CALLS` forks so many children, each of which calls `job` so many times. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void job(void) {}

int main(int count, char **arguments) {
    if (count != 3) return 2;
    for (int child = 0; child < atoi(arguments[1]); child++) {
        if (fork() == 0) {
            for (int i = 0; i < atoi(arguments[2]); i++) job();
            exit(0);
        }
    }
    while (wait(0) > 0) continue;
    return 0;
}
