//! Stacks whose frames have been named.

use crate::locate::ResolvedStacks;
use crate::profile::FrameId;
use crate::stack_list::StackList;

/// Some stacks, in the frames of one profile.
pub(crate) struct NamedStacks {
    pub resolved: ResolvedStacks,
    /// What each resolved frame stands for: several frames where a binary shows inlined code.
    pub(super) frames: StackList<FrameId>,
}

impl NamedStacks {
    /// Replaces `stack` with the frames of the stack at `index`, innermost first.
    pub(crate) fn fill(&self, index: usize, stack: &mut Vec<FrameId>) {
        stack.clear();
        for &position in self.resolved.list.get(index) {
            match self.frames_of(position) {
                // Nearly every address has one frame, which is not worth a call to copy.
                &[only] => stack.push(only),
                several => stack.extend_from_slice(several),
            }
        }
    }

    /// The profile's frames for the resolved frame at `position`, innermost first.
    pub(crate) fn frames_of(&self, position: u32) -> &[FrameId] {
        self.frames.get(position as usize)
    }
}
