//! Suspends a thread, and reads its registers. They are valid only while it stays suspended.
//!
//! The general registers are laid out as Linux's `user_regs_struct`, which is how a core has them.

use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::rc::Rc;

use windows_sys::Win32::System::Diagnostics::Debug::{
    WOW64_CONTEXT, WOW64_CONTEXT_CONTROL, WOW64_CONTEXT_EXTENDED_REGISTERS, WOW64_CONTEXT_INTEGER,
    Wow64GetThreadContext,
};
use windows_sys::Win32::System::Threading::{ResumeThread, SuspendThread};

use crate::format::elf_core::Machine;

/// A thread that goes on when this is dropped.
pub(crate) struct Suspended(Rc<OwnedHandle>);

/// The registers of a thread.
pub(crate) struct Context {
    pub general: Vec<u8>,
    /// As the instruction `fxsave` stores them.
    pub(super) vector: Vec<u8>,
}

impl Suspended {
    /// `None` if `thread` has ended.
    pub(crate) fn new(thread: &Rc<OwnedHandle>) -> Option<Self> {
        // SAFETY: the handle is open.
        let count = unsafe { SuspendThread(thread.as_raw_handle()) };
        (count != u32::MAX).then(|| Self(Rc::clone(thread)))
    }

    /// The registers of a thread whose program is for `machine`. A suspension may take a moment to
    /// hold, and this waits for it.
    pub(crate) fn context(&self, machine: Machine) -> Option<Context> {
        match machine {
            Machine::I386 => self.context_of_32_bit(),
            _ => self.context_of_64_bit(),
        }
    }

    fn context_of_32_bit(&self) -> Option<Context> {
        let mut it = WOW64_CONTEXT {
            ContextFlags: WOW64_CONTEXT_CONTROL
                | WOW64_CONTEXT_INTEGER
                | WOW64_CONTEXT_EXTENDED_REGISTERS,
            ..WOW64_CONTEXT::default()
        };
        // SAFETY: the call writes only to the context.
        if unsafe { Wow64GetThreadContext(self.0.as_raw_handle(), &mut it) } == 0 {
            return None;
        }
        let general = [it.Ebx, it.Ecx, it.Edx, it.Esi, it.Edi, it.Ebp, it.Eax].map(u64::from);
        Some(Context {
            general: user_regs(Machine::I386, &general, it.Eip.into(), it.Esp.into()),
            vector: it.ExtendedRegisters.to_vec(),
        })
    }

    #[cfg(target_arch = "x86_64")]
    fn context_of_64_bit(&self) -> Option<Context> {
        use windows_sys::Win32::System::Diagnostics::Debug::{
            CONTEXT, CONTEXT_FULL_AMD64, GetThreadContext, XSAVE_FORMAT,
        };
        /// Windows demands this alignment, which the binding lacks.
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        let mut aligned = Aligned(CONTEXT {
            ContextFlags: CONTEXT_FULL_AMD64,
            ..CONTEXT::default()
        });
        let it = &mut aligned.0;
        // SAFETY: the call writes only to the context.
        if unsafe { GetThreadContext(self.0.as_raw_handle(), it) } == 0 {
            return None;
        }
        let general = [
            it.R15, it.R14, it.R13, it.R12, it.Rbp, it.Rbx, it.R11, it.R10, it.R9, it.R8, it.Rax,
            it.Rcx, it.Rdx, it.Rsi, it.Rdi,
        ];
        // SAFETY: both fields of the union are plain numbers, and this one has no padding.
        let vector =
            unsafe { std::mem::transmute::<XSAVE_FORMAT, [u8; 512]>(it.Anonymous.FltSave) };
        Some(Context {
            general: user_regs(Machine::X86_64, &general, it.Rip, it.Rsp),
            vector: vector.to_vec(),
        })
    }

    #[cfg(not(target_arch = "x86_64"))]
    fn context_of_64_bit(&self) -> Option<Context> {
        None
    }
}

impl Drop for Suspended {
    fn drop(&mut self) {
        // SAFETY: the handle is open.
        unsafe { ResumeThread(self.0.as_raw_handle()) };
    }
}

/// A `user_regs_struct` that starts with the `general` registers. Those that it is not given are zero.
pub(super) fn user_regs(
    machine: Machine,
    general: &[u64],
    program_counter: u64,
    stack_pointer: u64,
) -> Vec<u8> {
    const NO_SYSTEM_CALL: u64 = u64::MAX;
    let (system_call_position, count) = match machine {
        Machine::I386 => (11, 17),
        _ => (15, 27),
    };
    let mut words = general.to_vec();
    words.resize(system_call_position, 0);
    // The code segment and the flags lie between the two.
    words.extend([NO_SYSTEM_CALL, program_counter, 0, 0, stack_pointer]);
    words.resize(count, 0);
    let size = machine.word().width.bytes();
    let bytes = |word: &u64| word.to_le_bytes().into_iter().take(size);
    words.iter().flat_map(bytes).collect()
}
