/* The entry points that take the place of imported functions. Each leads to the wrapper of its
 * binding, so one wrapper serves any number of C runtimes. */
#include "windows_layer.h"

#ifdef _WIN32

#define ENTRY_COUNT 512
#define ENTRY_SIZE 16
#define QUOTED(number) #number
#define AS_TEXT(macro) QUOTED(macro)

extern const BYTE entries[] __asm__("hook_entries");
uintptr_t entries_dispatch(size_t index, struct call *call) __asm__("hook_dispatch");

/* One that is free has no `original`. */
static struct binding bindings[ENTRY_COUNT];
static size_t binding_count;

/* Each entry point has its index in eax, and then the stack is made into a `struct call`. */
// clang-format off
__asm__(".text\n"
        ".balign " AS_TEXT(ENTRY_SIZE) "\n"
        ".globl hook_entries\n"
        "hook_entries:\n"
        ".set entry_index, 0\n"
        ".rept " AS_TEXT(ENTRY_COUNT) "\n"
        "    movl $entry_index, %eax\n"
        "    jmp hook_call\n"
        "    .balign " AS_TEXT(ENTRY_SIZE) "\n"
        "    .set entry_index, entry_index + 1\n"
        ".endr\n"
#ifdef _WIN64
        ".seh_proc hook_call\n"
        "hook_call:\n"
        "    movq %rcx, 8(%rsp)\n"
        "    movq %rdx, 16(%rsp)\n"
        "    movq %r8, 24(%rsp)\n"
        "    movq %r9, 32(%rsp)\n"
        "    .irp saved, rbp, rbx, rsi, rdi, r12, r13, r14, r15\n"
        "        pushq %\\saved\n"
        "        .seh_pushreg %\\saved\n"
        "    .endr\n"
        "    subq $40, %rsp\n"
        "    .seh_stackalloc 40\n"
        "    .seh_endprologue\n"
        "    movl %eax, %ecx\n"
        "    leaq 32(%rsp), %rdx\n"
        "    call hook_dispatch\n"
        /* The arguments were put into the caller's frame, where a scan would find them. */
        "    xorps %xmm0, %xmm0\n"
        "    movups %xmm0, 112(%rsp)\n"
        "    movups %xmm0, 128(%rsp)\n"
        "    addq $104, %rsp\n"
        "    ret\n"
        ".seh_endproc\n"
#else
        "hook_call:\n"
        "    pushl %ebp\n"
        "    movl %esp, %ebp\n"
        "    pushl %ebx\n"
        "    pushl %esi\n"
        "    pushl %edi\n"
        "    pushl $0\n"
        "    movl %esp, %ecx\n"
        "    andl $-16, %esp\n"
        "    subl $8, %esp\n"
        "    pushl %ecx\n"
        "    pushl %eax\n"
        "    call hook_dispatch\n"
        /* The return address moves up over the arguments that are popped. */
        "    movl -16(%ebp), %ecx\n"
        "    leave\n"
        "    popl %edx\n"
        "    leal (%esp,%ecx,4), %esp\n"
        "    pushl %edx\n"
        "    ret\n"
#endif
);
// clang-format on

uintptr_t entries_dispatch(size_t index, struct call *call) {
    const struct binding *binding = &bindings[index];
    call->popped_arguments = binding->function->popped_arguments;
    return binding->function->wrapper(binding, call);
}

void entries_bind(struct binding binding) {
    size_t index = 0;
    while (index < binding_count && bindings[index].original) {
        index++;
    }
    void *original = binding.original;
    if (original && index == ENTRY_COUNT) {
        windows_miss_calls();
    } else if (original) {
        /* Another thread may be searching, and must find the binding whole. */
        binding.original = NULL;
        bindings[index] = binding;
        STORE(bindings[index].original, original);
        STORE(binding_count, index < binding_count ? binding_count : index + 1);
    }
}

void entries_unbind(const BYTE *runtime) {
    for (size_t index = 0; index < binding_count; index++) {
        if (bindings[index].runtime == runtime) {
            STORE(bindings[index].original, NULL);
        }
    }
}

void *entries_replacement(void *original, enum owner owner) {
    for (size_t index = 0; original && index < LOAD(binding_count); index++) {
        const struct binding *binding = &bindings[index];
        if (LOAD(binding->original) == original &&
            (owner == OF_PROGRAM || binding->function->is_for_all)) {
            return (void *)&entries[index * ENTRY_SIZE];
        }
    }
    return original;
}

#endif
