/* A small application with planted calls and times: a host, two libraries, four threads, and two
 * plugins that are loaded in turn. It builds for Linux and for Windows. */

/* Uses CPU time in the function that it is written in, in proportion to `units`. Each multiplication
 * waits for the one before, so the time does not depend on what else the processor does. */
#define BURN(units)                                                                                \
    for (unsigned turn = 0, product = 3; turn < 500U * (units); turn++) {                          \
        product *= product;                                                                        \
        product *= product;                                                                        \
        __asm__ volatile("" : "+r"(product));                                                      \
    }

#define NO_INLINE __attribute__((noinline, used))

/* libcodec, which is built with -pg. */
int codec_encode(int value);
/* libplain, which is built without. */
void plain_compress(void);
