//! The unwind tables of 64-bit Windows, which pe-unwind-info reads.

use std::ops::Range;

use object::{Architecture, File, Object, ObjectSection};
use pe_unwind_info::x86_64::{FunctionTableEntries, Register, UnwindState, XmmRegister};

use super::{End, Registers, Step, Target};
use crate::address::{AddressKind, StaticAddress};
use crate::image::Image;

/// DWARF's number for each register, in the order of the processor's own numbers.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
/// An entry may continue another. No compiler chains this many, but a damaged table can loop.
const MAX_CHAINED_ENTRIES: usize = 32;
/// No compiler has a jump lead to this many more.
const MAX_JUMPS: usize = 4;

/// Where a binary has its `.pdata`, which lists the functions that have a frame.
pub(super) struct Pdata {
    in_file: Range<usize>,
    base: StaticAddress,
}

/// A thread, as the reader of the tables sees it.
struct State<'a, T> {
    registers: &'a mut Registers,
    target: &'a mut T,
}

impl Pdata {
    /// `None` unless `image` is for x86-64 and has that section.
    pub(super) fn of(image: &Image) -> Option<Self> {
        let file = File::parse(image.bytes()).ok()?;
        let (start, size) = file.section_by_name(".pdata")?.file_range()?;
        (file.architecture() == Architecture::X86_64).then_some(Self {
            in_file: usize::try_from(start).ok()?..usize::try_from(start + size).ok()?,
            base: image.base?,
        })
    }

    /// Turns the `registers` of the frame at `address` into those of its caller. `None` if the
    /// table does not cover the frame, as for a function that uses no stack.
    pub(super) fn step(
        &self,
        image: &Image,
        address: StaticAddress,
        kind: AddressKind,
        registers: &mut Registers,
        target: &mut impl Target,
    ) -> Option<Step> {
        let functions = FunctionTableEntries::parse(image.bytes().get(self.in_file.clone())?);
        let mut offset = u32::try_from(address.0.checked_sub(self.base.0)?).ok()?;
        // A call that never returns may be a function's last instruction.
        let instruction = offset.checked_sub(kind.is_at_call().into())?;
        let mut end = functions.lookup(instruction)?.end_address.get();
        let is_past_end = offset >= end;
        if is_past_end {
            offset = instruction;
        }
        let bytes_at = |offset: u32| image.bytes_at(StaticAddress(self.base.0 + u64::from(offset)));
        // The reader takes any jump for a function's last instruction. A frame is the same at its target.
        for _ in (0..MAX_JUMPS).filter(|_| !is_past_end) {
            let target = bytes_at(offset).and_then(|code| jump_target(offset, code));
            let Some((target, function)) = target.and_then(|it| Some((it, functions.lookup(it)?)))
            else {
                break;
            };
            (offset, end) = (target, function.end_address.get());
        }
        // The reader takes it on trust that the file has all of a function's code.
        bytes_at(offset)?.get(..end.checked_sub(offset)? as usize)?;

        let mut reads = 0..MAX_CHAINED_ENTRIES;
        let limited = move |offset| reads.next().and_then(|_| bytes_at(offset));
        let mut state = State { registers, target };
        Some(match functions.unwind_frame(&mut state, limited, offset) {
            Some(return_address) => {
                registers.return_to(return_address);
                Step::Caller(AddressKind::Return)
            }
            None => Step::End(End::Lost),
        })
    }
}

/// Where the `code` at `offset` leads, if it starts with a direct jump.
fn jump_target(offset: u32, code: &[u8]) -> Option<u32> {
    let (length, distance) = match *code {
        [0xeb, distance, ..] => (2, distance.cast_signed().into()),
        [0xe9, a, b, c, d, ..] => (5, i32::from_le_bytes([a, b, c, d])),
        _ => return None,
    };
    offset.checked_add(length)?.checked_add_signed(distance)
}

impl<T: Target> UnwindState for State<'_, T> {
    /// A register that is unknown reads as an address that no process has.
    fn read_register(&mut self, register: Register) -> u64 {
        const UNMAPPED: u64 = 1 << 62;
        let number = DWARF_NUMBERS[register as usize];
        self.registers.get(number).unwrap_or(UNMAPPED)
    }

    fn read_stack(&mut self, address: u64) -> Option<u64> {
        self.target.read_word(self.registers.machine, address)
    }

    fn write_register(&mut self, register: Register, value: u64) {
        (self.registers).set(DWARF_NUMBERS[register as usize], Some(value));
    }

    fn write_xmm_register(&mut self, _: XmmRegister, _: u128) {}
}
