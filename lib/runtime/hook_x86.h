/* The parts of the hook that are the same on 32-bit and 64-bit x86. */
#ifndef GMONFIX_HOOK_X86_H
#define GMONFIX_HOOK_X86_H

#include "counter.h"

/* Gives a constant of the C code the same name in assembly. */
#define QUOTED(value) #value
#define ASSEMBLY_CONSTANT(name) ".set .L" #name ", " QUOTED(name) "\n"

/* What `xsave` is to keep: x87, SSE, AVX and AVX-512. They fit in this many bytes. */
#define VECTOR_COMPONENTS 0xe7
#define VECTOR_STATE_SIZE 2688
#define VECTOR_STATE_ALIGNMENT 64
/* `xrstor` wants zeros in this part, which `xsave` does not write. */
#define XSAVE_HEADER_OFFSET 512
#define XSAVE_HEADER_SIZE 64
/* The bit of ECX by which leaf 1 of `cpuid` says that the system has turned `xsave` on. */
#define CPUID_OSXSAVE 0x08000000

/* clang-format off */
#define HOOK_CONSTANTS                                                                             \
    ASSEMBLY_CONSTANT(HASH_MULTIPLIER) ASSEMBLY_CONSTANT(SLOT_SIZE)                                \
    ASSEMBLY_CONSTANT(SLOT_SIZE_LOG2) ASSEMBLY_CONSTANT(SLOT_COUNT_OFFSET)                         \
    ASSEMBLY_CONSTANT(TABLE_SLOTS_OFFSET) ASSEMBLY_CONSTANT(VECTOR_COMPONENTS)                     \
    ASSEMBLY_CONSTANT(VECTOR_STATE_SIZE) ASSEMBLY_CONSTANT(VECTOR_STATE_ALIGNMENT)                 \
    ASSEMBLY_CONSTANT(XSAVE_HEADER_OFFSET) ASSEMBLY_CONSTANT(XSAVE_HEADER_SIZE)                    \
    ASSEMBLY_CONSTANT(CPUID_OSXSAVE) ASSEMBLY_CONSTANT(SLOT_TO_OFFSET)                             \
    ASSEMBLY_CONSTANT(TABLE_CAPACITY_OFFSET)

/* Push and pop a register of `size` bytes, and say so in DWARF's unwind tables. */
#define CFI_PUSH(register, size)                                                                   \
    "    push " register "\n" ".cfi_adjust_cfa_offset " size "\n" ".cfi_rel_offset " register ", 0\n"
#define CFI_POP(register, size)                                                                    \
    "    pop " register "\n" ".cfi_adjust_cfa_offset -" size "\n" ".cfi_restore " register "\n"

/* Saves every vector register on the stack, since the C library may change any of them. `features`
 * is a variable that keeps the answer of `cpuid`, which is slow in a virtual machine. `sp` and `cx`
 * name the registers at full width. Overwrites the registers A, C and D, and leaves in EBX what
 * RESTORE_VECTORS needs. */
#define SAVE_VECTORS(features, sp, cx)                                                             \
    "    sub $.LVECTOR_STATE_SIZE, " sp "\n"                                                       \
    "    and $-.LVECTOR_STATE_ALIGNMENT, " sp "\n"                                                 \
    "    cmpl $0, " features "\n"                                                                  \
    "    jne 1f\n"                                                                                 \
    "    mov $1, %eax\n"                                                                           \
    "    cpuid\n"                                                                                  \
    "    mov %ecx, " features "\n"                                                                 \
    "1:  mov " features ", %ebx\n"                                                                 \
    "    fxsave (" sp ")\n"                                                                        \
    "    and $.LCPUID_OSXSAVE, %ebx\n"                                                             \
    "    jz 3f\n"                                                                                  \
    "    mov $.LXSAVE_HEADER_SIZE, %ecx\n"                                                         \
    "2:  movl $0, .LXSAVE_HEADER_OFFSET - 4(" sp ", " cx ")\n"                                     \
    "    sub $4, %ecx\n"                                                                           \
    "    jnz 2b\n"                                                                                 \
    "    mov $.LVECTOR_COMPONENTS, %eax\n"                                                         \
    "    xor %edx, %edx\n"                                                                         \
    "    xsave (" sp ")\n"                                                                         \
    "3:\n"

/* Overwrites the registers A and D. */
#define RESTORE_VECTORS(sp)                                                                        \
    "    test %ebx, %ebx\n"                                                                        \
    "    jnz 1f\n"                                                                                 \
    "    fxrstor (" sp ")\n"                                                                       \
    "    jmp 2f\n"                                                                                 \
    "1:  mov $.LVECTOR_COMPONENTS, %eax\n"                                                         \
    "    xor %edx, %edx\n"                                                                         \
    "    xrstor (" sp ")\n"                                                                        \
    "2:\n"
/* clang-format on */

#endif
