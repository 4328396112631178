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

/// Samples by column, so that a million stacks are four allocations.
#[derive(Clone, Debug, Default)]
pub(super) struct Samples {
    pub stacks: StackList<FrameId>,
    pub values: Vec<f64>,
    pub labels: Vec<LabelsId>,
}

impl Samples {
    pub(super) fn push(&mut self, stack: &[FrameId], values: &[f64], labels: LabelsId) {
        self.stacks.push(stack);
        self.values.extend_from_slice(values);
        self.labels.push(labels);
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
