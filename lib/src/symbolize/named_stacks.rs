//! Stacks whose frames have been named.

use crate::Result;
use crate::format::stacks::check_totals;
use crate::locate::ResolvedStacks;
use crate::profile::{Builder, FrameId, StackId};
use crate::stack_list::StackList;

/// Some stacks, in the frames of one profile.
pub(crate) struct NamedStacks {
    pub resolved: ResolvedStacks,
    /// What each resolved frame stands for: several frames where a binary shows inlined code.
    pub(super) frames: StackList<FrameId>,
}

impl NamedStacks {
    /// Adds the stacks to the profile that has their frames, and returns their IDs in order. An address
    /// may stand for many inlined frames, so this can pass the limit on frames, and then fails.
    pub(crate) fn add_to(self, builder: &mut Builder) -> Result<Vec<StackId>> {
        let list = self.resolved.list;
        check_totals(list.len(), list.expanded_size(&self.frames))?;
        Ok(builder.stacks(list.expand(&self.frames)))
    }

    /// The stacks, each with the profile's frames, innermost first.
    #[cfg(feature = "leaks")]
    pub(crate) fn into_list(self) -> StackList<FrameId> {
        self.resolved.list.expand(&self.frames)
    }

    /// The profile's frames for the resolved frame at `position`, innermost first.
    pub(crate) fn frames_of(&self, position: u32) -> &[FrameId] {
        self.frames.get(position as usize)
    }
}
