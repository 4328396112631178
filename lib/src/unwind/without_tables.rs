//! Finds the caller of code that no unwind table describes: generated code, musl, stripped Go and
//! most of 32-bit Windows.
//!
//! A return address may be near the stack pointer, or beside the saved frame pointer. Either is only
//! a guess, so it counts only if it follows a call that can have led to the frame.

use super::{Code, End, Registers, Step, Target, signal_frame};
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::format::elf_core::Machine;
use crate::image::Image;
use crate::symbolize::libraries::is_loader;

/// A function that keeps no frame saves at most the registers that it must preserve.
const MOST_PUSHED_WORDS: u64 = 6;

/// What the code says about a possible return address, the best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    /// It follows a call of the frame's own function.
    Proved,
    /// It may follow a call, whose target is not known.
    Possible,
    /// It follows no call, or a call of another function.
    Refuted,
}

/// Turns the `registers` of `frame`, which is in `code`, into those of its caller. `is_in_chain` says
/// whether a frame pointer has led to the frame.
pub(super) fn step(
    frame: CodeAddress,
    code: &Code,
    is_in_chain: bool,
    registers: &mut Registers,
    target: &mut impl Target,
) -> Step {
    if is_call_at_entry_point(frame, code) {
        return Step::End(End::Root);
    }
    let mut judged = Vec::new();
    // A function that is making a call has moved its own return address far.
    let most_pushed = if frame.kind.is_at_call() {
        0
    } else {
        MOST_PUSHED_WORDS + 1
    };
    for pushed in 0..most_pushed {
        if let Some(caller) = caller_after_pushes(pushed, registers, target) {
            // Further up the stack, a word that is only possible is as likely to be left over from before.
            let verdict = judge(frame, code, &caller, target);
            if pushed == 0 || verdict == Verdict::Proved {
                judged.push((verdict, caller, Step::Caller(AddressKind::Return)));
            }
        }
    }
    // The frame pointer of a function that has no frame is its caller's, so it comes last. But where both
    // give the same return address, only this way restores the frame pointer.
    if let Some(caller) = caller_by_frame_pointer(registers, target) {
        judged.retain(|(_, other, _)| other.stack_pointer() < caller.stack_pointer());
        judged.push((
            judge(frame, code, &caller, target),
            caller,
            Step::NextInChain,
        ));
    }
    match judged.into_iter().min_by_key(|(verdict, ..)| *verdict) {
        Some((Verdict::Proved | Verdict::Possible, caller, step)) => {
            *registers = caller;
            step
        }
        // Code that keeps no frame pointers may have any value in that register, zero included.
        _ if is_in_chain && is_end_of_chain(registers, target) => Step::End(End::Root),
        _ => Step::End(End::Lost),
    }
}

/// Whether `frame` is a call in the first instructions of the loader, which has no table for those.
fn is_call_at_entry_point(frame: CodeAddress, code: &Code) -> bool {
    const FIRST_BYTES: u64 = 0x60;
    let Code::Binary(tables, shift) = code else {
        return false;
    };
    let image = &tables.image;
    let address = image.to_static(frame.address, *shift);
    let entry = image.entry_point.filter(|_| is_loader(&image.name()));
    frame.kind.is_at_call() && entry.is_some_and(|it| address.0.wrapping_sub(it.0) < FIRST_BYTES)
}

/// The caller, if the function has only `pushed` so many words since it was called.
pub(super) fn caller_after_pushes(
    pushed: u64,
    callee: &Registers,
    target: &mut impl Target,
) -> Option<Registers> {
    let machine = callee.machine;
    let mut caller = callee.clone();
    if machine == Machine::AArch64 {
        caller.return_to(
            callee
                .get(Registers::LINK_REGISTER)
                .filter(|_| pushed == 0)?,
        );
    } else {
        let slot = (callee.stack_pointer()).checked_add(pushed * word_size(machine))?;
        caller.return_to(target.read_word(machine, slot)?);
        caller.set_stack_pointer(slot.checked_add(word_size(machine))?);
    }
    Some(caller)
}

/// The caller, if the frame pointer points at its saved value and the return address.
fn caller_by_frame_pointer(callee: &Registers, target: &mut impl Target) -> Option<Registers> {
    let (machine, number) = (callee.machine, callee.frame_pointer_number());
    let record = callee.get(number)?;
    if record < callee.stack_pointer() || record % word_size(machine) != 0 {
        return None;
    }
    let end = record.checked_add(2 * word_size(machine))?;
    let mut caller = Registers::at(machine, 0, end);
    caller.set(number, Some(target.read_word(machine, record)?));
    caller.return_to(target.read_word(machine, record + word_size(machine))?);
    Some(caller)
}

/// Whether the chain of frame pointers ends as it does where a thread began: with a zero, or with a
/// record of zeros.
fn is_end_of_chain(registers: &Registers, target: &mut impl Target) -> bool {
    let is_last = |frame: &Registers| frame.get(frame.frame_pointer_number()) == Some(0);
    is_last(registers)
        || caller_by_frame_pointer(registers, target)
            .is_some_and(|caller| caller.program_counter == 0 && is_last(&caller))
}

/// Whether `caller` can have called `frame`, which is in `code`.
pub(super) fn judge(
    frame: CodeAddress,
    code: &Code,
    caller: &Registers,
    target: &mut impl Target,
) -> Verdict {
    let return_address = RuntimeAddress(caller.program_counter);
    let Some(calling_code) = target.code_at(return_address) else {
        return Verdict::Refuted;
    };
    if signal_frame::is_trampoline(caller.machine, return_address.0, target) {
        return Verdict::Proved;
    }
    let Code::Binary(calling, shift) = calling_code else {
        return Verdict::Possible;
    };
    let image = &*calling.image;
    let Some(call) = image.call_before(image.to_static(return_address, shift)) else {
        return Verdict::Refuted;
    };
    let Code::Binary(called, called_shift) = code else {
        return Verdict::Possible;
    };
    let destinations = image.destinations(call);
    let address = called.image.to_static(frame.instruction(), *called_shift);
    let is_own = std::ptr::eq::<Image>(image, &*called.image) && destinations.includes(address);
    let function = called.image.function_at(address);
    let is_imported = function.is_some_and(|function| {
        let mut names =
            (called.image.aliases_of(function)).chain([called.image.symbol_of(function)]);
        names.any(|name| {
            destinations
                .imported
                .iter()
                .any(|it| it == name.undecorated())
        })
    });
    if is_own || is_imported {
        Verdict::Proved
    } else if destinations.may_leave_binary() {
        // An imported function may have jumped to another.
        Verdict::Possible
    } else {
        Verdict::Refuted
    }
}

pub(super) fn word_size(machine: Machine) -> u64 {
    machine.word().width.bytes() as u64
}
