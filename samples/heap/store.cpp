// The library half of the sample program.
#include <cstddef>

namespace store {
char *volatile last;

void put(size_t size) { last = new char[size]; }

unsigned checksum(unsigned rounds) {
    volatile unsigned sum = 0;
    while (rounds--) sum = sum * 31 + rounds;
    return sum;
}
}
