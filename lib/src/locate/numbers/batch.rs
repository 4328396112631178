//! The numbers of one part of a log, and the places in binaries that they are given.

use std::sync::Arc;

use foldhash::HashMap;
use indexmap::IndexSet;

use super::tally::{Role, Tally};
use crate::address::{AddressKind, RuntimeAddress, StaticAddress};
use crate::format::log::{LogNumber, Meaning};
use crate::image::Image;
use crate::locate::faults::{Interruptions, Inward, has_called};
use crate::locate::placed::{BinaryAddress, Placed};
use crate::locate::shift::code_bounds;

/// The position of a stack, and that of a number in it.
pub(super) type Position = (usize, usize);

/// The numbers of one batch, and the places that they have been given so far.
pub(super) struct Batch {
    /// The numbers that may be bare addresses, in order of value.
    pub bare: Vec<(u64, Position)>,
    /// Each place comes with the number of callers in its stack that speak for it. It is `None` if two
    /// places have as many.
    pub places: HashMap<Position, (usize, Option<BinaryAddress>)>,
}

impl Batch {
    /// Drops the bare numbers that are the address of the offset on their line. WinDbg has that of the
    /// offset on the next line.
    pub(super) fn drop_repeats(&mut self, stacks: &[Vec<LogNumber<'_>>]) {
        /// No layout has more numbers between the two.
        const REACH: usize = 16;
        self.bare.retain(|&(_, (stack, depth))| {
            let numbers = &stacks[stack];
            let is_offset = |it: &usize| numbers[*it].is_offset();
            let before = (0..depth).rev().take(REACH).find(is_offset);
            let after = (depth..numbers.len()).take(REACH).filter(is_offset).take(2);
            let mut places = (before.into_iter().chain(after))
                .filter_map(|it| self.places.get(&(stack, it))?.1.as_ref());
            !(numbers[depth].may_be_repeat && places.any(|it| numbers[depth].may_be(it.address.0)))
        });
    }

    /// The bare numbers from `start` up to `end`.
    pub(super) fn between(&self, start: u64, end: u64) -> &[(u64, Position)] {
        let from_start = &self.bare[self.bare.partition_point(|it| it.0 < start)..];
        &from_start[..from_start.partition_point(|it| it.0 < end)]
    }

    /// The bare numbers that `placed` puts between the ends of its code, in the order of the log.
    pub(super) fn addresses_in(&self, placed: &Placed) -> Vec<(Position, StaticAddress)> {
        let code = code_bounds(&placed.image).unwrap_or_default();
        let inside = self.between(
            placed.to_runtime(code.start).0,
            placed.to_runtime(code.end).0,
        );
        let located = inside
            .iter()
            .map(|&(value, it)| (it, placed.to_static(RuntimeAddress(value))));
        let mut addresses = Vec::from_iter(located);
        addresses.sort_unstable();
        addresses
    }

    /// Whether a number that its line calls a fault or a program counter is in the code of `placed`.
    pub(super) fn has_fault_in(&self, placed: &Placed, stacks: &[Vec<LogNumber<'_>>]) -> bool {
        let mut inside = self.addresses_in(placed).into_iter();
        inside.any(|((stack, depth), _)| stacks[stack][depth].may_be_innermost)
    }

    pub(super) fn tally(&self, placed: &Placed) -> Tally {
        let mut tally = Tally::default();
        for stack in self.addresses_in(placed).chunk_by(is_same_stack) {
            let addresses = Vec::from_iter(stack.iter().map(|it| it.1));
            tally.add(Tally::of_stack(&placed.image, &addresses).0);
        }
        tally
    }

    /// Gives numbers the `addresses` in `image`, unless more of their stack speaks for another place.
    /// With `judges_each_stack`, a stack that contradicts the binary is left as it is.
    pub(super) fn offer(
        &mut self,
        image: &Arc<Image>,
        addresses: &[(Position, StaticAddress)],
        judges_each_stack: bool,
    ) {
        for stack in addresses.chunk_by(is_same_stack) {
            let (tally, kind) =
                Tally::of_stack(image, &Vec::from_iter(stack.iter().map(|it| it.1)));
            if judges_each_stack && tally.contradicts() {
                continue;
            }
            for &(position, address) in stack {
                let kind = match Role::of(image, address, kind) {
                    Role::Data => continue,
                    Role::Caller if kind == AddressKind::InCall => kind,
                    _ if kind == AddressKind::InCall => AddressKind::Instruction,
                    _ => AddressKind::ReturnOrInstruction,
                };
                let image = Arc::clone(image);
                let place = BinaryAddress {
                    image,
                    address,
                    kind,
                };
                let offer = (tally.callers, Some(place.clone()));
                let best = self.places.entry(position).or_insert(offer.clone());
                let is_same = |it: &BinaryAddress| it.is_in(&place.image) && it.address == address;
                if offer.0 > best.0 {
                    *best = offer;
                } else if offer.0 == best.0 && !best.1.as_ref().is_some_and(is_same) {
                    best.1 = None;
                }
            }
        }
    }

    /// The place of each number of `stacks`. An address that has faulted is an instruction wherever it is
    /// repeated, unless its callee is there.
    pub(super) fn into_frames(
        mut self,
        stacks: &[Vec<LogNumber<'_>>],
    ) -> Vec<Vec<Option<BinaryAddress>>> {
        let mut frames = Vec::new();
        let (mut faults, mut interruptions) = (IndexSet::new(), Interruptions::default());
        for (stack, numbers) in stacks.iter().enumerate() {
            let place_at = |depth| self.places.remove(&(stack, depth))?.1;
            let places = Vec::from_iter((0..numbers.len()).map(place_at));
            let mut callee = None;
            for (depth, (number, place)) in numbers.iter().zip(&places).enumerate() {
                let Some(place) = place else { continue };
                // Some layouts give a frame's address twice.
                if callee == Some(place) {
                    continue;
                }
                let is_first_mark = || {
                    !numbers[..depth].iter().zip(&places).any(|(it, place)| {
                        it.may_be_innermost && (place.is_some() || it.meaning != Meaning::Bare)
                    })
                };
                let inward = match callee {
                    _ if number.may_be_innermost && is_first_mark() => Inward::Fault,
                    Some(callee) => Inward::Frame(callee),
                    None if depth == 0 => Inward::Nothing,
                    None => Inward::Unknown,
                };
                if place.kind == AddressKind::ReturnOrInstruction
                    && interruptions.includes(place, inward)
                {
                    faults.insert(place.clone());
                }
                callee = Some(place);
            }
            frames.push(places);
        }
        for places in &mut frames {
            let mut callee = None;
            for place in places.iter_mut().flatten() {
                if faults.contains(&*place) && !callee.is_some_and(|it| has_called(place, it)) {
                    place.kind = AddressKind::Instruction;
                }
                callee = Some(&*place);
            }
        }
        frames
    }
}

fn is_same_stack(one: &(Position, StaticAddress), other: &(Position, StaticAddress)) -> bool {
    one.0.0 == other.0.0
}
