#include <stdlib.h>

static unsigned *new_canvas(int side) {
    return calloc(side * side, sizeof(unsigned));
}

static void blend(unsigned *pixel, int rounds) {
    for (int round = 0; round < rounds; round++) *pixel = *pixel * 31 + round;
}

static void paint(int side) {
    unsigned *canvas = new_canvas(side);
    for (int pixel = 0; pixel < side * side; pixel++) blend(canvas + pixel, 20000);
}

void run_plugin(void) {
    paint(64);
}
