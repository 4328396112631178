//! What the address of a log's frame points at.

use crate::format::log::{LogFrame, LogStyle};
use crate::locate::code_address::AddressKind;
use crate::text::file_name;

/// The modules that hold the code to which a signal handler returns.
const SIGNAL_RETURN_MODULES: [&str; 4] = ["libc.so", "libc-", "libpthread", "linux-"];

/// The kind of the address of the frame at `depth` in `stack`.
pub(super) fn address_kind(stack: &[LogFrame<'_>], depth: usize) -> AddressKind {
    let frame = &stack[depth];
    if frame.is_innermost {
        return AddressKind::Instruction;
    }
    let is_near_signal = is_near_signal(stack, depth);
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

/// Whether the frame at `depth` may be at no return address because a signal came.
pub(super) fn is_near_signal(stack: &[LogFrame<'_>], depth: usize) -> bool {
    stack[depth.saturating_sub(1)..=depth]
        .iter()
        .any(may_be_signal_return)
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
