//! Finds the frames of the bins and arcs in one binary.
//!
//! Addresses should come in ascending order, since in a large program a random look-up costs more
//! than everything else.

use std::ops::Range;
use std::sync::Arc;

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::image::{CallTarget, Cursor, Image};
use crate::locate::Placed;
use crate::profile::{Builder, Frame, FrameId};
use crate::symbolize::{Detail, ImageNames};

/// A longer gap between two functions is not there to align the second.
pub(super) const MOST_PADDING: u64 = 64;

/// The part of a bin that is in one function.
#[derive(Clone, Copy)]
pub(super) struct BinPart {
    pub address: StaticAddress,
    pub bytes: u64,
}

pub(super) struct ImageFrames<'a> {
    pub image: &'a Image,
    names: ImageNames,
    cursor: Cursor<'a>,
    /// For each of the image's functions, the frame at its start, once it has been met.
    entries: Vec<Option<FrameId>>,
}

impl<'a> ImageFrames<'a> {
    /// Prepares to name the addresses of a placed binary, and adds its module to `builder`.
    pub(super) fn new(builder: &mut Builder, placed: &'a Placed, detail: Detail) -> Self {
        let image = &*placed.image;
        Self {
            image,
            names: ImageNames::new(builder, Arc::clone(&placed.image), detail),
            cursor: image.cursor(),
            entries: vec![None; image.functions().len()],
        }
    }

    pub(super) fn has_lines(&self) -> bool {
        self.names.has_lines()
    }

    /// Returns the static address of the code that ran at `address`, if the binary has code there. A
    /// listing is taken to have code everywhere.
    pub(super) fn code_address(
        &self,
        address: RuntimeAddress,
        shift: Shift,
        width: Width,
    ) -> Option<StaticAddress> {
        let address = StaticAddress(self.image.code_pointer(shift.to_static(address, width).0));
        (self.image.is_listing() || self.image.code_at(address).is_some()).then_some(address)
    }

    /// The code of the function at `address`: by its symbol or, failing that, by the unwind tables.
    fn function_range(&mut self, address: StaticAddress) -> Option<Range<StaticAddress>> {
        match self.cursor.find(address) {
            Some((_, function)) => Some(function.range.clone()),
            None => self.image.unwind_range_at(address).cloned(),
        }
    }

    /// The frame at the start of the function that holds `address`, which is added to `builder` if it is new.
    /// Where no symbol covers it, that is a stand-in at the start of its unwind range, or else at `address`.
    pub(super) fn entry_frame(&mut self, builder: &mut Builder, address: StaticAddress) -> FrameId {
        if let Some((position, extent)) = self.cursor.find(address) {
            return *self.entries[position].get_or_insert_with(|| {
                // Only stacks can have brought the function before, and looking for it takes time.
                let function = if builder.has_stacks_beside_arcs {
                    self.names.function(builder, extent)
                } else {
                    builder.add_function(self.names.describe(extent))
                };
                builder.add_frame(function)
            });
        }
        let start = self
            .function_range(address)
            .map_or(address, |code| code.start);
        let function = self.names.nameless(builder, start);
        builder.frame(Frame::at(function, start))
    }

    /// Appends the frames of the very `address`, innermost first.
    pub(super) fn push_frames(
        &mut self,
        builder: &mut Builder,
        address: StaticAddress,
        stack: &mut Vec<FrameId>,
    ) {
        let entry = self.entry_frame(builder, address);
        let function = builder[entry].function;
        self.names.push_frames_in(builder, function, address, stack);
    }

    /// The frame that makes a call at `address`: the innermost where there are stacks, and otherwise the
    /// outermost, since no arc leads to an inlined one.
    /// Without lines it is the frame at the start of the function.
    pub(super) fn calling_frame(
        &mut self,
        builder: &mut Builder,
        address: StaticAddress,
    ) -> FrameId {
        if !self.names.gives_lines() {
            return self.entry_frame(builder, address);
        }
        let mut stack = Vec::new();
        self.push_frames(builder, address, &mut stack);
        stack[if builder.has_stacks_beside_arcs {
            0
        } else {
            stack.len() - 1
        }]
    }

    /// Replaces `parts` with the functions that `bin` overlaps and their bytes in it, as gprof shares a bin
    /// out: in units of two bytes, with up to 64 bytes of padding after a function counting toward it.
    pub(super) fn split_bin(&mut self, bin: &Range<u64>, parts: &mut Vec<BinPart>) {
        parts.clear();
        let functions = self.image.functions();
        let mut first = self.cursor.seek(StaticAddress(bin.start));
        if first > 0
            && let Some([before, next]) = functions.get(first - 1..=first)
            && bin.start < next.range.start.0
            && next.range.start.0 < bin.end
            && next.range.start.0 - before.range.end.0 < MOST_PADDING
            && !self.image.is_stripped()
        {
            first -= 1;
        }
        let mut overlapping = functions[first..]
            .iter()
            .map(|function| function.range.start.0..function.range.end.0)
            .take_while(|function| function.start < bin.end)
            .peekable();
        while let Some(function) = overlapping.next() {
            let start = function.start.max(bin.start);
            let next_start = overlapping.peek().map_or(bin.end, |next| next.start);
            let end = next_start.min(function.end.saturating_add(MOST_PADDING));
            let bytes = match bin.end - bin.start {
                1 => 1,
                _ => (end & !1).saturating_sub(start & !1),
            };
            if bytes > 0 {
                let address = StaticAddress(start.min(function.end - 1));
                parts.push(BinPart { address, bytes });
            }
        }
    }

    /// Returns an address of code in a `bin` that no symbol covers, or `None` if it holds no code.
    pub(super) fn nameless_code_in(&mut self, bin: &Range<u64>) -> Option<StaticAddress> {
        let (first, last) = (
            StaticAddress(bin.start),
            StaticAddress(bin.end.saturating_sub(1)),
        );
        // A bin may start in the padding before a function.
        if let Some(function) = self.function_range(last) {
            return Some(function.start.max(first));
        }
        let is_code = |&address: &StaticAddress| {
            self.image.is_listing() || self.image.code_at(address).is_some()
        };
        [first, last].into_iter().find(is_code)
    }

    /// Whether `from`, which was rounded down by less than `rounding` bytes, can stand for its call:
    /// no line is wanted, and all that it may have been is in one function.
    pub(super) fn is_close_enough_to_call(&mut self, from: StaticAddress, rounding: u64) -> bool {
        let last = StaticAddress(from.0.saturating_add(rounding - 1));
        let holds_all = |code: Range<StaticAddress>| code.start < from && last < code.end;
        !self.names.gives_lines() && self.function_range(from).is_some_and(holds_all)
    }

    /// Returns an address in the call that returned to `from`, which was rounded down by less than
    /// `rounding` bytes, perhaps into a function before the caller. `callee` is where the arc ends, if
    /// that is in this binary. Calls of the callee are preferred. If no call is decoded, it is the
    /// first such address in a function, or `from`.
    pub(super) fn call_site(
        &mut self,
        from: StaticAddress,
        rounding: u64,
        callee: Option<StaticAddress>,
    ) -> StaticAddress {
        let last = StaticAddress(from.0.saturating_add(rounding - 1));
        let around = self.function_range(from);
        let image = self.image;
        let callee_start = callee.and_then(|callee| Some(image.function_range_at(callee)?.start));
        // `gprof -s` writes the first bytes of both functions.
        if around.is_some_and(|code| code.start == from)
            && callee_start == callee
            && callee.is_some()
        {
            return from;
        }
        let mut candidates = (from.0..=last.0).map(StaticAddress);
        let calls = candidates
            .clone()
            .filter_map(|address| Some((address, image.call_before(address)?)));
        // The likeliest call is one of the callee itself, and then one that could lead anywhere.
        let likeliest = calls.min_by_key(|&(_, target)| match target {
            CallTarget::Direct(target) if Some(target) == callee_start => 0,
            CallTarget::Direct(target) if image.function_at(target).is_some() => 2,
            _ => 1,
        });
        match likeliest {
            Some((return_address, _)) => StaticAddress(return_address.0 - 1),
            None => candidates
                .find(|&address| self.function_range(address).is_some())
                .unwrap_or(from),
        }
    }
}
