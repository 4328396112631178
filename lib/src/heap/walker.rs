//! What each allocator's folder provides.

use super::findings::{Findings, PaddingRule};
use crate::Result;
use crate::address::RuntimeAddress;
use crate::process::{Modules, Process, Ranges};

/// The most copies of one allocator that are walked. Each costs a search of the process's memory.
pub(super) const MAX_COPIES: usize = 64;

/// All that is particular to one allocator.
#[derive(Debug)]
pub(crate) struct Walker {
    /// The allocator's name in an answer.
    pub name: &'static str,
    /// The allocator's name in a sentence.
    pub title: &'static str,
    pub detect: Detect,
    pub walk: Walk,
    /// The rounding rule: the most by which a block can be larger than the request for it. An
    /// allocator that records the requests has none.
    pub max_padding: Option<PaddingRule>,
    /// What to run the program with, so that every block has an allocation stack.
    pub stack_settings: &'static str,
    pub release: Option<ReleaseCall>,
}

/// How an allocator is made to return the memory of [`Findings::idle`] to the system.
#[derive(Debug)]
pub(crate) struct ReleaseCall {
    pub call: &'static str,
    /// What to run the program with, so that this happens by itself.
    pub setting: Option<&'static str>,
    /// Whether those pages lie in the gaps between live blocks, and are not kept on purpose.
    pub undoes_fragmentation: bool,
}

/// Looks for an allocator. Returns the addresses of the records that its walk starts from, or
/// `None` if the process does not use it. A version that cannot be walked is an error.
type Detect = fn(&WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>>;

/// Walks a heap from the records that were detected. Returns `None` if it has never been used.
type Walk = fn(&WalkInput<'_>, &[RuntimeAddress]) -> Result<Option<Findings>>;

/// The process that a walker is to look at.
pub(crate) struct WalkInput<'a> {
    pub process: &'a Process,
    pub modules: &'a Modules<'a>,
    pub checks: Checks,
    /// The memory of the allocators that have been walked already.
    pub claimed: Ranges,
}

/// How much of a heap is checked for damage.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Checks {
    /// Only what must be read anyway, to know the live blocks.
    Necessary,
    /// Every free list, redzone and free pattern.
    All,
}

impl Walker {
    /// Detects and walks this allocator's heap, and adds its rounding rule to the findings. `None`
    /// if the process has no such heap.
    pub(super) fn run(&self, input: &WalkInput<'_>) -> Result<Option<Findings>> {
        let Some(records) = (self.detect)(input)? else {
            return Ok(None);
        };
        let mut findings = (self.walk)(input, &records)?;
        if let (Some(findings), Some(rule)) = (&mut findings, self.max_padding) {
            findings.padding_rules.push((findings.owned_memory(), rule));
        }
        Ok(findings)
    }
}
