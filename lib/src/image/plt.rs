//! The stubs of an ELF file's procedure linkage table, which no symbol covers.
//!
//! A stub jumps through a slot of the global offset table, and that slot's relocation names the
//! function. Reading the jump works for every linker, whatever order it puts the stubs in.

use std::ops::Range;

use object::{Architecture, File, Object, ObjectSection};

use super::Image;
use super::calls::{field, signed};
use crate::address::StaticAddress;

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
/// The size of a stub. GNU ld's in `.plt.got` on x86 have half of it, unless they start with `endbr`.
const STUB_SIZE: u64 = 16;

// The opcodes of x86 that a 32-bit operand follows.
/// `jmp *ADDRESS`, which on x86-64 is relative to the next instruction.
const JMP_INDIRECT: [u8; 2] = [0xff, 0x25];
/// `jmp *OFFSET(%ebx)`, where position-independent i386 code keeps the address of its table.
const JMP_INDIRECT_EBX: [u8; 2] = [0xff, 0xa3];
const JMP_SIZE: usize = 6;
/// The start of `endbr64` and of `endbr32`.
const ENDBR: [u8; 3] = [0xf3, 0x0f, 0x1e];

// The instructions of AArch64, each as the mask of its fixed bits and their value.
/// `adrp x16, PAGE`
const ADRP_X16: (u32, u32) = (0x9f00_001f, 0x9000_0010);
/// `ldr x17, [x16, #OFFSET]`
const LDR_X17_X16: (u32, u32) = (0xffc0_03ff, 0xf940_0211);

/// One stub, and the function that it leads to.
#[derive(Debug)]
pub(crate) struct PltStub {
    pub range: Range<StaticAddress>,
    /// The function's symbol, still mangled.
    pub target: String,
    /// The slot that the stub jumps through.
    pub(super) slot: StaticAddress,
}

/// Some code of a stub, and the address of the slot that it may jump through.
type Jump = (Range<u64>, u64);

/// The stubs of the procedure linkage table in order of address, each with the function that it
/// calls. `None` if the binary cannot be parsed, or has stubs for a processor other than x86 and
/// AArch64.
pub(super) fn read_plt(image: &Image) -> Option<Vec<PltStub>> {
    let file = File::parse(image.bytes()).ok()?;
    let table = [".got.plt", ".got"]
        .into_iter()
        .find_map(|name| file.section_by_name(name));
    let table = table.map_or(0, |section| section.address());
    let mut stubs = Vec::new();
    for name in SECTIONS {
        let Some(section) = file.section_by_name(name) else {
            continue;
        };
        let (start, code) = (section.address(), section.data().unwrap_or_default());
        let is_short = name == ".plt.got" && !code.starts_with(&ENDBR);
        let size = if is_short { STUB_SIZE / 2 } else { STUB_SIZE };
        let jumps = match file.architecture() {
            Architecture::X86_64 => x86_jumps(code, start, size, None),
            Architecture::I386 => x86_jumps(code, start, size, Some(table)),
            Architecture::Aarch64 => aarch64_jumps(code, start),
            _ => return None,
        };
        stubs.extend(jumps.into_iter().filter_map(|(code, slot)| {
            let range = StaticAddress(code.start)..StaticAddress(code.end);
            let slot = StaticAddress(slot);
            let target = image.slot_at(slot)?.symbol.clone();
            Some(PltStub {
                range,
                target,
                slot,
            })
        }));
    }
    stubs.sort_by_key(|stub| stub.range.start);
    Some(stubs)
}

/// The addresses of the procedure linkage table. Some of its code is in no stub that has a name:
/// that which calls the loader, and the stubs of a library's own indirect functions.
pub(super) fn plt_ranges(image: &Image) -> Vec<Range<u64>> {
    let Ok(file) = File::parse(image.bytes()) else {
        return Vec::new();
    };
    let sections = SECTIONS.iter().filter_map(|it| file.section_by_name(it));
    sections
        .map(|it| it.address()..it.address().saturating_add(it.size()))
        .collect()
}

/// Whatever reads as an indirect jump in stubs of `size` bytes, each as its stub's range and the
/// address of its slot. `i386_table` is the address of the global offset table, or `None` on x86-64.
fn x86_jumps(code: &[u8], start: u64, size: u64, i386_table: Option<u64>) -> Vec<Jump> {
    let jumps = code
        .windows(JMP_SIZE)
        .zip(0_u64..)
        .filter_map(|(bytes, offset)| {
            let (&opcode, operand) = bytes.split_first_chunk()?;
            let operand = i32::from_le_bytes(operand.try_into().ok()?);
            let next = start.wrapping_add(offset + JMP_SIZE as u64);
            let slot = match (opcode, i386_table) {
                (JMP_INDIRECT, None) => next.wrapping_add_signed(operand.into()),
                (JMP_INDIRECT, Some(_)) => operand.cast_unsigned().into(),
                (JMP_INDIRECT_EBX, Some(table)) => table.wrapping_add_signed(operand.into()),
                _ => return None,
            };
            let stub = start.checked_add(offset / size * size)?;
            Some((stub..stub.checked_add(size)?, slot))
        });
    jumps.collect()
}

/// Finds each `adrp` and `ldr` that load a slot, and gives the range of the stub that they start and
/// the address of the slot.
fn aarch64_jumps(code: &[u8], start: u64) -> Vec<Jump> {
    const PAGE_BITS: u32 = 12;
    let is = |instruction: u32, (mask, value): (u32, u32)| instruction & mask == value;
    let pairs = code.windows(8).zip(0_u64..).step_by(4);
    let jumps = pairs.filter_map(|(bytes, offset)| {
        let adrp = u32::from_le_bytes(*bytes.first_chunk()?);
        let ldr = u32::from_le_bytes(*bytes.last_chunk()?);
        if !is(adrp, ADRP_X16) || !is(ldr, LDR_X17_X16) {
            return None;
        }
        // The signed count of pages is in bits 5 to 23, followed by bits 29 and 30.
        let pages = signed((field(adrp, 5, 19) << 2) | field(adrp, 29, 2), 21);
        // The offset in the page is in bits 10 to 21, in units of 8 bytes.
        let in_page = u64::from(field(ldr, 10, 12)) * 8;
        let stub = start.checked_add(offset)?;
        let page = (stub >> PAGE_BITS).wrapping_add_signed(pages) << PAGE_BITS;
        Some((
            stub..stub.checked_add(STUB_SIZE)?,
            page.wrapping_add(in_page),
        ))
    });
    jumps.collect()
}
