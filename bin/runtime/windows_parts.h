/* What the recorder's files for Windows share. */
#ifndef GMONFIX_WINDOWS_PARTS_H
#define GMONFIX_WINDOWS_PARTS_H

#include "recorder.h"

#ifdef _WIN32

#include <windows.h>

/* The longest path that Windows allows, in UTF-16 units. */
#define LONGEST_PATH 32768

/* The address of the calling thread's table of calls. It is in the hook's assembly. */
struct table **hook_thread_table(void);

/* ---- windows_sampler.c */

/* Starts sampling the threads that exist. */
void sampler_start(void);
/* Starts sampling the calling thread, which is new. */
void sampler_add_this_thread(void);
/* Accounts for the time that no sample has stood for, and returns the true rate. Hold the lock. */
uint32_t sampler_finish(void);

/* ---- windows_system.c */

/* Frees the lock once the process is ending, since the thread that held it has been killed. */
void system_reset_lock(void);

#endif
#endif
