//! Samples, their labels, and how a profile stores them.

use std::sync::Arc;

use super::{FrameId, LabelsId};
use crate::format::recording;
use crate::stack_list::StackList;

/// One stack and what it cost.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Sample<'a> {
    /// The frames, innermost first. Empty where the cost belongs to no known code.
    pub stack: &'a [FrameId],
    /// One value for each of [`Profile::metrics`](super::Profile::metrics).
    pub values: &'a [f64],
    /// What else is known about it.
    pub labels: &'a Labels,
}

/// A sample that can be changed.
#[derive(Debug)]
pub(crate) struct Draft {
    pub stack: Vec<FrameId>,
    pub values: Vec<f64>,
    pub(super) labels: LabelsId,
}

/// Names one of the stacks of a profile: `profile[id]`. Several samples may have it, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StackId(u32);

/// Samples by column, so that a million of them are a few allocations.
#[derive(Clone, Debug, Default)]
pub(super) struct Samples {
    /// The stacks are most of a profile, so its clones share them until one adds another.
    stacks: Arc<StackList<FrameId>>,
    pub stack_ids: Vec<StackId>,
    pub values: Vec<f64>,
    pub labels: Vec<LabelsId>,
}

impl Samples {
    pub(super) fn stack(&self, id: StackId) -> &[FrameId] {
        self.stacks.get(id.0 as usize)
    }

    pub(super) fn add_stack(&mut self, stack: &[FrameId]) -> StackId {
        Arc::make_mut(&mut self.stacks).push(stack);
        StackId(self.stacks.len() as u32 - 1)
    }

    /// Adds all of `stacks`, and returns their IDs. The first stacks are not copied.
    pub(super) fn add_stacks(&mut self, stacks: StackList<FrameId>) -> Vec<StackId> {
        let start = self.stacks.len() as u32;
        if start == 0 {
            self.stacks = Arc::new(stacks);
        } else {
            Arc::make_mut(&mut self.stacks).append(&stacks);
        }
        (start..self.stacks.len() as u32).map(StackId).collect()
    }

    #[cfg(feature = "pprof")]
    pub(super) fn stacks_mut(&mut self) -> &mut StackList<FrameId> {
        Arc::make_mut(&mut self.stacks)
    }

    pub(super) fn push(&mut self, stack: StackId, values: &[f64], labels: LabelsId) {
        self.stack_ids.push(stack);
        self.values.extend_from_slice(values);
        self.labels.push(labels);
    }

    /// No samples, and the same stacks.
    #[cfg(feature = "exports")]
    pub(super) fn only_stacks(&self) -> Self {
        Self {
            stacks: Arc::clone(&self.stacks),
            ..Self::default()
        }
    }
}

/// What is known about a sample besides its stack, as keys and values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Labels(Vec<(Arc<str>, Arc<str>)>);

impl Labels {
    /// How the memory was obtained: `malloc`, `mmap` or `unhooked`. Without it, `malloc`.
    pub const REGION: &str = "region";
    /// The demangled C++ type of the blocks.
    pub const TYPE: &str = "type";
    /// The path of the mapping that holds the memory.
    pub const MAPPED_PATH: &str = "mapped_path";
    /// The permissions of that mapping, such as `rw-p`.
    pub const MAPPED_PERMISSIONS: &str = "mapped_permissions";
    /// A leak scan's verdict on the blocks.
    pub const VERDICT: &str = "verdict";
    /// The name of the sample's thread.
    pub const THREAD: &str = recording::THREAD_NAME;
    /// The ID of that thread.
    pub const THREAD_ID: &str = recording::THREAD_ID;
    /// The group that a report's policy put the sample in.
    pub const GROUP: &str = "group";

    /// The region type, and the group, of memory whose stack no file holds.
    pub(crate) const NO_BUCKET: &str = "no-bucket";

    /// These labels, and one more.
    pub(crate) fn with(mut self, key: &str, value: impl Into<Arc<str>>) -> Self {
        self.0.push((key.into(), value.into()));
        self
    }

    /// The value under `key`.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter()
            .find_map(|(known, value)| (known == key).then_some(value))
    }

    /// Every key and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (&**key, &**value))
    }
}
