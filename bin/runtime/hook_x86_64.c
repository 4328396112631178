/* The hook that -pg code calls on x86-64, before it has read its arguments. So the hook keeps every
 * register but R11, which any call may lose in the linker's stubs. Its fast path is `table_find` on
 * the thread's own table, and takes no lock. */
#include "hook_x86.h"

#ifdef __x86_64__

/* clang-format off */
/* This is called before the prologue, so the caller's address is next on the stack. */
#define FENTRY                                                                                     \
    "__fentry__:\n"                                                                                \
    "    endbr64\n"                                                                                \
    "    mov 8(%rsp), %r11\n"

#ifdef _WIN32

/* MinGW only emulates thread-local variables, so this one is declared and found the way that
 * Microsoft's compiler does it. Leaves its address in RAX, and overwrites RCX. */
#define FIND_THREAD_TABLE                                                                          \
    "    mov _tls_index(%rip), %ecx\n"                                                             \
    "    mov %gs:0x58, %rax\n" /* The thread's array of each module's variables. */                \
    "    mov (%rax, %rcx, 8), %rax\n"                                                              \
    "    lea thread_table@secrel32(%rax), %rax\n"

#define CALL_SLOW_PATH                                                                             \
    "    mov %r11, %rcx\n"                                                                         \
    "    mov %rsi, %rdx\n"                                                                         \
    "    mov %rax, %r8\n"                                                                          \
    "    sub $32, %rsp\n" /* Room for the callee to store its arguments. */                        \
    "    call counts_add_new_call\n"                                                               \
    "    add $32, %rsp\n"

#define ENTRY_POINTS                                                                               \
    ".section .tls$, \"w\"\n"                                                                      \
    ".balign 8\n"                                                                                  \
    "thread_table: .quad 0\n"                                                                      \
    ".section .drectve\n"                                                                          \
    ".ascii \" -export:__fentry__\"\n"                                                             \
    ".text\n"                                                                                      \
    ".globl hook_thread_table\n"                                                                   \
    "hook_thread_table:\n" FIND_THREAD_TABLE                                                       \
    "    ret\n"                                                                                    \
    ".globl __fentry__\n" FENTRY

#else

#define FIND_THREAD_TABLE                                                                          \
    "    mov %fs:0, %rax\n"                                                                        \
    "    add thread_table@gottpoff(%rip), %rax\n"

#define CALL_SLOW_PATH                                                                             \
    "    mov %r11, %rdi\n"                                                                         \
    "    mov %rax, %rdx\n"                                                                         \
    "    call counts_add_new_call\n"

/* `mcount` is called after the prologue, so the caller's address is above the frame pointer. */
#define ENTRY_POINTS                                                                               \
    ".text\n"                                                                                      \
    ".globl mcount, _mcount, __fentry__\n"                                                         \
    ".type mcount, @function\n"                                                                    \
    ".type _mcount, @function\n"                                                                   \
    ".type __fentry__, @function\n"                                                                \
    FENTRY                                                                                         \
    "    jmp .Lcount\n"                                                                            \
    ".balign 64\n"                                                                                 \
    "mcount:\n"                                                                                    \
    "_mcount:\n"                                                                                   \
    "    endbr64\n"                                                                                \
    "    mov 8(%rbp), %r11\n"

#endif

/* R11 holds the return address in the caller. The one in the callee is on the stack. */
__asm__(HOOK_CONSTANTS
        ".lcomm cpu_features, 4\n"
        ENTRY_POINTS
        ".Lcount:\n"
        "    push %rax\n"
        "    push %rcx\n"
        FIND_THREAD_TABLE
        "    mov (%rax), %rax\n"
        "    test %rax, %rax\n"
        "    jz .Lnew_call\n"
        "    mov 16(%rsp), %rcx\n"
        "    lea (%r11, %rcx, 2), %ecx\n"
        "    imul $.LHASH_MULTIPLIER, %ecx, %ecx\n"
        "    imul (%rax), %rcx\n"
        "    shr $32, %rcx\n"
        "    shl $.LSLOT_SIZE_LOG2, %rcx\n"
        "    lea .LTABLE_SLOTS_OFFSET(%rax, %rcx), %rax\n"
        "    mov 16(%rsp), %rcx\n"
        ".Lprobe:\n"
        "    cmp %rcx, 8(%rax)\n"
        "    jne .Lother_key\n"
        "    cmp %r11, (%rax)\n"
        "    jne .Lother_key\n"
        "    incq .LSLOT_COUNT_OFFSET(%rax)\n"
        ".Lreturn:\n"
        "    pop %rcx\n"
        "    pop %rax\n"
        "    ret\n"
        ".Lother_key:\n"
        "    cmpq $0, 8(%rax)\n"
        "    lea .LSLOT_SIZE(%rax), %rax\n"
        "    jne .Lprobe\n"

        ".Lnew_call:\n"
        "    mov 16(%rsp), %rcx\n"
        ".irp register, rbx, rdx, rsi, rdi, r8, r9, r10, rbp\n"
        "    push %\\register\n"
        ".endr\n"
        "    mov %rcx, %rsi\n"
        "    mov %rsp, %rbp\n"
        SAVE_VECTORS("cpu_features(%rip)", "%rsp", "%rcx")
        FIND_THREAD_TABLE
        CALL_SLOW_PATH
        RESTORE_VECTORS("%rsp")
        "    mov %rbp, %rsp\n"
        ".irp register, rbp, r10, r9, r8, rdi, rsi, rdx, rbx\n"
        "    pop %\\register\n"
        ".endr\n"
        "    jmp .Lreturn\n");
/* clang-format on */

#endif
