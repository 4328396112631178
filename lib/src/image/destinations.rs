//! Where a call ends up, through stubs, slots and tail calls.

use std::ops::Range;

use object::Architecture;

use super::Image;
use super::calls::{CallTarget, signed};
use crate::address::StaticAddress;

/// A larger function is not searched for tail calls, and may lead anywhere.
pub(super) const MAX_SEARCHED_BYTES: u64 = 64 << 10;
/// How many functions are followed from one call.
const MAX_FOLLOWED: usize = 32;

/// The functions that can be running one frame below a call. A function that ends by jumping to
/// another, which is a tail call, leaves no frame of its own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Destinations {
    /// The code of those that are in the same binary.
    pub own: Vec<Range<StaticAddress>>,
    /// The symbols, still mangled, of those that the loader finds.
    pub imported: Vec<String>,
    /// Whether there may be others, which the code does not show.
    pub is_incomplete: bool,
}

impl Destinations {
    /// Whether the call stays in its binary, and surely does not lead to the function at `address`.
    pub(crate) fn excludes(&self, address: StaticAddress) -> bool {
        !self.may_leave_binary() && !self.includes(address)
    }

    /// Whether the call may lead to a function of another binary.
    pub(crate) fn may_leave_binary(&self) -> bool {
        self.is_incomplete || !self.imported.is_empty()
    }

    /// Whether the call can lead to the function at `address` of its own binary.
    pub(crate) fn includes(&self, address: StaticAddress) -> bool {
        self.own.iter().any(|code| code.contains(&address))
    }
}

/// Follows a call to `target` and the jumps that may be tail calls after it, and lists the functions and
/// imports that it may reach. The answer is marked incomplete at an unknown target, or past 32 functions.
pub(super) fn destinations(image: &Image, target: CallTarget) -> Destinations {
    let mut found = Destinations::default();
    let mut targets = vec![target];
    while let Some(target) = targets.pop() {
        let Some(address) = resolve(image, target, &mut found) else {
            continue;
        };
        match image.function_range_at(address) {
            Some(function) if found.own.contains(function) => {}
            Some(function) if found.own.len() < MAX_FOLLOWED => {
                found.own.push(function.clone());
                targets.extend(jumps_out_of(image, function));
            }
            _ => found.is_incomplete = true,
        }
    }
    found
}

/// The address in this binary that `target` leads to, directly or through a stub or a slot. Adds a
/// slot's symbol to the imports in `found`, and marks that incomplete if the target is unknown.
fn resolve(image: &Image, target: CallTarget, found: &mut Destinations) -> Option<StaticAddress> {
    let slot = match target {
        CallTarget::Direct(address) => match image.plt_stub_at(address) {
            Some(stub) => image.slot_at(stub.slot),
            None => return Some(address),
        },
        CallTarget::Pointer(pointer) => image.slot_at(pointer),
        CallTarget::Computed => None,
    };
    let Some(slot) = slot else {
        found.is_incomplete = true;
        return None;
    };
    found.imported.push(slot.symbol.clone());
    slot.own_address
}

/// The targets of the jumps that may leave `function`; a direct one counts only if it leads to the start of
/// another function or a stub. A function that cannot be searched, for its processor, its missing bytes or a
/// size over 64 KiB, gives a single computed target.
fn jumps_out_of(image: &Image, function: &Range<StaticAddress>) -> Vec<CallTarget> {
    let size = function.end.0 - function.start.0;
    let code = image.bytes_at(function.start);
    let code = code.and_then(|code| code.get(..usize::try_from(size).ok()?));
    let mut jumps = match (code, image.architecture) {
        _ if size > MAX_SEARCHED_BYTES => vec![CallTarget::Computed],
        (Some(code), Architecture::X86_64) => x86_jumps(code, function.start, true),
        (Some(code), Architecture::I386) => x86_jumps(code, function.start, false),
        (Some(code), Architecture::Aarch64) => aarch64_jumps(code, function.start),
        _ => vec![CallTarget::Computed],
    };
    jumps.retain(|&jump| match jump {
        CallTarget::Direct(target) => !function.contains(&target) && is_entry(image, target),
        CallTarget::Pointer(_) | CallTarget::Computed => true,
    });
    jumps
}

/// Whether a function or a stub starts at `address`. The cold part of a function counts as one.
fn is_entry(image: &Image, address: StaticAddress) -> bool {
    if image.code_at(address).is_none() {
        return false;
    }
    let stub = image.plt_stub_at(address).map(|stub| &stub.range);
    let code = stub.or_else(|| image.function_range_at(address));
    code.is_some_and(|code| code.start == address)
}

/// Whatever reads as a jump at any byte of `code`. Instructions are not told apart, so some of
/// these are parts of others.
fn x86_jumps(code: &[u8], start: StaticAddress, is_64_bit: bool) -> Vec<CallTarget> {
    const JMP_SHORT: u8 = 0xeb;
    const JMP_NEAR: u8 = 0xe9;
    const TWO_BYTE_OPCODE: u8 = 0x0f;
    const INDIRECT: u8 = 0xff;
    /// The ModR/M byte of `jmp *ADDRESS`.
    const THROUGH_POINTER: u8 = 0x25;
    let mut jumps = Vec::new();
    for offset in 0..code.len() {
        let relative = |length: u64, distance: i32| {
            let next = start.0 + offset as u64 + length;
            StaticAddress(next.wrapping_add_signed(distance.into()))
        };
        jumps.push(match code[offset..] {
            [JMP_SHORT, distance, ..] => {
                CallTarget::Direct(relative(2, distance.cast_signed().into()))
            }
            [JMP_NEAR, a, b, c, d, ..] => {
                CallTarget::Direct(relative(5, i32::from_le_bytes([a, b, c, d])))
            }
            // The conditional jumps.
            [TWO_BYTE_OPCODE, 0x80..=0x8f, a, b, c, d, ..] => {
                CallTarget::Direct(relative(6, i32::from_le_bytes([a, b, c, d])))
            }
            [INDIRECT, THROUGH_POINTER, a, b, c, d, ..] if is_64_bit => {
                CallTarget::Pointer(relative(6, i32::from_le_bytes([a, b, c, d])))
            }
            [INDIRECT, THROUGH_POINTER, a, b, c, d, ..] => {
                CallTarget::Pointer(StaticAddress(u32::from_le_bytes([a, b, c, d]).into()))
            }
            // A jump to a register, or through a table of virtual functions in `ax`.
            [INDIRECT, 0xe0..=0xe7 | 0x20 | 0x60 | 0xa0, ..] => CallTarget::Computed,
            _ => continue,
        });
    }
    jumps
}

/// The targets of all the unconditional jumps, `b` and `br`, in `code`, which is at `start`.
fn aarch64_jumps(code: &[u8], start: StaticAddress) -> Vec<CallTarget> {
    const INSTRUCTION_SIZE: u8 = 4;
    /// The low bits of `b`, which hold its distance in instructions.
    const DISTANCE_BITS: u32 = 26;
    /// The other bits of `b`.
    const B: u32 = 0b00_0101;
    /// `br`, with or without pointer authentication.
    const BR: u32 = 0xd61f_0000;
    const BR_MASK: u32 = 0xfeff_f000;
    let mut jumps = Vec::new();
    let (instructions, _) = code.as_chunks();
    for (&bytes, offset) in instructions
        .iter()
        .zip((0_u64..).step_by(INSTRUCTION_SIZE.into()))
    {
        let instruction = u32::from_le_bytes(bytes);
        if instruction >> DISTANCE_BITS == B {
            let distance = signed(instruction, DISTANCE_BITS) * i64::from(INSTRUCTION_SIZE);
            let target = (start.0 + offset).wrapping_add_signed(distance);
            jumps.push(CallTarget::Direct(StaticAddress(target)));
        } else if instruction & BR_MASK == BR {
            jumps.push(CallTarget::Computed);
        }
    }
    jumps
}
