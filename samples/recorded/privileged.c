/* `privileged SETUID_COPY` starts that copy 300 times, each after some work, and prints how often it ran
 * without its owner's rights. The long argument makes an exec take long enough to be sampled. */
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

int main(int count, char **arguments) {
    static char padding[100000];
    if (count > 2) {
        return geteuid() == getuid() || strlen(arguments[2]) != sizeof padding - 1;
    }
    memset(padding, 'x', sizeof padding - 1);
    int without_rights = 0;
    for (int round = 0, status; round < 300; round++) {
        if (fork() == 0) {
            SPIN(5);
            execl(arguments[1], arguments[1], padding, padding, padding, padding, (char *)NULL);
            _exit(1);
        }
        without_rights += wait(&status) < 0 || status != 0;
    }
    printf("%d without rights\n", without_rights);
}
