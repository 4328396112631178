#define NO_INLINE __attribute__((noipa))

/* Uses about `milliseconds` of processor time in the function that it is written in, with no call
 * and no system call. Each multiplication waits for the one before, whatever else the processor does. */
#define SPIN(milliseconds)                                                                         \
    for (unsigned turn = 0, product = 3; turn < 500000U * (milliseconds); turn++) {                \
        product *= product;                                                                        \
        product *= product;                                                                        \
        __asm__ volatile("" : "+r"(product));                                                      \
    }

/* Keeps the call before it from becoming a jump. */
#define STAY() __asm__ volatile("")
