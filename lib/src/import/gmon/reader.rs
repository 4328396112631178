//! Gives bins, arcs and blocks their functions. Addresses are taken in ascending order, since on a
//! large program a random look-up costs more than everything else.

use std::ops::Range;

use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::format::gmon::{Dialect, Gmon, Histogram};
use crate::image::{Cursor, Extent, Image};
use crate::import::symbolize::ImageNames;
use crate::profile::{BlockCount, Builder, CallArc, Frame, FrameId, LabelsId};

/// A longer gap between two functions is not there to align the second.
const MOST_PADDING: u64 = 64;

pub(super) struct Reader<'a> {
    builder: &'a mut Builder,
    names: &'a mut ImageNames,
    image: &'a Image,
    gmon: &'a Gmon<'a>,
    shift: Shift,
    cursor: Cursor<'a>,
    /// For each of the image's functions, the frame at its start, once it has been met.
    starts: Vec<Option<FrameId>>,
    stack: Vec<FrameId>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        builder: &'a mut Builder,
        names: &'a mut ImageNames,
        image: &'a Image,
        gmon: &'a Gmon<'a>,
        shift: Shift,
    ) -> Self {
        Self {
            builder,
            names,
            image,
            gmon,
            shift,
            cursor: image.cursor(),
            starts: vec![None; image.functions().len()],
            stack: Vec::new(),
        }
    }

    fn to_static(&self, address: RuntimeAddress) -> StaticAddress {
        let address = self.shift.to_static(address, self.gmon.word.width);
        StaticAddress(self.image.code_pointer(address.0))
    }

    /// The code of the function at `address`: by its symbol or, failing that, by the unwind tables.
    fn code_at(&mut self, address: StaticAddress) -> Option<Range<StaticAddress>> {
        if let Some((_, function)) = self.cursor.find(address) {
            return Some(function.range.clone());
        }
        let unwound = self.image.unwind_ranges();
        let next = unwound.get(unwound.partition_point(|range| range.end <= address));
        next.filter(|range| range.start <= address).cloned()
    }

    /// The frame at the start of the function at `address`, or of a stand-in for one.
    fn start_of(&mut self, address: StaticAddress) -> FrameId {
        if let Some((position, extent)) = self.cursor.find(address) {
            return *self.starts[position].get_or_insert_with(|| {
                let function = self.builder.add_function(self.names.describe(extent));
                self.builder.add_frame(function)
            });
        }
        let start = self.code_at(address).map_or(address, |code| code.start);
        let function = self.names.nameless(self.builder, start);
        self.builder.frame(Frame {
            address: Some(start),
            ..Frame::of(function)
        })
    }

    /// Fills `stack` with the frames of the very address.
    fn look_up(&mut self, address: StaticAddress) {
        let start = self.start_of(address);
        let function = self.builder[start].function;
        self.stack.clear();
        (self.names).push_frames_in(self.builder, function, address, &mut self.stack);
    }

    /// The frame that makes a call or is entered by one: the outermost, since only that has arcs.
    fn outer_frame(&mut self, address: StaticAddress) -> FrameId {
        if !self.names.gives_lines() {
            return self.start_of(address);
        }
        self.look_up(address);
        self.stack[self.stack.len() - 1]
    }

    /// Adds a sample for each function in `hits` or, with lines, for each part of each bin.
    pub(super) fn histogram(
        &mut self,
        histogram: &Histogram<'_>,
        hits: &[(usize, u16)],
        rate: u32,
    ) {
        let low = self.shift.to_static(histogram.low, self.gmon.word.width).0;
        let values = |samples: f64| [samples, samples / f64::from(rate)];
        let (mut parts, mut sums) = (Vec::new(), Vec::<(FrameId, f64)>::new());
        for &(bin, count) in hits {
            let range = |offset: &dyn Fn(usize) -> u64| {
                let [start, end] = [bin, bin + 1].map(|edge| low.saturating_add(offset(edge)));
                start..end.max(start.saturating_add(2))
            };
            let usual = range(&|edge| histogram.bin_offset(edge));
            self.split(usual.clone(), &mut parts);
            // Padding never runs, so a bin of it has drifted off the function that follows.
            let exact = range(&|edge| histogram.profil_offset(edge));
            if parts.is_empty() && exact.start.abs_diff(usual.start) < MOST_PADDING {
                self.split(exact, &mut parts);
            }
            if parts.is_empty() {
                // A bin may start in the padding before a function that has no name.
                let code = self.code_at(StaticAddress(usual.end.saturating_sub(1)));
                let start = code.map_or(usual.start, |code| code.start.0.max(usual.start));
                parts.push((StaticAddress(start), 1));
            }
            let covered: u64 = parts.iter().map(|&(_, bytes)| bytes).sum();
            for &(address, bytes) in &parts {
                let samples = f64::from(count) * bytes as f64 / covered as f64;
                if self.names.gives_lines() {
                    self.look_up(address);
                    (self.builder).sample(&self.stack, &values(samples), LabelsId::NONE);
                    continue;
                }
                match (self.start_of(address), sums.last_mut()) {
                    (frame, Some((last, sum))) if frame == *last => *sum += samples,
                    (frame, _) => sums.push((frame, samples)),
                }
            }
        }
        for (frame, samples) in sums {
            (self.builder).sample(&[frame], &values(samples), LabelsId::NONE);
        }
    }

    /// Shares a bin between the functions that it overlaps, as gprof does: in units of two bytes,
    /// with the padding after a function counting toward it.
    fn split(&mut self, bin: Range<u64>, parts: &mut Vec<(StaticAddress, u64)>) {
        parts.clear();
        let functions = self.image.functions();
        let mut first = self.cursor.seek(StaticAddress(bin.start));
        if let Some([before, next]) = first
            .checked_sub(1)
            .and_then(|at| functions.get(at..at + 2))
            && bin.start < next.range.start.0
            && next.range.start.0 < bin.end
            && next.range.start.0 - before.range.end.0 < MOST_PADDING
            && !self.image.is_stripped()
        {
            first -= 1;
        }
        let mut overlapping = (functions[first..].iter())
            .take_while(|function| function.range.start.0 < bin.end)
            .peekable();
        while let Some(Extent { range, .. }) = overlapping.next() {
            let start = range.start.0.max(bin.start);
            let end = (overlapping.peek()).map_or(bin.end, |next| next.range.start.0);
            let bytes = (end & !1).saturating_sub(start & !1);
            if bytes > 0 {
                parts.push((StaticAddress(start.min(range.end.0 - 1)), bytes));
            }
        }
    }

    pub(super) fn arcs(&mut self, dialect: Dialect) {
        let arcs = &self.gmon.arcs;
        let mut ends: Vec<_> = arcs.iter().map(|arc| arc.to).zip(0..).collect();
        ends.sort_unstable_by_key(|&(to, _)| to);
        let mut callees = vec![FrameId::new(0); arcs.len()];
        for (to, index) in ends {
            callees[index] = self.callee(to);
        }
        // Producers write arcs in the order of their callers.
        let arcs = arcs.iter().zip(callees).map(|(arc, callee)| {
            let is_outside = dialect == Dialect::Shobj && arc.from.0 == 0;
            let caller = (!is_outside).then(|| {
                let site =
                    self.call_site(self.to_static(arc.from), self.to_static(arc.to), dialect);
                self.outer_frame(site)
            });
            CallArc {
                caller,
                callee,
                calls: arc.count,
            }
        });
        self.builder.arcs = Some(arcs.collect());
    }

    fn callee(&mut self, to: RuntimeAddress) -> FrameId {
        let address = self.to_static(to);
        if self.image.is_listing() || self.image.code_at(address).is_some() {
            self.start_of(address)
        } else {
            (self.builder).named_frame(&format!("{to} (in another module)"))
        }
    }

    /// An address in the call that returned to `from`, which was rounded down, perhaps into the
    /// function before the caller.
    fn call_site(
        &mut self,
        from: StaticAddress,
        to: StaticAddress,
        dialect: Dialect,
    ) -> StaticAddress {
        let rounding = match dialect {
            Dialect::Gnu => 2 * self.gmon.word.width.bytes() as u64,
            Dialect::Shobj => 1,
            _ => 4,
        };
        let last = StaticAddress(from.0.saturating_add(rounding - 1));
        let around = self.code_at(from);
        let starts_there = around.as_ref().is_some_and(|code| code.start == from);
        if !self.names.gives_lines() && (starts_there || around.is_some_and(|code| last < code.end))
        {
            return from;
        }
        let (image, callee) = (self.image, self.code_at(to).map(|code| code.start));
        // `gprof -s` writes the first byte of both functions.
        if starts_there && callee == Some(to) {
            return from;
        }
        let mut candidates = (from.0..=last.0).map(StaticAddress);
        let returns = (candidates.clone()).filter(|&at| image.follows_call(at) == Some(true));
        let best = returns.min_by_key(|&address| match image.call_target(address) {
            target if target == callee => 0,
            Some(target) if image.function_at(target).is_some() => 2,
            _ => 1,
        });
        best.map(|address| StaticAddress(address.0 - 1))
            .or_else(|| candidates.find(|&address| self.code_at(address).is_some()))
            .unwrap_or(from)
    }

    pub(super) fn blocks(&mut self) {
        for block in self.gmon.blocks() {
            self.look_up(self.to_static(block.address));
            let (frame, count) = (self.stack[0], block.count);
            self.builder.block_counts.push(BlockCount { frame, count });
        }
    }
}
