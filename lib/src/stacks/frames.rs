//! The registers that each function of a stack has, from which its variables can be found.

use super::stopped::StoppedProcess;
use super::target::{Kept, UnwoundStack, unwind_all};
use crate::address::CodeAddress;
use crate::process::{Modules, Process};
use crate::unwind::Registers;

/// One frame of a thread.
pub(crate) struct UnwoundFrame {
    pub address: CodeAddress,
    pub registers: Registers,
    /// Whether its module has a binary that has passed the check by the frames of all threads.
    pub has_binary: bool,
    /// Where the frame ends. That is not known of the last that could be unwound.
    pub callers_stack_pointer: Option<u64>,
}

/// The id of each thread of `process`, with its frames, the innermost first.
pub(crate) fn frames_of_threads(
    process: &Process,
    modules: &Modules<'_>,
) -> Vec<(u32, Vec<UnwoundFrame>)> {
    let Ok(mut stopped) = StoppedProcess::of_process(process, modules.space().binaries()) else {
        return Vec::new();
    };
    let unwound = unwind_all(&mut stopped, Kept::Registers);
    let space = &stopped.resolver.space;
    let has_binary = |frame: CodeAddress| {
        let module = space.module_at(frame.instruction());
        module.is_some_and(|module| space.placed_binary(module).is_ok())
    };
    let stacks = unwound
        .into_iter()
        .map(|UnwoundStack { stack, registers }| {
            let ends = Vec::from_iter(registers.iter().skip(1).map(Registers::stack_pointer));
            let frames = stack.frames.into_iter().zip(registers).enumerate();
            let frames = frames.map(|(depth, (address, registers))| UnwoundFrame {
                address,
                registers,
                has_binary: has_binary(address),
                callers_stack_pointer: ends.get(depth).copied(),
            });
            frames.collect()
        });
    stopped.threads.iter().map(|it| it.id).zip(stacks).collect()
}
