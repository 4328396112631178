//! Finds the caller of a frame that is in no code.
//!
//! A thread gets there by a call through a bad pointer, which leaves a true return address, or by
//! returning to an address that was overwritten, which leaves none.

use super::without_tables::{caller_after_pushes, word_size};
use super::{Code, End, Registers, Step, Target};
use crate::address::{AddressKind, RuntimeAddress};
use crate::format::elf_core::Machine;
use crate::image::CallTarget;

/// An overflow that reaches a return address has filled at least so many words, that one included.
const FILLED_WORDS: u64 = 3;

/// Turns `registers`, whose program counter is in no code, into those of the caller. `None` if the stack
/// shows neither a call nor a return.
pub(super) fn step(registers: &mut Registers, target: &mut impl Target) -> Option<Step> {
    let may_have_returned = has_popped_own_address(registers, target);
    let caller = caller_after_pushes(0, registers, target)?;
    let return_address = RuntimeAddress(caller.program_counter);
    let has_called = match target.code_at(return_address) {
        Some(Code::Binary(tables, shift)) => {
            let image = &tables.image;
            let call = image.call_before(image.to_static(return_address, shift));
            call.is_some_and(|call| {
                // A direct call has led here if its function ended with a jump through a pointer. If
                // that function made no calls, it has not touched the words below its return address.
                let destinations = image.destinations(call);
                let is_direct = matches!(call, CallTarget::Direct(_));
                let makes_calls = || image.calls_in(&destinations).next().is_some();
                destinations.may_leave_binary()
                    && !(may_have_returned && is_direct && makes_calls())
            })
        }
        Some(Code::Unknown) => return None,
        None => false,
    };
    if has_called {
        *registers = caller;
        return Some(Step::Caller(AddressKind::Return));
    }
    may_have_returned.then_some(Step::End(End::BadReturn))
}

/// Whether the words just below the stack pointer are the program counter, as they are once a function has
/// returned through a stack that was filled with one value. AArch64 returns through a register.
pub(super) fn has_popped_own_address(registers: &Registers, target: &mut impl Target) -> bool {
    let machine = registers.machine;
    // Zeros are common on any stack, but another value is there by no chance.
    let words = if registers.program_counter == 0 {
        FILLED_WORDS
    } else {
        1
    };
    machine != Machine::AArch64
        && (1..=words).all(|below| {
            let address = registers
                .stack_pointer()
                .wrapping_sub(below * word_size(machine));
            target.read_word(machine, address) == Some(registers.program_counter)
        })
}
