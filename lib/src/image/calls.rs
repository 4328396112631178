//! Whether an address can be a return address: the evidence that ties a profile to its code.

use object::Architecture;

use super::Image;
use crate::address::{Endian, StaticAddress, Width, Word};

impl Image {
    /// Whether a call instruction ends at `address`; `None` if the code or its encoding is unknown.
    pub(crate) fn follows_call(&self, address: StaticAddress) -> Option<bool> {
        let word = Word {
            width: Width::Bits32,
            ..self.word?
        };
        let ends_in_call: fn(&[u8; 8], Word) -> bool = match self.architecture {
            Architecture::I386 | Architecture::X86_64 | Architecture::X86_64_X32 => x86,
            Architecture::Aarch64 => aarch64,
            Architecture::Arm if word.endian == Endian::Little => arm,
            Architecture::PowerPc | Architecture::PowerPc64 => powerpc,
            Architecture::S390x => s390,
            Architecture::Riscv32 | Architecture::Riscv64 => riscv,
            _ => return None,
        };
        let address = self.code_pointer(address.0);
        let last = StaticAddress(address.wrapping_sub(1));
        let Some(code) = self.code_at(last) else {
            return Some(false);
        };
        let length = (address - code.start.0).min(8) as usize;
        let mut before = [0; 8];
        before[8 - length..].copy_from_slice(
            self.bytes_at(StaticAddress(address - length as u64))?
                .get(..length)?,
        );
        Some(ends_in_call(&before, word))
    }

    /// Where the direct call that ends at `address` leads. Only x86 needs this, where instructions
    /// are short enough for two calls to share a rounded return address.
    pub(crate) fn call_target(&self, address: StaticAddress) -> Option<StaticAddress> {
        let is_x86 = matches!(self.architecture, Architecture::I386 | Architecture::X86_64);
        let &[0xe8, a, b, c, d, ..] = self.bytes_at(StaticAddress(address.0.checked_sub(5)?))?
        else {
            return None;
        };
        is_x86.then(|| {
            StaticAddress(
                address
                    .0
                    .wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into()),
            )
        })
    }
}

fn x86(before: &[u8; 8], _: Word) -> bool {
    // `FF /2`, whose length follows from its addressing mode.
    let is_indirect = |length: usize| {
        let &[0xff, mode, ref rest @ ..] = &before[8 - length..] else {
            return false;
        };
        let has_index = mode & 7 == 4 && mode < 0xc0;
        let base = if has_index {
            rest.first().map_or(0, |index| index & 7)
        } else {
            mode & 7
        };
        let displacement = match mode >> 6 {
            0 if base == 5 => 4,
            1 => 1,
            2 => 4,
            _ => 0,
        };
        mode >> 3 & 7 == 2 && rest.len() == usize::from(has_index) + displacement
    };
    before[3] == 0xe8 || (2..=7).any(is_indirect)
}

fn last_word(before: &[u8; 8], word: Word) -> u64 {
    word.read(&before[4..]).unwrap_or(0)
}

/// `bl`, or `blr` with or without pointer authentication. Instructions are always little-endian.
fn aarch64(before: &[u8; 8], word: Word) -> bool {
    let instruction = last_word(
        before,
        Word {
            endian: Endian::Little,
            ..word
        },
    );
    instruction >> 26 == 0x25 || instruction & 0xfeff_f000 == 0xd63f_0000
}

/// `bl` and `blx`, in Arm and in Thumb code.
fn arm(before: &[u8; 8], word: Word) -> bool {
    let instruction = last_word(before, word);
    let is_arm = instruction >> 24 & 0xf == 0xb
        || instruction >> 25 == 0x7d
        || instruction & 0x0fff_fff0 == 0x012f_ff30;
    is_arm || instruction & 0xc000_f800 == 0xc000_f000 || instruction >> 16 & 0xff87 == 0x4780
}

/// Any branch with the link bit.
fn powerpc(before: &[u8; 8], word: Word) -> bool {
    let instruction = last_word(before, word);
    matches!(instruction >> 26, 16 | 18 | 19) && instruction & 1 == 1
}

/// `brasl`, `bras`, `bas` and `basr`.
fn s390(before: &[u8; 8], _: Word) -> bool {
    before[2] == 0xc0 && before[3] & 0xf == 5
        || before[4] == 0xa7 && before[5] & 0xf == 5
        || before[4] == 0x4d
        || before[6] == 0x0d
}

/// `jal` and `jalr` with a link register, and their compressed forms.
fn riscv(before: &[u8; 8], word: Word) -> bool {
    let instruction = last_word(before, word);
    let compressed = instruction >> 16;
    matches!(instruction & 0x7f, 0x6f | 0x67) && instruction >> 7 & 0x1f != 0
        || compressed & 0xf07f == 0x9002
        || compressed & 0xe003 == 0x2001
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ends_in(check: fn(&[u8; 8], Word) -> bool, endian: Endian, code: &[u8]) -> bool {
        let mut before = [0x90; 8];
        before[8 - code.len()..].copy_from_slice(code);
        check(
            &before,
            Word {
                width: Width::Bits32,
                endian,
            },
        )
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
            assert!(ends_in(x86, Endian::Little, call), "{call:x?}");
            assert!(
                !ends_in(x86, Endian::Little, &[call, &[0x90]].concat()),
                "{call:x?} nop"
            );
        }
        assert!(
            !ends_in(x86, Endian::Little, &[0xff, 0x25, 1, 2, 3, 4]),
            "jmp"
        );
    }

    #[test]
    fn other_targets_tell_a_call_from_a_jump() {
        type Case = (
            fn(&[u8; 8], Word) -> bool,
            Endian,
            &'static [u8],
            &'static [u8],
        );
        let cases: [Case; 6] = [
            (
                aarch64,
                Endian::Little,
                &[0x8d, 0xff, 0xff, 0x97],
                &[0x8d, 0xff, 0xff, 0x17],
            ),
            (
                arm,
                Endian::Little,
                &[0xff, 0xf7, 0x56, 0xef],
                &[0xff, 0xf7, 0x56, 0xbf],
            ),
            (
                arm,
                Endian::Little,
                &[0xd5, 0xff, 0xff, 0xeb],
                &[0xd5, 0x00, 0xff, 0xea],
            ),
            (
                powerpc,
                Endian::Big,
                &[0x48, 0x01, 0xf8, 0x65],
                &[0x48, 0x01, 0xf8, 0x64],
            ),
            (
                s390,
                Endian::Big,
                &[0xc0, 0xe5, 0xff, 0xff, 0xff, 9],
                &[0xc0, 0xf4, 0xff, 0xff, 0xff, 9],
            ),
            (
                riscv,
                Endian::Little,
                &[0xef, 0xf0, 0x5f, 0xf8],
                &[0x6f, 0xf0, 0x5f, 0xf8],
            ),
        ];
        for (check, endian, call, jump) in cases {
            assert!(ends_in(check, endian, call), "{call:x?}");
            assert!(!ends_in(check, endian, jump), "{jump:x?}");
        }
    }
}
