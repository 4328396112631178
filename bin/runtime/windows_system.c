/* The lock, memory and files on Windows. */
#include "windows_parts.h"

#ifdef _WIN32

#include <string.h>
#include <wchar.h>

#define LONGEST_NAME 256

static SRWLOCK lock = SRWLOCK_INIT;
static DWORD saved_last_error;

/* No program can replace a function of the system, so the recorder is never entered twice. */
bool system_lock(void) {
    DWORD last_error = GetLastError();
    AcquireSRWLockExclusive(&lock);
    saved_last_error = last_error;
    return true;
}

void system_unlock(void) {
    DWORD last_error = saved_last_error;
    ReleaseSRWLockExclusive(&lock);
    SetLastError(last_error);
}

void system_reset_lock(void) {
    InitializeSRWLock(&lock);
}

void *system_allocate(size_t size) {
    return VirtualAlloc(NULL, size, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void system_free(void *memory, size_t size) {
    (void)size;
    VirtualFree(memory, 0, MEM_RELEASE);
}

/* The loader tells DllMain of each thread that ends, and of each module. */
void system_watch_thread(void) {}
void system_find_modules(void) {}

uint32_t system_process_id(void) {
    return GetCurrentProcessId();
}

/* Room for the folder, a backslash and a name. */
struct path {
    wchar_t text[LONGEST_PATH + LONGEST_NAME];
};

static wchar_t folder[LONGEST_PATH];
static struct path first_path;
static struct path second_path;
static HANDLE open_file;

void system_choose_folder(void) {
    DWORD length = GetEnvironmentVariableW(L"GMONFIX_DIR", first_path.text, LONGEST_PATH);
    GetFullPathNameW(length > 0 ? first_path.text : L".", LONGEST_PATH, folder, NULL);
    CreateDirectoryW(folder, NULL);
}

static const wchar_t *in_folder(struct path *path, const char *name) {
    size_t length = wcslen(folder);
    wmemcpy(path->text, folder, length);
    path->text[length] = L'\\';
    MultiByteToWideChar(CP_UTF8, 0, name, -1, &path->text[length + 1], LONGEST_NAME - 1);
    return path->text;
}

uint64_t system_file_date(const char *path) {
    WIN32_FILE_ATTRIBUTE_DATA file;
    if (!MultiByteToWideChar(CP_UTF8, 0, path, -1, first_path.text, LONGEST_PATH) ||
        !GetFileAttributesExW(first_path.text, GetFileExInfoStandard, &file)) {
        return 0;
    }
    ULARGE_INTEGER date = {.LowPart = file.ftLastWriteTime.dwLowDateTime,
                           .HighPart = file.ftLastWriteTime.dwHighDateTime};
    return date.QuadPart;
}

bool system_file_exists(const char *name) {
    return GetFileAttributesW(in_folder(&first_path, name)) != INVALID_FILE_ATTRIBUTES;
}

bool system_create_file(const char *name) {
    open_file = CreateFileW(in_folder(&first_path, name), GENERIC_WRITE, 0, NULL, CREATE_NEW,
                            FILE_ATTRIBUTE_NORMAL, NULL);
    return open_file != INVALID_HANDLE_VALUE;
}

static bool write_all(HANDLE file, const void *bytes, size_t size) {
    DWORD written = 0;
    return WriteFile(file, bytes, (DWORD)size, &written, NULL) && written == size;
}

bool system_write_file(const void *bytes, size_t size) {
    return write_all(open_file, bytes, size);
}

bool system_close_file(void) {
    return CloseHandle(open_file);
}

bool system_rename_file(const char *old_name, const char *new_name) {
    return MoveFileExW(in_folder(&first_path, old_name), in_folder(&second_path, new_name),
                       MOVEFILE_REPLACE_EXISTING);
}

void system_remove_file(const char *name) {
    DeleteFileW(in_folder(&first_path, name));
}

void system_complain(const char *text) {
    write_all(GetStdHandle(STD_ERROR_HANDLE), text, strlen(text));
}

#endif
