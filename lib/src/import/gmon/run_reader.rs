//! Adds the bins, arcs and blocks of one run to a profile, each through the module that holds it.

use std::ops::Range;
use std::sync::Arc;

use super::image_frames::{BinPart, ImageFrames, MOST_PADDING};
use super::nameless::{NamelessCode, row_outside_modules};
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::format::gmon::{self, Histogram, Hit, USUAL_RATE};
use crate::format::perf_map::PerfMap;
use crate::format::recording;
use crate::gmon::{ArcKind, Run};
use crate::profile::{BlockCount, Builder, CallArc, Frame, FrameId, Function, LabelsId, Module};
use crate::symbolize::Detail;
use crate::text::file_name;

/// How the addresses of one module get their frames.
#[derive(Clone, Copy)]
enum ModuleNames {
    /// From the binary at this position in [`RunReader::images`].
    Binary { image: usize, shift: Shift },
    /// All share this frame: the module is the recorder, or its binary was not found.
    OneRow(FrameId),
}

/// What holds an address.
#[derive(Clone, Copy)]
enum Place {
    Code {
        image: usize,
        address: StaticAddress,
    },
    Row(FrameId),
    Outside,
}

pub(super) struct RunReader<'a> {
    builder: &'a mut Builder,
    run: &'a Run<'a, 'a>,
    detail: Detail,
    perf_map: Arc<PerfMap>,
    /// By the module's position in the address space, once an address has been in it.
    modules: Vec<Option<ModuleNames>>,
    /// A binary that was loaded twice is here once.
    images: Vec<ImageFrames<'a>>,
    pub nameless: NamelessCode,
    /// Samples that are not in the profile yet, since the next bin may be in the same function.
    pending: Option<(FrameId, f64)>,
    /// The rate of the histogram that is being read.
    rate: f64,
}

impl<'a> RunReader<'a> {
    pub(super) fn new(
        builder: &'a mut Builder,
        run: &'a Run<'a, 'a>,
        detail: Detail,
        perf_map: Arc<PerfMap>,
    ) -> Self {
        let modules = run.space.modules().len();
        Self {
            builder,
            run,
            detail,
            perf_map,
            modules: vec![None; modules],
            images: Vec::new(),
            nameless: NamelessCode::new(modules),
            pending: None,
            rate: USUAL_RATE.into(),
        }
    }

    /// Adds the run's histograms, arcs and basic blocks to the profile. Sampled arcs come first,
    /// since they change the hits that are left for the histograms.
    pub(super) fn read(&mut self) {
        let run = self.run;
        if self.builder.has_stacks_beside_arcs {
            // The histograms only repeat the innermost frames of those.
            self.add_arcs();
        } else if run.producer.arcs == ArcKind::Sampled {
            let mut hits = run.hits.clone();
            self.add_sampled_arcs(&mut hits);
            self.add_histograms(&hits);
        } else {
            self.add_histograms(&run.hits);
            self.add_arcs();
        }
        self.add_blocks();
    }

    /// Whether a binary was read, and none of those that were has source lines.
    pub(super) fn lacks_lines(&self) -> bool {
        !self.images.is_empty() && !self.images.iter().any(ImageFrames::has_lines)
    }

    /// How addresses in `module` are named: by its binary or, for the recorder and for a module
    /// with no binary, by one row for all. Worked out only the first time.
    fn names_of(&mut self, module: usize) -> ModuleNames {
        if let Some(known) = self.modules[module] {
            return known;
        }
        let (run, path) = (self.run, self.run.space.modules()[module].path());
        let names = if run.recorder == Some(module) {
            self.one_row(path, recording::RECORDER)
        } else if let Ok(placed) = run.space.placed_binary(module) {
            let mut known = self.images.iter();
            let known = known.position(|frames| std::ptr::eq(frames.image, &*placed.image));
            let image = known.unwrap_or_else(|| {
                let frames = ImageFrames::new(self.builder, placed, self.detail);
                self.images.push(frames);
                self.images.len() - 1
            });
            let shift = placed.shift;
            ModuleNames::Binary { image, shift }
        } else {
            self.one_row(
                path,
                &format!("({})", file_name(path).trim_matches(['[', ']'])),
            )
        };
        *self.modules[module].insert(names)
    }

    /// Adds the module at `path` with one function, `name`, that stands for all of its code.
    fn one_row(&mut self, path: &str, name: &str) -> ModuleNames {
        let module = self.builder.module(Module {
            path: path.into(),
            build_id: None,
        });
        let function = self.builder.function(Function {
            module: Some(module),
            ..Function::named(name)
        });
        ModuleNames::OneRow(self.builder.frame(Frame::of(function)))
    }

    /// Where `address` is: in the code of a binary, in a module that has one row, or outside both.
    fn place_of(&mut self, address: RuntimeAddress) -> Place {
        let Some(module) = self.run.space.module_at(address) else {
            return Place::Outside;
        };
        match self.names_of(module) {
            ModuleNames::OneRow(frame) => Place::Row(frame),
            ModuleNames::Binary { image, shift } => {
                let width = self.run.file.gmon.word.width;
                match self.images[image].code_address(address, shift, width) {
                    Some(address) => Place::Code { image, address },
                    None => Place::Outside,
                }
            }
        }
    }

    /// The frame for an address that no module holds: its name in a perf map, `(not sampled)`, the one
    /// row for generated code in a whole process, or else a row for that address alone.
    fn outside_frame(&mut self, address: RuntimeAddress) -> FrameId {
        if let Some(name) = self.perf_map.name_at(address) {
            let function = self.builder.function(Function {
                symbol: Some(name.into()),
                ..Function::named(name)
            });
            self.builder.frame(Frame::of(function))
        } else if self.run.not_sampled.contains(&address) {
            self.builder.named_frame(recording::NOT_SAMPLED)
        } else if self.run.maps.is_some() {
            let name = row_outside_modules(self.run);
            self.builder.named_frame(name)
        } else {
            self.builder
                .named_frame(&format!("{address} (in another module)"))
        }
    }

    /// The frame at the start of the function that holds `address`. Where no binary has code there, it
    /// is the module's one row, or the frame for an address outside every module.
    fn entry_frame(&mut self, address: RuntimeAddress) -> FrameId {
        match self.place_of(address) {
            Place::Code { image, address } => self.images[image].entry_frame(self.builder, address),
            Place::Row(frame) => frame,
            Place::Outside => self.outside_frame(address),
        }
    }

    /// Whether the function of `frame` has a symbol, and is no stand-in.
    fn has_name(&self, frame: FrameId) -> bool {
        self.builder[self.builder[frame].function].symbol.is_some()
    }

    /// Adds the `hits` of each histogram as samples, at that histogram's rate or else at 100 a second: one
    /// for each function in the bins or, with lines, for each part of each bin.
    fn add_histograms(&mut self, hits: &[Vec<Hit>]) {
        let mut parts = Vec::new();
        for (histogram, hits) in self.run.file.gmon.histograms.iter().zip(hits) {
            self.rate = histogram.rate().unwrap_or(USUAL_RATE).into();
            for &(bin, count) in hits.iter().filter(|&&(_, count)| count > 0) {
                self.add_bin(histogram, bin, count.into(), &mut parts);
            }
            self.flush();
        }
    }

    /// Shares the `count` of one bin among the functions that it overlaps, by their bytes in it. If
    /// there are none, the count goes to nameless code, to its module's row or outside every
    /// module. `parts` is only a buffer.
    fn add_bin(
        &mut self,
        histogram: &Histogram<'_>,
        bin: usize,
        count: f64,
        parts: &mut Vec<BinPart>,
    ) {
        let offsets = histogram.bin_offsets(bin);
        let start = RuntimeAddress(histogram.low.0.wrapping_add(offsets.start));
        let end = RuntimeAddress(start.0.saturating_add(offsets.end - offsets.start));
        let Some(module) = self.run.space.module_overlapping(&(start..end)) else {
            return self.add_outside(start, count);
        };
        let (image, shift) = match self.names_of(module) {
            ModuleNames::Binary { image, shift } => (image, shift),
            ModuleNames::OneRow(frame) => {
                self.nameless.add_sampled(Some(module), frame);
                return self.add_samples(frame, count);
            }
        };
        let low = shift.to_static(histogram.low, histogram.word.width).0;
        let absolute = |offsets: Range<u64>| {
            low.saturating_add(offsets.start)..low.saturating_add(offsets.end)
        };
        let (usual, frames) = (absolute(offsets), &mut self.images[image]);
        frames.split_bin(&usual, parts);
        if parts.is_empty() {
            // Padding never runs, so a bin of it has drifted off the function that follows.
            let exact = absolute(histogram.profil_offsets(bin));
            if exact.start.abs_diff(usual.start) < MOST_PADDING {
                frames.split_bin(&exact, parts);
            }
        }
        if parts.is_empty() {
            let Some(address) = frames.nameless_code_in(&usual) else {
                return self.add_outside(start, count);
            };
            let frame = self.add_code_samples(image, address, count);
            return self.nameless.add_sampled(Some(module), frame);
        }
        let covered: u64 = parts.iter().map(|part| part.bytes).sum();
        for part in parts {
            self.add_code_samples(
                image,
                part.address,
                count * part.bytes as f64 / covered as f64,
            );
        }
    }

    /// Charges `samples` to the function at `address` or, with lines, to its line and inlined frames.
    /// Returns their innermost frame.
    fn add_code_samples(&mut self, image: usize, address: StaticAddress, samples: f64) -> FrameId {
        if self.detail == Detail::Lines {
            let mut stack = Vec::new();
            self.images[image].push_frames(self.builder, address, &mut stack);
            self.add_stack(&stack, samples);
            stack[0]
        } else {
            let frame = self.images[image].entry_frame(self.builder, address);
            self.add_samples(frame, samples);
            frame
        }
    }

    /// Adds samples at an address outside the code of every module, and notes its frame as nameless
    /// unless it has a name or was not sampled.
    fn add_outside(&mut self, address: RuntimeAddress, samples: f64) {
        let frame = self.outside_frame(address);
        if !self.has_name(frame) && !self.run.not_sampled.contains(&address) {
            self.nameless.add_sampled(None, frame);
        }
        self.add_samples(frame, samples);
    }

    /// Charges `samples` to `frame`. They are summed while the frame stays the same, and reach the
    /// profile at the next `flush`.
    fn add_samples(&mut self, frame: FrameId, samples: f64) {
        match &mut self.pending {
            Some((pending, sum)) if *pending == frame => *sum += samples,
            _ => {
                self.flush();
                self.pending = Some((frame, samples));
            }
        }
    }

    /// Adds the pending samples, if any, to the profile.
    fn flush(&mut self) {
        if let Some((frame, samples)) = self.pending.take() {
            self.add_stack(&[frame], samples);
        }
    }

    /// Adds a sample of `stack` with two values: `samples`, and their cost at the current rate.
    fn add_stack(&mut self, stack: &[FrameId], samples: f64) {
        let values = [samples, samples / self.rate];
        self.builder.sample(stack, &values, LabelsId::NONE);
    }

    /// Adds the arcs, but for those that count calls of inlined functions, which get a note. In a whole
    /// process, a callee with no name is noted as nameless code.
    fn add_arcs(&mut self) {
        let (run, arcs) = (self.run, &self.run.file.gmon.arcs);
        let mut by_callee: Vec<_> = arcs.iter().map(|arc| arc.to).zip(0..).collect();
        by_callee.sort_unstable_by_key(|&(to, _)| to);
        let mut callees = vec![None; arcs.len()];
        for (to, index) in by_callee {
            let frame = self.entry_frame(to);
            if run.maps.is_some() && !self.has_name(frame) {
                self.nameless.add_callee(run.space.module_at(to), frame);
            }
            callees[index] = Some(frame);
        }
        let inlined = run.inlined_arcs();
        for &index in &inlined {
            callees[index] = None;
        }

        // Producers write arcs in the order of their callers.
        let rounding = run.caller_rounding();
        let mut calls = Vec::with_capacity(arcs.len());
        for (arc, callee) in arcs.iter().zip(callees) {
            if let Some(callee) = callee {
                calls.push(CallArc {
                    caller: self.caller_frame(arc, rounding),
                    callee,
                    calls: arc.count,
                });
            }
        }
        self.builder.arcs = Some(calls);
        self.builder
            .notes
            .extend(run.note_on_inlined_arcs(&inlined));
    }

    /// The frame that made the calls of `arc`, or `None` if they came from address 0 or from the recorder.
    /// The caller's address was rounded down by less than `rounding` bytes, so the call is looked for in the
    /// code where that matters.
    fn caller_frame(&mut self, arc: &gmon::Arc, rounding: u64) -> Option<FrameId> {
        let is_recorder = |module| self.run.space.module_at(arc.from) == Some(module);
        if arc.from == gmon::Arc::OUTSIDE || self.run.recorder.is_some_and(is_recorder) {
            return None;
        }
        // A caller may have been rounded down to before the start of its section.
        let last = RuntimeAddress(arc.from.0.saturating_add(rounding - 1));
        let (image, from) = match self.place_of(arc.from) {
            Place::Code { image, address } => (image, address),
            Place::Row(frame) => return Some(frame),
            Place::Outside => match self.place_of(last) {
                Place::Code { image, address } => {
                    (image, StaticAddress(address.0.saturating_sub(rounding - 1)))
                }
                _ => return Some(self.outside_frame(arc.from)),
            },
        };
        let site = if self.images[image].is_close_enough_to_call(from, rounding) {
            from
        } else {
            let callee = self.address_in_image(arc.to, image);
            self.images[image].call_site(from, rounding, callee)
        };
        Some(self.images[image].calling_frame(self.builder, site))
    }

    /// The static address of `address`, if it is in the binary at position `wanted`.
    fn address_in_image(
        &mut self,
        address: RuntimeAddress,
        wanted: usize,
    ) -> Option<StaticAddress> {
        match self.place_of(address) {
            Place::Code { image, address } if image == wanted => Some(address),
            _ => None,
        }
    }

    /// Turns each arc that counts samples into a stack of its callee and its caller, and takes those
    /// samples out of the callee's bin in `hits`. An arc gets no more than that bin has left.
    fn add_sampled_arcs(&mut self, hits: &mut [Vec<Hit>]) {
        let gmon = &self.run.file.gmon;
        let mut bins = Vec::new();
        for (histogram, hits) in gmon.histograms.iter().zip(hits) {
            bins.extend(hits.iter_mut().map(|(bin, count)| {
                let start = histogram
                    .low
                    .0
                    .wrapping_add(histogram.bin_offsets(*bin).start);
                (RuntimeAddress(start), count, histogram.rate())
            }));
        }
        bins.sort_by_key(|&(start, ..)| start);
        for arc in &gmon.arcs {
            let after = bins.partition_point(|&(start, ..)| start <= arc.to);
            let Some((_, left, rate)) = bins[..after].last_mut() else {
                continue;
            };
            let taken = u16::try_from(arc.count).unwrap_or(u16::MAX).min(**left);
            **left -= taken;
            self.rate = rate.unwrap_or(USUAL_RATE).into();
            let mut stack = self.frames_at(arc.to);
            stack.extend(self.caller_frame(arc, 1));
            self.add_stack(&stack, taken.into());
        }
    }

    /// The frames of `address`, innermost first.
    fn frames_at(&mut self, address: RuntimeAddress) -> Vec<FrameId> {
        let mut stack = Vec::new();
        match self.place_of(address) {
            Place::Code { image, address } => {
                self.images[image].push_frames(self.builder, address, &mut stack);
            }
            _ => stack.push(self.entry_frame(address)),
        }
        stack
    }

    /// Adds the count of each basic block, under the innermost frame at its address.
    fn add_blocks(&mut self) {
        for block in self.run.file.gmon.blocks() {
            let (frame, count) = (self.frames_at(block.address)[0], block.count);
            self.builder.block_counts.push(BlockCount { frame, count });
        }
    }
}
