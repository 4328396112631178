#include "application.h"

void plain_compress(void) {
    BURN(400);
}
