//! Checks that the calls in a module's binary lead to the functions that the stacks say they did.
//!
//! Similar functions have their calls at the same offsets, so a rebuild that adds or moves one can still
//! have a call before every return address. Where those calls lead shows it.

use std::sync::Arc;

use foldhash::HashSet;

use super::doubts::{is_file_that_ran, sign_of_other_build};
use super::evidence::{Evidence, return_address};
use super::placed::Placed;
use super::space::AddressSpace;
use crate::address::{CodeAddress, StaticAddress};
use crate::image::CallTarget;

/// Following a call reads whole functions, and so many are evidence enough.
const MOST_FOLLOWED: usize = 2000;

/// An address, and the position of its module.
pub(super) type InModule = (usize, CodeAddress);

impl AddressSpace {
    /// Rules out each binary that has a sign of being another build, and in which a call does not lead to
    /// the next frame. `stacks` are innermost first. An unwinder may skip a frame, so a binary with no
    /// such sign is not judged by that.
    pub(super) fn rule_out_other_builds(
        &mut self,
        stacks: impl Iterator<Item = Vec<Option<InModule>>>,
    ) {
        let is_suspect = Vec::from_iter((0..self.modules().len()).map(|module| {
            let loaded = &self.modules()[module];
            !loaded.addresses.is_empty()
                && !loaded.has_names
                && self
                    .placed_binary(module)
                    .is_ok_and(|it| sign_of_other_build(loaded, &it.image, &self.dump).is_some())
        }));
        if self.is_forced || !is_suspect.contains(&true) {
            return;
        }
        let mut followed = HashSet::default();
        let mut refuted = HashSet::default();
        for stack in stacks {
            for pair in stack.windows(2) {
                if let [Some(callee), Some(caller)] = *pair
                    && is_suspect[callee.0]
                    && followed.len() < MOST_FOLLOWED
                    && followed.insert((callee, caller))
                    && let (Ok(inner), Ok(outer)) =
                        (self.placed_binary(callee.0), self.placed_binary(caller.0))
                    && leads_to((outer, caller.1), (inner, callee.1)) == Some(false)
                {
                    refuted.insert(callee.0);
                }
            }
        }
        for module in refuted {
            self.rule_out_binary(module);
        }
    }

    /// Takes the binary of `module` for another build. The next request for one searches again.
    pub(crate) fn rule_out_binary(&mut self, module: usize) {
        let module = self.module_mut(module);
        if let Some(Ok(placed)) = module.placed.take() {
            module.other_builds.push(placed.image);
        }
    }

    /// Accepts each library that is contradicted only by frames of an earlier one at its addresses. It must
    /// be the unchanged file that the process had, and some of `stacks` must fit it call by call. The
    /// stacks that do not are then no evidence about it.
    pub(super) fn accept_libraries_at_reused_addresses<
        Stacks: Iterator<Item = Vec<Option<InModule>>>,
    >(
        &mut self,
        stacks: impl Fn() -> Stacks,
    ) {
        for module in 0..self.modules().len() {
            let Some(placed) = self.disputed_library(module) else {
                continue;
            };
            let (mut is_proved, mut foreign) = (false, HashSet::default());
            for stack in stacks() {
                let own =
                    |frame: &Option<InModule>| frame.filter(|it| it.0 == module).map(|it| it.1);
                let frames = Vec::from_iter(stack.iter().filter_map(own));
                if Evidence::of(&placed.image, placed.shift, &frames).impossible > 0 {
                    foreign.extend(frames);
                    continue;
                }
                is_proved = is_proved
                    || stack.windows(2).any(|pair| {
                        let ends = own(&pair[0]).zip(own(&pair[1]));
                        ends.is_some_and(|(inner, outer)| {
                            leads_to((&placed, outer), (&placed, inner)) == Some(true)
                        })
                    });
            }
            if is_proved {
                let module = self.module_mut(module);
                module.has_had_other_library = true;
                module.addresses.retain(|code| !foreign.contains(code));
                module.placed.take();
            }
        }
    }

    /// The unchanged file at the path of `module`, if that is a library and some frames contradict it.
    fn disputed_library(&self, module: usize) -> Option<Placed> {
        let loaded = &self.modules()[module];
        let has_strays = match loaded.placed.get()? {
            Ok(it) => Evidence::of(&it.image, it.shift, &loaded.addresses).impossible > 0,
            Err(_) => loaded.is_refuted(),
        };
        if !has_strays || loaded.build_id().is_some() || !loaded.is_library() {
            return None;
        }
        let found = self.find_binary(module, |image| {
            let is_unchanged = is_file_that_ran(loaded, image)
                && sign_of_other_build(loaded, image, &self.dump).is_none();
            loaded
                .fit(image, None, true)
                .ok()
                .filter(|_| is_unchanged)
                .ok_or_else(String::new)
        });
        found.ok().map(|(image, shift)| Placed { image, shift })
    }
}

/// Whether the call before the frame `caller` leads to the function of the frame `callee`. `None` if the
/// code does not show it, or either frame need not be at a call.
fn leads_to(caller: (&Placed, CodeAddress), callee: (&Placed, CodeAddress)) -> Option<bool> {
    let after_call = |(placed, code): (&Placed, CodeAddress)| {
        return_address(&placed.image, placed.to_static(code.address).0, code.kind)
    };
    let (outer, inner) = (&caller.0.image, &callee.0.image);
    let inside = StaticAddress(after_call(callee)?.checked_sub(1)?);
    let mut destinations =
        outer.destinations(outer.call_before(StaticAddress(after_call(caller)?))?);
    if !Arc::ptr_eq(outer, inner) {
        let [imported] = &destinations.imported[..] else {
            return None;
        };
        let start = inner
            .address_of(&[imported])
            .filter(|_| !destinations.is_incomplete)?;
        destinations = inner.destinations(CallTarget::Direct(start));
    }
    if destinations.includes(inside) {
        return Some(true);
    }
    destinations.excludes(inside).then_some(false)
}
