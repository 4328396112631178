//! Tells the instruction that faulted from a return address, where it comes right after a call.
//!
//! That is the commonest crash of all: a function returns a null pointer, and the next instruction
//! follows it. Taken for a return address, it would be put on the line of the call.

use foldhash::{HashMap, HashSet};

use super::placed::BinaryAddress;
use super::resolved::{Place, ResolvedStacks};
use super::unloaded::Callee;
use crate::address::AddressKind;
use crate::image::{CallTarget, Image, Pointer};

/// The names of functions that take a backtrace have one of these.
const BACKTRACE_WORDS: [&str; 4] = ["backtrace", "unwind", "stacktrace", "stack_trace"];
/// A function that logs a backtrace may leave out so many frames of its own.
const MOST_SKIPPED: usize = 2;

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

/// Decides which frames were interrupted.
#[derive(Default)]
pub(super) struct Interruptions {
    /// For the first frame of each stack so far, whether its call may have taken that stack.
    takes_backtrace: HashMap<BinaryAddress, bool>,
}

impl Interruptions {
    /// Whether `frame`, which may be a return address, is rather an instruction that was interrupted.
    pub(super) fn includes(&mut self, frame: &BinaryAddress, inward: Inward<'_>) -> bool {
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
        let may_leave_binary = image.destinations(call).may_leave_binary();
        match inward {
            Inward::Fault => !takes_backtrace(image, call, 0),
            Inward::Nothing if pointer == Pointer::Result => {
                let known = self.takes_backtrace.entry(frame.clone());
                !*known.or_insert_with(|| {
                    allocates(image, call) || takes_backtrace(image, call, MOST_SKIPPED)
                })
            }
            Inward::Nothing => false,
            Inward::Unknown => !may_leave_binary,
            Inward::Frame(callee) => {
                !may_leave_binary && !has_called(frame, callee) && pointer == Pointer::Result
            }
        }
    }
}

/// Whether `call` leads to a function that takes a backtrace, with at most `skipped` frames between.
fn takes_backtrace(image: &Image, call: CallTarget, skipped: usize) -> bool {
    let destinations = image.destinations(call);
    let own = destinations
        .own
        .iter()
        .filter_map(|code| image.function_at(code.start));
    let own = own.map(|function| image.symbol_of(function).undecorated());
    let mut names = destinations.imported.iter().map(String::as_str).chain(own);
    // Every function that has to clean up calls `_Unwind_Resume`, or in Rust a function about panics.
    let is_taker = |name: &str| {
        let name = name.to_ascii_lowercase();
        BACKTRACE_WORDS.iter().any(|word| name.contains(word))
            && !["resume", "panic"].iter().any(|word| name.contains(word))
    };
    names.any(is_taker)
        || skipped > 0 && {
            let calls = HashSet::from_iter(image.calls_in(&destinations));
            calls
                .into_iter()
                .any(|call| takes_backtrace(image, call, skipped - 1))
        }
}

/// Whether `call` leads to the allocator, which a tracer may have replaced.
fn allocates(image: &Image, call: CallTarget) -> bool {
    let is_allocator = |name: &String| Callee::named(name) == Callee::Allocator;
    image.destinations(call).imported.iter().any(is_allocator)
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
    let mut interruptions = Interruptions::default();
    for stack in 0..stacks.list.len() {
        for depth in 0..stacks.list.get(stack).len() {
            let frame = stacks.frame_at(stack, depth);
            let inward = match depth
                .checked_sub(1)
                .map(|it| &stacks.frame_at(stack, it).place)
            {
                Some(callee) => callee.in_binary().map_or(Inward::Unknown, Inward::Frame),
                None => Inward::Nothing,
            };
            if let Some(address) = unsure(&frame.place)
                && interruptions.includes(address, inward)
            {
                let place = Place::InBinary(address.with_kind(AddressKind::Instruction));
                stacks.replace(stack, depth, frame.module, place);
            }
        }
    }
    stacks.drop_unused_frames();
}
