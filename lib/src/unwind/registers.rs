//! The registers of one frame, as far as they are known.

use crate::format::elf_core::Machine;

/// AArch64 has the most: x0 to x30, and the stack pointer.
const MOST_REGISTERS: usize = 32;

/// For each of DWARF's register numbers in turn, the position of that register in Linux's
/// `user_regs_struct`. The program counter follows them.
const X86_64_USER_REGS: [usize; 17] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];
const I386_USER_REGS: [usize; 9] = [6, 1, 2, 0, 15, 5, 3, 4, 12];

/// The general registers of a frame, by DWARF's numbers for them.
#[derive(Clone, Debug)]
pub(crate) struct Registers {
    pub machine: Machine,
    pub program_counter: u64,
    values: [u64; MOST_REGISTERS],
    /// A bit for each register whose value is known.
    known: u32,
}

impl Registers {
    /// The number of AArch64's link register, in which a call leaves its return address.
    pub(super) const LINK_REGISTER: u16 = 30;

    /// The registers of a thread of which nothing else is known.
    pub(crate) fn at(machine: Machine, program_counter: u64, stack_pointer: u64) -> Self {
        let mut registers = Self {
            machine,
            program_counter,
            values: [0; MOST_REGISTERS],
            known: 0,
        };
        registers.set_stack_pointer(stack_pointer);
        registers
    }

    /// Takes `values` in the order of DWARF's numbers, with the program counter after the last.
    pub(crate) fn in_dwarf_order(machine: Machine, values: &[u64]) -> Option<Self> {
        let (&program_counter, general) = values.split_last()?;
        let mut registers = Self::at(machine, program_counter, 0);
        for (number, &value) in (0..).zip(general) {
            registers.set(number, Some(value));
        }
        Some(registers)
    }

    /// Reads Linux's `user_regs_struct`, which ptrace gives and a core holds. `None` if it is cut short.
    pub(crate) fn of_user_regs(machine: Machine, bytes: &[u8]) -> Option<Self> {
        match machine {
            Machine::X86_64 => Self::from_words(machine, bytes, X86_64_USER_REGS),
            Machine::I386 => Self::from_words(machine, bytes, I386_USER_REGS),
            Machine::AArch64 => Self::from_words(machine, bytes, 0..=MOST_REGISTERS),
        }
    }

    /// Reads the words of `bytes` that are at `positions`, which are [in DWARF's order](Self::in_dwarf_order).
    pub(super) fn from_words(
        machine: Machine,
        bytes: &[u8],
        positions: impl IntoIterator<Item = usize>,
    ) -> Option<Self> {
        let word = machine.word();
        let read = |position: usize| word.read(bytes.get(position * word.width.bytes()..)?);
        let values: Option<Vec<u64>> = positions.into_iter().map(read).collect();
        Self::in_dwarf_order(machine, &values?)
    }

    /// The register with this number, if it is known.
    pub(crate) fn get(&self, number: u16) -> Option<u64> {
        // The entries of a procedure linkage table ask for the program counter.
        if Some(number) == self.program_counter_number() {
            return Some(self.program_counter);
        }
        let value = *self.values.get(usize::from(number))?;
        (self.known & 1 << number != 0).then_some(value)
    }

    /// Whether a function gets the register with this number back from those that it calls.
    pub(crate) fn outlives_calls(&self, number: u16) -> bool {
        match self.machine {
            Machine::X86_64 => matches!(number, 3 | 6 | 7 | 12..=15),
            Machine::I386 => matches!(number, 3..=7),
            Machine::AArch64 => matches!(number, 19..=29 | 31),
        }
    }

    /// Sets or forgets a register. One that is no general register is ignored.
    pub(super) fn set(&mut self, number: u16, value: Option<u64>) {
        if let Some(slot) = self.values.get_mut(usize::from(number)) {
            *slot = self.machine.word().width.wrap(value.unwrap_or(0));
            self.known = self.known & !(1 << number) | u32::from(value.is_some()) << number;
        }
    }

    pub(crate) fn stack_pointer(&self) -> u64 {
        self.values[usize::from(self.stack_pointer_number())]
    }

    /// Makes `bytes` a `user_regs_struct` that has only the registers which a call leaves as they were.
    #[cfg(all(feature = "record", any(target_os = "linux", windows)))]
    pub(crate) fn write_preserved(&self, bytes: &mut [u8]) {
        let numbers: &[u16] = match self.machine {
            Machine::X86_64 if cfg!(windows) => &[3, 4, 5, 6, 7, 12, 13, 14, 15, 16],
            Machine::X86_64 => &[3, 6, 7, 12, 13, 14, 15, 16],
            Machine::I386 => &[3, 4, 5, 6, 7, 8],
            Machine::AArch64 => &[19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 31],
        };
        bytes.fill(0);
        let size = self.machine.word().width.bytes();
        for &number in numbers {
            let position = match self.machine {
                Machine::X86_64 => X86_64_USER_REGS[usize::from(number)],
                Machine::I386 => I386_USER_REGS[usize::from(number)],
                Machine::AArch64 => number.into(),
            };
            let value = self.get(number).unwrap_or(0).to_le_bytes();
            bytes[position * size..][..size].copy_from_slice(&value[..size]);
        }
    }

    pub(super) fn set_stack_pointer(&mut self, value: u64) {
        self.set(self.stack_pointer_number(), Some(value));
    }

    /// Makes `address`, which a call saved, the program counter.
    pub(super) fn return_to(&mut self, address: u64) {
        self.program_counter = without_signature(self.machine, address);
    }

    pub(super) fn frame_pointer_number(&self) -> u16 {
        match self.machine {
            Machine::X86_64 => 6,
            Machine::I386 => 5,
            Machine::AArch64 => 29,
        }
    }

    fn stack_pointer_number(&self) -> u16 {
        match self.machine {
            Machine::X86_64 => 7,
            Machine::I386 => 4,
            Machine::AArch64 => 31,
        }
    }

    fn program_counter_number(&self) -> Option<u16> {
        match self.machine {
            Machine::X86_64 => Some(16),
            Machine::I386 => Some(8),
            Machine::AArch64 => None,
        }
    }
}

/// A return `address` without the signature that AArch64 may have put in the bits that no address has.
pub(crate) fn without_signature(machine: Machine, address: u64) -> u64 {
    const AARCH64_ADDRESS_BITS: u32 = 48;
    match machine {
        Machine::AArch64 => address & ((1 << AARCH64_ADDRESS_BITS) - 1),
        Machine::X86_64 | Machine::I386 => address,
    }
}
