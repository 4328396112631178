//! The registers that each function of a stack has, from which its variables can be found.

use super::stopped::StoppedProcess;
use super::target::registers_of_frames;
use crate::address::CodeAddress;
use crate::process::{Modules, Process};
use crate::unwind::Registers;

/// One frame of a thread.
pub(crate) struct UnwoundFrame {
    pub address: CodeAddress,
    pub registers: Registers,
    /// Where the frame ends. That is not known of the last that could be unwound.
    pub callers_stack_pointer: Option<u64>,
}

/// The id of each thread of `process`, with its frames, the innermost first.
pub(crate) fn frames_of_threads(
    process: &Process,
    modules: &Modules<'_>,
) -> Vec<(u32, Vec<UnwoundFrame>)> {
    let Ok(stopped) = StoppedProcess::of_process(process, modules.space().binaries()) else {
        return Vec::new();
    };
    let stacks = registers_of_frames(&stopped).into_iter().map(|frames| {
        let ends = Vec::from_iter(frames.iter().skip(1).map(|(_, it)| it.stack_pointer()));
        let unwound = (0..)
            .zip(frames)
            .map(|(depth, (address, registers))| UnwoundFrame {
                address,
                registers,
                callers_stack_pointer: ends.get::<usize>(depth).copied(),
            });
        unwound.collect()
    });
    stopped.threads.iter().map(|it| it.id).zip(stacks).collect()
}
