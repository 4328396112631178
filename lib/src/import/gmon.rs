//! A gmon.out to a profile whose samples are one function deep, with arcs.

use std::ops::Range;
use std::sync::Arc;

use super::{Detail, Names};
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::files::Input;
use crate::format::gmon::{Dialect, Gmon, Histogram};
use crate::image::Image;
use crate::locate::Locator;
use crate::locate::gmon::Loaded;
use crate::profile::{
    BlockCount, Builder, CallArc, Frame, FrameId, FunctionId, LabelsId, Metric, Profile, Unit,
};
use crate::{Error, Result, Warning};

/// What gprof assumes of a file that states no rate.
const USUAL_RATE: u32 = 100;

pub(super) fn read(file: &Input, locator: &Locator, detail: Detail) -> Result<Profile> {
    let mut loaded = Loaded::new(file, locator)?;
    let (image, placement) = loaded.place(locator)?;
    let image = image.ok_or_else(|| {
        Error::usage("a report needs names; give the DLL or executable that wrote it to --dll")
    })?;
    let gmon = &loaded.gmon;

    let unit = gmon
        .histograms
        .first()
        .map_or("seconds".into(), Histogram::unit);
    let cost = Metric::new(
        if unit == "samples" || unit == "calls" {
            "units"
        } else {
            &unit
        },
        Unit::named(&unit),
    );
    let mut builder = Builder::new(
        file.path().display().to_string(),
        vec![Metric::new("samples", Unit::Count), cost],
        1,
    );
    builder.notes.push(format!(
        "{}: shift {}: {}",
        file.path().display(),
        placement.shift,
        placement.evidence
    ));
    builder.warnings.append(&mut loaded.warnings);
    builder.bin_size = gmon
        .histograms
        .first()
        .map(|histogram| histogram.span() as f64 / histogram.bins().max(1) as f64);

    let names = Names::new(&mut builder, Arc::clone(&image), detail);
    let mut reader = Reader {
        builder,
        names,
        image: &image,
        shift: placement.shift,
        width: gmon.word.width,
        detail,
        stack: Vec::new(),
    };
    let samples = gmon
        .histograms
        .iter()
        .map(|histogram| reader.histogram(histogram))
        .sum();
    reader.arcs(gmon, loaded.dialect);
    for block in gmon.blocks() {
        let address = reader.to_static(block.address);
        let function = reader.function_at(address).1;
        let frame = reader.frames(function, address)[0];
        reader.builder.block_counts.push(BlockCount {
            frame,
            count: block.count,
        });
    }
    let Reader {
        mut builder, names, ..
    } = reader;
    let warnings = gaps(gmon, loaded.dialect, samples, Some(&image));
    builder.warnings.extend(
        warnings
            .into_iter()
            .map(|(code, text)| Warning::new(code, format!("{}: {text}", file.path().display()))),
    );
    if detail == Detail::Lines && !names.has_lines() {
        builder.warn(
            "no-lines",
            format!(
                "{} has no DWARF, so there are no lines; build with -g, or add --debug-file",
                image.name()
            ),
        );
    }
    Ok(builder.finish())
}

/// The code and text of each reason why a report would lack something.
pub(super) fn gaps(
    gmon: &Gmon<'_>,
    dialect: Dialect,
    samples: u64,
    image: Option<&Image>,
) -> Vec<(&'static str, String)> {
    let mut gaps = Vec::new();
    if samples == 0 {
        let text = "it has no samples, so no times: the run was shorter than one tick, or its time went to another module, another thread or the kernel";
        gaps.push(("no-samples", text.to_owned()));
    } else if gmon
        .histograms
        .iter()
        .any(|histogram| histogram.rate().is_none())
    {
        gaps.push((
            "rate-assumed",
            format!("it states no sampling rate; times assume {USUAL_RATE} Hz"),
        ));
    }
    if gmon.arcs.is_empty() {
        let cause = if dialect == Dialect::Shobj {
            "LD_PROFILE counts only calls through the PLT"
        } else {
            "the code was linked with -pg but not compiled with it"
        };
        gaps.push((
            "no-calls",
            format!("it has no arcs, so no call counts: {cause}"),
        ));
    }
    if let Some(image) = image.filter(|image| image.is_stripped() && !image.is_listing()) {
        let name = image.name();
        let effect = match image.functions() {
            [] => "no function has a name",
            [first, ..]
                if image.symbol_of(first).size().is_none() && image.unwind_ranges().is_empty() =>
            {
                "a static function counts toward the export before it"
            }
            _ => "static functions have no names",
        };
        gaps.push((
            "stripped",
            format!("{name} is stripped, so {effect}; --debug-file takes its symbols"),
        ));
    }
    gaps
}

struct Reader<'a> {
    builder: Builder,
    names: Names,
    image: &'a Image,
    shift: Shift,
    width: Width,
    detail: Detail,
    stack: Vec<FrameId>,
}

impl Reader<'_> {
    fn to_static(&self, address: RuntimeAddress) -> StaticAddress {
        StaticAddress(
            self.image
                .code_pointer(self.shift.to_static(address, self.width).0),
        )
    }

    /// The code of the function at `address`: by its symbol or, failing that, by the unwind tables.
    fn code_at(&self, address: StaticAddress) -> Option<Range<StaticAddress>> {
        if let Some(function) = self.image.function_at(address) {
            return Some(function.range.clone());
        }
        let unwound = self.image.unwind_ranges();
        unwound
            .get(unwound.partition_point(|range| range.end <= address))
            .filter(|range| range.start <= address)
            .cloned()
    }

    /// The function at `address` and where it starts, or a stand-in for the address.
    fn function_at(&mut self, address: StaticAddress) -> (StaticAddress, FunctionId) {
        if let Some(function) = self.image.function_at(address) {
            return (
                function.range.start,
                self.names.function(&mut self.builder, function),
            );
        }
        let start = self.code_at(address).map_or(address, |code| code.start);
        (start, self.names.nameless(&mut self.builder, start))
    }

    fn frames(&mut self, function: FunctionId, address: StaticAddress) -> &[FrameId] {
        self.stack.clear();
        self.names
            .push_frames_in(&mut self.builder, function, address, &mut self.stack);
        &self.stack
    }

    /// The frame that makes a call or is entered by one: the outermost, since only that has arcs.
    fn outer_frame(&mut self, address: StaticAddress, is_entry: bool) -> FrameId {
        let (start, function) = self.function_at(address);
        if self.detail < Detail::Lines {
            return self.builder.frame(Frame {
                address: Some(start),
                ..Frame::of(function)
            });
        }
        let frames = self.frames(function, if is_entry { start } else { address });
        frames[frames.len() - 1]
    }

    /// Adds a histogram, and returns its number of samples.
    fn histogram(&mut self, histogram: &Histogram<'_>) -> u64 {
        let low = self.shift.to_static(histogram.low, self.width).0;
        let rate = f64::from(histogram.rate().unwrap_or(USUAL_RATE));
        let (mut total, mut parts) = (0, Vec::new());
        for (bin, count) in histogram.hits() {
            total += u64::from(count);
            let [start, end] =
                [bin, bin + 1].map(|edge| low.saturating_add(histogram.bin_offset(edge)));
            self.split(start..end.max(start.saturating_add(2)), &mut parts);
            let covered: u64 = parts.iter().map(|&(_, bytes)| bytes).sum();
            for &(address, bytes) in &parts {
                let samples = f64::from(count) * bytes as f64 / covered as f64;
                let function = self.function_at(address).1;
                self.frames(function, address);
                self.builder
                    .sample(&self.stack, &[samples, samples / rate], LabelsId::NONE);
            }
        }
        total
    }

    /// Shares a bin between the functions that it overlaps, as gprof does: in units of two bytes,
    /// with the padding after a function counting toward it.
    fn split(&self, bin: Range<u64>, parts: &mut Vec<(StaticAddress, u64)>) {
        parts.clear();
        let functions = self.image.functions();
        let first = functions.partition_point(|function| function.range.end.0 <= bin.start);
        let mut overlapping = functions[first..]
            .iter()
            .take_while(|function| function.range.start.0 < bin.end)
            .peekable();
        while let Some(function) = overlapping.next() {
            let start = function.range.start.0.max(bin.start);
            let end = overlapping
                .peek()
                .map_or(bin.end, |next| next.range.start.0);
            let bytes = (end & !1).saturating_sub(start & !1);
            if bytes > 0 {
                parts.push((StaticAddress(start), bytes));
            }
        }
        if parts.is_empty() {
            // A bin may start in the padding before a function that has no name.
            let last = StaticAddress(bin.end.saturating_sub(1));
            let start = self
                .code_at(last)
                .map_or(bin.start, |code| code.start.0.max(bin.start));
            parts.push((StaticAddress(start), 1));
        }
    }

    fn arcs(&mut self, gmon: &Gmon<'_>, dialect: Dialect) {
        let mut arcs = Vec::with_capacity(gmon.arcs.len());
        for arc in &gmon.arcs {
            let (from, to) = (self.to_static(arc.from), self.to_static(arc.to));
            let callee = if self.image.is_listing() || self.image.code_at(to).is_some() {
                self.outer_frame(to, true)
            } else {
                self.builder
                    .named_frame(&format!("{} (in another module)", arc.to))
            };
            let is_outside = dialect == Dialect::Shobj && arc.from.0 == 0;
            let caller =
                (!is_outside).then(|| self.outer_frame(self.call_site(from, to, dialect), false));
            arcs.push(CallArc {
                caller,
                callee,
                calls: arc.count,
            });
        }
        self.builder.arcs = Some(arcs);
    }

    /// An address in the call that returned to `from`, which was rounded down, perhaps into the
    /// function before the caller.
    fn call_site(&self, from: StaticAddress, to: StaticAddress, dialect: Dialect) -> StaticAddress {
        let rounding = match dialect {
            Dialect::Gnu => 2 * self.width.bytes() as u64,
            Dialect::Shobj => 1,
            _ => 4,
        };
        let last = StaticAddress(from.0.saturating_add(rounding - 1));
        let is_plain =
            |code: Range<StaticAddress>| code.start < from && last < code.end || code.start == from;
        if self.detail < Detail::Lines && self.code_at(from).is_some_and(is_plain) {
            return from;
        }
        // `gprof -s` writes the first byte of both functions.
        if [from, to]
            .iter()
            .all(|&end| self.code_at(end).is_some_and(|code| code.start == end))
        {
            return from;
        }
        let callee = self.code_at(to).map(|code| code.start);
        let returns = (from.0..=last.0)
            .map(StaticAddress)
            .filter(|&address| self.image.follows_call(address) == Some(true));
        let best = returns.min_by_key(|&address| match self.image.call_target(address) {
            target if target == callee => 0,
            Some(target) if self.image.function_at(target).is_some() => 2,
            _ => 1,
        });
        let in_code = || {
            (from.0..=last.0)
                .map(StaticAddress)
                .find(|&address| self.code_at(address).is_some())
        };
        best.map(|address| StaticAddress(address.0 - 1))
            .or_else(in_code)
            .unwrap_or(from)
    }
}
