//! Finds the frames that a leak checker named after the wrong library.
//!
//! It names an address when the process ends, by whatever library is there then. A plugin that was
//! unloaded thus gets the functions of the one that took its place.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::evidence::{Evidence, SAFETY_IF_KNOWN};
use super::placed::Placed;
use super::shift::{Addresses, explains, infer_shift};
use crate::Result;
use crate::address::{CodeAddress, PAGE_SIZE, Shift, StaticAddress};
use crate::format::frame::RawFrame;
use crate::format::stacks::RawStacks;
use crate::image::{Binaries, Image, names};
use crate::text::is_library;

/// So many calls, each in a function of the recorded name, show where a library was.
const CONVINCING_CALLS: usize = 2;

/// Returns `stacks` without the names that are those of one library among `binaries`, if that has no
/// calls at their addresses and another one has. Such frames are then placed as nameless ones are.
pub(crate) fn without_misplaced_names(stacks: RawStacks, binaries: &Binaries) -> Result<RawStacks> {
    if !binaries.has_candidates() || stacks.len() < 2 {
        return Ok(stacks);
    }
    let mut libraries = binaries.given_and_in_folders();
    libraries.retain(|image| is_library(&image.name()));
    let mut misnamed = HashSet::default();
    for placed in libraries
        .iter()
        .flat_map(|image| places_by_names(image, &stacks))
    {
        for stack in 0..stacks.len() {
            let addresses = addresses_in(&placed, &stacks, stack);
            let has_calls = |other: &Arc<Image>| {
                other.name() != placed.image.name()
                    && (explains(other, placed.shift, &addresses)
                        || infer_shift(other, &addresses, SAFETY_IF_KNOWN).is_some())
            };
            let evidence = Evidence::of(&placed.image, placed.shift, &addresses);
            if evidence.contradicts() && libraries.iter().any(has_calls) {
                misnamed.extend(addresses.iter().map(|&code| (stack, code)));
            }
        }
    }
    if misnamed.is_empty() {
        return Ok(stacks);
    }
    let mut corrected = RawStacks::default();
    for stack in 0..stacks.len() {
        corrected.push_frames(frames_of(&stacks, stack).filter_map(|frame| {
            match frame.code.filter(|&code| misnamed.contains(&(stack, code))) {
                Some(code) => (!frame.inlined).then(|| RawFrame::at(code.address.0, code.kind)),
                None => Some(frame.clone()),
            }
        }))?;
    }
    Ok(corrected)
}

/// The places at which `image` has calls in the functions that frames of `stacks` are named after.
fn places_by_names(image: &Arc<Image>, stacks: &RawStacks) -> Vec<Placed> {
    let mut by_name = HashMap::<&str, Vec<CodeAddress>>::default();
    for frame in stacks.frames().iter().filter(|frame| !frame.inlined) {
        if let Some((name, code)) = frame.function_name().zip(frame.code) {
            by_name
                .entry(without_parameters(name))
                .or_default()
                .push(code);
        }
    }
    let mut calls = BTreeMap::<i64, HashSet<CodeAddress>>::new();
    for function in image.functions() {
        let name = names::demangle_bare(image.symbol_of(function).name());
        for &code in by_name.get(without_parameters(&name)).into_iter().flatten() {
            // A library moves by whole pages.
            let (start, end) = (function.range.start.0, function.range.end.0);
            let address = start.saturating_add(code.address.0.wrapping_sub(start) % PAGE_SIZE);
            let shift = Shift::between(code.address, StaticAddress(address));
            if address <= end && Evidence::of(image, shift, [&code]).confirms() {
                calls.entry(shift.0).or_default().insert(code);
            }
        }
    }
    calls.retain(|_, calls| calls.len() >= CONVINCING_CALLS);
    let placed = |shift| Placed {
        image: Arc::clone(image),
        shift: Shift(shift),
    };
    calls.into_keys().map(placed).collect()
}

/// The addresses of one of `stacks` that are in the code of `placed`.
fn addresses_in(placed: &Placed, stacks: &RawStacks, stack: usize) -> Addresses {
    let addresses = frames_of(stacks, stack).filter_map(|frame| frame.code);
    let is_inside = |code: &CodeAddress| {
        placed
            .image
            .code_at(placed.to_static(code.address))
            .is_some()
    };
    addresses.filter(is_inside).collect()
}

fn frames_of(stacks: &RawStacks, stack: usize) -> impl Iterator<Item = &RawFrame> {
    stacks.list.get(stack).iter().map(|&it| stacks.frame(it))
}

fn without_parameters(name: &str) -> &str {
    name.split('(').next().unwrap_or(name)
}
