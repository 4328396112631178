//! Threads that have left their own stack, for a signal handler or a coroutine.

use std::ops::Range;

use super::memory::Memory;
use crate::format::elf_core::{CoreSegment, Machine, Thread};

/// How far above the stack pointer the bounds of another stack are looked for.
const SEARCH_DISTANCE: u64 = 256 << 10;

/// A signal frame is smaller than this, with the widest vector registers.
const MAX_FRAME_SIZE: u64 = 16 << 10;
/// A signal frame has its general registers within this many words of its `uc_stack`.
const REGISTER_WORDS: u64 = 56;

/// No coroutine runs on a smaller stack.
const MIN_COROUTINE_STACK: u64 = 4096;
/// On x86, a `ucontext_t` is smaller than this.
const MAX_CONTEXT_SIZE: u64 = 1024;

// The flags of a `stack_t` that is in use, from `signal.h`.
const SS_ONSTACK: u32 = 1;
const SS_AUTODISARM: u32 = 1 << 31;

/// Where the kernel's signal frame has its fields, in words from its `uc_stack`.
struct SignalFrameLayout {
    saved_stack_pointer: u64,
    /// `fpregs`, which `getcontext` points at a later field of the context. AArch64 has none.
    float_registers: Option<u64>,
    /// A field whose value is known, by which a frame is told from a lone `stack_t`.
    signature: u64,
    signature_mask: u64,
    signature_values: &'static [u64],
}

/// The signature is `cs`, which is the user code segment.
const X86_64_FRAME: SignalFrameLayout = SignalFrameLayout {
    saved_stack_pointer: 18,
    float_registers: Some(26),
    signature: 21,
    signature_mask: 0xffff,
    signature_values: &[0x33],
};

/// The signature is `cs`, which differs between 64-bit and 32-bit kernels.
const I386_FRAME: SignalFrameLayout = SignalFrameLayout {
    saved_stack_pointer: 10,
    float_registers: Some(22),
    signature: 18,
    signature_mask: 0xffff,
    signature_values: &[0x23, 0x73],
};

/// The signature is `FPSIMD_MAGIC`, which starts the floating-point record.
const AARCH64_FRAME: SignalFrameLayout = SignalFrameLayout {
    saved_stack_pointer: 52,
    float_registers: None,
    signature: 56,
    signature_mask: 0xffff_ffff,
    signature_values: &[0x4650_8001],
};

/// Which stack a thread is running on.
pub(super) enum CurrentStack {
    /// Nothing shows that the thread has left the stack that its pointer is in.
    Ordinary,
    /// The thread is in a signal handler, on an alternate stack.
    Alternate {
        range: Range<u64>,
        /// The stack pointer of the code that the signal interrupted.
        interrupted_pointer: u64,
    },
    /// The thread runs on a stack inside another, and has left no trace of the way back.
    Unknown,
}

impl CurrentStack {
    /// Tells which stack `thread` runs on, by looking above its stack pointer for a `stack_t` that
    /// describes memory around it. One in a signal frame means an alternate stack, and none the
    /// ordinary one. Any other, or an unmapped pointer, gives `Unknown`.
    pub(super) fn of(thread: &Thread, memory: &Memory) -> Self {
        let pointer = thread.stack_pointer;
        let Some(segment) = memory.segment_at(pointer) else {
            return Self::Unknown;
        };
        let mut current = Self::Ordinary;
        for (address, start) in memory.words(search_range(pointer, segment)) {
            if !(segment.start..pointer).contains(&start) {
                continue;
            }
            let Some(range) = described_stack(memory, address, start) else {
                continue;
            };
            if !(pointer..=segment.end).contains(&range.end) {
                continue;
            }
            if address < range.end
                && let Some(interrupted_pointer) = saved_stack_pointer(memory, address)
                && !range.contains(&interrupted_pointer)
            {
                return Self::Alternate {
                    range,
                    interrupted_pointer,
                };
            }
            current = Self::Unknown;
        }
        current
    }
}

/// If `thread` seems to be in a signal handler, because the kernel's signal frame is within 256 KiB
/// above its stack pointer, returns the memory that has the interrupted code's registers, and that
/// code's stack pointer.
pub(crate) fn interrupted_code(thread: &Thread, memory: &Memory) -> Option<(Range<u64>, u64)> {
    let pointer = thread.stack_pointer;
    let segment = memory.segment_at(pointer)?;
    let mut words = memory.words(search_range(pointer, segment));
    words.find_map(|(address, start)| {
        let interrupted = saved_stack_pointer(memory, address)?;
        let is_just_above = (address..address + MAX_FRAME_SIZE).contains(&interrupted);
        let is_on_alternate =
            described_stack(memory, address, start).is_some_and(|stack| stack.contains(&address));
        let registers = address..address + REGISTER_WORDS * memory.word_size();
        (is_just_above || is_on_alternate).then_some((registers, interrupted))
    })
}

/// The memory above a stack `pointer`, which is in `segment`, where a signal frame may be.
fn search_range(pointer: u64, segment: &CoreSegment) -> Range<u64> {
    pointer..segment.end.min(pointer + SEARCH_DISTANCE)
}

/// The range of the stack that the `stack_t` at `address`, whose first word is `start`, describes.
/// `None` if it cannot be read, or has flags that no stack in use has.
pub(super) fn described_stack(memory: &Memory, address: u64, start: u64) -> Option<Range<u64>> {
    let flags: u32 = memory.record(address + memory.word_size(), ())?;
    let size = memory.nth_word(address, 2)?;
    (flags & !(SS_ONSTACK | SS_AUTODISARM) == 0).then(|| start..start.saturating_add(size))
}

/// The range of the stack that a coroutine's `ucontext_t` describes, if its `uc_stack` is at `address`
/// and has `start` as its first word. Old frames often look like a `stack_t`, so the context's stack
/// pointer must be in the range. `makecontext` ignores the flags, so they may be anything if the
/// context has the mark that `getcontext` leaves.
pub(super) fn context_stack(memory: &Memory, address: u64, start: u64) -> Option<Range<u64>> {
    let layout = frame_layout(memory);
    let size = memory.nth_word(address, 2)?;
    let range = start..start.checked_add(size)?;
    let pointer = memory.nth_word(address, layout.saved_stack_pointer)?;
    if size < MIN_COROUTINE_STACK || !range.contains(&pointer) {
        return None;
    }
    let has_mark = match layout.float_registers {
        Some(field) => {
            (address..address + MAX_CONTEXT_SIZE).contains(&memory.nth_word(address, field)?)
        }
        None => saved_stack_pointer(memory, address).is_some(),
    };
    (has_mark || described_stack(memory, address, start).is_some()).then_some(range)
}

fn frame_layout(memory: &Memory) -> SignalFrameLayout {
    match memory.machine {
        Machine::X86_64 => X86_64_FRAME,
        Machine::I386 => I386_FRAME,
        Machine::AArch64 => AARCH64_FRAME,
    }
}

/// The stack pointer that the kernel saved, if the `stack_t` at `address` is in a signal frame.
fn saved_stack_pointer(memory: &Memory, address: u64) -> Option<u64> {
    let layout = frame_layout(memory);
    let signature = memory.nth_word(address, layout.signature)? & layout.signature_mask;
    if !layout.signature_values.contains(&signature) {
        return None;
    }
    memory.nth_word(address, layout.saved_stack_pointer)
}
