//! Stacks of code that has no tables. Those with tables are tested on real programs, with the command.

use super::*;

const CODE: u64 = 0x1000;
const TRAMPOLINE: u64 = 0x1800;
const STACK: u64 = 0x2000;

/// A page of generated code, and a page of stack after it.
struct Memory(Vec<u8>);

impl Memory {
    /// Each of `words` is an address and the 64-bit value there.
    fn with(words: &[(u64, u64)]) -> Self {
        let mut memory = Self(vec![0; 0x3000]);
        for &(address, value) in words {
            memory.write(address, &value.to_le_bytes());
        }
        memory
    }

    fn write(&mut self, address: u64, bytes: &[u8]) {
        self.0[address as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Target for Memory {
    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Option<()> {
        bytes.copy_from_slice(
            self.0
                .get(usize::try_from(address).ok()?..)?
                .get(..bytes.len())?,
        );
        Some(())
    }

    fn max_depth(&self) -> usize {
        4
    }

    fn code_at(&mut self, address: RuntimeAddress) -> Option<Code> {
        (CODE..STACK).contains(&address.0).then_some(Code::Unknown)
    }
}

/// Unwinds from the start of the code and of the stack, and returns the addresses and whether they are all.
fn unwound(machine: Machine, frame_pointer: u64, mut memory: Memory) -> (Vec<u64>, bool) {
    let mut registers = Registers::at(machine, CODE, STACK);
    registers.set(registers.frame_pointer_number(), Some(frame_pointer));
    let stack = unwind(registers, &mut memory);
    (
        stack.frames.iter().map(|it| it.address.0).collect(),
        stack.is_complete(),
    )
}

#[test]
fn a_chain_of_frame_pointers_that_ends_in_zero_is_complete() {
    for machine in [Machine::X86_64, Machine::AArch64] {
        let memory = Memory::with(&[(0x2010, 0x2040), (0x2018, 0x1100), (0x2048, 0x1200)]);
        assert_eq!(
            unwound(machine, 0x2010, memory),
            (vec![CODE, 0x1100, 0x1200], true)
        );
    }
}

#[test]
fn a_zero_in_the_frame_pointer_of_the_innermost_frame_is_no_root() {
    assert_eq!(
        unwound(Machine::X86_64, 0, Memory::with(&[])),
        (vec![CODE], false)
    );
}

#[test]
fn a_chain_that_leads_to_data_or_back_down_the_stack_is_incomplete() {
    let to_data = Memory::with(&[(0x2010, 0x2040), (0x2018, 0x1100), (0x2048, 0x2500)]);
    assert_eq!(
        unwound(Machine::X86_64, 0x2010, to_data),
        (vec![CODE, 0x1100], false)
    );
    let ring = Memory::with(&[(0x2010, 0x2010), (0x2018, 0x1100)]);
    assert_eq!(
        unwound(Machine::X86_64, 0x2010, ring),
        (vec![CODE, 0x1100], false)
    );
}

#[test]
fn a_signed_return_address_of_aarch64_loses_its_signature() {
    let memory = Memory::with(&[(0x2018, 0x003a_0000_0000_1100)]);
    assert_eq!(
        unwound(Machine::AArch64, 0x2010, memory),
        (vec![CODE, 0x1100], true)
    );
}

/// Linux's `rt_sigframe` has a `siginfo` of 128 bytes, and then a `ucontext` whose `sigcontext` is at 176.
#[test]
fn a_signal_frame_of_aarch64_leads_to_the_interrupted_instruction() {
    let register = |number: u64| 0x2020 + 128 + 176 + 8 + 8 * number;
    let mut memory = Memory::with(&[
        (0x2018, TRAMPOLINE),
        (register(29), 0x2800),
        (register(31), 0x2700),
        (register(32), 0x1300),
        (0x2808, 0x1400),
    ]);
    memory.write(TRAMPOLINE, b"\x68\x11\x80\xd2\x01\0\0\xd4");
    assert_eq!(
        unwound(Machine::AArch64, 0x2010, memory),
        (vec![CODE, TRAMPOLINE, 0x1300, 0x1400], true)
    );
}

#[test]
fn only_a_stack_with_more_frames_than_the_limit_ends_for_that_reason() {
    let chain = [
        (0x2010, 0x2020),
        (0x2018, 0x1100),
        (0x2020, 0x2030),
        (0x2028, 0x1200),
        (0x2038, 0x1300),
    ];
    for (more, end) in [
        ([(0x2030, 0), (0x2048, 0)], End::Root),
        ([(0x2030, 0x2040), (0x2048, 0x2500)], End::Lost),
        ([(0x2030, 0x2040), (0x2048, 0x1400)], End::DepthLimit),
    ] {
        let mut registers = Registers::at(Machine::X86_64, CODE, STACK);
        registers.set(registers.frame_pointer_number(), Some(0x2010));
        let stack = unwind(registers, &mut Memory::with(&[&chain[..], &more].concat()));
        assert_eq!((stack.frames.len(), stack.end), (4, end));
    }
}
