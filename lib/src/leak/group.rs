//! One group of blocks that are alike.

use serde::Serialize;

use super::allocation_stack::AllocationStack;
use super::census::GroupTotals;
use super::names::BlockDescription;
use super::verdict::Verdict;
use crate::address::RuntimeAddress;
use crate::heap::Tally;

/// Blocks with the same verdict and the same allocation stack from the user's own code
/// outward or, without a stack, the same type or size.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The user's function that allocated the blocks, their C++ type, or a name such as `64-byte blocks`.
    pub name: String,
    /// The verdict on each block.
    pub verdict: Verdict,
    /// The number and the size of the blocks.
    #[serde(flatten)]
    pub tally: Tally,
    /// The blocks' bytes and, if they are definitely lost, those of the lost blocks that they lead to.
    pub retained_bytes: u64,
    /// The lowest address of any of the blocks.
    pub example: RuntimeAddress,
    /// The blocks' C++ type, if they have a vtable.
    #[serde(rename = "type")]
    pub class: Option<String>,
    /// The allocation stack of the example. From its site outward, all the blocks have one stack.
    #[serde(flatten)]
    pub stack: AllocationStack,
}

impl Group {
    pub(super) fn new(
        verdict: Verdict,
        description: &BlockDescription,
        totals: GroupTotals,
    ) -> Self {
        Self {
            name: description.name.to_string(),
            verdict,
            tally: totals.tally,
            retained_bytes: totals.retained_bytes,
            example: RuntimeAddress(totals.lowest_address),
            class: description
                .class
                .as_ref()
                .map(|class| class.name.to_string()),
            stack: description.stack.clone(),
        }
    }
}
