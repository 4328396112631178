//! A thread's stack, from its registers and its process's memory.
//!
//! The unwinder knows nothing of names, or of where the memory comes from. Each step takes the
//! binary's unwind tables. Where there are none, it tries a signal handler's trampoline and then the
//! frame pointer, and keeps only a caller that the code bears out. So a stack may end early, but it
//! then says so.

mod bad_jump;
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

pub(crate) use registers::{Registers, without_signature};
#[cfg(all(feature = "record", any(target_os = "linux", windows)))]
pub(crate) use rule::{Base, Location, Rule, StepKind, rule_at};
pub(crate) use tables::UnwindTables;

use crate::address::{AddressKind, CodeAddress, RuntimeAddress, Shift};
use crate::format::elf_core::Machine;
use crate::image::Container;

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

    /// Whether its stacks may have been overwritten.
    fn may_have_crashed(&self) -> bool {
        false
    }

    /// Is told of each frame, with the registers that it has.
    fn see_frame(&mut self, _registers: &Registers) {}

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
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Stack {
    /// Innermost first.
    pub frames: Vec<CodeAddress>,
    /// The depths, in order, of the frames that were guessed from code whose binary is not at hand.
    pub guessed: Vec<usize>,
    pub end: End,
}

/// Why a stack has no more frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum End {
    /// The thread or the coroutine began with the last frame.
    Root,
    /// There are more than the target allows.
    DepthLimit,
    /// A function has returned to an address that was overwritten.
    BadReturn,
    /// The next cannot be told.
    #[default]
    Lost,
}

impl Stack {
    /// Whether the last frame is the one with which the thread began.
    #[cfg(any(test, all(feature = "record", any(target_os = "linux", windows))))]
    pub(crate) fn is_complete(&self) -> bool {
        self.end == End::Root
    }
}

/// What lies beyond one frame.
enum Step {
    /// The frame's caller, whose program counter is an address of this kind.
    Caller(AddressKind),
    /// The frame's caller, as the chain of frame pointers gives it.
    NextInChain,
    /// No frame that can be found.
    End(End),
}

/// Unwinds the stack of a thread that has `registers`.
pub(crate) fn unwind(mut registers: Registers, target: &mut impl Target) -> Stack {
    let mut frame = CodeAddress::new(registers.program_counter, AddressKind::Instruction);
    let (mut frames, mut guessed) = (vec![frame], Vec::new());
    // After a call through a bad pointer, the frame is in no code.
    let mut code = target.code_at(frame.address);
    let mut is_in_chain = false;
    let end = loop {
        target.see_frame(&registers);
        let callee_stack_pointer = registers.stack_pointer();
        let sure_step = match &code {
            Some(code) => step_by_tables(frame, code, frames.len() == 1, &mut registers, target)
                .or_else(|| signal_frame::step(&mut registers, target)),
            None => bad_jump::step(&mut registers, target),
        };
        let callee_code = code.unwrap_or(Code::Unknown);
        let is_guess = sure_step.is_none() && matches!(callee_code, Code::Unknown);
        let step = sure_step.unwrap_or_else(|| {
            guess_step(frame, &callee_code, is_in_chain, &mut registers, target)
        });
        is_in_chain = matches!(step, Step::NextInChain);
        let kind = match step {
            Step::Caller(AddressKind::Return) if registers.program_counter == 0 => {
                break end_at_zero(&callee_code, &registers, target);
            }
            Step::Caller(kind) => kind,
            Step::NextInChain => AddressKind::Return,
            Step::End(end) => break end,
        };
        let caller = CodeAddress::new(registers.program_counter, kind);
        let is_stuck = caller == frame && registers.stack_pointer() == callee_stack_pointer;
        // A trampoline may start its mapping, so the byte before its address need not be code.
        code = target.code_at(caller.address);
        // A signal may have interrupted a call through a bad pointer.
        if is_stuck || code.is_none() && kind != AddressKind::Instruction {
            break End::Lost;
        }
        if frames.len() >= target.max_depth() {
            break End::DepthLimit;
        }
        guessed.extend(is_guess.then_some(frames.len()));
        if is_root_of_coroutine(caller, code.as_ref(), registers.machine, target) {
            frames.push(CodeAddress {
                kind: AddressKind::ReturnOrInstruction,
                ..caller
            });
            break End::Root;
        }
        frame = caller;
        frames.push(frame);
    };
    Stack {
        frames,
        guessed,
        end,
    }
}

/// Why a stack ends whose last frame, in `code`, returns to zero and leaves `registers`. Windows, Go and
/// some coroutines begin a stack so, but an overflow of zeros has filled the frame as well. Windows leaves
/// its first frame blank.
fn end_at_zero(code: &Code, registers: &Registers, target: &mut impl Target) -> End {
    let is_elf =
        matches!(code, Code::Binary(tables, _) if tables.image.container == Container::Elf);
    if target.may_have_crashed() && is_elf && bad_jump::has_popped_own_address(registers, target) {
        End::Lost
    } else {
        End::Root
    }
}

/// Whether `frame` returns to the start of a function that is no signal's trampoline. No call has saved
/// such an address: `makecontext` puts one at the root of a new stack.
fn is_root_of_coroutine(
    frame: CodeAddress,
    code: Option<&Code>,
    machine: Machine,
    target: &mut impl Target,
) -> bool {
    let (AddressKind::Return, Some(Code::Binary(tables, shift))) = (frame.kind, code) else {
        return false;
    };
    let (image, address) = (&tables.image, tables.image.to_static(frame.address, *shift));
    image.follows_call(address) == Some(false)
        && !signal_frame::is_trampoline(machine, frame.address.0, target)
        && image
            .unwind_range_at(address)
            .is_some_and(|it| it.start == address)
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
        Step::End(_) => u64::MAX,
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
