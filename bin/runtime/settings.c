/* What the user or the program can ask of the recorder. */
#include "recorder.h"

#include <stdlib.h>

#define HIGHEST_RATE 1000U
#define DECIMAL 10

uint32_t settings_rate(void) {
    const char *text = getenv("GMONFIX_RATE");
    unsigned long rate = text ? strtoul(text, NULL, DECIMAL) : 0;
    return rate == 0 || rate > HIGHEST_RATE ? HIGHEST_RATE : (uint32_t)rate;
}

/* A program calls this with zero to leave what follows out of the profile, and with one to go on.
 */
EXPORTED void moncontrol(int is_on) {
    if (system_lock()) {
        counts_set_paused(!is_on);
        system_unlock();
    }
}

/* A program that was built with -pg starts and stops the stock profiler through these. The recorder
 * takes their place so that the stock one never runs, and has nothing to do in them. */
#ifdef _WIN32
EXPORTED void _monstartup(void) {}
#else
EXPORTED void __monstartup(void) {}
#endif
EXPORTED void monstartup(void) {}
EXPORTED void _mcleanup(void) {}

/* gmonfix knows the recorder by this name. A Windows program with no -pg code calls it, so that the
 * linker keeps the DLL among its imports. */
EXPORTED void gmonfix_recorder(void) {}
