#include "application.h"

static NO_INLINE int codec_step(int value) {
    __asm__("" : "+r"(value));
    return value + 1;
}

int codec_encode(int value) {
    return codec_step(value) + codec_step(-value);
}

void codec_flush(void) {
    BURN(200);
}
