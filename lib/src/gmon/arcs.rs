//! Holds the two ends of an arc against a binary's code.
//!
//! Under the right shift an arc ends just inside a function, directly after its call of the hook,
//! and starts at or just before the return address of some other call.

use std::ops::Range;

use super::hooks::{LONG_PROLOGUE, SHORT_PROLOGUE, starts_function};
use crate::address::StaticAddress;
use crate::image::{CallTarget, Cursor, Image};

/// What is at the place where an arc ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum CalleeSite {
    /// The start of a function that has a name, or the return from its call of the hook.
    Entry,
    /// The return from a call that no symbol accounts for.
    AfterCall,
    /// Neither symbols nor code say whether an arc can end there.
    Unknown,
    /// No arc can end there.
    Impossible,
}

/// Classifies the ends of arcs, which it must be given in ascending order.
pub(super) struct CalleeClassifier<'a> {
    image: &'a Image,
    cursor: Cursor<'a>,
    /// The start of the latest function that an arc entered.
    entered: Option<StaticAddress>,
}

impl<'a> CalleeClassifier<'a> {
    pub(super) fn new(image: &'a Image) -> Self {
        Self {
            image,
            cursor: image.cursor(),
            entered: None,
        }
    }

    /// Classifies the end of an arc at `address`. Unless `must_read_code`, an address near the start of
    /// a function counts as its entry with no look at the instruction before it. It remembers the
    /// function entered, so that a later arc into its body is no second entry.
    pub(super) fn classify(&mut self, address: StaticAddress, must_read_code: bool) -> CalleeSite {
        let found = self.cursor.find(address);
        let start = found.map(|(_, function)| function.range.start);
        // A function is entered once. A second callee in it is a function that has no symbol, or
        // one that was inlined together with its call of the hook.
        let depth = start
            .filter(|&start| start == address || self.entered != Some(start))
            .map(|start| address.0 - start.0);
        let site = self.classify_at_depth(address, depth, must_read_code);
        if site == CalleeSite::Entry {
            self.entered = start;
        }
        site
    }

    /// Classifies the end of an arc at `address`, by how near it is to its function's start and
    /// whether a call comes before it. `depth` is that distance, or `None` if it is in no function
    /// or an earlier arc has already entered that one.
    fn classify_at_depth(
        &self,
        address: StaticAddress,
        depth: Option<u64>,
        must_read_code: bool,
    ) -> CalleeSite {
        let image = self.image;
        let is_within = |limit| depth.is_some_and(|depth| depth <= limit);
        // `LD_PROFILE` and `gprof -s` record the first byte itself.
        if is_within(0) || is_within(SHORT_PROLOGUE) && !must_read_code {
            return CalleeSite::Entry;
        }
        let may_lack_symbols =
            image.is_listing() || image.is_stripped() && image.code_at(address).is_some();
        match image.follows_call(address) {
            Some(true) if is_within(LONG_PROLOGUE) => CalleeSite::Entry,
            Some(true) => CalleeSite::AfterCall,
            Some(false) if image.is_stripped() && starts_unwind_range(image, address) => {
                CalleeSite::AfterCall
            }
            Some(false) => CalleeSite::Impossible,
            None if is_within(SHORT_PROLOGUE) => CalleeSite::Entry,
            None if may_lack_symbols => CalleeSite::Unknown,
            None if is_within(LONG_PROLOGUE) => CalleeSite::Entry,
            None => CalleeSite::Impossible,
        }
    }
}

/// Whether the unwind tables say that a function starts at `address`, which they do even in a
/// stripped binary.
fn starts_unwind_range(image: &Image, address: StaticAddress) -> bool {
    image
        .unwind_range_at(address)
        .is_some_and(|function| function.start == address)
}

/// Whether the arc that ends at `callee` can have come from `callers`: one of those addresses
/// follows a call that is not the hook's, and that can lead to the callee. `None` if the code cannot be
/// read, the arc ends at a function's first byte, or the caller may be a trampoline.
pub(super) fn caller_is_possible(
    image: &Image,
    callers: Range<u64>,
    callee: StaticAddress,
) -> Option<bool> {
    let from = StaticAddress(callers.start);
    image.follows_call(from)?;
    // `gprof -s` writes the first bytes of both functions.
    if starts_function(image, callee) || starts_unwind_range(image, callee) {
        return None;
    }
    let hook = image
        .call_before(callee)
        .filter(|&target| target != CallTarget::Computed);
    let mut addresses = callers.map(StaticAddress);
    let returns_from_call = |address| {
        let target = image.call_before(address).filter(|&it| Some(it) != hook);
        target.is_some_and(|target| !enters_another_function(image, target, callee, hook))
    };
    if addresses.clone().any(returns_from_call) {
        return Some(true);
    }
    if addresses.any(|address| is_trampoline(image, address, hook)) {
        return None;
    }
    Some(false)
}

/// Guesses whether `address` starts a trampoline, to which a signal handler or a coroutine returns
/// with no call: it is within a byte of the start of a function whose prologue does not call the
/// `hook`.
fn is_trampoline(image: &Image, address: StaticAddress, hook: Option<CallTarget>) -> bool {
    // The unwind table of a trampoline starts a byte early.
    let Some(function) = image.function_range_at(address) else {
        return false;
    };
    address.0 - function.start.0 <= 1 && !calls_hook(image, function, hook)
}

/// Whether a call of `target` enters a function that calls the `hook`, and that neither holds `callee`
/// nor can jump on to it. Other code may be a thunk, which leads anywhere.
fn enters_another_function(
    image: &Image,
    target: CallTarget,
    callee: StaticAddress,
    hook: Option<CallTarget>,
) -> bool {
    let CallTarget::Direct(start) = target else {
        return false;
    };
    let function = image
        .function_range_at(start)
        .filter(|it| it.start == start);
    function.is_some_and(|it| !it.contains(&callee) && calls_hook(image, it, hook))
        && image.destinations(target).excludes(callee)
}

/// Whether the prologue of `function` calls the `hook`, if that is known.
fn calls_hook(image: &Image, function: &Range<StaticAddress>, hook: Option<CallTarget>) -> bool {
    let mut prologue = (function.start.0..=function.end.0).take(SHORT_PROLOGUE as usize);
    hook.is_some() && prologue.any(|at| image.call_before(StaticAddress(at)) == hook)
}
