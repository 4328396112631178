#include <windows.h>
#include <dbghelp.h>
static int *volatile nowhere;
static LONG WINAPI write_dump(EXCEPTION_POINTERS *pointers) {
    HANDLE file = CreateFileA("crash.dmp", GENERIC_WRITE, 0, 0, CREATE_ALWAYS, 0, 0);
    MINIDUMP_EXCEPTION_INFORMATION info = {GetCurrentThreadId(), pointers, FALSE};
    MiniDumpWriteDump(GetCurrentProcess(), GetCurrentProcessId(), file, MiniDumpNormal, &info, 0, 0);
    CloseHandle(file);
    ExitProcess(0);
}
__attribute__((noinline)) int inner(int key) {
    return *nowhere + key; // fault
}
__attribute__((noinline)) int outer(int key) {
    return inner(key) * 3; // outer
}
int main(int count, char **arguments) {
    SetUnhandledExceptionFilter(write_dump);
    Sleep(200);
    return outer(count) * 2; // main
}
