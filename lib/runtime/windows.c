/* The counter in a Windows process, whose -pg modules link with it. */
#include "counter.h"

#ifdef _WIN32

/* This puts the functions of psapi.h into kernel32.dll, so that no library need be named. */
#define PSAPI_VERSION 2
#include <windows.h>

#include <psapi.h>
#include <winternl.h>

/* Windows counts time in these units since 1601. */
#define NANOSECONDS_PER_UNIT 100U
#define UNITS_BEFORE_1970 UINT64_C(116444736000000000)

#define NAME_SIZE 64
#define MOST_FIRST_MODULES 1024

/* LdrRegisterDllNotification is documented, but no header declares it. */
#define DLL_WAS_LOADED 1
struct dll_notification {
    ULONG flags;
    const UNICODE_STRING *path;
    const UNICODE_STRING *name;
    const BYTE *base;
    ULONG size;
};
typedef void CALLBACK dll_observer(ULONG reason, const struct dll_notification *dll, void *context);
typedef NTSTATUS NTAPI register_dll_observer(ULONG flags, dll_observer *observer, void *context,
                                             void **cookie);

/* The calling thread's variables, which the hook defines. */
struct thread *hook_this_thread(void);

/* Asking the loader for a module takes its lock, which -pg code must not wait for. So each module
 * is noted as it is loaded. The caller holds that lock, which also guards the buffer. */
static void add_module(const BYTE *base, const wchar_t *path, size_t path_length) {
    static char name[CHUNK_SIZE];
    int length =
        WideCharToMultiByte(CP_UTF8, 0, path, (int)path_length, name, sizeof name - 1, NULL, NULL);
    name[length] = '\0';
    const IMAGE_NT_HEADERS *headers =
        (const IMAGE_NT_HEADERS *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    struct module *module = modules_note(arena_started_program(), (uintptr_t)base,
                                         headers->OptionalHeader.SizeOfImage, name);
    if (module) {
        STORE(module->block.flag, true);
    }
}

static void CALLBACK on_dll(ULONG reason, const struct dll_notification *dll, void *context) {
    (void)context;
    DWORD error = GetLastError();
    if (reason == DLL_WAS_LOADED) {
        add_module(dll->base, dll->path->Buffer, dll->path->Length / sizeof(wchar_t));
    } else {
        struct module *module = system_module_at(arena_started_program(), (uintptr_t)dll->base);
        if (module) {
            STORE(module->block.flag, false);
        }
        tables_retire((uintptr_t)dll->base, dll->size);
    }
    SetLastError(error);
}

static void follow_modules(void) {
    static HMODULE modules[MOST_FIRST_MODULES];
    static wchar_t path[CHUNK_SIZE];
    DWORD size = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    for (size_t index = 0; index < size / sizeof(HMODULE) && index < MOST_FIRST_MODULES; index++) {
        DWORD length = GetModuleFileNameW(modules[index], path, CHUNK_SIZE);
        add_module((const BYTE *)modules[index], path, length);
    }
    FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    void *cookie = NULL;
    if (found) {
        ((register_dll_observer *)(void *)found)(0, on_dll, NULL, &cookie);
    }
}

struct module *system_module_at(struct program *program, uintptr_t address) {
    struct module *module = arena_block(LOAD(program->last_module));
    while (module && !(LOAD(module->block.flag) && address - module->start < module->size)) {
        module = arena_block(module->block.previous);
    }
    return module;
}

/* A program is made only once, as the DLL is loaded. */
struct module *system_executable(struct program *program) {
    follow_modules();
    return system_module_at(program, (uintptr_t)GetModuleHandleW(NULL));
}

size_t system_path_prefix(const char *name, char *path, size_t size) {
    (void)name;
    (void)size;
    *path = '\0';
    return 0;
}

struct arena *system_attach(void) {
    wchar_t name[NAME_SIZE];
    DWORD length = GetEnvironmentVariableW(L"" ARENA_VARIABLE, name, NAME_SIZE);
    if (length == 0 || length >= NAME_SIZE) {
        return NULL;
    }
    HANDLE memory = OpenFileMappingW(FILE_MAP_WRITE, FALSE, name);
    if (!memory) {
        return NULL;
    }
    void *start = MapViewOfFile(memory, FILE_MAP_WRITE, 0, 0, (size_t)USABLE_CHUNKS * CHUNK_SIZE);
    CloseHandle(memory);
    return start;
}

void system_start(void) {}

void system_notice_fork(void) {}

/* The loader tells DllMain of every thread's end. */
void system_watch_thread(struct thread *thread) {
    (void)thread;
}

uint32_t system_process_id(void) {
    return GetCurrentProcessId();
}

uint64_t system_time(void) {
    FILETIME now;
    GetSystemTimeAsFileTime(&now);
    ULARGE_INTEGER units = {.LowPart = now.dwLowDateTime, .HighPart = now.dwHighDateTime};
    return (units.QuadPart - UNITS_BEFORE_1970) * NANOSECONDS_PER_UNIT;
}

int system_get_error(void) {
    return (int)GetLastError();
}

void system_set_error(int error) {
    SetLastError((DWORD)error);
}

/* Someone has linked this DLL in order to get a profile, so they are told that there will be none.
 */
static void say_that_nothing_is_recorded(void) {
    static const char text[] = "gmonfix_rt.dll: nothing is recorded; start the program with "
                               "`gmonfix record -- PROGRAM`\r\n";
    DWORD written = 0;
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, sizeof text - 1, &written, NULL);
    OutputDebugStringA(text);
}

static void start(HINSTANCE counter) {
    /* The counter outlives the plugin that brought it in, so that it sees that one go. */
    DWORD pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    GetModuleHandleExW(pin, (LPCWSTR)counter, &counter);
    if (!arena_program()) {
        is_off = true;
        if (GetEnvironmentVariableW(L"" ARENA_VARIABLE, NULL, 0) == 0) {
            say_that_nothing_is_recorded();
        }
    }
}

BOOL WINAPI DllMain(HINSTANCE counter, DWORD reason, void *reserved) {
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        start(counter);
    } else if (reason == DLL_THREAD_DETACH) {
        tables_release(hook_this_thread());
    }
    return TRUE;
}

#endif
