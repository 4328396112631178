/* The hook that -pg code calls on x86-64, before it has read its arguments. So the hook keeps every
 * register but R11, which any call may lose in the linker's stubs. Its fast path is `tables_find`
 * on the thread's own table, and takes no lock. */
#include "hook_x86.h"

#ifdef __x86_64__

/* clang-format off */
/* This is called before the prologue, so the caller's address is next on the stack. But a nested
 * function pushes R10 around the call, which shows in the `pop %r10` that follows it. */
#define FENTRY                                                                                     \
    "__fentry__:\n"                                                                                \
    "    endbr64\n"                                                                                \
    "    mov (%rsp), %r11\n"                                                                       \
    "    cmpw $0x5a41, (%r11)\n"                                                                   \
    "    mov 8(%rsp), %r11\n"                                                                      \
    "    cmove 16(%rsp), %r11\n"

#ifdef _WIN32

/* MinGW only emulates thread-local variables, so this one is declared and found the way that
 * Microsoft's compiler does it. Leaves its address in RAX, and overwrites RCX. */
#define FIND_THIS_THREAD                                                                           \
    "    mov _tls_index(%rip), %ecx\n"                                                             \
    "    mov %gs:0x58, %rax\n" /* The thread's array of each module's variables. */                \
    "    mov (%rax, %rcx, 8), %rax\n"                                                              \
    "    lea this_thread@secrel32(%rax), %rax\n"

#define TEST_TABLE "    test %rax, %rax\n"

#define CALL_SLOW_PATH                                                                             \
    "    mov %r11, %rcx\n"                                                                         \
    "    mov %rsi, %rdx\n"                                                                         \
    "    mov %rax, %r8\n"                                                                          \
    "    sub $32, %rsp\n" /* Room for the callee to store its arguments. */                        \
    "    call tables_add_call\n"                                                                   \
    "    add $32, %rsp\n"

#define ENTRY_POINTS                                                                               \
    ".section .tls$, \"w\"\n"                                                                      \
    ".balign 8\n"                                                                                  \
    "this_thread: .quad 0, 0\n"                                                                    \
    ".section .drectve\n"                                                                          \
    ".ascii \" -export:__fentry__\"\n"                                                             \
    ".text\n"                                                                                      \
    ".globl hook_this_thread\n"                                                                    \
    "hook_this_thread:\n" FIND_THIS_THREAD                                                         \
    "    ret\n"                                                                                    \
    ".globl __fentry__\n" FENTRY

/* These also describe the frames to an unwinder, so that a sample in the hook has its callers. */
#define BEGIN(name) ".seh_proc " name "\n" name ":\n"
#define SAVE(register) "    push " register "\n" ".seh_pushreg " register "\n"
#define RESTORE(register) "    pop " register "\n"
#define FRAME_IS_AT(register) ".seh_setframe " register ", 0\n"
#define FRAME_IS_AT_STACK_POINTER
#define END_OF_PROLOGUE ".seh_endprologue\n"
#define EPILOGUE RESTORE("%rcx") RESTORE("%rax") "    ret\n"
#define END ".seh_endproc\n"

#else

#define FIND_THIS_THREAD                                                                           \
    "    mov %fs:0, %rax\n"                                                                        \
    "    add this_thread@gottpoff(%rip), %rax\n"

/* The child of a fork has no table yet. */
#define TEST_TABLE "    and table_mask(%rip), %rax\n"

#define CALL_SLOW_PATH                                                                             \
    "    mov %r11, %rdi\n"                                                                         \
    "    mov %rax, %rdx\n"                                                                         \
    "    call tables_add_call\n"

/* `mcount` is called after the prologue, so the caller's address is above the frame pointer. */
#define ENTRY_POINTS                                                                               \
    ".text\n"                                                                                      \
    ".globl mcount, _mcount, __fentry__\n"                                                         \
    ".type mcount, @function\n"                                                                    \
    ".type _mcount, @function\n"                                                                   \
    ".type __fentry__, @function\n"                                                                \
    ".cfi_startproc\n"                                                                             \
    FENTRY                                                                                         \
    "    jmp count_call\n"                                                                         \
    ".balign 64\n"                                                                                 \
    "mcount:\n"                                                                                    \
    "_mcount:\n"                                                                                   \
    "    endbr64\n"                                                                                \
    "    mov 8(%rbp), %r11\n"                                                                      \
    ".cfi_endproc\n"

/* These also describe the frames to an unwinder, so that a sample in the hook has its callers. */
#define BEGIN(name) name ":\n" ".cfi_startproc\n"
#define SAVE(register) CFI_PUSH(register, "8")
#define RESTORE(register) CFI_POP(register, "8")
#define FRAME_IS_AT(register) ".cfi_def_cfa_register " register "\n"
#define FRAME_IS_AT_STACK_POINTER FRAME_IS_AT("%rsp")
#define END_OF_PROLOGUE
#define EPILOGUE                                                                                   \
    ".cfi_remember_state\n" RESTORE("%rcx") RESTORE("%rax") "    ret\n" ".cfi_restore_state\n"
#define END ".cfi_endproc\n"

#endif

/* R11 holds the return address in the caller. The one in the callee is on the stack. */
__asm__(HOOK_CONSTANTS
        ".lcomm cpu_features, 4\n"
        ENTRY_POINTS
        BEGIN("count_call")
        SAVE("%rax")
        SAVE("%rcx")
        END_OF_PROLOGUE
        "    cmpb $0, is_off(%rip)\n"
        "    jne .Lreturn\n"
        FIND_THIS_THREAD
        "    mov (%rax), %rax\n"
        TEST_TABLE
        "    jz .Lnew_call\n"
        "    mov 16(%rsp), %rcx\n"
        "    lea (%r11, %rcx, 2), %ecx\n"
        "    imul $.LHASH_MULTIPLIER, %ecx, %ecx\n"
        "    imul .LTABLE_CAPACITY_OFFSET(%rax), %rcx\n"
        "    shr $32, %rcx\n"
        "    shl $.LSLOT_SIZE_LOG2, %rcx\n"
        "    lea .LTABLE_SLOTS_OFFSET(%rax, %rcx), %rax\n"
        "    mov 16(%rsp), %rcx\n"
        ".Lprobe:\n"
        "    cmp %rcx, .LSLOT_TO_OFFSET(%rax)\n"
        "    jne .Lother_key\n"
        "    cmp %r11, (%rax)\n"
        "    jne .Lother_key\n"
        "    incq .LSLOT_COUNT_OFFSET(%rax)\n"
        ".Lreturn:\n"
        EPILOGUE
        ".Lother_key:\n"
        "    cmpq $0, .LSLOT_TO_OFFSET(%rax)\n"
        "    lea .LSLOT_SIZE(%rax), %rax\n"
        "    jne .Lprobe\n"
        ".Lnew_call:\n"
        "    mov 16(%rsp), %rcx\n"
        "    call count_new_call\n"
        "    jmp .Lreturn\n"
        END

        /* RCX holds the return address in the callee. */
        BEGIN("count_new_call")
        ".irp register, rbx, rdx, rsi, rdi, r8, r9, r10, rbp\n"
        SAVE("%\\register")
        ".endr\n"
        "    mov %rsp, %rbp\n"
        FRAME_IS_AT("%rbp")
        END_OF_PROLOGUE
        "    mov %rcx, %rsi\n"
        SAVE_VECTORS("cpu_features(%rip)", "%rsp", "%rcx")
        FIND_THIS_THREAD
        CALL_SLOW_PATH
        RESTORE_VECTORS("%rsp")
        "    lea (%rbp), %rsp\n"
        FRAME_IS_AT_STACK_POINTER
        ".irp register, rbp, r10, r9, r8, rdi, rsi, rdx, rbx\n"
        RESTORE("%\\register")
        ".endr\n"
        "    ret\n"
        END);
/* clang-format on */

#endif
