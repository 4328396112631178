/* Puts the hook's wrappers into the import table of every module. */
#include "windows_layer.h"

#ifdef _WIN32

#include <psapi.h>
#include <winternl.h>

#define MOST_FIRST_MODULES 4096
#define LONGEST_PATH 32768

/* LdrRegisterDllNotification is documented, but no header declares it. */
#define DLL_WAS_LOADED 1
struct dll_notification {
    ULONG flags;
    const UNICODE_STRING *path;
    const UNICODE_STRING *name;
    BYTE *base;
    ULONG size;
};
typedef void CALLBACK dll_observer(ULONG reason, const struct dll_notification *dll, void *context);
typedef NTSTATUS NTAPI register_dll_observer(ULONG flags, dll_observer *observer, void *context,
                                             void **cookie);

/* Some characters, which need not end in a zero. */
struct text {
    const wchar_t *start;
    size_t length;
};

static wchar_t windows_folder[MAX_PATH];

static wchar_t lower_case(wchar_t letter) {
    return letter >= L'A' && letter <= L'Z' ? (wchar_t)(letter - L'A' + L'a') : letter;
}

/* Whether `text` starts with `prefix`, in any letter case. If so, it is moved past that. */
static bool skip_prefix(struct text *text, const wchar_t *prefix) {
    size_t length = 0;
    for (; prefix[length]; length++) {
        if (length == text->length ||
            lower_case(text->start[length]) != lower_case(prefix[length])) {
            return false;
        }
    }
    text->start += length;
    text->length -= length;
    return true;
}

static struct text file_name(struct text path) {
    size_t start = path.length;
    while (start > 0 && path.start[start - 1] != L'\\') {
        start--;
    }
    return (struct text){path.start + start, path.length - start};
}

static bool is_runtime(struct text path) {
    struct text name = file_name(path);
    return skip_prefix(&name, L"msvcr") || skip_prefix(&name, L"ucrtbase");
}

/* A program may bring its own copy of a C runtime. */
static enum owner owner_of(struct text path) {
    struct text rest = path;
    bool is_in_system_folder =
        skip_prefix(&rest, windows_folder) &&
        (skip_prefix(&rest, L"\\System32\\") || skip_prefix(&rest, L"\\SysWOW64\\") ||
         skip_prefix(&rest, L"\\WinSxS\\"));
    return is_in_system_folder || is_runtime(path) ? OF_SYSTEM : OF_PROGRAM;
}

/* The wrappers call these modules, which call each other. */
static bool is_below_hook(struct text path) {
    struct text name = file_name(path);
    return skip_prefix(&name, L"kernel32.dll") || skip_prefix(&name, L"kernelbase.dll") ||
           skip_prefix(&name, L"ntdll.dll");
}

/* The module's data directory with this number, or null if it has none. */
static const IMAGE_DATA_DIRECTORY *directory_of(const BYTE *module, DWORD number) {
    const IMAGE_NT_HEADERS *headers =
        (const IMAGE_NT_HEADERS *)(module + ((const IMAGE_DOS_HEADER *)module)->e_lfanew);
    const IMAGE_OPTIONAL_HEADER *optional = &headers->OptionalHeader;
    bool has_it = optional->Magic == IMAGE_NT_OPTIONAL_HDR_MAGIC &&
                  number < optional->NumberOfRvaAndSizes &&
                  optional->DataDirectory[number].VirtualAddress != 0;
    return has_it ? &optional->DataDirectory[number] : NULL;
}

static bool are_equal(const char *one, const char *other) {
    while (*one && *one == *other) {
        one++;
        other++;
    }
    return *one == *other;
}

void *imports_find_export(const BYTE *module, const char *name) {
    const IMAGE_DATA_DIRECTORY *directory = directory_of(module, IMAGE_DIRECTORY_ENTRY_EXPORT);
    if (!directory) {
        return NULL;
    }
    const IMAGE_EXPORT_DIRECTORY *exports = (const void *)(module + directory->VirtualAddress);
    const DWORD *names = (const void *)(module + exports->AddressOfNames);
    const WORD *ordinals = (const void *)(module + exports->AddressOfNameOrdinals);
    const DWORD *functions = (const void *)(module + exports->AddressOfFunctions);
    for (DWORD index = 0; index < exports->NumberOfNames; index++) {
        if (are_equal((const char *)module + names[index], name)) {
            DWORD function = functions[ordinals[index]];
            bool is_forwarder = function - directory->VirtualAddress < directory->Size;
            return is_forwarder ? NULL : (void *)(module + function);
        }
    }
    return NULL;
}

/* An import table may share its page with code that another thread is running. */
static bool write_slot(void **slot, void *function) {
    const DWORD executable =
        PAGE_EXECUTE | PAGE_EXECUTE_READ | PAGE_EXECUTE_READWRITE | PAGE_EXECUTE_WRITECOPY;
    MEMORY_BASIC_INFORMATION page;
    if (!VirtualQuery(slot, &page, sizeof page)) {
        return false;
    }
    DWORD protection = page.Protect & executable ? PAGE_EXECUTE_READWRITE : PAGE_READWRITE;
    if (!VirtualProtect(slot, sizeof *slot, protection, &protection)) {
        return false;
    }
    *slot = function;
    VirtualProtect(slot, sizeof *slot, protection, &protection);
    return true;
}

/* Patches what `module` imports from one DLL. It fails if the loader has yet to link that, as it
 * had before Windows 8 when it announced a module. */
static bool patch_imports(BYTE *module, const IMAGE_IMPORT_DESCRIPTOR *dll, enum owner owner) {
    void **slot = (void **)(module + dll->FirstThunk);
    if (*slot && dll->OriginalFirstThunk && *slot == *(void **)(module + dll->OriginalFirstThunk)) {
        return false;
    }
    for (; *slot; slot++) {
        void *replacement = entries_replacement(*slot, owner);
        if (replacement != *slot && !write_slot(slot, replacement)) {
            return false;
        }
    }
    return true;
}

static void patch_module(BYTE *module, struct text path) {
    const IMAGE_DATA_DIRECTORY *directory = directory_of(module, IMAGE_DIRECTORY_ENTRY_IMPORT);
    if (!directory || is_below_hook(path)) {
        return;
    }
    enum owner owner = owner_of(path);
    const IMAGE_IMPORT_DESCRIPTOR *dll = (const void *)(module + directory->VirtualAddress);
    for (; dll->Name && dll->FirstThunk; dll++) {
        if (!patch_imports(module, dll, owner) && owner == OF_PROGRAM) {
            windows_miss_calls();
        }
    }
}

/* The loader announces a module after those that it imports, and before it runs. */
static void CALLBACK on_dll(ULONG reason, const struct dll_notification *dll, void *context) {
    (void)context;
    DWORD error = GetLastError();
    struct text path = {dll->path->Buffer, dll->path->Length / sizeof(wchar_t)};
    if (reason == DLL_WAS_LOADED) {
        if (is_runtime(path)) {
            runtimes_bind(dll->base);
        }
        patch_module(dll->base, path);
    } else {
        entries_unbind(dll->base);
        hook_unloading((uintptr_t)dll->base);
    }
    SetLastError(error);
}

/* The text lasts until the next call. The caller holds the loader's lock, which guards it. */
static struct text path_of(HMODULE module) {
    static wchar_t path[LONGEST_PATH];
    return (struct text){path, GetModuleFileNameW(module, path, LONGEST_PATH)};
}

void imports_start(HMODULE own_module) {
    static HMODULE modules[MOST_FIRST_MODULES];
    GetSystemWindowsDirectoryW(windows_folder, MAX_PATH);
    DWORD size = 0;
    EnumProcessModules(GetCurrentProcess(), modules, sizeof modules, &size);
    size_t count = size <= sizeof modules ? size / sizeof(HMODULE) : 0;
    for (size_t index = 0; index < count; index++) {
        if (is_runtime(path_of(modules[index]))) {
            runtimes_bind((BYTE *)modules[index]);
        }
    }
    for (size_t index = 0; index < count; index++) {
        if (modules[index] != own_module) {
            patch_module((BYTE *)modules[index], path_of(modules[index]));
        }
    }
    register_dll_observer *observe =
        (void *)GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrRegisterDllNotification");
    void *cookie = NULL;
    if (count == 0 || !observe || observe(0, on_dll, NULL, &cookie) != 0) {
        windows_miss_calls();
    }
}

#endif
