//! Names the stacks of a dump, whose frames are positions in its list of addresses.

use super::dump_names::DumpNames;
use crate::address::RuntimeAddress;
use crate::locate::{CallStack, CodeAddress};
use crate::profile::{Builder, FrameId};

/// Names stacks of return addresses that start at the caller of an allocator.
pub(super) struct AllocationStacks<'a> {
    addresses: &'a [RuntimeAddress],
    /// The frame of each address that is known to have exactly one. Nearly all have, and finding it
    /// by position saves a hash lookup for each frame.
    single_frames: Vec<Option<FrameId>>,
    /// For each address, whether it may be in a library that was unloaded. It is empty if none may.
    may_be_unloaded: Vec<bool>,
}

impl<'a> AllocationStacks<'a> {
    /// Also has `names` look for unloaded libraries in `stacks`, which are all that will be named.
    pub(super) fn new<'s>(
        addresses: &'a [RuntimeAddress],
        stacks: impl Iterator<Item = &'s [u32]>,
        names: &mut DumpNames<'_>,
    ) -> Self {
        let returns = addresses.iter().copied().map(CodeAddress::of_return);
        let mut new = Self {
            addresses,
            single_frames: vec![None; addresses.len()],
            may_be_unloaded: returns.map(|code| names.may_be_unloaded(code)).collect(),
        };
        if new.may_be_unloaded.contains(&true) {
            names.find_unloaded(stacks.filter_map(|stack| new.with_unloaded_frames(stack)));
        } else {
            new.may_be_unloaded.clear();
        }
        new
    }

    /// Appends the frames of `stack` to `frames`.
    pub(super) fn push_frames(
        &mut self,
        stack: &[u32],
        names: &mut DumpNames<'_>,
        builder: &mut Builder,
        frames: &mut Vec<FrameId>,
    ) {
        if let Some(whole) = self.with_unloaded_frames(stack) {
            return names.push_stack(builder, &whole, frames);
        }
        for position in stack.iter().map(|&frame| frame as usize) {
            if let Some(only) = self.single_frames[position] {
                frames.push(only);
                continue;
            }
            let found = names.of_call(builder, self.addresses[position]);
            frames.extend_from_slice(found);
            if let &[only] = found {
                self.single_frames[position] = Some(only);
            }
        }
    }

    /// The addresses of `stack`, if any of them may be in a library that was unloaded.
    fn with_unloaded_frames(&self, stack: &[u32]) -> Option<CallStack> {
        let positions = stack.iter().map(|&frame| frame as usize);
        let is_suspect = !self.may_be_unloaded.is_empty()
            && positions
                .clone()
                .any(|position| self.may_be_unloaded[position]);
        is_suspect
            .then(|| CallStack::of_allocation(positions.map(|position| self.addresses[position])))
    }
}
