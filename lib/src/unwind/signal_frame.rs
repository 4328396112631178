//! Steps from a signal handler's trampoline to the code that the signal interrupted.
//!
//! glibc describes its trampolines in its unwind tables, but musl, Go and AArch64's kernel do not.
//! A trampoline is known by its code, and Linux has left the registers on the stack.

use super::{End, Registers, Step, Target};
use crate::address::AddressKind;
use crate::format::elf_core::Machine;

/// One way to return from a signal handler.
struct Trampoline {
    machine: Machine,
    code: &'static [u8],
    /// How far the `sigcontext` is from the stack pointer.
    context_offset: u64,
    /// The position of each register among its words, in DWARF's order.
    positions: &'static [usize],
}

const I386_POSITIONS: [usize; 9] = [11, 10, 9, 8, 7, 6, 5, 4, 14];

const TRAMPOLINES: [Trampoline; 4] = [
    Trampoline {
        machine: Machine::X86_64,
        code: b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05", // mov $15, %rax; syscall
        context_offset: 40,
        positions: &[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7, 16],
    },
    Trampoline {
        machine: Machine::I386,
        code: b"\x58\xb8\x77\0\0\0\xcd\x80", // pop %eax; mov $119, %eax; int $0x80
        context_offset: 4,
        positions: &I386_POSITIONS,
    },
    Trampoline {
        machine: Machine::I386,
        code: b"\xb8\xad\0\0\0\xcd\x80", // mov $173, %eax; int $0x80
        context_offset: 160,
        positions: &I386_POSITIONS,
    },
    Trampoline {
        machine: Machine::AArch64,
        code: b"\x68\x11\x80\xd2\x01\0\0\xd4", // mov x8, #139; svc #0
        context_offset: 304,
        positions: &[
            1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24,
            25, 26, 27, 28, 29, 30, 31, 32, 33,
        ],
    },
];

/// Whether the code at `address` is a trampoline of `machine`.
pub(super) fn is_trampoline(machine: Machine, address: u64, target: &mut impl Target) -> bool {
    trampoline_at(machine, address, target).is_some()
}

/// Gives `registers` the values that they had when the signal came. `None` if they are not at a
/// trampoline.
pub(super) fn step(registers: &mut Registers, target: &mut impl Target) -> Option<Step> {
    let machine = registers.machine;
    let trampoline = trampoline_at(machine, registers.program_counter, target)?;
    let words = trampoline.positions.iter().max()? + 1;
    let mut context = vec![0; words * machine.word().width.bytes()];
    let address = (registers.stack_pointer()).wrapping_add(trampoline.context_offset);
    if target.read(address, &mut context).is_none() {
        return Some(Step::End(End::Lost));
    }
    *registers = Registers::from_words(machine, &context, trampoline.positions.iter().copied())?;
    Some(Step::Caller(AddressKind::Instruction))
}

fn trampoline_at(
    machine: Machine,
    address: u64,
    target: &mut impl Target,
) -> Option<&'static Trampoline> {
    let mut of_machine = TRAMPOLINES.iter().filter(|it| it.machine == machine);
    of_machine.find(|trampoline| {
        let mut code = vec![0; trampoline.code.len()];
        target.read(address, &mut code).is_some() && code == trampoline.code
    })
}
