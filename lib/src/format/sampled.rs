//! Sums the samples of a text file by their stacks.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::recorded::RecordedStacks;
use crate::Result;

/// Each distinct stack of a file, with sums of type `T`.
#[derive(Debug, Default)]
pub(crate) struct SampledStacks<T> {
    pub stacks: RecordedStacks,
    /// The sums of each stack, in the order of `stacks`.
    sums: IndexMap<Vec<u32>, T, RandomState>,
}

impl<T: Default> SampledStacks<T> {
    /// The sums of `stack`, whose frames have been interned. It is added if it is new.
    pub(super) fn sums_of(&mut self, stack: &[u32]) -> Result<&mut T> {
        let index = match self.sums.get_index_of(stack) {
            Some(known) => known,
            None => {
                self.stacks.push(stack)?;
                self.sums.insert_full(stack.to_vec(), T::default()).0
            }
        };
        Ok(&mut self.sums[index])
    }

    pub(crate) fn sums(&self) -> impl Iterator<Item = &T> {
        self.sums.values()
    }
}
