/* The life of a Windows process, as the loader announces it: its modules, its threads and its end.
 */
#include "windows_parts.h"

#ifdef _WIN32

#include <tlhelp32.h>
#include <winternl.h>

/* The most bytes of UTF-8 for one unit of UTF-16. */
#define UTF8_GROWTH 3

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

static void add_module(const BYTE *base, ULONG size, const wchar_t *path, size_t path_length) {
    static char utf8[UTF8_GROWTH * LONGEST_PATH + 1];
    int length =
        WideCharToMultiByte(CP_UTF8, 0, path, (int)path_length, utf8, sizeof utf8 - 1, NULL, NULL);
    utf8[length] = '\0';
    const IMAGE_NT_HEADERS *headers =
        (const IMAGE_NT_HEADERS *)(base + ((const IMAGE_DOS_HEADER *)base)->e_lfanew);
    modules_add(&(struct mapping){
        .start = (uintptr_t)base,
        .size = size,
        .version = headers->FileHeader.TimeDateStamp,
        .path = utf8,
    });
}

/* The loader holds its own lock meanwhile, so no other module can take the same address. */
static void CALLBACK on_dll(ULONG reason, const struct dll_notification *dll, void *context) {
    (void)context;
    system_lock();
    if (reason == DLL_WAS_LOADED) {
        add_module(dll->base, dll->size, dll->path->Buffer, dll->path->Length / sizeof(wchar_t));
    } else {
        modules_mark_leaving((uintptr_t)dll->base, dll->size);
        counts_settle();
    }
    system_unlock();
}

static void follow_modules(void) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPMODULE, 0);
    MODULEENTRY32W module = {.dwSize = sizeof module};
    system_lock();
    for (BOOL has_one = Module32FirstW(snapshot, &module); has_one;
         has_one = Module32NextW(snapshot, &module)) {
        add_module(module.modBaseAddr, module.modBaseSize, module.szExePath,
                   wcslen(module.szExePath));
    }
    system_unlock();
    CloseHandle(snapshot);

    FARPROC found = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    void *cookie = NULL;
    if (!found || ((register_dll_observer *)(void *)found)(0, on_dll, NULL, &cookie) != 0) {
        system_complain("gmonfix: DLLs that are loaded from now on will have no names\n");
    }
}

static void start_recording(HINSTANCE recorder) {
    /* The recorder outlives the plugin that brought it in. Unloading it would mean waiting for the
     * sampling thread under the loader's lock, which is how FreeLibrary hangs with MinGW's own. */
    DWORD pin = GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS;
    GetModuleHandleExW(pin, (LPCWSTR)recorder, &recorder);
    system_choose_folder();
    follow_modules();
    sampler_start();
}

/* `exit`, `_exit` and Ctrl-C all lead here, after every DLL that imports this one has finished. */
static void finish_recording(void) {
    system_reset_lock();
    system_lock();
    uint32_t rate = sampler_finish();
    counts_settle();
    profile_write(rate);
    system_unlock();
}

BOOL WINAPI DllMain(HINSTANCE recorder, DWORD reason, void *reserved) {
    (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        start_recording(recorder);
    } else if (reason == DLL_THREAD_ATTACH) {
        sampler_add_this_thread();
    } else if (reason == DLL_THREAD_DETACH) {
        system_lock();
        counts_release_table(hook_thread_table());
        system_unlock();
    } else if (reason == DLL_PROCESS_DETACH) {
        finish_recording();
    }
    return TRUE;
}

#endif
