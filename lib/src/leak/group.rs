//! One group of blocks that are alike.

use serde::Serialize;

use super::census::GroupTotals;
use super::names::{BlockDescription, BlockNamer};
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
    /// The allocation stack of the example, innermost first, with each frame as `function (file:line)`.
    pub stack: Vec<String>,
    /// The innermost frame of the user's own code. From there outward, all the blocks have one stack.
    pub site: Option<String>,
}

impl Group {
    pub(super) fn new(
        verdict: Verdict,
        description: &BlockDescription,
        totals: GroupTotals,
        namer: &BlockNamer<'_>,
    ) -> Self {
        let stack = Vec::from_iter(
            description
                .stack
                .iter()
                .map(|&frame| namer.frame_text(frame)),
        );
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
            site: stack.get(description.site).cloned(),
            stack,
        }
    }

    /// The frames of [`stack`](Self::stack) from the site outward.
    pub(crate) fn stack_from_site(&self) -> &[String] {
        frames_from_site(&self.stack, self.site.as_ref())
    }
}

/// The frames of `stack` from `site` outward, or all of them if there is no site.
pub(super) fn frames_from_site<'a>(stack: &'a [String], site: Option<&String>) -> &'a [String] {
    let depth = stack.iter().position(|frame| Some(frame) == site);
    &stack[depth.unwrap_or(0)..]
}
