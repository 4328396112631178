//! What the address of a log's frame points at.

use crate::format::log::{LogFrame, LogStyle};
use crate::locate::code_address::AddressKind;
use crate::text::file_name;

/// The modules that hold the code to which a signal handler returns.
const SIGNAL_RETURN_MODULES: [&str; 4] = ["libc.so", "libc-", "libpthread", "linux-"];

/// The kind of the address of the frame at `depth` in `stack`.
pub(super) fn address_kind(stack: &[LogFrame<'_>], depth: usize) -> AddressKind {
    let frame = &stack[depth];
    let callee = depth.checked_sub(1).map(|depth| &stack[depth]);
    if frame.is_innermost {
        return AddressKind::Instruction;
    }
    let is_near_signal = may_be_signal_return(frame) || callee.is_some_and(may_be_signal_return);
    match frame.style {
        LogStyle::Backtrace if is_near_signal => AddressKind::ReturnOrInstruction,
        LogStyle::Valgrind if is_near_signal => AddressKind::Instruction,
        LogStyle::Backtrace | LogStyle::DrMemory => AddressKind::Return,
        LogStyle::Sanitizer
        | LogStyle::ThreadSanitizer
        | LogStyle::SanitizerSummary
        | LogStyle::Valgrind => AddressKind::InCall,
    }
}

/// Whether `frame` may be the one between a signal handler and the code that was interrupted.
/// Neither that frame nor the next is at a return address.
fn may_be_signal_return(frame: &LogFrame<'_>) -> bool {
    let module = frame.module.map_or("", file_name);
    let is_exported = frame
        .function
        .is_some_and(|name| !name.contains("sigreturn"));
    !is_exported
        && SIGNAL_RETURN_MODULES
            .iter()
            .any(|start| module.starts_with(start))
}
