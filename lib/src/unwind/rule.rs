//! The step from one return address, as a rule that is simple enough for the heap hook to follow.
//!
//! A rule is found by running the step of the unwind tables on made-up values, each of which shows
//! where it came from. So it is the same for every kind of table.

use super::{Code, End, Registers, Step, Target, is_root_of_coroutine, without_tables};
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::format::elf_core::Machine;

/// The made-up values are multiples of this. No frame is half as large.
const SPACING: u64 = 1 << 26;
const STACK_POINTER: u64 = SPACING;
const FRAME_POINTER: u64 = 2 * SPACING;
const FIRST_READ: u64 = 3 * SPACING;
/// The values of so many reads fit in 32 bits.
const MOST_READS: usize = 60;

/// What lies beyond the frames that are at one address.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// The address is in no code.
    NoFrame,
    Lost,
    /// The thread began with this frame.
    Root,
    Caller(CallerRule),
}

/// How to find a caller's registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct CallerRule {
    pub kind: StepKind,
    /// The caller's stack pointer or, for some kinds, where that is saved.
    pub frame_address: Location,
    /// Where the return address is saved.
    pub return_address: Location,
    /// Where the frame pointer is saved, unless it is unchanged.
    pub frame_pointer: Option<Location>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum StepKind {
    Direct,
    /// No table covers the frame, and its frame pointer is taken on trust.
    Guess,
    /// The frame address is saved, as in a frame that has realigned the stack.
    Indirect,
    /// The frame address is saved, and a signal has interrupted the caller.
    Signal,
}

/// A base plus an offset.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Location(pub Base, pub i32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Base {
    StackPointer,
    FramePointer,
    FrameAddress,
}

/// Memory in which each word that is read has a new value. It has the address of each.
struct Probe(Vec<u64>);

/// The rule for `frame`, at which a thread of `target` has `stack_pointer` and `frame_pointer`.
pub(crate) fn rule_at(
    frame: CodeAddress,
    machine: Machine,
    [stack_pointer, frame_pointer]: [u64; 2],
    target: &mut impl Target,
) -> Rule {
    let Some(code) = target.code_at(frame.address) else {
        return Rule::NoFrame;
    };
    if is_root_of_coroutine(frame, Some(&code), machine, target) {
        return Rule::Root;
    }
    let with = |stack_pointer, frame_pointer| {
        let mut registers = Registers::at(machine, frame.address.0, stack_pointer);
        registers.set(registers.frame_pointer_number(), Some(frame_pointer));
        registers
    };
    if let Code::Binary(tables, shift) = &code {
        let (mut caller, mut probe) = (with(STACK_POINTER, FRAME_POINTER), Probe(Vec::new()));
        let step = tables.step(frame, *shift, &mut caller, &mut probe);
        // Other libraries end a coroutine's stack with any address that no call has left. The hook does
        // not know where that stack ends, and must not read beyond it.
        let address = tables.image.to_static(frame.address, *shift);
        let is_made_up =
            frame.kind.is_at_call() && tables.image.follows_call(address) == Some(false);
        match step {
            Some(Step::End(End::Root)) => return Rule::Root,
            Some(Step::Caller(kind)) if kind == AddressKind::Instruction || !is_made_up => {
                return probe.rule(&caller, kind).map_or(Rule::Lost, Rule::Caller);
            }
            None if !is_made_up => {}
            _ => return Rule::Lost,
        }
    }
    let mut registers = with(stack_pointer, frame_pointer);
    let word = machine.word().width.bytes() as i32;
    match without_tables::step(frame, &code, true, &mut registers, target) {
        Step::NextInChain | Step::End(End::Root) => Rule::Caller(CallerRule {
            kind: StepKind::Guess,
            frame_address: Location(Base::FramePointer, 2 * word),
            return_address: Location(Base::FramePointer, word),
            frame_pointer: Some(Location(Base::FramePointer, 0)),
        }),
        Step::Caller(_) | Step::End(_) => Rule::Lost,
    }
}

impl Probe {
    /// The rule that has given `caller`, whose program counter is of this `kind`, if it is simple.
    fn rule(&self, caller: &Registers, kind: AddressKind) -> Option<CallerRule> {
        let frame_address = caller.stack_pointer();
        let location = |value: u64| {
            let origin = value.checked_add(SPACING / 2)? / SPACING * SPACING;
            let base = match origin {
                STACK_POINTER => Base::StackPointer,
                FRAME_POINTER => Base::FramePointer,
                _ if origin == frame_address => Base::FrameAddress,
                _ => return None,
            };
            Some(Location(base, value.wrapping_sub(origin) as i32))
        };
        let saved_at = |value| location(self.address_of(value)?);
        let (kind, frame_address) = match (saved_at(frame_address), kind) {
            (Some(slot), AddressKind::Instruction) => (StepKind::Signal, slot),
            (Some(slot), _) => (StepKind::Indirect, slot),
            (None, _) => (StepKind::Direct, location(frame_address)?),
        };
        Some(CallerRule {
            kind,
            frame_address,
            return_address: saved_at(caller.program_counter)?,
            frame_pointer: caller.get(caller.frame_pointer_number()).and_then(saved_at),
        })
    }

    /// The address from which `value` was read, if it was.
    fn address_of(&self, value: u64) -> Option<u64> {
        let distance = (value.checked_sub(FIRST_READ)).filter(|it| it.is_multiple_of(SPACING))?;
        self.0
            .get(usize::try_from(distance / SPACING).ok()?)
            .copied()
    }
}

impl Target for Probe {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        let value = FIRST_READ + self.0.len() as u64 * SPACING;
        bytes.copy_from_slice(value.to_le_bytes().get(..bytes.len())?);
        self.0.push(address);
        (self.0.len() <= MOST_READS).then_some(())
    }

    fn code_at(&mut self, _: RuntimeAddress) -> Option<Code> {
        None
    }
}
