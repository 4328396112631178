//! Tests one shift against a profile and a binary.

use super::arcs::{CalleeClassifier, CalleeSite, caller_is_possible};
use super::binary::BinaryFacts;
use super::bounds::{ExpectedRange, RangeMatch, covers_code};
use super::producer::{self, ArcKind, HistogramRange, Producer};
use super::records::GmonFile;
use super::span::Span;
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::gmon::Arc;
use crate::image::Image;
use crate::locate::is_page_shift;

/// Reading the code at every arc would page all of it in, so this many arcs are read.
const ARCS_READ: usize = 256;
/// In a binary larger than this each read is of another page, so fewer arcs are read.
const LARGE_FILE: usize = 32 << 20;
const ARCS_READ_OF_LARGE_FILE: usize = 32;
/// Fewer callees than this fit a wrong shift too often to prove one.
const CONVINCING_CALLEES: usize = 3;
/// With more callees than this in place, a binary has the layout of the one that ran, whatever the
/// callers say.
const OVERWHELMING_CALLEES: usize = 8;

/// The part of a profile that one binary has to explain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    WholeFile,
    /// One of several histograms, and the arcs that end in it.
    Histogram(Span),
    /// Whatever is in the binary's code at its static addresses, as for firmware beside a ROM.
    OwnCode,
}

/// A place where arcs end.
#[derive(Clone, Copy, Debug)]
pub(super) struct CalleeArcs {
    pub address: RuntimeAddress,
    pub arcs: usize,
}

/// A profile and a binary, prepared so that many shifts can be tested.
pub(super) struct Evidence<'a> {
    pub file: &'a GmonFile<'a>,
    pub binary: &'a BinaryFacts,
    pub image: &'a Image,
    pub producer: &'static Producer,
    /// The width at which addresses wrap.
    pub width: Width,
    pub scope: Scope,
    pub expected: ExpectedRange<'a>,
    /// What the histograms cover.
    pub span: Option<Span>,
    /// Where arcs end inside that span, in order.
    pub callees: Vec<CalleeArcs>,
    /// Where there are no callees: the bins that have samples, in the order of the file.
    pub sampled: Vec<Span>,
    caller_rounding: u64,
    /// Whether the user insists on the binary, so that wrong callers rule out no shift.
    pub is_forced: bool,
}

/// How well one shift explains the evidence.
#[derive(Clone, Debug)]
pub(super) struct Fit {
    pub shift: Shift,
    pub bounds: RangeMatch,
    /// The arcs that end at a [`CalleeSite::Entry`].
    pub entering: usize,
    /// The arcs that end at a [`CalleeSite::AfterCall`].
    pub after_call: usize,
    /// The arcs that end at a [`CalleeSite::Unknown`].
    pub unknown: usize,
    /// The arcs that end at a [`CalleeSite::Impossible`].
    pub impossible: usize,
    /// The distinct callees that symbols or code support.
    pub supported: usize,
    /// The arcs whose callers could be checked.
    pub callers_checked: usize,
    /// Those of them that start where the code has no call.
    pub callers_wrong: usize,
}

impl Fit {
    pub(super) fn is_page_shift(&self) -> bool {
        is_page_shift(self.shift)
    }

    /// The arcs that end where no symbol says that a function starts.
    pub(super) fn arcs_without_symbol(&self) -> usize {
        self.after_call + self.unknown
    }

    /// Counts one callee, which is a `site` of this kind and at which so many `arcs` end.
    fn count_callee(&mut self, site: CalleeSite, arcs: usize) {
        match site {
            CalleeSite::Entry => self.entering += arcs,
            CalleeSite::AfterCall => self.after_call += arcs,
            CalleeSite::Unknown => self.unknown += arcs,
            CalleeSite::Impossible => self.impossible += arcs,
        }
        self.supported += usize::from(matches!(site, CalleeSite::Entry | CalleeSite::AfterCall));
    }
}

impl<'a> Evidence<'a> {
    /// Identifies the producer, and gathers the callees or else the sampled bins that are in
    /// `scope`.
    pub(super) fn new(file: &'a GmonFile<'a>, binary: &'a BinaryFacts, scope: Scope) -> Self {
        let (gmon, image) = (&file.gmon, &*binary.image);
        let producer = producer::identify_producer(gmon, file.dialect, Some(binary));
        let mut evidence = Self {
            file,
            binary,
            image,
            producer,
            width: match image.word {
                Some(word) if producer.has_narrow_addresses && word.width == Width::Bits64 => {
                    word.width
                }
                _ => gmon.word.width,
            },
            scope,
            expected: ExpectedRange::new(binary, producer.range),
            span: match scope {
                Scope::Histogram(span) => Some(span),
                Scope::WholeFile | Scope::OwnCode => Span::covering(&gmon.histograms),
            },
            callees: Vec::new(),
            sampled: Vec::new(),
            is_forced: false,
            caller_rounding: match producer.arcs {
                // stackprof's callers are exact but for one byte, so they do not show their rounding.
                ArcKind::Sampled => producer.caller_rounding,
                _ => file.caller_rounding(producer),
            },
        };
        if producer.arcs != ArcKind::Sampled {
            evidence.callees = evidence.gather_callees();
        }
        if evidence.callees.is_empty() {
            evidence.sampled = evidence.gather_sampled_bins();
        }
        evidence
    }

    /// Whether this binary has to explain `address`: it is in the binary's own code or within the
    /// histograms, as the scope says. A sampler's whole file, or one with no histogram, has every
    /// address in scope.
    fn is_in_scope(&self, address: RuntimeAddress) -> bool {
        match self.scope {
            Scope::OwnCode => self.image.code_at(StaticAddress(address.0)).is_some(),
            Scope::WholeFile if self.producer.range == HistogramRange::Samples => true,
            _ => self
                .span
                .is_none_or(|span| span.contains(address, self.width)),
        }
    }

    /// The distinct places in scope where arcs end, in ascending order, each with its number of
    /// arcs.
    fn gather_callees(&self) -> Vec<CalleeArcs> {
        let mut ends: Vec<_> = self.file.gmon.arcs.iter().map(|arc| arc.to).collect();
        ends.retain(|&address| self.is_in_scope(address));
        ends.sort_unstable();
        let mut callees = Vec::with_capacity(ends.len());
        callees.extend(ends.chunk_by(PartialEq::eq).map(|same| CalleeArcs {
            address: same[0],
            arcs: same.len(),
        }));
        callees
    }

    /// The bins in scope that have samples.
    fn gather_sampled_bins(&self) -> Vec<Span> {
        let mut bins = Vec::new();
        for histogram in &self.file.gmon.histograms {
            if matches!(self.scope, Scope::Histogram(span) if span.low != histogram.low) {
                continue;
            }
            bins.extend(histogram.hits().map(|(bin, _)| {
                let offsets = histogram.bin_offsets(bin);
                Span {
                    low: RuntimeAddress(histogram.low.0.wrapping_add(offsets.start)),
                    length: offsets.end - offsets.start,
                }
            }));
        }
        bins
    }

    /// The static address, under `shift`, of the instruction that ran at `address`. ARM's Thumb bit
    /// is cleared.
    pub(super) fn static_instruction(
        &self,
        shift: Shift,
        address: RuntimeAddress,
    ) -> StaticAddress {
        let address = shift.to_static(address, self.width);
        StaticAddress(self.image.code_pointer(address.0))
    }

    /// Tests `shift` against the bounds of the histograms and both ends of the arcs.
    pub(super) fn measure(&self, shift: Shift) -> Fit {
        let mut fit = self.measure_callees(shift, &self.callees, |_| false);
        self.measure_callers(&mut fit);
        fit
    }

    /// Returns the fit of `shift` if the evidence confirms it.
    pub(super) fn fit_if_confirmed(&self, shift: Shift) -> Option<Fit> {
        let is_hopeless = |fit: &Fit| self.contradicts(fit) || self.has_unchecked_callees(fit);
        self.measure_until_ruled_out(shift, is_hopeless)
            .filter(|fit| self.confirms(fit))
    }

    /// Returns the fit of `shift` if nothing contradicts it.
    pub(super) fn fit_if_possible(&self, shift: Shift) -> Option<Fit> {
        self.measure_until_ruled_out(shift, |fit| self.contradicts(fit))
    }

    /// Measures `shift` as [`measure`](Self::measure) does, but returns `None` as soon as the fit
    /// so far `is_hopeless`.
    fn measure_until_ruled_out(
        &self,
        shift: Shift,
        is_hopeless: impl Fn(&Fit) -> bool,
    ) -> Option<Fit> {
        // Where functions are all of one size, a wrong shift shows only at an end.
        let last = &self.callees[self.callees.len().saturating_sub(1)..];
        if is_hopeless(&self.measure_callees(shift, last, &is_hopeless)) {
            return None;
        }
        let mut fit = self.measure_callees(shift, &self.callees, &is_hopeless);
        if !is_hopeless(&fit) {
            self.measure_callers(&mut fit);
        }
        (!is_hopeless(&fit)).then_some(fit)
    }

    /// Makes the fit of `shift` from the range of the histograms and from what is at each of
    /// `callees`, until the fit so far says that it `should_stop`. Only a sample of the callees is
    /// sure to have its code read.
    fn measure_callees(
        &self,
        shift: Shift,
        callees: &[CalleeArcs],
        should_stop: impl Fn(&Fit) -> bool,
    ) -> Fit {
        let mut fit = Fit {
            shift,
            bounds: self.match_range(shift),
            entering: 0,
            after_call: 0,
            unknown: 0,
            impossible: 0,
            supported: 0,
            callers_checked: 0,
            callers_wrong: 0,
        };
        let stride = self.arcs_between_reads(callees.len());
        let mut classifier = CalleeClassifier::new(self.image);
        for (index, callee) in callees.iter().enumerate() {
            if should_stop(&fit) {
                break;
            }
            let address = self.static_instruction(shift, callee.address);
            fit.count_callee(
                classifier.classify(address, index % stride == 0),
                callee.arcs,
            );
        }
        fit
    }

    /// Checks whether a sample of the arcs in scope start after a call, and counts the results in
    /// `fit`. Arcs through the PLT or from outside the profiled code are not checked.
    fn measure_callers(&self, fit: &mut Fit) {
        if self.producer.arcs == ArcKind::Plt {
            return;
        }
        let arcs = &self.file.gmon.arcs;
        for arc in arcs.iter().step_by(self.arcs_between_reads(arcs.len())) {
            if arc.from == Arc::OUTSIDE || !self.is_in_scope(arc.from) || !self.is_in_scope(arc.to)
            {
                continue;
            }
            let from = self.static_instruction(fit.shift, arc.from).0;
            let callee = self.static_instruction(fit.shift, arc.to);
            let callers = from..from.saturating_add(self.caller_rounding);
            if let Some(is_possible) = caller_is_possible(self.image, callers, callee) {
                fit.callers_checked += 1;
                fit.callers_wrong += usize::from(!is_possible);
            }
        }
    }

    /// How many of `count` arcs to step over between two whose code is read, so that only a sample
    /// of the binary is paged in.
    fn arcs_between_reads(&self, count: usize) -> usize {
        let is_large = self.image.bytes().len() > LARGE_FILE;
        let read = if is_large {
            ARCS_READ_OF_LARGE_FILE
        } else {
            ARCS_READ
        };
        count.div_ceil(read).max(1)
    }

    /// Compares the range of the histograms, under `shift`, with the one that the binary would have. If
    /// its ends say nothing, the shift is judged by whether the samples fall in code.
    fn match_range(&self, shift: Shift) -> RangeMatch {
        let Some(span) = self.span.filter(|span| span.length > 0) else {
            return RangeMatch::Custom;
        };
        let range = span.to_static(shift, self.width);
        let bounds = self.expected.compare(&range, is_page_shift(shift));
        let ends_are_arbitrary =
            self.producer.range == HistogramRange::Samples || self.scope == Scope::OwnCode;
        match bounds {
            RangeMatch::Exact if self.expected.is_declared => bounds,
            _ if ends_are_arbitrary => self.match_range_by_samples(shift),
            RangeMatch::OtherLength if self.producer.range == HistogramRange::StaticPages => {
                RangeMatch::Custom
            }
            RangeMatch::Custom if self.image.is_paged => self.match_range_by_samples(shift),
            _ => bounds,
        }
    }

    /// Judges `shift` by whether the samples fall in code, for a histogram whose ends say nothing: `Custom`
    /// if they do, or else `Outside`. A loaded module needs its first and last sample there, and firmware any
    /// one. With no sampled bins to test it passes, unless nothing at all is in the firmware's own code.
    fn match_range_by_samples(&self, shift: Shift) -> RangeMatch {
        let is_in_code = |bin: &Span| covers_code(self.image, &bin.to_static(shift, self.width));
        let fits = match &self.sampled[..] {
            [] => self.scope != Scope::OwnCode || !self.callees.is_empty(),
            [first, .., last] if self.image.is_paged && !self.image.is_listing() => {
                is_in_code(first) && is_in_code(last)
            }
            bins => bins.iter().any(is_in_code),
        };
        if fits {
            RangeMatch::Custom
        } else {
            RangeMatch::Outside
        }
    }

    /// Whether the shift cannot be right, or the binary is not the one that ran: an arc ends at an
    /// impossible place, the histogram's range is wrong, no loader makes such a shift, or half of the
    /// callers follow no call while few callees fit.
    pub(super) fn contradicts(&self, fit: &Fit) -> bool {
        // The same object file in another binary fits every arc, but at a shift that no loader makes.
        let is_unloadable = !fit.is_page_shift()
            && fit.bounds != RangeMatch::Exact
            && (self.image.is_paged || self.expected.is_declared);
        let callers_disagree = !self.is_forced
            && fit.callers_wrong > 0
            && 2 * fit.callers_wrong >= fit.callers_checked
            && fit.supported <= OVERWHELMING_CALLEES;
        fit.impossible > 0 || fit.bounds.is_impossible() || is_unloadable || callers_disagree
    }

    /// Whether the evidence is enough to choose this shift, provided that it chooses no other. The
    /// histogram's range must pin it, or else enough callees must support it (one, for a shift of 0)
    /// with none unchecked, and callers must vouch for those with no symbol. Nothing may contradict it.
    pub(super) fn confirms(&self, fit: &Fit) -> bool {
        let is_unmoved = fit.shift == Shift::ZERO;
        let is_enough = fit.bounds.pins_the_shift()
            || fit.supported >= CONVINCING_CALLEES
            || is_unmoved && (fit.supported > 0 || self.sampled_arcs_agree(fit));
        // Without symbols or bounds, only the callers can vouch for a callee.
        let callers_vouch = fit.callers_checked > 0 && fit.callers_wrong == 0;
        is_enough
            && !self.contradicts(fit)
            && !self.has_unchecked_callees(fit)
            && (fit.after_call == 0 || fit.bounds.pins_the_shift() || callers_vouch)
    }

    /// Whether some arcs end where neither symbols nor code can be checked, while the histogram's
    /// range does not pin the shift either.
    fn has_unchecked_callees(&self, fit: &Fit) -> bool {
        fit.unknown > 0 && !fit.bounds.pins_the_shift()
    }

    /// Whether the producer's arcs count samples, as stackprof's do, and some of their callers
    /// follow a call.
    fn sampled_arcs_agree(&self, fit: &Fit) -> bool {
        self.producer.arcs == ArcKind::Sampled && fit.callers_checked > fit.callers_wrong
    }

    /// Whether the shift is confirmed, and by something that names vouch for: an arc that enters a
    /// function, an exact range, or sampled arcs that agree. It is false if a stripped binary or a
    /// listing has no symbol for some arc.
    pub(super) fn is_verified_by_symbols(&self, fit: &Fit) -> bool {
        let lacks_symbols = self.image.is_stripped() || self.image.is_listing();
        self.confirms(fit)
            && !(lacks_symbols && fit.arcs_without_symbol() > 0)
            && (fit.entering > 0 || fit.bounds == RangeMatch::Exact || self.sampled_arcs_agree(fit))
    }
}
