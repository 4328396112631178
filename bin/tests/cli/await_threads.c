/* Linked with -Wl,--wrap=main, this keeps a Windows program from exiting while one of its threads is
 * still starting. MinGW's profiler starts a thread just before `main`.
 *
 * Wine ends the other threads of an exiting process with a signal. In 32-bit Wine 8 its handler loads
 * %gs from a place that a starting thread has not filled in yet, and the process dies of SIGSEGV. */
#include <windows.h>

#include <tlhelp32.h>

#define NOT_PROFILED __attribute__((no_instrument_function))

static volatile LONG started_threads = 1;

static NOT_PROFILED void NTAPI on_thread(void *module, DWORD reason, void *reserved) {
    if (reason == DLL_THREAD_ATTACH) {
        InterlockedIncrement(&started_threads);
    } else if (reason == DLL_THREAD_DETACH) {
        InterlockedDecrement(&started_threads);
    }
}

/* The loader calls this in each thread, once that runs Windows code. */
__attribute__((section(".CRT$XLY"), used)) static const PIMAGE_TLS_CALLBACK callback = on_thread;

static NOT_PROFILED LONG count_threads(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    LONG count = 0;
    for (BOOL has_one = Thread32First(snapshot, &entry); has_one;
         has_one = Thread32Next(snapshot, &entry)) {
        count += entry.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(snapshot);
    return count;
}

int __real_main(int count, char **arguments);

NOT_PROFILED int __wrap_main(int count, char **arguments) {
    int status = __real_main(count, arguments);
    while (count_threads() > started_threads) {
        Sleep(1);
    }
    return status;
}
