/* Stands in for firmware, its ROM and a program that is only sampled. It is never run: the tests
   write its profiles in the layout of each producer. */
volatile unsigned sink;

#define SPIN(n) for (unsigned i = 0; i < rounds; i++) sink += i * n, sink ^= n, sink += sink >> 3

#ifdef ROM
void rom_copy(unsigned rounds) { SPIN(11); }
#else
void alpha(unsigned rounds) { SPIN(3); }
void beta(unsigned rounds) { SPIN(5); }
void before_app(unsigned rounds) { SPIN(7); }
void app(void) { alpha(1), beta(2), before_app(3); }
void _start(void) {
    for (;;) app();
}
#endif

#ifdef HOOK
__attribute__((naked, no_instrument_function)) void __gnu_mcount_nc(void) {
    __asm__("mov ip, lr; pop {lr}; bx ip");
}
#endif
