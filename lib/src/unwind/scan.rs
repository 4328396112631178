//! Searches the stack for the caller of code whose binary is not at hand.
//!
//! A dump from another machine usually stops in that machine's system libraries. The stack also holds
//! old return addresses, so a word counts only if it follows a call out of its binary, and the tables
//! lead from it to a call of its own function.

use super::without_tables::{Verdict, judge};
use super::{Code, Registers, Step, Target, step_by_tables};
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::format::elf_core::Machine;
use crate::image::CallTarget;

/// The most bytes of one stack that are searched in one step.
const MAX_DISTANCE: u64 = 64 << 10;
/// How many of the words before a return address are tried as its frame pointer.
const MAX_FRAME_POINTERS: usize = 16;

/// The nearest caller of `callee` in a binary at hand, whose return address is saved below `end`. Only
/// on x86 does the place of that word give the caller's stack pointer.
pub(super) fn caller_of(
    callee: &Registers,
    end: u64,
    target: &mut impl Target,
) -> Option<Registers> {
    let (machine, start) = (callee.machine, callee.stack_pointer());
    if machine == Machine::AArch64 {
        return None;
    }
    let (size, number) = (machine.word().width.bytes(), callee.frame_pointer_number());
    let end = end.min(start.checked_add(MAX_DISTANCE)?);
    // The caller's frame pointer is still in its register, or has been saved on the way.
    let mut frame_pointers = Vec::from_iter(callee.get(number));
    for slot in (start..end).step_by(size) {
        let word = target.read_word(machine, slot)?;
        if word > slot && word - slot < MAX_DISTANCE {
            frame_pointers.push(word);
        } else if let Some(code) = code_that_calls_out(word, target) {
            frame_pointers.retain(|&it| it > slot);
            frame_pointers.sort_unstable();
            frame_pointers.dedup();
            let tried = frame_pointers.iter().take(MAX_FRAME_POINTERS);
            for frame_pointer in [None].into_iter().chain(tried.copied().map(Some)) {
                let mut caller = Registers::at(machine, word, slot.checked_add(size as u64)?);
                caller.set(number, frame_pointer);
                if has_own_caller(&caller, &code, target) {
                    // Where its frame needs none, the pointer may still be that of a frame further out.
                    caller.set(number, frame_pointer.or(callee.get(number)));
                    return Some(caller);
                }
            }
        }
    }
    None
}

/// The code at `address`, if that follows a call which may leave its binary.
fn code_that_calls_out(address: u64, target: &mut impl Target) -> Option<Code> {
    let code = target.code_at(RuntimeAddress(address))?;
    let Code::Binary(tables, shift) = &code else {
        return None;
    };
    let image = &tables.image;
    let call = image.call_before(image.to_static(RuntimeAddress(address), *shift))?;
    image.destinations(call).may_leave_binary().then_some(code)
}

/// Whether the tables lead from the frame with `registers`, which is in `code`, to one that can have
/// called it.
fn has_own_caller(registers: &Registers, code: &Code, target: &mut impl Target) -> bool {
    let frame = CodeAddress::new(registers.program_counter, AddressKind::Return);
    let mut caller = registers.clone();
    if !matches!(
        step_by_tables(frame, code, false, &mut caller, target),
        Some(Step::Caller(_))
    ) {
        return false;
    }
    let address = RuntimeAddress(caller.program_counter);
    match (judge(frame, code, &caller, target), target.code_at(address)) {
        (Verdict::Possible, Some(Code::Binary(tables, shift))) => {
            let call = tables
                .image
                .call_before(tables.image.to_static(address, shift));
            call == Some(CallTarget::Computed)
        }
        (verdict, _) => verdict != Verdict::Refuted,
    }
}
