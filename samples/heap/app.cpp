// A program whose heap is known. Live at exit:
//   image::decode   20 x 8192 bytes, through store::put
//   net::receive    10 x 1024 bytes, through store::put
//   text::intern    50 x   64 bytes
// text::format allocates 30 x 256 bytes and frees them. With an argument it only computes.
#include <cstdlib>
#include <mcheck.h>

#define FRAME __attribute__((noinline))

namespace store {
void put(size_t size);
unsigned checksum(unsigned rounds);
}

static void *volatile last;
static volatile unsigned calls;

namespace image {
FRAME void decode() { for (int i = 0; i < 20; i++, calls++) store::put(8192); }
}

namespace net {
FRAME void receive() { for (int i = 0; i < 10; i++, calls++) store::put(1024); }
FRAME void verify() { calls += store::checksum(100000000); }
}

namespace text {
template <int Size> FRAME void intern() { for (int i = 0; i < 50; i++) last = malloc(Size); }
FRAME void format() { for (int i = 0; i < 30; i++, calls++) free(last = malloc(256)); }
}

int main(int argc, char **) {
    if (argc > 1) {
        net::verify();
        return 0;
    }
    void *early = last = malloc(16);
    mtrace();
    free(early); // To mtrace, this block was never allocated.
    image::decode();
    net::receive();
    text::intern<64>();
    text::format();
}
