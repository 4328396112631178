//! A thread's stack, from its registers and its process's memory.
//!
//! The unwinder knows nothing of names, or of where the memory comes from. Each step takes the
//! binary's unwind tables. Where there are none, it tries a signal handler's trampoline and then the
//! frame pointer, and keeps only a caller that the code bears out. So a stack may end early, but it
//! then says so.

mod cfi;
mod pdata;
mod registers;
#[cfg(all(feature = "record", any(target_os = "linux", windows)))]
mod rule;
mod scan;
mod signal_frame;
mod tables;
#[cfg(test)]
mod tests;
mod without_tables;

use std::rc::Rc;

pub(crate) use registers::Registers;
#[cfg(all(feature = "record", any(target_os = "linux", windows)))]
pub(crate) use rule::{Base, Location, Rule, StepKind, rule_at};
pub(crate) use tables::UnwindTables;

use crate::address::{AddressKind, CodeAddress, RuntimeAddress, Shift};
use crate::format::elf_core::Machine;

/// The process whose thread is unwound.
pub(crate) trait Target {
    /// Fills `bytes` from `address`. `None` if some of them cannot be read.
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()>;

    /// What is mapped at `address`. `None` if it is no code.
    fn code_at(&mut self, address: RuntimeAddress) -> Option<Code>;

    /// The most frames of one stack. A deeper one loses its outer frames.
    fn max_depth(&self) -> usize {
        4096
    }

    /// Whether to search the stack for the caller of unknown code. That is slow, and only a guess.
    fn may_scan(&self) -> bool {
        false
    }

    /// Reads a pointer of `machine`.
    fn read_word(&mut self, machine: Machine, address: u64) -> Option<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..machine.word().width.bytes()])?;
        Some(u64::from_le_bytes(bytes))
    }
}

/// Executable memory.
#[derive(Clone)]
pub(crate) enum Code {
    /// It belongs to a binary with these tables, which was moved by this shift.
    Binary(Rc<UnwindTables>, Shift),
    /// It was generated, or its binary is not at hand.
    Unknown,
}

/// The frames of one thread.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Stack {
    /// Innermost first.
    pub frames: Vec<CodeAddress>,
    /// Whether the last frame is the one with which the thread began.
    pub is_complete: bool,
}

/// What lies beyond one frame.
enum Step {
    /// The frame's caller, whose program counter is an address of this kind.
    Caller(AddressKind),
    /// The frame's caller, as the chain of frame pointers gives it.
    NextInChain,
    /// Nothing: the thread began with this frame.
    Root,
    /// It cannot be told.
    Lost,
}

/// Unwinds the stack of a thread that has `registers`.
pub(crate) fn unwind(registers: Registers, target: &mut impl Target) -> Stack {
    unwind_each(registers, target, |_| {})
}

/// Does what [`unwind`] does, and shows `on_caller` the registers of each frame but the innermost.
pub(crate) fn unwind_each(
    mut registers: Registers,
    target: &mut impl Target,
    mut on_caller: impl FnMut(&Registers),
) -> Stack {
    let mut frame = CodeAddress::new(registers.program_counter, AddressKind::Instruction);
    let mut stack = Stack {
        frames: vec![frame],
        is_complete: false,
    };
    // After a call through a bad pointer, the innermost frame is in no code.
    let mut code = target.code_at(frame.address).unwrap_or(Code::Unknown);
    let mut is_in_chain = false;
    while stack.frames.len() < target.max_depth() {
        let callee_stack_pointer = registers.stack_pointer();
        let is_innermost = stack.frames.len() == 1;
        let step = step_by_tables(frame, &code, is_innermost, &mut registers, target)
            .or_else(|| signal_frame::step(&mut registers, target))
            .unwrap_or_else(|| guess_step(frame, &code, is_in_chain, &mut registers, target));
        is_in_chain = matches!(step, Step::NextInChain);
        let kind = match step {
            // A signal may have interrupted a call through a null pointer.
            Step::Caller(kind)
                if registers.program_counter != 0 || kind == AddressKind::Instruction =>
            {
                kind
            }
            Step::NextInChain => AddressKind::Return,
            Step::Lost => break,
            // Windows and Go end a stack with a return address of zero.
            Step::Root | Step::Caller(_) => {
                stack.is_complete = true;
                break;
            }
        };
        let caller = CodeAddress::new(registers.program_counter, kind);
        let is_stuck = caller == frame && registers.stack_pointer() == callee_stack_pointer;
        // A trampoline may start its mapping, so the byte before its address need not be code.
        code = match target.code_at(caller.address) {
            Some(code) if !is_stuck => code,
            None if kind == AddressKind::Instruction => Code::Unknown,
            _ => break,
        };
        frame = caller;
        stack.frames.push(frame);
        on_caller(&registers);
    }
    stack
}

/// Steps from a frame that no table covers. A frame pointer may be that of a frame further out, so a
/// nearer caller that a search finds comes first.
fn guess_step(
    frame: CodeAddress,
    code: &Code,
    is_in_chain: bool,
    registers: &mut Registers,
    target: &mut impl Target,
) -> Step {
    let callee = (matches!(code, Code::Unknown) && target.may_scan()).then(|| registers.clone());
    let step = without_tables::step(frame, code, is_in_chain, registers, target);
    let end = match step {
        Step::Lost | Step::Root => u64::MAX,
        // The return address that the step has taken is in the word below.
        Step::Caller(_) | Step::NextInChain => {
            let word = registers.machine.word().width.bytes() as u64;
            registers.stack_pointer().saturating_sub(word)
        }
    };
    match callee.and_then(|callee| scan::caller_of(&callee, end, target)) {
        Some(caller) => {
            *registers = caller;
            Step::Caller(AddressKind::Return)
        }
        None => step,
    }
}

/// Turns `registers`, which are those of `frame` in `code`, into those of its caller. `None` if no
/// table covers the frame. Assembly code may push a register without telling its table, so that of the
/// innermost frame does not count if it leads to no code.
fn step_by_tables(
    frame: CodeAddress,
    code: &Code,
    is_innermost: bool,
    registers: &mut Registers,
    target: &mut impl Target,
) -> Option<Step> {
    let Code::Binary(tables, shift) = code else {
        return None;
    };
    let callee = is_innermost.then(|| registers.clone());
    let step = tables.step(frame, *shift, registers, target)?;
    let caller = RuntimeAddress(registers.program_counter);
    match callee {
        Some(callee)
            if matches!(step, Step::Caller(AddressKind::Return))
                && target.code_at(caller).is_none() =>
        {
            *registers = callee;
            None
        }
        _ => Some(step),
    }
}
