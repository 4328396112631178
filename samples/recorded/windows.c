/* `windows HOW` spends its time, or ends, in a way that has misled or harmed profilers on Windows. */
#include <stdio.h>
#include <string.h>
#include <windows.h>

#include "spin.h"

NO_INLINE void work(unsigned milliseconds) {
    SPIN(milliseconds);
}

/* A thread that is busy in the kernel shows the same registers again and again. */
NO_INLINE void read_much(void) {
    static char buffer[4 << 20];
    HANDLE file = CreateFileA("data.tmp", GENERIC_READ | GENERIC_WRITE, 0, NULL, CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    DWORD size;
    WriteFile(file, buffer, sizeof buffer, &size, NULL);
    for (int round = 0; round < 5000; round++) {
        ReadFile(file, buffer, sizeof buffer, &size, &(OVERLAPPED){0});
        for (volatile int turn = 0; turn < 5000; turn++) {
        }
    }
}

/* Short frames between long waits for messages, in a library that is loaded late. */
NO_INLINE void draw_frames(void) {
    DWORD(WINAPI * wait)(DWORD, const HANDLE *, BOOL, DWORD, DWORD) =
        (void *)GetProcAddress(LoadLibraryA("user32.dll"), "MsgWaitForMultipleObjects");
    for (int frame = 0; frame < 100; frame++) {
        work(10);
        wait(0, NULL, FALSE, 30, QS_KEY);
    }
}

static DWORD WINAPI last_thread(void *unused) {
    work(200);
    puts("the last thread is done");
    fflush(stdout);
    return (DWORD)(size_t)unused;
}

NO_INLINE void run_child(char *command) {
    PROCESS_INFORMATION child;
    CreateProcessA(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &(STARTUPINFOA){.cb = sizeof(STARTUPINFOA)}, &child);
    WaitForSingleObject(child.hProcess, INFINITE);
}

NO_INLINE void before_the_crash(void) {
    work(600);
    TerminateProcess(GetCurrentProcess(), 77);
}

int main(int count, char **arguments) {
    const char *how = count > 1 ? arguments[1] : "";
    if (strcmp(how, "kernel") == 0) {
        read_much();
    } else if (strcmp(how, "gui") == 0) {
        draw_frames();
    } else if (strcmp(how, "exit-thread") == 0) {
        CreateThread(NULL, 0, last_thread, NULL, 0, NULL);
        ExitThread(0);
    } else if (strcmp(how, "parent") == 0) {
        run_child(arguments[2]);
    } else if (strcmp(how, "terminated") == 0) {
        before_the_crash();
    } else if (strcmp(how, "forever") == 0) {
        for (printf("%lu\n", GetCurrentProcessId()), fflush(stdout); GetFileAttributesA("stop") == INVALID_FILE_ATTRIBUTES;) {
            work(20);
        }
        puts("stopped");
    }
    return 0;
}
