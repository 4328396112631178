//! Tells whether an instruction follows a pointer, and so can be the one at which a program crashed.

use object::Architecture;

use super::Image;
use crate::address::StaticAddress;

/// The pointer through which an instruction reads or writes. It is never the stack's own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pointer {
    /// The register in which a call returns its result.
    Result,
    Other,
}

impl Image {
    /// The pointer that the instruction at `address` follows, if it is a common load, store or
    /// comparison of x86 or AArch64.
    pub(crate) fn pointer_followed_at(&self, address: StaticAddress) -> Option<Pointer> {
        let code = self.bytes_at(address)?;
        match self.architecture {
            Architecture::I386 => x86(code, false),
            Architecture::X86_64 => x86(code, true),
            Architecture::Aarch64 => aarch64(u32::from_le_bytes(*code.first_chunk()?)),
            _ => None,
        }
    }
}

fn x86(mut code: &[u8], has_rex: bool) -> Option<Pointer> {
    if let [0x66 | 0xf0 | 0xf2 | 0xf3, rest @ ..] = code {
        code = rest;
    }
    let mut high_base = 0;
    if let (true, [rex @ 0x40..=0x4f, rest @ ..]) = (has_rex, code) {
        (high_base, code) = ((rex & 1) << 3, rest);
    }
    let operands = match code {
        [
            0x0f,
            0x10 | 0x11 | 0x28 | 0x29 | 0x6f | 0x7e | 0x7f | 0xaf,
            rest @ ..,
        ]
        | [0x0f, 0xb6 | 0xb7 | 0xbe | 0xbf | 0xd6, rest @ ..]
        | [
            0x63 | 0x69 | 0x6b | 0x80..=0x8b | 0xc6 | 0xc7 | 0xf6 | 0xf7 | 0xfe | 0xff,
            rest @ ..,
        ] => rest,
        [arithmetic @ ..0x40, rest @ ..] if arithmetic & 7 < 4 => rest,
        _ => return None,
    };
    let (mode, mut base) = (operands.first()? >> 6, operands.first()? & 7);
    if base == 4 {
        base = operands.get(1)? & 7;
    }
    match (mode, base, base | high_base) {
        // These are a register, a global variable, and the stack.
        (3, ..) | (0, 5, _) | (.., 4 | 5) => None,
        (.., 0) => Some(Pointer::Result),
        _ => Some(Pointer::Other),
    }
}

fn aarch64(instruction: u32) -> Option<Pointer> {
    let is_load_or_store = instruction & 0x2a00_0000 == 0x2800_0000;
    match instruction >> 5 & 31 {
        _ if !is_load_or_store => None,
        0 => Some(Pointer::Result),
        29 | 31 => None,
        _ => Some(Pointer::Other),
    }
}
