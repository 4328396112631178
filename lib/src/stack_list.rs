//! A list of stacks in two allocations, however many there are.

/// Stacks of frames of type `T`, one after the other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct StackList<T> {
    frames: Vec<T>,
    /// Where in `frames` each stack ends.
    ends: Vec<usize>,
}

impl<T> Default for StackList<T> {
    fn default() -> Self {
        Self {
            frames: Vec::new(),
            ends: Vec::new(),
        }
    }
}

impl<T: Copy> StackList<T> {
    pub(crate) fn push(&mut self, stack: &[T]) {
        self.frames.extend_from_slice(stack);
        self.ends.push(self.frames.len());
    }

    /// Adds the stacks of `other` after these.
    pub(crate) fn append(&mut self, other: &Self) {
        let start = self.frames.len();
        self.frames.extend_from_slice(&other.frames);
        self.ends.extend(other.ends.iter().map(|end| start + end));
    }

    /// Keeps only the first `count` stacks.
    pub(crate) fn truncate(&mut self, count: usize) {
        self.ends.truncate(count);
        self.frames.truncate(self.ends.last().copied().unwrap_or(0));
    }

    /// Removes from each stack the frames at the depths that `unwanted` gives for it.
    pub(crate) fn remove_from_each(
        &mut self,
        mut unwanted: impl FnMut(&[T]) -> std::ops::Range<usize>,
    ) {
        let (mut start, mut kept) = (0, 0);
        for end in &mut self.ends {
            let depths = unwanted(&self.frames[start..*end]);
            for part in [start..start + depths.start, start + depths.end..*end] {
                if part.start != kept {
                    self.frames.copy_within(part.clone(), kept);
                }
                kept += part.len();
            }
            start = std::mem::replace(end, kept);
        }
        self.frames.truncate(kept);
    }

    /// The number of stacks.
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(crate) fn get(&self, index: usize) -> &[T] {
        &self.frames[self.start_of(index)..self.ends[index]]
    }

    pub(crate) fn get_mut(&mut self, index: usize) -> &mut [T] {
        let start = self.start_of(index);
        &mut self.frames[start..self.ends[index]]
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[T]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// The frames of all stacks in turn.
    pub(crate) fn all_frames(&self) -> &[T] {
        &self.frames
    }

    pub(crate) fn all_frames_mut(&mut self) -> &mut [T] {
        &mut self.frames
    }

    fn start_of(&self, index: usize) -> usize {
        index.checked_sub(1).map_or(0, |before| self.ends[before])
    }
}

impl StackList<u32> {
    /// Replaces each frame, which is a position in `replacements`, by the frames that are there.
    pub(crate) fn expand<T: Copy>(self, replacements: &StackList<T>) -> StackList<T> {
        // One frame for one is usual, and `collect` then uses the same memory again.
        if replacements.iter().all(|frames| frames.len() == 1) {
            let frames = self.frames.into_iter();
            return StackList {
                frames: frames.map(|it| replacements.frames[it as usize]).collect(),
                ends: self.ends,
            };
        }
        let mut expanded = StackList::default();
        for stack in self.iter() {
            for &position in stack {
                match replacements.get(position as usize) {
                    // One frame is not worth a call to copy.
                    &[only] => expanded.frames.push(only),
                    several => expanded.frames.extend_from_slice(several),
                }
            }
            expanded.ends.push(expanded.frames.len());
        }
        expanded
    }

    /// How many frames there would be in all after [`expand`](Self::expand).
    pub(crate) fn expanded_size<T: Copy>(&self, replacements: &StackList<T>) -> usize {
        let sizes = Vec::from_iter(replacements.iter().map(<[T]>::len));
        if sizes.iter().all(|&size| size == 1) {
            return self.frames.len();
        }
        self.frames.iter().map(|&it| sizes[it as usize]).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list<T: Copy>(stacks: &[&[T]]) -> StackList<T> {
        let mut list = StackList::default();
        stacks.iter().for_each(|stack| list.push(stack));
        list
    }

    #[test]
    fn a_frame_expands_to_none_one_or_several() {
        let stacks = list(&[&[2, 0][..], &[], &[1, 2]]);
        let uneven = list(&[&['a'][..], &[], &['b', 'c']]);
        assert_eq!(stacks.expanded_size(&uneven), 5);
        let expected = list(&[&['b', 'c', 'a'][..], &[], &['b', 'c']]);
        assert_eq!(stacks.clone().expand(&uneven), expected);
        let even = list(&[&['a'][..], &['b'], &['c']]);
        assert_eq!(stacks.expanded_size(&even), 4);
        assert_eq!(
            stacks.expand(&even),
            list(&[&['c', 'a'][..], &[], &['b', 'c']])
        );
    }

    #[test]
    fn removing_frames_leaves_the_others_in_their_own_stacks() {
        let mut stacks = list(&[&[1, 2, 3, 4][..], &[], &[5, 6], &[7, 8, 9]]);
        stacks.remove_from_each(|stack| stack.len().min(1)..stack.len().min(2));
        let expected = [&[1, 3, 4][..], &[], &[5], &[7, 9]];
        assert_eq!(Vec::from_iter(stacks.iter()), expected);
    }
}
