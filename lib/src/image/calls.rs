//! Decodes the call instruction that ends at an address. A return address must have one before it,
//! which is the evidence that ties a profile to its code.
//!
//! The encodings are those of each architecture's reference manual.

use object::Architecture;

use super::Image;
use crate::address::{Endian, StaticAddress};

/// Where a call instruction leads, as far as the instruction itself shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum CallTarget {
    /// The call goes to this address.
    Direct(StaticAddress),
    /// The call goes through the pointer at this address, such as an entry of an import table.
    Pointer(StaticAddress),
    /// The destination is in a register, or is computed from one.
    Computed,
}

/// The last eight bytes of code before a possible return address.
struct CodeBefore {
    bytes: [u8; 8],
    return_address: StaticAddress,
    endian: Endian,
}

/// Returns the target of the call that the bytes end in, or `None` if they end in no call.
type Decoder = fn(&CodeBefore) -> Option<CallTarget>;

/// Whether a call instruction ends at `address`, which is false outside the code. `None` if the
/// processor's calls cannot be decoded, or the file lacks the bytes.
pub(super) fn follows_call(image: &Image, address: StaticAddress) -> Option<bool> {
    let decode = call_decoder(image)?;
    let last_byte = StaticAddress(image.code_pointer(address.0).wrapping_sub(1));
    if image.code_at(last_byte).is_none() {
        return Some(false);
    }
    Some(decode(&code_before(image, address)?).is_some())
}

/// The target of the call that ends at `address`. `None` if none does, or the code cannot be decoded.
pub(super) fn call_before(image: &Image, address: StaticAddress) -> Option<CallTarget> {
    call_decoder(image)?(&code_before(image, address)?)
}

/// The end of the call that `address` is in, taken to be the next address at which the processor's
/// instructions can start.
pub(super) fn end_of_call_at(image: &Image, address: u64) -> u64 {
    let alignment = match image.architecture {
        Architecture::Aarch64 | Architecture::PowerPc | Architecture::PowerPc64 => 4,
        Architecture::Arm | Architecture::Riscv32 | Architecture::Riscv64 => 2,
        _ => 1,
    };
    (address | (alignment - 1)).wrapping_add(1)
}

/// The function that decodes calls for the image's processor, or `None` if there is none.
fn call_decoder(image: &Image) -> Option<Decoder> {
    Some(match image.architecture {
        Architecture::I386 => i386,
        Architecture::X86_64 | Architecture::X86_64_X32 => x86_64,
        Architecture::Aarch64 => aarch64,
        Architecture::Arm if image.word?.endian == Endian::Little => arm,
        Architecture::PowerPc | Architecture::PowerPc64 => powerpc,
        Architecture::S390x => s390,
        Architecture::Riscv32 => riscv32,
        Architecture::Riscv64 => riscv64,
        _ => return None,
    })
}

/// Reads the eight bytes before `address`, or `None` if it does not follow code that the file has.
/// Those before the start of its section read as zero.
fn code_before(image: &Image, address: StaticAddress) -> Option<CodeBefore> {
    let address = image.code_pointer(address.0);
    let section = image.code_at(StaticAddress(address.wrapping_sub(1)))?;
    let length = (address - section.start.0).min(8);
    let code = image.bytes_at(StaticAddress(address - length))?;
    let mut bytes = [0; 8];
    bytes[8 - length as usize..].copy_from_slice(code.get(..length as usize)?);
    Some(CodeBefore {
        bytes,
        return_address: StaticAddress(address),
        endian: image.word?.endian,
    })
}

impl CodeBefore {
    /// The last `length` bytes.
    fn last(&self, length: usize) -> &[u8] {
        &self.bytes[8 - length..]
    }

    /// The last four bytes, as a number.
    fn last_word(&self, endian: Endian) -> u32 {
        let [.., a, b, c, d] = self.bytes;
        match endian {
            Endian::Little => u32::from_le_bytes([a, b, c, d]),
            Endian::Big => u32::from_be_bytes([a, b, c, d]),
        }
    }

    /// The address that is `distance` bytes after the return address.
    fn relative(&self, distance: i64) -> StaticAddress {
        StaticAddress(self.return_address.0.wrapping_add_signed(distance))
    }
}

/// Extracts `width` bits of `instruction`, the lowest of which is bit `lowest`.
pub(super) fn field(instruction: u32, lowest: u32, width: u32) -> u32 {
    (instruction >> lowest) & ((1 << width) - 1)
}

/// Reads the low `width` bits of `value` as a signed number.
pub(super) fn signed(value: u32, width: u32) -> i64 {
    i64::from((value << (32 - width)).cast_signed() >> (32 - width))
}

/// The target of the i386 call that `code` ends in, if it may end in one.
fn i386(code: &CodeBefore) -> Option<CallTarget> {
    let pointer = code.last_word(Endian::Little);
    x86(code, StaticAddress(pointer.into()))
}

/// The target of the x86-64 call that `code` ends in, if it may end in one.
fn x86_64(code: &CodeBefore) -> Option<CallTarget> {
    let pointer = code.relative(signed(code.last_word(Endian::Little), 32));
    x86(code, pointer)
}

/// The target of the x86 call that `code` ends in, if it may end in one. `pointer` is what the last
/// four bytes mean as a memory operand: an absolute address in 32-bit code, and one relative to the
/// next instruction in 64-bit code.
fn x86(code: &CodeBefore, pointer: StaticAddress) -> Option<CallTarget> {
    const CALL_RELATIVE: u8 = 0xe8;
    const CALL_THROUGH_POINTER: [u8; 2] = [0xff, 0x15];
    if code.last(5)[0] == CALL_RELATIVE {
        let distance = signed(code.last_word(Endian::Little), 32);
        return Some(CallTarget::Direct(code.relative(distance)));
    }
    if code.last(6).starts_with(&CALL_THROUGH_POINTER) {
        return Some(CallTarget::Pointer(pointer));
    }
    let is_call = (2..=7).any(|length| is_x86_indirect_call(code.last(length)));
    is_call.then_some(CallTarget::Computed)
}

/// Whether `instruction` is exactly one `FF /2`, whose length follows from its ModR/M byte.
fn is_x86_indirect_call(instruction: &[u8]) -> bool {
    const CALL_EXTENSION: u8 = 2;
    const MODE_REGISTER: u8 = 3;
    const HAS_SIB_BYTE: u8 = 4;
    const NO_BASE: u8 = 5;
    let &[0xff, mod_rm, ref operand @ ..] = instruction else {
        return false;
    };
    let (mode, extension, register) = (mod_rm >> 6, (mod_rm >> 3) & 7, mod_rm & 7);
    let has_sib = register == HAS_SIB_BYTE && mode != MODE_REGISTER;
    let base = match operand.first() {
        Some(sib) if has_sib => sib & 7,
        _ => register,
    };
    let displacement = match mode {
        0 if base == NO_BASE => 4,
        1 => 1,
        2 => 4,
        _ => 0,
    };
    extension == CALL_EXTENSION && operand.len() == usize::from(has_sib) + displacement
}

/// The target of the AArch64 `bl` or `blr` that `code` ends in, if it ends in one. Instructions are
/// little-endian whatever the data is.
fn aarch64(code: &CodeBefore) -> Option<CallTarget> {
    const BL: u32 = 0b10_0101;
    /// `blr`, with or without pointer authentication.
    const BLR: u32 = 0xd63f_0000;
    const BLR_MASK: u32 = 0xfeff_f000;
    let instruction = code.last_word(Endian::Little);
    if field(instruction, 26, 6) == BL {
        let distance = 4 * signed(instruction, 26);
        return Some(CallTarget::Direct(code.relative(distance - 4)));
    }
    (instruction & BLR_MASK == BLR).then_some(CallTarget::Computed)
}

/// The target of the Thumb call or else the 32-bit ARM call that `code` ends in. Nothing here says
/// which instruction set the code is in, so both are tried.
fn arm(code: &CodeBefore) -> Option<CallTarget> {
    thumb(code).or_else(|| arm_a32(code))
}

/// The target of the Thumb `bl` or `blx` that `code` ends in, if it ends in one.
fn thumb(code: &CodeBefore) -> Option<CallTarget> {
    const BL_FIRST_HALF: u32 = 0b11110;
    const BL_SECOND_HALF: u32 = 0b11;
    const BLX_REGISTER: u32 = 0x4780;
    const BLX_REGISTER_MASK: u32 = 0xff87;
    let halves = code.last_word(Endian::Little);
    let (first, second) = (field(halves, 0, 16), field(halves, 16, 16));
    if field(first, 11, 5) != BL_FIRST_HALF || field(second, 14, 2) != BL_SECOND_HALF {
        return (second & BLX_REGISTER_MASK == BLX_REGISTER).then_some(CallTarget::Computed);
    }
    let sign = field(first, 10, 1);
    let (i1, i2) = (field(second, 13, 1), field(second, 11, 1));
    let top = (sign << 2) | ((i1 ^ sign ^ 1) << 1) | (i2 ^ sign ^ 1);
    let halfwords = (top << 21) | (field(first, 0, 10) << 11) | field(second, 0, 11);
    let mut target = code.relative(2 * signed(halfwords, 24));
    let switches_to_a32 = field(second, 12, 1) == 0;
    if switches_to_a32 {
        target.0 &= !3;
    }
    Some(CallTarget::Direct(target))
}

/// The target of the 32-bit ARM `bl` or `blx` that `code` ends in, if it ends in one.
fn arm_a32(code: &CodeBefore) -> Option<CallTarget> {
    const BL: u32 = 0b1011;
    const BLX_IMMEDIATE: u32 = 0b111_1101;
    const BLX_REGISTER: u32 = 0x012f_ff30;
    const BLX_REGISTER_MASK: u32 = 0x0fff_fff0;
    let instruction = code.last_word(Endian::Little);
    // The program counter reads as four bytes past the return address.
    let distance = 4 * signed(instruction, 24) + 4;
    if field(instruction, 25, 7) == BLX_IMMEDIATE {
        let halfword = 2 * i64::from(field(instruction, 24, 1));
        return Some(CallTarget::Direct(code.relative(distance + halfword)));
    }
    if field(instruction, 24, 4) == BL {
        return Some(CallTarget::Direct(code.relative(distance)));
    }
    (instruction & BLX_REGISTER_MASK == BLX_REGISTER).then_some(CallTarget::Computed)
}

/// The target of the PowerPC call that `code` ends in, if it ends in one. Any branch with the link
/// bit is a call.
fn powerpc(code: &CodeBefore) -> Option<CallTarget> {
    const BRANCH_CONDITIONAL: u32 = 16;
    const BRANCH: u32 = 18;
    const BRANCH_TO_REGISTER: u32 = 19;
    const LINK: u32 = 1;
    const ABSOLUTE: u32 = 2;
    let instruction = code.last_word(code.endian);
    if instruction & LINK == 0 {
        return None;
    }
    match field(instruction, 26, 6) {
        BRANCH if instruction & ABSOLUTE == 0 => {
            let distance = signed(instruction & !LINK, 26);
            Some(CallTarget::Direct(code.relative(distance - 4)))
        }
        BRANCH | BRANCH_CONDITIONAL | BRANCH_TO_REGISTER => Some(CallTarget::Computed),
        _ => None,
    }
}

/// The target of the s390 `brasl`, `bras`, `bas` or `basr` that `code` ends in, if it ends in one.
fn s390(code: &CodeBefore) -> Option<CallTarget> {
    /// The first byte of each opcode. `brasl` and `bras` end theirs in the next byte's low half.
    const BRASL: u8 = 0xc0;
    const BRAS: u8 = 0xa7;
    const BAS: u8 = 0x4d;
    const BASR: u8 = 0x0d;
    const AND_SAVE: u8 = 5;
    let operand = code.last_word(Endian::Big);
    match code.bytes {
        [_, _, BRASL, second, ..] if second & 0xf == AND_SAVE => {
            let distance = 2 * signed(operand, 32);
            Some(CallTarget::Direct(code.relative(distance - 6)))
        }
        [.., BRAS, second, _, _] if second & 0xf == AND_SAVE => {
            let distance = 2 * signed(operand, 16);
            Some(CallTarget::Direct(code.relative(distance - 4)))
        }
        [.., BAS, _, _, _] | [.., BASR, _] => Some(CallTarget::Computed),
        _ => None,
    }
}

/// The target of the RV32 call that `code` ends in, if it ends in one. RV32 has the calls of RV64,
/// and `c.jal`. On RV64 that encoding is `c.addiw`.
fn riscv32(code: &CodeBefore) -> Option<CallTarget> {
    const C_JAL: u32 = 0x2001;
    const C_JAL_MASK: u32 = 0xe003;
    let compressed = field(code.last_word(Endian::Little), 16, 16);
    riscv64(code).or((compressed & C_JAL_MASK == C_JAL).then_some(CallTarget::Computed))
}

/// The target of the RV64 call that `code` ends in, if it ends in one. A jump is a call if it
/// writes a link register.
fn riscv64(code: &CodeBefore) -> Option<CallTarget> {
    const JAL: u32 = 0x6f;
    const JALR: u32 = 0x67;
    const AUIPC: u32 = 0x17;
    const C_JALR: u32 = 0x9002;
    const C_JALR_MASK: u32 = 0xf07f;
    /// This is `c.jalr` with the register zero.
    const C_EBREAK: u32 = 0x9002;
    let instruction = code.last_word(Endian::Little);
    let [a, b, c, d, ..] = code.bytes;
    let previous = u32::from_le_bytes([a, b, c, d]);
    let links = field(instruction, 7, 5) != 0;
    match field(instruction, 0, 7) {
        JAL if links => {
            let bytes = (field(instruction, 31, 1) << 20)
                | (field(instruction, 12, 8) << 12)
                | (field(instruction, 20, 1) << 11)
                | (field(instruction, 21, 10) << 1);
            Some(CallTarget::Direct(code.relative(signed(bytes, 21) - 4)))
        }
        JALR if links && field(previous, 0, 7) == AUIPC => {
            let distance = signed(previous & !0xfff, 32) + signed(instruction >> 20, 12);
            Some(CallTarget::Direct(code.relative(distance - 8)))
        }
        JALR if links => Some(CallTarget::Computed),
        _ => {
            let compressed = field(instruction, 16, 16);
            let is_call = compressed & C_JALR_MASK == C_JALR && compressed != C_EBREAK;
            is_call.then_some(CallTarget::Computed)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: u64 = 0x10_0000;

    /// Decodes `code`, which starts at `START` after some one-byte x86 `nop`s.
    fn decoded(decode: Decoder, code: &[u8]) -> Option<CallTarget> {
        let mut bytes = [0x90; 8];
        bytes[8 - code.len()..].copy_from_slice(code);
        decode(&CodeBefore {
            bytes,
            return_address: StaticAddress(START + code.len() as u64),
            endian: Endian::Big,
        })
    }

    #[test]
    fn x86_calls_are_known_in_every_addressing_mode() {
        let calls: [&[u8]; 7] = [
            &[0xe8, 1, 2, 3, 4],
            &[0xff, 0xd0],
            &[0xff, 0x50, 8],
            &[0xff, 0x54, 0x24, 8],
            &[0xff, 0x15, 1, 2, 3, 4],
            &[0xff, 0x93, 1, 2, 3, 4],
            &[0xff, 0x14, 0xc5, 1, 2, 3, 4],
        ];
        for call in calls {
            assert!(decoded(i386, call).is_some(), "{call:x?}");
            assert_eq!(decoded(i386, &[call, &[0x90]].concat()), None, "{call:x?}");
        }
        let jump = [0xff, 0x25, 1, 2, 3, 4];
        assert_eq!(decoded(i386, &jump), None);
    }

    #[test]
    fn a_pointer_operand_is_absolute_on_i386_and_relative_on_x86_64() {
        let call = [0xff, 0x15, 0x10, 0, 0, 0];
        let pointer = |address| Some(CallTarget::Pointer(StaticAddress(address)));
        assert_eq!(decoded(i386, &call), pointer(0x10));
        assert_eq!(decoded(x86_64, &call), pointer(START + 0x16));
    }

    #[test]
    fn the_encoding_of_c_jal_is_a_call_on_rv32_and_an_addition_on_rv64() {
        // These are `c.addiw a0, 1` or `c.jal 1568`, `c.jalr a5`, and `c.ebreak`.
        let (addiw_or_jal, jalr, ebreak) = ([0x05, 0x25], [0x82, 0x97], [0x02, 0x90]);
        assert_eq!(decoded(riscv64, &addiw_or_jal), None);
        assert_eq!(decoded(riscv32, &addiw_or_jal), Some(CallTarget::Computed));
        for decode in [riscv32, riscv64] {
            assert_eq!(decoded(decode, &jalr), Some(CallTarget::Computed));
            assert_eq!(decoded(decode, &ebreak), None);
        }
    }

    /// The bytes are what LLVM's assembler makes of a call and a jump to 0x1234 bytes back.
    #[test]
    fn each_target_tells_a_call_from_a_jump_and_finds_where_it_leads() {
        #[rustfmt::skip]
        let cases: [(Decoder, &[u8], &[u8]); 8] = [
            (x86_64, &[0xe8, 0xc7, 0xed, 0xff, 0xff], &[0xe9, 0xc7, 0xed, 0xff, 0xff]),
            (aarch64, &[0x73, 0xfb, 0xff, 0x97], &[0x73, 0xfb, 0xff, 0x17]),
            (arm, &[0xfe, 0xf7, 0xe4, 0xfe], &[0xfe, 0xf7, 0xe4, 0xbe]),
            (arm, &[0x71, 0xfb, 0xff, 0xeb], &[0x71, 0xfb, 0xff, 0xea]),
            (powerpc, &[0x4b, 0xff, 0xed, 0xcd], &[0x4b, 0xff, 0xed, 0xcc]),
            (s390, &[0xc0, 0xe5, 0xff, 0xff, 0xf6, 0xe6], &[0xc0, 0xf4, 0xff, 0xff, 0xf6, 0xe6]),
            (riscv64, &[0xef, 0xe0, 0xdf, 0xdc], &[0x6f, 0xe0, 0xdf, 0xdc]),
            (riscv64, &[0x97, 0xf0, 0xff, 0xff, 0xe7, 0x80, 0xc0, 0xdc], &[0x17, 0xf3, 0xff, 0xff, 0x67, 0x00, 0xc3, 0xdc]),
        ];
        for (decode, call, jump) in cases {
            let target = CallTarget::Direct(StaticAddress(START - 0x1234));
            assert_eq!(decoded(decode, call), Some(target), "{call:x?}");
            assert_eq!(decoded(decode, jump), None, "{jump:x?}");
        }
    }
}
