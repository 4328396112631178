//! The variables of a process's binaries, among which an allocator has the records that lead to all others.

use std::ops::Range;

use crate::process::{Process, Ranges};

/// How far a binary's zeroed variables are taken to reach if its header is not in the core.
const GUESSED_BSS_SIZE: u64 = 16 << 20;

/// The variables of every binary, with the zeroed ones that go on past its file.
pub(super) fn variable_memory(process: &Process) -> Ranges {
    process
        .data_segments()
        .map(|segment| segment.start..end_of_variables(process, segment))
        .collect()
}

/// The end of the zeroed variables that follow a binary's data `segment`. If the binary's header is
/// not in the core, they are taken to reach 16 MiB.
fn end_of_variables(process: &Process, segment: Range<u64>) -> u64 {
    let Some(mapping) = process.files.mapping_at(segment.start) else {
        return segment.end;
    };
    let end = process.files.end_of_binary(mapping);
    end.unwrap_or(segment.end + GUESSED_BSS_SIZE)
        .max(segment.end)
}

/// The path of the binary that has a variable at `address`. It is that of the last file mapped at
/// or below the address, since zeroed variables lie past their file.
pub(super) fn module_of_variable(process: &Process, address: u64) -> Option<&str> {
    let mappings = process.files.mappings();
    let after = mappings.partition_point(|mapping| mapping.range.start.0 <= address);
    Some(&mappings[..after].last()?.path)
}
