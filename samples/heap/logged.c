/* A program for dmalloc. Not freed: 4 x 100 bytes known by file and line, 2 x 700 bytes known by a
   return address in `load`, and one block that grew from 10 bytes to 12 and then to 5000. */
#include <stdlib.h>

#include <dmalloc.h>

static void *volatile last;

/* What dmalloc's own malloc does on the platforms where it can find its caller. */
__attribute__((noinline)) static void *untagged(size_t size) {
    return dmalloc_malloc(__builtin_return_address(0), 0, size, DMALLOC_FUNC_MALLOC, 0, 0);
}

__attribute__((noinline)) static void load(void) {
    last = untagged(700);
    last = untagged(700);
    free(untagged(30));
    free(untagged(40));
}

int main(void) {
    for (int i = 0; i < 4; i++) last = malloc(100);
    load();
    last = calloc(1, 10);
    last = realloc(last, 12);
    last = realloc(last, 5000);
    return 0;
}
