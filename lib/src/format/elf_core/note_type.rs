//! The types of notes, from `elf.h`. `ptrace` names register sets by the same numbers.

pub(crate) const NT_PRSTATUS: u32 = 1;
pub(super) const NT_FPREGSET: u32 = 2;
pub(super) const NT_PRPSINFO: u32 = 3;
pub(super) const NT_AUXV: u32 = 6;
pub(super) const NT_386_TLS: u32 = 0x200;
const NT_X86_XSTATE: u32 = 0x202;
pub(super) const NT_ARM_TLS: u32 = 0x401;
const NT_ARM_SVE: u32 = 0x405;
pub(super) const NT_FILE: u32 = 0x4649_4c45;
const NT_PRXFPREG: u32 = 0x46e6_2b7f;

/// The register sets that a thread may have besides its general registers.
pub(crate) const OTHER_REGISTER_SETS: [u32; 6] = [
    NT_FPREGSET,
    NT_PRXFPREG,
    NT_X86_XSTATE,
    NT_ARM_SVE,
    NT_386_TLS,
    NT_ARM_TLS,
];
