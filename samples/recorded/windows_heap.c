/* `windows_heap HOW` loses blocks, keeps them or ends in one of the ways that Windows has. Each line
 * that loses some ends with their number and their bytes. */
#include <direct.h>
#include <malloc.h>
#include <process.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#define NO_INLINE __attribute__((noinline))

static void *volatile latest;
static void *volatile kept[8];

static void use(void *block) {
    latest = block;
    latest = NULL;
}

NO_INLINE void lose_by_every_function(void) {
    void *(*volatile looked_up)(size_t) = (void *)GetProcAddress(LoadLibraryA("ucrtbase.dll"), "malloc");
    HANDLE heap = GetProcessHeap(), own = HeapCreate(0, 0, 0);
    use(malloc(101)); /* loses 1 101 */
    use(calloc(3, 34)); /* loses 1 102 */
    use(realloc(malloc(5), 103)); /* loses 1 103 */
    use(_strdup("eleven long")); /* loses 1 12 */
    use(_wcsdup(L"eleven long")); /* loses 1 24 */
    use(_aligned_malloc(104, 64)); /* loses 1 104 */
    use(HeapAlloc(heap, 0, 105)); /* loses 1 105 */
    use(HeapReAlloc(heap, 0, HeapAlloc(heap, 0, 5), 106)); /* loses 1 106 */
    use(HeapAlloc(own, HEAP_ZERO_MEMORY, 107)); /* loses 1 107 */
    use(looked_up(108)); /* loses 1 108 */
    use(malloc(70000)); /* loses 1 70000 */
}

/* Neither a block that has been freed nor a heap that has been destroyed keeps another alive. */
NO_INLINE void lose_behind_free_memory(void) {
    void *volatile *holder = malloc(400);
    kept[0] = malloc(400);
    holder[20] = malloc(109); /* loses 1 109 */
    free((void *)holder);
    HANDLE heap = HeapCreate(0, 0, 0);
    holder = HeapAlloc(heap, 0, 400);
    holder[20] = malloc(110); /* loses 1 110 */
    HeapDestroy(heap);
}

static void WINAPI keep_on_stack(void *ready) {
    void *volatile block = malloc(50);
    TlsSetValue(TlsAlloc(), malloc(51));
    SetEvent(ready);
    Sleep(INFINITE);
    free(block);
}

static DWORD WINAPI start_thread(void *ready) {
    keep_on_stack(ready);
    return 0;
}

NO_INLINE void keep_in_every_root(void) {
    static __thread void *volatile of_thread;
    static char folder[MAX_PATH];
    of_thread = malloc(52);
    FlsSetValue(FlsAlloc(NULL), malloc(53));
    /* The later slots are in a block of the system's. */
    DWORD slot = 0;
    while (slot < 100) {
        slot = TlsAlloc();
    }
    TlsSetValue(slot, malloc(54));
    *(void *volatile *)VirtualAlloc(NULL, 4096, MEM_COMMIT, PAGE_READWRITE) = malloc(55);
    *(void *volatile *)(kept[1] = LocalAlloc(LMEM_FIXED, 64)) = malloc(56);
    kept[2] = _aligned_malloc(57, 256);
    kept[3] = _aligned_offset_malloc(58, 16, 3);
    kept[4] = malloc(59);
    use(realloc(kept[4], (size_t)-1 / 2));
    kept[5] = malloc(0);
    ((void *volatile *)(kept[6] = malloc(3000000)))[300000] = malloc(61);
    setvbuf(fopen("nul", "w"), malloc(600), _IOFBF, 600);
    free(_getcwd(NULL, 0));
    free(_fullpath(NULL, ".", 0));
    _getcwd(folder, sizeof folder);
    _aligned_free(_aligned_realloc(_aligned_malloc(60, 32), 6000, 32));
    HANDLE ready = CreateEventA(NULL, FALSE, FALSE, NULL);
    CreateThread(NULL, 0, start_thread, ready, 0, NULL);
    WaitForSingleObject(ready, INFINITE);
}

static void CALLBACK keep_in_fiber(void *first) {
    void *volatile block = malloc(62);
    SwitchToFiber(first);
    free(block);
}

static DWORD WINAPI churn(void *unused) {
    for (size_t size = 0;; size++) {
        void *volatile block = malloc(size % 500);
        free(realloc(block, size % 700 + 1));
    }
    return (DWORD)(size_t)unused;
}

NO_INLINE void lose_one(void) {
    char *block = malloc(77);
    /* The system is shown the block, and must not keep it alive. */
    HANDLE nowhere = CreateFileA("nul", GENERIC_WRITE, 0, NULL, OPEN_EXISTING, 0, NULL);
    WriteFile(nowhere, block, 1, &(DWORD){0}, NULL);
    CloseHandle(nowhere);
}

static DWORD WINAPI last_thread(void *first) {
    WaitForSingleObject(first, INFINITE);
    lose_one();
    return 0;
}

/* Prints what a hook could disturb. */
static void show_state(void) {
    SetLastError(1234);
    errno = 56;
    free(latest = malloc(10));
    free(realloc(malloc(10), 20));
    printf("%lu %d", GetLastError(), errno);
    use(malloc((size_t)-1 / 2));
    printf(" %d %p\n", errno, HeapAlloc(GetProcessHeap(), 0, (size_t)-1 / 2));
    PROCESS_INFORMATION child;
    BOOL has_started = CreateProcessA("absent.exe", NULL, NULL, NULL, FALSE, 0, NULL, NULL, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)}, &child);
    printf("%d %lu\n", has_started, GetLastError());
}

/* The child starts suspended, and with an empty environment. */
static void run_child(char *command) {
    PROCESS_INFORMATION child;
    CreateProcessA(NULL, command, NULL, NULL, TRUE, CREATE_SUSPENDED, "A=1\0", NULL, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)}, &child);
    printf("suspended %lu\n", ResumeThread(child.hThread));
    WaitForSingleObject(child.hProcess, INFINITE);
}

/* The frames in which a thread waits have gaps, where a scan would find the address of its last block. */
NO_INLINE void wipe_stack(void) {
    volatile char below[3000];
    for (size_t index = 0; index < sizeof below; index++) {
        below[index] = 0;
    }
}

/* Loses 100 blocks whenever the file `more` appears, until the file `stop` does. */
static void serve(void) {
    printf("%lu\n", GetCurrentProcessId());
    for (fflush(stdout); GetFileAttributesA("stop") == INVALID_FILE_ATTRIBUTES; Sleep(10)) {
        if (GetFileAttributesA("more") != INVALID_FILE_ATTRIBUTES) {
            for (int count = 0; count < 100; count++) {
                lose_one();
            }
            wipe_stack();
            DeleteFileA("more");
        }
    }
    puts("stopped");
}

int main(int count, char **arguments) {
    const char *how = count > 1 ? arguments[1] : "";
    if (strcmp(how, "lose") == 0) {
        lose_by_every_function();
        lose_behind_free_memory();
    } else if (strcmp(how, "keep") == 0) {
        keep_in_every_root();
        SwitchToFiber(kept[7] = CreateFiber(0, keep_in_fiber, ConvertThreadToFiber(NULL)));
    } else if (strcmp(how, "window") == 0) {
        /* The system may start programs of its own for it. */
        HWND(WINAPI * desktop)(void) = (void *)GetProcAddress(LoadLibraryA("user32.dll"), "GetDesktopWindow");
        desktop();
    } else if (strcmp(how, "busy") == 0) {
        for (int thread = 0; thread < 3; thread++) {
            CreateThread(NULL, 0, churn, NULL, 0, NULL);
        }
        Sleep(100);
    } else if (strcmp(how, "return") == 0) {
        lose_one();
    } else if (strcmp(how, "exit") == 0) {
        lose_one();
        exit(0);
    } else if (strcmp(how, "exit-process") == 0) {
        lose_one();
        ExitProcess(0);
    } else if (strcmp(how, "exit-thread") == 0) {
        CreateThread(NULL, 0, last_thread, OpenThread(SYNCHRONIZE, FALSE, GetCurrentThreadId()), 0, NULL);
        ExitThread(0);
    } else if (strcmp(how, "terminate") == 0) {
        TerminateProcess(GetCurrentProcess(), 0);
    } else if (strcmp(how, "state") == 0) {
        show_state();
        return 42;
    } else if (strcmp(how, "parent") == 0) {
        run_child(arguments[2]);
    } else if (strcmp(how, "system") == 0) {
        system(arguments[2]);
    } else if (strcmp(how, "win-exec") == 0) {
        WinExec(arguments[2], SW_HIDE);
    } else if (strcmp(how, "serve") == 0) {
        serve();
    } else {
        puts("hello, world");
    }
    return 0;
}
