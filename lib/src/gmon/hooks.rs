//! The hook, such as `mcount`, that `-pg` makes each function call as it starts.

use std::ops::Range;

use super::binary::BinaryFacts;
use crate::address::StaticAddress;
use crate::format::recording;
use crate::image::{CallTarget, Image};

/// How far into a function its call of the hook may be, where the code shows that there is a call.
pub(super) const LONG_PROLOGUE: u64 = 512;
/// How far into a function its call of the hook is taken to be, where only the distance is tested.
pub(super) const SHORT_PROLOGUE: u64 = 96;

/// The hooks and their helpers in glibc, MinGW, Cygwin, the BSDs and NuttX, less the underscores
/// around their names.
const PROFILER_FUNCTIONS: [&str; 7] = [
    "mcount",
    ".mcount",
    "fentry",
    "gnu_mcount_nc",
    "mcount_internal",
    "mcount_private",
    "mcount_top",
];

/// Whether the function called `name` is a profiling runtime's, and not the program's.
pub(crate) fn is_profiler_function(name: &str) -> bool {
    name == recording::RECORDER || PROFILER_FUNCTIONS.contains(&name.trim_matches('_'))
}

/// The ways in which one binary's functions call the hook: directly, or through a stub or a pointer.
#[derive(Debug)]
pub(super) struct Hooks<'a> {
    image: &'a Image,
    targets: Vec<CallTarget>,
}

impl<'a> Hooks<'a> {
    /// Finds the hook's targets from the hooks that `binary` defines and from `callees`, the places
    /// where arcs end. Each of those follows a call of the hook, so a few are enough.
    pub(super) fn new(
        binary: &'a BinaryFacts,
        callees: impl Iterator<Item = StaticAddress>,
    ) -> Self {
        const CALLEES_READ: usize = 16;
        let image = &*binary.image;
        let called = callees
            .take(CALLEES_READ)
            .filter(|&callee| !starts_function(image, callee))
            .filter_map(|callee| image.call_before(callee));
        let defined = binary.hooks.iter().copied().map(CallTarget::Direct);
        let mut targets: Vec<_> = called.chain(defined).collect();
        targets.retain(|&target| target != CallTarget::Computed);
        targets.dedup();
        Self { image, targets }
    }

    /// Whether a call of the hook ends at `address`.
    pub(super) fn call_ends_at(&self, address: StaticAddress) -> bool {
        self.image
            .call_before(address)
            .is_some_and(|target| self.targets.contains(&target))
    }

    /// Whether the function with this code calls the hook in its first `SHORT_PROLOGUE` bytes, and so
    /// was compiled with `-pg`.
    pub(super) fn is_instrumented(&self, function: &Range<StaticAddress>) -> bool {
        !self.targets.is_empty()
            && (function.start.0..=function.end.0)
                .take(SHORT_PROLOGUE as usize)
                .skip(1)
                .any(|address| self.call_ends_at(StaticAddress(address)))
    }
}

/// Whether a symbol says that a function starts at `address`.
pub(super) fn starts_function(image: &Image, address: StaticAddress) -> bool {
    image.function_starting_at(address).is_some()
}
