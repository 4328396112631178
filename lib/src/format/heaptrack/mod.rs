//! heaptrack's data files: a line for each allocation and each free, after the tables that it uses.
//!
//! The usual file has been through `heaptrack_interpret`, which names its addresses. A raw one
//! lists the modules instead. Either is read in one pass that keeps only the latest events.

mod events;
mod fields;
mod raw;
mod reader;
mod replay;
mod traces;

pub(crate) use reader::{Recording, read};
pub(crate) use replay::{Moment, StackCost};

use super::scan::{self, Scanner};

/// Whether `bytes` start as heaptrack's files do, with `v VERSION FORMAT` in hex.
pub(super) fn is_heaptrack(bytes: &[u8]) -> bool {
    /// The version of heaptrack 1.0.0. No earlier one was released.
    const FIRST_VERSION: u64 = 0x1_0000;
    scan::starts_with(bytes, |line| {
        let Some(numbers) = line.strip_prefix("v ") else {
            return false;
        };
        let mut numbers = Scanner(numbers);
        let version = numbers.hex();
        numbers.hex();
        version.is_some_and(|version| version >= FIRST_VERSION) && numbers.rest().is_empty()
    })
}
