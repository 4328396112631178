//! Suspends a thread, and reads its registers. They are valid only while it stays suspended.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::rc::Rc;

use windows_sys::Win32::System::Diagnostics::Debug::{
    WOW64_CONTEXT, WOW64_CONTEXT_CONTROL, WOW64_CONTEXT_INTEGER, Wow64GetThreadContext,
};
use windows_sys::Win32::System::Threading::{ResumeThread, SuspendThread};

use crate::format::elf_core::Machine;
use crate::unwind::Registers;

/// A thread that goes on when this is dropped.
pub(super) struct Suspended(Rc<OwnedHandle>);

impl Suspended {
    /// `None` if `thread` has ended.
    pub(super) fn new(thread: &Rc<OwnedHandle>) -> Option<Self> {
        // SAFETY: the handle is open.
        let count = unsafe { SuspendThread(thread.as_raw_handle()) };
        (count != u32::MAX).then(|| Self(Rc::clone(thread)))
    }

    /// The registers of a thread whose program is for `machine`.
    pub(super) fn registers(&self, machine: Machine) -> Option<Registers> {
        match machine {
            Machine::I386 => self.registers_of_32_bit(),
            _ => self.registers_of_64_bit(),
        }
    }

    fn registers_of_32_bit(&self) -> Option<Registers> {
        let mut it = WOW64_CONTEXT {
            ContextFlags: WOW64_CONTEXT_CONTROL | WOW64_CONTEXT_INTEGER,
            ..WOW64_CONTEXT::default()
        };
        // SAFETY: the call writes only to the context.
        if unsafe { Wow64GetThreadContext(self.0.as_raw_handle(), &mut it) } == 0 {
            return None;
        }
        let values = [
            it.Eax, it.Ecx, it.Edx, it.Ebx, it.Esp, it.Ebp, it.Esi, it.Edi, it.Eip,
        ];
        Registers::in_dwarf_order(Machine::I386, &values.map(u64::from))
    }

    #[cfg(target_arch = "x86_64")]
    fn registers_of_64_bit(&self) -> Option<Registers> {
        use windows_sys::Win32::System::Diagnostics::Debug::{
            CONTEXT, CONTEXT_CONTROL_AMD64, CONTEXT_INTEGER_AMD64, GetThreadContext,
        };
        /// Windows demands this alignment, which the binding lacks.
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        let mut aligned = Aligned(CONTEXT {
            ContextFlags: CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64,
            ..CONTEXT::default()
        });
        let it = &mut aligned.0;
        // SAFETY: the call writes only to the context.
        if unsafe { GetThreadContext(self.0.as_raw_handle(), it) } == 0 {
            return None;
        }
        let values = [
            it.Rax, it.Rdx, it.Rcx, it.Rbx, it.Rsi, it.Rdi, it.Rbp, it.Rsp, it.R8, it.R9, it.R10,
            it.R11, it.R12, it.R13, it.R14, it.R15, it.Rip,
        ];
        Registers::in_dwarf_order(Machine::X86_64, &values)
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn registers_of_64_bit(&self) -> Option<Registers> {
        None
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.0.as_raw_handle()) };
    }
}
