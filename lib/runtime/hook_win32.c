/* The hook that -pg code calls on 32-bit Windows. It is hook_x86_64.c with fewer registers. */
#include "hook_x86.h"

#ifdef __i386__

/* clang-format off */
/* Leaves the address of the thread-local variable in ECX, and overwrites EAX. */
#define FIND_THIS_THREAD                                                                           \
    "    mov __tls_index, %eax\n"                                                                  \
    "    mov %fs:0x2c, %ecx\n" /* The thread's array of each module's variables. */                \
    "    mov (%ecx, %eax, 4), %ecx\n"                                                              \
    "    lea this_thread@secrel32(%ecx), %ecx\n"

#define SAVE(register) CFI_PUSH(register, "4")
#define RESTORE(register) CFI_POP(register, "4")

/* ESI holds the return address in the caller, and EDI the one in the callee. A name of C has a
 * leading underscore here, which an export lacks. */
__asm__(HOOK_CONSTANTS
        ".lcomm cpu_features, 4\n"
        ".section .tls$, \"w\"\n"
        ".balign 4\n"
        "this_thread: .long 0, 0\n"
        ".section .drectve\n"
        ".ascii \" -export:mcount -export:_fentry__\"\n"
        ".text\n"
        ".globl _hook_this_thread, _mcount, __fentry__\n"
        "_hook_this_thread:\n"
        FIND_THIS_THREAD
        "    mov %ecx, %eax\n"
        "    ret\n"

        /* This is called before the prologue, so the caller's address is next on the stack. */
        "__fentry__:\n"
        ".cfi_startproc\n"
        SAVE("%esi")
        "    mov 8(%esp), %esi\n"
        "    jmp .Lcount\n"
        ".cfi_endproc\n"
        /* This is called after the prologue, so the caller's address is above the frame pointer. */
        "_mcount:\n"
        ".cfi_startproc\n"
        SAVE("%esi")
        "    mov 4(%ebp), %esi\n"
        ".Lcount:\n"
        SAVE("%edi")
        "    mov 8(%esp), %edi\n"
        SAVE("%eax")
        SAVE("%ecx")
        SAVE("%edx")
        "    cmpb $0, _is_off\n"
        "    jne .Lreturn\n"
        FIND_THIS_THREAD
        "    mov (%ecx), %ecx\n"
        "    test %ecx, %ecx\n"
        "    jz .Lnew_call\n"
        "    lea (%esi, %edi, 2), %eax\n"
        "    imul $.LHASH_MULTIPLIER, %eax, %eax\n"
        "    mull .LTABLE_CAPACITY_OFFSET(%ecx)\n"
        "    shl $.LSLOT_SIZE_LOG2, %edx\n"
        "    lea .LTABLE_SLOTS_OFFSET(%ecx, %edx), %eax\n"
        ".Lprobe:\n"
        "    cmp %edi, .LSLOT_TO_OFFSET(%eax)\n"
        "    jne .Lother_key\n"
        "    cmp %esi, (%eax)\n"
        "    jne .Lother_key\n"
        "    addl $1, .LSLOT_COUNT_OFFSET(%eax)\n"
        "    adcl $0, .LSLOT_COUNT_OFFSET + 4(%eax)\n"
        ".Lreturn:\n"
        ".cfi_remember_state\n"
        RESTORE("%edx")
        RESTORE("%ecx")
        RESTORE("%eax")
        RESTORE("%edi")
        RESTORE("%esi")
        "    ret\n"
        ".cfi_restore_state\n"
        ".Lother_key:\n"
        "    cmpl $0, .LSLOT_TO_OFFSET(%eax)\n"
        "    lea .LSLOT_SIZE(%eax), %eax\n"
        "    jne .Lprobe\n"

        ".Lnew_call:\n"
        SAVE("%ebx")
        SAVE("%ebp")
        "    mov %esp, %ebp\n"
        ".cfi_def_cfa_register %ebp\n"
        SAVE_VECTORS("cpu_features", "%esp", "%ecx")
        FIND_THIS_THREAD
        "    push %ecx\n" /* A fourth word keeps the stack aligned to 16 bytes. */
        "    push %ecx\n"
        "    push %edi\n"
        "    push %esi\n"
        "    call _tables_add_call\n"
        "    add $16, %esp\n"
        RESTORE_VECTORS("%esp")
        "    mov %ebp, %esp\n"
        ".cfi_def_cfa_register %esp\n"
        RESTORE("%ebp")
        RESTORE("%ebx")
        "    jmp .Lreturn\n"
        ".cfi_endproc\n");
/* clang-format on */

#endif
