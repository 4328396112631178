//! Tells the instruction that faulted from a return address, where it comes right after a call.
//!
//! That is the commonest crash of all: a function returns a null pointer, and the next instruction
//! follows it. Taken for a return address, it would be put on the line of the call.

use super::placed::BinaryAddress;
use super::resolved::{Place, ResolvedStacks};
use crate::address::AddressKind;
use crate::image::Pointer;

/// The names of functions that take a backtrace have one of these.
const BACKTRACE_WORDS: [&str; 4] = ["backtrace", "unwind", "stacktrace", "stack_trace"];

/// What comes before a frame in its stack.
#[derive(Clone, Copy)]
pub(super) enum Inward<'a> {
    /// Nothing does, but frames may have been left out.
    Nothing,
    /// The log suggests that this is the innermost frame.
    Fault,
    /// A frame whose binary is not known does.
    Unknown,
    Frame(&'a BinaryAddress),
}

/// Whether `frame`, which may be a return address, is rather an instruction that was interrupted.
pub(super) fn was_interrupted(frame: &BinaryAddress, inward: Inward<'_>) -> bool {
    if matches!(inward, Inward::Frame(callee) if callee.is_signal_return()) {
        return true;
    }
    let image = &frame.image;
    let Some(call) = image.call_before(frame.address) else {
        return false;
    };
    let Some(pointer) = image.pointer_followed_at(frame.address) else {
        return false;
    };
    let destinations = image.destinations(call);
    let takes_backtrace = destinations.imported.iter().any(|name| {
        let name = name.to_ascii_lowercase();
        BACKTRACE_WORDS.iter().any(|word| name.contains(word))
    });
    let may_leave_binary = destinations.may_leave_binary();
    match inward {
        Inward::Fault => !takes_backtrace,
        Inward::Nothing => !takes_backtrace && pointer == Pointer::Result,
        Inward::Unknown => !may_leave_binary,
        Inward::Frame(callee) => {
            !may_leave_binary && !has_called(frame, callee) && pointer == Pointer::Result
        }
    }
}

/// Whether `frame` follows a call that leads to the function of `callee`.
pub(super) fn has_called(frame: &BinaryAddress, callee: &BinaryAddress) -> bool {
    let image = &frame.image;
    let leads_there = |call| image.destinations(call).includes(callee.instruction());
    callee.is_in(image) && image.call_before(frame.address).is_some_and(leads_there)
}

/// Finds the frames of `stacks` that look like return addresses and were interrupted, and marks them as
/// instructions.
pub(super) fn mark_interrupted_frames(stacks: &mut ResolvedStacks) {
    fn unsure(place: &Place) -> Option<&BinaryAddress> {
        place
            .in_binary()
            .filter(|it| it.kind == AddressKind::ReturnOrInstruction)
    }
    if stacks.frames.iter().all(|it| unsure(&it.place).is_none()) {
        return;
    }
    for stack in 0..stacks.list.len() {
        for depth in 1..stacks.list.get(stack).len() {
            let frame = stacks.frame_at(stack, depth);
            let callee = stacks.frame_at(stack, depth - 1).place.in_binary();
            if let Some(address) = unsure(&frame.place)
                && was_interrupted(address, callee.map_or(Inward::Unknown, Inward::Frame))
            {
                let place = Place::InBinary(address.with_kind(AddressKind::Instruction));
                stacks.replace(stack, depth, frame.module, place);
            }
        }
    }
    stacks.drop_unused_frames();
}
