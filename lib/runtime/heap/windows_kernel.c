/* Wraps the functions of kernel32 by which a program allocates, finds functions, starts a child and
 * ends. Each wrapper calls the one that the hook itself imports. */
#include "windows_layer.h"

#ifdef _WIN32

/* The positions of some arguments of CreateProcess, which has ten. */
enum { CREATION_FLAGS = 5, ENVIRONMENT, FOLDER, STARTUP_INFO, PROCESS_INFO, CREATION_ARGUMENTS };

static uintptr_t allocate(const struct binding *binding, struct call *call) {
    (void)binding;
    DWORD flags = (DWORD)call->arguments[1];
    size_t size = call->arguments[2];
    void *block = HeapAlloc((HANDLE)call->arguments[0], flags, size);
    struct registers caller = caller_of(call);
    hook_clear(block, size);
    hook_allocated(block, size, &caller);
    return (uintptr_t)block;
}

static void *pass_resize(const struct call *call) {
    return HeapReAlloc((HANDLE)call->arguments[0], (DWORD)call->arguments[1],
                       (void *)call->arguments[2], call->arguments[3]);
}

static uintptr_t resize(const struct binding *binding, struct call *call) {
    (void)binding;
    void *old_block = (void *)call->arguments[2];
    struct block old = hook_resizing(old_block);
    void *block = pass_resize(call);
    struct registers caller = caller_of(call);
    hook_resized(old_block, old, !block, block, call->arguments[3], &caller);
    return (uintptr_t)block;
}

/* A block of the program's that the system resizes becomes the system's. */
static uintptr_t resize_for_system(const struct binding *binding, struct call *call) {
    (void)binding;
    void *old_block = (void *)call->arguments[2];
    if (hook_find(old_block).node == 0) {
        return (uintptr_t)pass_resize(call);
    }
    struct block old = hook_resizing(old_block);
    void *block = pass_resize(call);
    hook_resized(old_block, old, !block, NULL, 0, NULL);
    return (uintptr_t)block;
}

static uintptr_t release(const struct binding *binding, struct call *call) {
    (void)binding;
    void *block = (void *)call->arguments[2];
    hook_freeing(block);
    return (uintptr_t)HeapFree((HANDLE)call->arguments[0], (DWORD)call->arguments[1], block);
}

/* A heap that has no lock cannot be walked while the program runs. */
static uintptr_t create_heap(const struct binding *binding, struct call *call) {
    (void)binding;
    DWORD options = (DWORD)call->arguments[0];
    HANDLE heap = HeapCreate(options, call->arguments[1], call->arguments[2]);
    if (heap && !(options & HEAP_NO_SERIALIZE) && LOAD(hook.is_on)) {
        heaps_add(heap);
    }
    return (uintptr_t)heap;
}

static uintptr_t destroy_heap(const struct binding *binding, struct call *call) {
    (void)binding;
    HANDLE heap = (HANDLE)call->arguments[0];
    if (heap && heap != GetProcessHeap() && LOAD(hook.is_on)) {
        DWORD error = GetLastError();
        heaps_remove(heap);
        SetLastError(error);
    }
    return (uintptr_t)HeapDestroy(heap);
}

/* Imports that are linked at their first call come this way too. */
static uintptr_t find_function(const struct binding *binding, struct call *call) {
    (void)binding;
    FARPROC found = GetProcAddress((HMODULE)call->arguments[0], (LPCSTR)call->arguments[1]);
    return (uintptr_t)entries_replacement((void *)found, OF_PROGRAM);
}

/* CreateProcessA and CreateProcessW differ only in what their pointers lead to. */
typedef BOOL WINAPI process_creator(void *, void *, void *, void *, BOOL, DWORD, void *, void *,
                                    void *, PROCESS_INFORMATION *);

/* The child is held until gmonfix has put the hook into it. */
static uintptr_t create_process(const struct binding *binding, struct call *call) {
    void **arguments = (void **)call->arguments;
    DWORD flags = (DWORD)call->arguments[CREATION_FLAGS];
    PROCESS_INFORMATION *child = arguments[PROCESS_INFO];
    BOOL is_created = ((process_creator *)binding->original)(
        arguments[0], arguments[1], arguments[2], arguments[3], (BOOL)call->arguments[4],
        flags | CREATE_SUSPENDED, arguments[ENVIRONMENT], arguments[FOLDER],
        arguments[STARTUP_INFO], child);
    if (is_created) {
        DWORD error = GetLastError();
        request_number(ASK_HOOK_CHILD, child->dwProcessId, 0);
        if (!(flags & CREATE_SUSPENDED)) {
            ResumeThread(child->hThread);
        }
        SetLastError(error);
    }
    return (uintptr_t)is_created;
}

static uintptr_t exit_process(const struct binding *binding, struct call *call) {
    (void)binding;
    windows_ending(call);
    ExitProcess((UINT)call->arguments[0]);
}

/* Where two have one name, the program gets the first. */
static const struct function functions[] = {
    {"HeapAlloc", allocate, .popped_arguments = 3},
    {"HeapReAlloc", resize, .popped_arguments = 4},
    {"HeapReAlloc", resize_for_system, .popped_arguments = 4, .is_for_all = true},
    {"HeapFree", release, .popped_arguments = 3, .is_for_all = true},
    {"RtlFreeHeap", release, .popped_arguments = 3, .is_for_all = true},
    {"HeapCreate", create_heap, .popped_arguments = 3, .is_for_all = true},
    {"HeapDestroy", destroy_heap, .popped_arguments = 1, .is_for_all = true},
    {"GetProcAddress", find_function, .popped_arguments = 2},
    {"CreateProcessA", create_process, .popped_arguments = CREATION_ARGUMENTS, .is_for_all = true},
    {"CreateProcessW", create_process, .popped_arguments = CREATION_ARGUMENTS, .is_for_all = true},
    {"ExitProcess", exit_process, .popped_arguments = 1, .is_for_all = true},
};

/* An import of one name may lead to any of these modules. */
void kernel_bind(void) {
    const wchar_t *modules[] = {L"kernel32.dll", L"kernelbase.dll", L"ntdll.dll"};
    for (size_t index = 0; index < COUNT_OF(functions); index++) {
        for (size_t module = 0; module < COUNT_OF(modules); module++) {
            const struct function *function = &functions[index];
            FARPROC found = GetProcAddress(GetModuleHandleW(modules[module]), function->name);
            entries_bind((struct binding){.function = function, .original = (void *)found});
        }
    }
}

#endif
