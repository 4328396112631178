/* What a program can call, besides the hooks. */
#include "counter.h"

/* A program calls this with zero to leave what follows out of the profile, and with one to go on.
 */
EXPORTED void moncontrol(int is_on) {
    int error = system_get_error();
    arena_set_paused(!is_on);
    system_set_error(error);
}

/* A program that was built with -pg starts and stops the stock profiler through these. The counter
 * takes their place so that the stock one never runs, and has nothing to do in them. */
#ifdef _WIN32
EXPORTED void _monstartup(void) {}
#else
EXPORTED void __monstartup(void) {}
#endif
EXPORTED void monstartup(void) {}
EXPORTED void _mcleanup(void) {}

/* gmonfix knows the counter by this name. */
EXPORTED void gmonfix_recorder(void) {}
