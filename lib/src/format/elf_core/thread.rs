//! A thread's registers, and where each processor keeps the ones that a scan needs.

use std::io::Cursor;

use binrw::BinRead;
use object::elf::{self, NT_386_TLS, NT_ARM_TLS, NoteType};

use super::machine::Machine;
use super::records::SegmentDescriptor;

/// The register sets that a thread may have besides its general registers. `ptrace` names them by
/// the types of their notes.
pub(crate) const OTHER_REGISTER_SETS: [NoteType; 6] = [
    elf::NT_FPREGSET,
    elf::NT_PRXFPREG,
    elf::NT_X86_XSTATE,
    elf::NT_ARM_SVE,
    NT_386_TLS,
    NT_ARM_TLS,
];

/// The positions of registers in the kernel's `user_regs_struct`, counted in words.
struct RegisterNumbers {
    count: usize,
    stack_pointer: usize,
    program_counter: usize,
    /// The register that holds the number of the system call in progress, or -1.
    system_call: Option<usize>,
    thread_pointer: Option<usize>,
}

const X86_64_REGISTERS: RegisterNumbers = RegisterNumbers {
    count: 27,
    stack_pointer: 19,        // rsp
    program_counter: 16,      // rip
    system_call: Some(15),    // orig_rax
    thread_pointer: Some(21), // fs_base
};

const I386_REGISTERS: RegisterNumbers = RegisterNumbers {
    count: 17,
    stack_pointer: 15,     // esp
    program_counter: 12,   // eip
    system_call: Some(11), // orig_eax
    thread_pointer: None,
};

const AARCH64_REGISTERS: RegisterNumbers = RegisterNumbers {
    count: 34,
    stack_pointer: 31,   // sp
    program_counter: 32, // pc
    system_call: None,
    thread_pointer: None,
};

/// On i386, `gs` selects the segment descriptor whose base is the thread pointer.
const I386_GS_REGISTER: usize = 10;
/// The low bits of a segment selector are flags, and the rest is the descriptor's number.
const SELECTOR_FLAG_BITS: u32 = 3;
/// Every system call of Linux has a lower number.
const SYSTEM_CALL_LIMIT: u64 = 1024;

/// One thread, as it was when the process stopped.
#[derive(Clone, Debug, Default)]
pub(crate) struct Thread {
    pub id: u32,
    pub general_registers: Vec<u8>,
    /// The floating-point and vector registers, which can hold the only copy of a pointer.
    pub vector_registers: Vec<u8>,
    pub stack_pointer: u64,
    pub program_counter: u64,
    /// The address of the thread's local storage. `gcore` leaves it out on i386.
    pub thread_pointer: Option<u64>,
    /// Whether the thread was in the kernel. AArch64's registers do not say, so there it is false.
    pub is_in_system_call: bool,
}

impl Thread {
    /// Makes a thread of its `user_regs_struct`: its stack pointer, program counter and thread pointer,
    /// and whether it was in a system call. Returns `None` if the registers are cut short.
    pub(crate) fn new(id: u32, machine: Machine, registers: &[u8]) -> Option<Self> {
        let numbers = match machine {
            Machine::X86_64 => X86_64_REGISTERS,
            Machine::I386 => I386_REGISTERS,
            Machine::AArch64 => AARCH64_REGISTERS,
        };
        let registers = registers.get(..numbers.count * machine.word().width.bytes())?;
        let read = |number| read_register(machine, registers, number);
        let system_call = numbers.system_call.and_then(read);
        Some(Self {
            id,
            general_registers: registers.to_vec(),
            vector_registers: Vec::new(),
            stack_pointer: read(numbers.stack_pointer)?,
            program_counter: read(numbers.program_counter)?,
            thread_pointer: numbers
                .thread_pointer
                .and_then(read)
                .filter(|&base| base != 0),
            is_in_system_call: system_call.is_some_and(|number| number < SYSTEM_CALL_LIMIT),
        })
    }

    /// Takes one of the other register sets. A TLS set gives the thread pointer, and any other is
    /// appended to the vector registers.
    pub(crate) fn add_register_set(&mut self, machine: Machine, set: NoteType, bytes: &[u8]) {
        match set {
            NT_ARM_TLS => self.thread_pointer = machine.word().read(bytes),
            NT_386_TLS if machine == Machine::I386 => {
                self.thread_pointer = self.i386_thread_pointer(bytes);
            }
            _ => {
                self.vector_registers.extend_from_slice(bytes);
                // The next set must start at a whole word.
                let padded = self.vector_registers.len().next_multiple_of(8);
                self.vector_registers.resize(padded, 0);
            }
        }
    }

    /// Returns the base of the one among `descriptors` that `gs` selects.
    fn i386_thread_pointer(&self, descriptors: &[u8]) -> Option<u64> {
        let selector = read_register(Machine::I386, &self.general_registers, I386_GS_REGISTER)?;
        let mut descriptors = Cursor::new(descriptors);
        loop {
            let descriptor = SegmentDescriptor::read_le(&mut descriptors).ok()?;
            if u64::from(descriptor.entry) == selector >> SELECTOR_FLAG_BITS {
                return Some(descriptor.base.into());
            }
        }
    }
}

fn read_register(machine: Machine, registers: &[u8], number: usize) -> Option<u64> {
    let word = machine.word();
    word.read(registers.get(number * word.width.bytes()..)?)
}
