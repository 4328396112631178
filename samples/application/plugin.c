/* Built twice, with -DWORK=alpha_work and -DWORK=beta_work, into plugins of the same layout. */
#include "application.h"

static NO_INLINE void WORK(void) {
    BURN(200);
}

int plugin_run(int times) {
    for (int time = 0; time < times; time++) {
        WORK();
    }
    return times;
}
