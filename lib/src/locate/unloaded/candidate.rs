//! A binary that may be an unloaded module, and the test of a stack against it.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::callee::{Callee, PlainDestinations};
use super::fit::{CallTally, Fit, Hypothesis, UnknownFrame};
use crate::address::{CodeAddress, PAGE_SIZE, RuntimeAddress, Shift, StaticAddress, Width};
use crate::image::{CallTarget, Image, Linkage};
use crate::locate::evidence::{CallEvidence, instruction, is_out_of_place, return_address};
use crate::locate::numbers::{Role, Tally};
use crate::locate::shift::{code_pages, returns_at_offset};

#[derive(Clone)]
pub(super) struct Candidate {
    pub image: Arc<Image>,
    /// The numbers of the pages that hold its code.
    pages: Vec<u64>,
    /// From the first byte that the loader maps to the last.
    span: Range<StaticAddress>,
    is_movable: bool,
    /// The addresses that follow a call, for each offset in a page that has been asked for.
    returns_by_offset: HashMap<u64, Vec<StaticAddress>>,
    destinations: HashMap<CallTarget, PlainDestinations>,
}

impl Candidate {
    /// Returns `None` for a file that no loader maps, such as an object file or a listing.
    pub(super) fn new(image: Arc<Image>) -> Option<Self> {
        let linkage = image.linkage();
        let ends = image.segments.iter().map(|segment| segment.range.end);
        let span = image.base?..ends.max()?;
        (linkage != Linkage::Unlinked).then(|| Self {
            pages: code_pages(&image),
            span,
            is_movable: linkage == Linkage::Movable,
            returns_by_offset: HashMap::default(),
            destinations: HashMap::default(),
            image,
        })
    }

    /// How many pages hold its code.
    pub(super) fn page_count(&self) -> usize {
        self.pages.len()
    }

    /// The address of its first mapped byte if it is moved by `shift`.
    pub(super) fn load_address(&self, shift: Shift) -> RuntimeAddress {
        shift.to_runtime(self.span.start, Width::Bits64)
    }

    /// The addresses that the binary has if it is moved by `shift`.
    pub(super) fn runtime_span(&self, shift: Shift) -> Range<RuntimeAddress> {
        let start = self.load_address(shift);
        let size = self.span.end.0.saturating_sub(self.span.start.0);
        start..RuntimeAddress(start.0.saturating_add(size))
    }

    /// Whether the binary, moved by `shift`, would be at any address of `stack`.
    pub(super) fn covers_any(&self, stack: &[UnknownFrame], shift: Shift) -> bool {
        let mut frames = stack.iter();
        frames.any(|frame| self.static_address(frame.code, shift).is_some())
    }

    /// The shifts by whole pages under which `code` follows a call in this binary; only 0 counts if it cannot
    /// move. There are none if `code` need not be at a call, or is too wide for the binary.
    pub(super) fn shifts_for(&mut self, code: CodeAddress) -> Vec<Shift> {
        let Some(after_call) = return_address(&self.image, code.address.0, code.kind) else {
            return Vec::new();
        };
        if self
            .image
            .width()
            .is_some_and(|width| after_call > width.max())
        {
            return Vec::new();
        }
        let offset = after_call % PAGE_SIZE;
        let returns = self.returns_by_offset.entry(offset);
        let returns = returns
            .or_insert_with(|| returns_at_offset(&self.image, &self.pages, offset).collect());
        returns
            .iter()
            .map(|&address| Shift::between(RuntimeAddress(after_call), address))
            .filter(|&shift| self.is_movable || shift == Shift::ZERO)
            .collect()
    }

    /// Tests `hypothesis`, which is about this binary, against `stack`. Returns `None` if a frame
    /// contradicts it, or if it accounts for no frame.
    pub(super) fn fit(&mut self, hypothesis: Hypothesis, stack: &[UnknownFrame]) -> Option<Fit> {
        if stack.first()?.is_mere_number {
            return self.fit_numbers(hypothesis, stack);
        }
        let shift = hypothesis.shift;
        // Nearly every hypothesis fails this test, which costs far less than the rest.
        for frame in stack {
            if let Some(address) = self.static_address(frame.code, shift)
                && is_out_of_place(&self.image, address, frame.code.kind)
            {
                return None;
            }
        }
        let (mut positions, mut calls) = (Vec::new(), CallTally::default());
        let mut previous_frame = None;
        for (position, frame) in stack.iter().enumerate() {
            let address = self.static_address(frame.code, shift);
            if let Some(address) = address {
                calls.add(
                    frame.code.address,
                    self.judge(frame, address, previous_frame)?,
                );
                positions.push(position);
            }
            previous_frame = address.map(|at| instruction(&self.image, at, frame.code.kind));
        }
        (!positions.is_empty()).then_some(Fit {
            hypothesis,
            positions,
            calls,
        })
    }

    /// Tests `hypothesis` against `numbers`, of which any may be data, and one the instruction that was
    /// running. Returns `None` unless some call leads to the function of the number before it.
    fn fit_numbers(&mut self, hypothesis: Hypothesis, numbers: &[UnknownFrame]) -> Option<Fit> {
        let (mut in_code, mut tally) = (Vec::new(), Tally::default());
        for (position, number) in numbers.iter().enumerate() {
            let Some(address) = self.static_address(number.code, hypothesis.shift) else {
                continue;
            };
            let role = Role::of(&self.image, address, number.code.kind);
            if !in_code.iter().any(|&(_, earlier, _)| earlier == address) {
                tally.count(role);
            }
            // Nearly every hypothesis ends here, after a few numbers.
            if tally.strays > tally.callers + 2 {
                return None;
            }
            if role != Role::Data {
                in_code.push((position, address, role));
            }
        }
        if tally.contradicts() {
            return None;
        }
        let (mut calls, mut previous) = (CallTally::default(), None);
        for &(position, address, role) in &in_code {
            let mut number = numbers[position].clone();
            if previous.is_none() {
                number.callee = Callee::Unknown;
            }
            if role == Role::Caller {
                // The frames of another module may have come between the two.
                let evidence = self.judge(&number, address, previous);
                calls.add(
                    number.code.address,
                    evidence.max(self.judge(&number, address, None))?,
                );
                previous = Some(instruction(&self.image, address, number.code.kind));
            } else if role == Role::Stray {
                previous = Some(address);
            }
        }
        (calls.total().leading_to_callee > 0).then(|| Fit {
            hypothesis,
            positions: in_code.iter().map(|it| it.0).collect(),
            calls,
        })
    }

    /// Whether `hypothesis` fits each of `stacks` that has a frame at its addresses.
    pub(super) fn fits_all_that_it_covers<'a>(
        &mut self,
        hypothesis: Hypothesis,
        mut stacks: impl Iterator<Item = &'a [UnknownFrame]>,
    ) -> bool {
        stacks.all(|stack| {
            !self.covers_any(stack, hypothesis.shift) || self.fit(hypothesis, stack).is_some()
        })
    }

    /// The evidence of the call that `frame`, which is at `address`, was making; unknown if it need not be at
    /// a call. `None` if there is no call there, or it cannot have led to the frame's callee.
    fn judge(
        &mut self,
        frame: &UnknownFrame,
        address: StaticAddress,
        previous_frame: Option<StaticAddress>,
    ) -> Option<CallEvidence> {
        let Some(after_call) = return_address(&self.image, address.0, frame.code.kind) else {
            return Some(CallEvidence::Unknown);
        };
        let target = self.image.call_before(StaticAddress(after_call))?;
        let destinations = self
            .destinations
            .entry(target)
            .or_insert_with(|| PlainDestinations::new(&self.image.destinations(target)));
        frame.callee.judge(destinations, previous_frame)
    }

    /// Where `code` is in the binary under `shift`, unless it is outside.
    fn static_address(&self, code: CodeAddress, shift: Shift) -> Option<StaticAddress> {
        let address = shift.to_static(code.address, Width::Bits64);
        self.span.contains(&address).then_some(address)
    }
}
