// Needs no library, so that Clang can build it for Microsoft's ABI on any system.
volatile int sink;

namespace geo {
static inline __attribute__((always_inline)) void bump(int by) {
    sink = sink + by;
}

template <typename T> __attribute__((noinline)) void spin(T turns) {
    for (T turn = 0; turn != turns; turn++) {
        bump(1);
    }
}

static __attribute__((noinline)) void hidden() {
    bump(2);
}

__attribute__((noinline)) void scale(int by) {
    bump(by);
    hidden();
}
} // namespace geo

int main() {
    geo::spin<long>(100000000 + sink);
    geo::spin<unsigned long>(100000000 + sink);
    geo::scale(sink);
    return 0;
}
