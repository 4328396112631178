//! Which binary a variable belongs to. An allocator has among its variables the records that lead to all others.

use crate::process::{Process, Ranges};

/// The path of the binary that has a variable at `address`. It is that of the last file mapped at
/// or below the address, since zeroed variables lie past their file.
pub(super) fn module_of_variable(process: &Process, address: u64) -> Option<&str> {
    let mappings = process.files.mappings();
    let after = mappings.partition_point(|mapping| mapping.range.start.0 <= address);
    Some(&mappings[..after].last()?.path)
}

/// The address ranges of the variables of the binary at the path `module`; for `None`, those with no
/// file mapped at or below them.
pub(super) fn variables_of(process: &Process, module: Option<&str>) -> Ranges {
    let variables = process.variable_memory();
    let ranges = variables.iter();
    ranges
        .filter(|range| module_of_variable(process, range.start) == module)
        .collect()
}
