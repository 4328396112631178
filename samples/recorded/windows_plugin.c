/* A DLL that loses blocks as it is loaded, and one for each request that fails. Each line that loses
 * some ends with their number and their bytes. */
#include <stdlib.h>
#include <string.h>

static void *volatile latest;

__attribute__((constructor)) static void start(void) {
    latest = malloc(333); /* loses 1 333 */
    latest = NULL;
}

__declspec(dllexport) int handle_request(int number) {
    char *reply = malloc(200); /* loses 10 2000 */
    latest = reply;
    latest = NULL;
    if (number % 10 == 3) {
        return -1;
    }
    free(reply);
    return 0;
}
