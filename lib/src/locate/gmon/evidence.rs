//! Tests one shift against a profile and a binary.
//!
//! Under the right shift the histogram lies on the code, and each arc ends just inside a function,
//! directly after its call of `mcount`.

use super::bounds::{Anchors, Bounds, PAGE};
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::gmon::{Dialect, Gmon};
use crate::image::Image;
use crate::text::{counted, grouped};

/// How far into a function its call of `mcount` may be, where the code shows that there is a call.
pub(super) const PROLOGUE: u64 = 512;
/// The same, where only the distance can be tested.
pub(super) const SHORT_PROLOGUE: u64 = 96;
/// Reading the code at every callee would page all of it in, so a sample is read: a smaller one
/// where the file is so large that each read is of another page.
const CALLS_CHECKED: usize = 256;
const LARGE_FILE: usize = 32 << 20;
/// Fewer callees than this fit a wrong shift too often to prove one.
const CONVINCING: usize = 3;

pub(super) struct Evidence<'a> {
    pub gmon: &'a Gmon<'a>,
    pub dialect: Dialect,
    pub image: &'a Image,
    pub width: Width,
    pub anchors: Anchors,
    /// The start and length of all histograms together.
    pub range: Option<(RuntimeAddress, u64)>,
    /// Where arcs end inside that range, in order, and how many end there.
    pub callees: Vec<(RuntimeAddress, usize)>,
    /// With no arcs, the first and last bin that has samples.
    pub sampled: Vec<RuntimeAddress>,
}

/// How well one shift explains the evidence.
#[derive(Clone, Debug)]
pub(super) struct Fit {
    pub shift: Shift,
    pub bounds: Bounds,
    /// Arcs that end just inside a known function.
    pub entering: usize,
    /// Arcs that end where no symbol says whether a function starts.
    pub unknown: usize,
    /// Arcs that cannot end where they do.
    pub impossible: usize,
    /// Distinct callees that symbols or code support.
    pub supported: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Landing {
    /// Just inside the function that starts here.
    Entry(StaticAddress),
    AfterCall,
    Unknown,
    Impossible,
}

impl Fit {
    pub(super) fn is_page_shift(&self) -> bool {
        is_page_shift(self.shift)
    }
}

pub(super) fn is_page_shift(shift: Shift) -> bool {
    shift.0.cast_unsigned().is_multiple_of(PAGE)
}

impl<'a> Evidence<'a> {
    pub(super) fn new(gmon: &'a Gmon<'a>, dialect: Dialect, image: &'a Image) -> Self {
        let width = gmon.word.width;
        let low = gmon.histograms.iter().map(|histogram| histogram.low).min();
        let range = low.map(|low| {
            let ends = gmon
                .histograms
                .iter()
                .map(|histogram| (histogram.low.0 - low.0).saturating_add(histogram.span()));
            (low, ends.max().unwrap_or(0))
        });
        // `mcount` checks only the caller, so an arc may lead into another module built with `-pg`.
        let is_inside = |to: &RuntimeAddress| {
            range.is_none_or(|(low, length)| width.wrap(to.0.wrapping_sub(low.0)) < length)
        };
        let mut ends: Vec<RuntimeAddress> = gmon.arcs.iter().map(|arc| arc.to).collect();
        ends.retain(is_inside);
        ends.sort_unstable();
        let mut callees = Vec::with_capacity(ends.len());
        callees.extend(
            ends.chunk_by(PartialEq::eq)
                .map(|same| (same[0], same.len())),
        );
        let mut sampled = Vec::new();
        if let Some(histogram) = gmon.histograms.first().filter(|_| callees.is_empty()) {
            let mut bins = histogram.hits().map(|(bin, _)| bin);
            let middle = |bin| {
                histogram
                    .bin_offset(bin)
                    .midpoint(histogram.bin_offset(bin + 1))
            };
            let extremes = bins.next().into_iter().chain(bins.last());
            sampled.extend(
                extremes.map(|bin| RuntimeAddress(histogram.low.0.wrapping_add(middle(bin)))),
            );
        }
        Self {
            gmon,
            dialect,
            image,
            width,
            anchors: Anchors::of(image),
            range,
            callees,
            sampled,
        }
    }

    pub(super) fn fit(&self, shift: Shift) -> Fit {
        self.fit_while(shift, &self.callees, |_| true)
    }

    /// The fit of `shift` if it is confirmed, found with as little work as a wrong one allows.
    pub(super) fn confirm(&self, shift: Shift) -> Option<Fit> {
        let fit = self.fit_if(shift, |fit| {
            !self.contradicts(fit) && (fit.unknown == 0 || self.allows_unknown(fit))
        });
        fit.filter(|fit| self.confirms(fit))
    }

    /// The fit of `shift` if nothing contradicts it.
    pub(super) fn allow(&self, shift: Shift) -> Option<Fit> {
        self.fit_if(shift, |fit| !self.contradicts(fit))
    }

    /// Where functions are all of one size, a wrong shift shows only at an end, so the last callee
    /// goes first.
    fn fit_if(&self, shift: Shift, holds: impl Fn(&Fit) -> bool) -> Option<Fit> {
        let last = &self.callees[self.callees.len().saturating_sub(1)..];
        let fit = |callees| Some(self.fit_while(shift, callees, &holds)).filter(&holds);
        fit(last).and_then(|_| fit(&self.callees))
    }

    fn fit_while(
        &self,
        shift: Shift,
        callees: &[(RuntimeAddress, usize)],
        is_worth_it: impl Fn(&Fit) -> bool,
    ) -> Fit {
        let mut fit = Fit {
            shift,
            bounds: self.bounds(shift),
            entering: 0,
            unknown: 0,
            impossible: 0,
            supported: 0,
        };
        let is_large = self.image.bytes().len() > LARGE_FILE;
        let stride = callees
            .len()
            .div_ceil(CALLS_CHECKED / if is_large { 8 } else { 1 });
        let (mut previous, mut cursor) = (Landing::Unknown, self.image.cursor());
        for (index, &(callee, arcs)) in callees.iter().enumerate() {
            if !is_worth_it(&fit) {
                break;
            }
            let address = shift.to_static(callee, self.width);
            let address = StaticAddress(self.image.code_pointer(address.0));
            let start = cursor.find(address).map(|(_, found)| found.range.start);
            let landing = self.landing(address, start, index % stride == 0, previous);
            match landing {
                Landing::Entry(_) => fit.entering += arcs,
                Landing::AfterCall | Landing::Unknown => fit.unknown += arcs,
                Landing::Impossible => fit.impossible += arcs,
            }
            fit.supported += usize::from(matches!(landing, Landing::Entry(_) | Landing::AfterCall));
            if let Landing::Entry(_) = landing {
                previous = landing;
            }
        }
        fit
    }

    fn bounds(&self, shift: Shift) -> Bounds {
        let Some((low, length)) = self.range.filter(|&(_, length)| length > 0) else {
            return Bounds::Custom;
        };
        let start = shift.to_static(low, self.width).0;
        let bounds = self.anchors.judge(
            self.image,
            start..start.saturating_add(length),
            is_page_shift(shift),
        );
        let is_stray = |&address: &RuntimeAddress| {
            self.image
                .code_at(shift.to_static(address, self.width))
                .is_none()
        };
        match bounds {
            // `LD_PROFILE` covers whole pages, wherever the code ends.
            Bounds::OtherLength if self.dialect == Dialect::Shobj => Bounds::Custom,
            Bounds::Custom
                if self.image.is_paged
                    && !self.image.is_listing()
                    && self.sampled.iter().any(is_stray) =>
            {
                Bounds::Outside
            }
            _ => bounds,
        }
    }

    /// `start` is that of the function that holds `address`.
    fn landing(
        &self,
        address: StaticAddress,
        start: Option<StaticAddress>,
        check_code: bool,
        previous: Landing,
    ) -> Landing {
        let image = self.image;
        // `LD_PROFILE` and `gprof -s` record the first byte itself.
        if start == Some(address) {
            return Landing::Entry(address);
        }
        // A function calls `mcount` once, so a second callee in it is some function without a symbol.
        let entry = start.filter(|&start| previous != Landing::Entry(start));
        let within = |limit| {
            entry
                .filter(|start| address.0 - start.0 <= limit)
                .map(Landing::Entry)
        };
        if let Some(entry) = within(SHORT_PROLOGUE).filter(|_| !check_code) {
            return entry;
        }
        let starts_unnamed = || {
            image.is_stripped()
                && image
                    .unwind_ranges()
                    .binary_search_by_key(&address, |range| range.start)
                    .is_ok()
        };
        match image.follows_call(address) {
            Some(true) => within(PROLOGUE).unwrap_or(Landing::AfterCall),
            Some(false) if starts_unnamed() => Landing::AfterCall,
            Some(false) => Landing::Impossible,
            None if image.is_listing() => within(SHORT_PROLOGUE).unwrap_or(Landing::Unknown),
            None if image.is_stripped() && image.code_at(address).is_some() => {
                within(SHORT_PROLOGUE).unwrap_or(Landing::Unknown)
            }
            None => within(PROLOGUE).unwrap_or(Landing::Impossible),
        }
    }

    pub(super) fn contradicts(&self, fit: &Fit) -> bool {
        // The same object file in another binary fits every arc, but at a shift that no loader makes.
        let is_unloadable = !fit.is_page_shift()
            && fit.bounds != Bounds::Exact
            && (self.image.is_paged || self.anchors.are_declared);
        fit.impossible > 0
            || matches!(fit.bounds, Bounds::OtherLength | Bounds::Outside)
            || is_unloadable
    }

    /// Whether the evidence is enough to choose this shift, if it chooses no other.
    pub(super) fn confirms(&self, fit: &Fit) -> bool {
        let by_arcs = fit.supported >= CONVINCING || fit.supported > 0 && fit.shift == Shift::ZERO;
        let is_enough = matches!(fit.bounds, Bounds::Exact | Bounds::EndOfCode) || by_arcs;
        is_enough && !self.contradicts(fit) && (fit.unknown == 0 || self.allows_unknown(fit))
    }

    /// Arcs that no symbol accounts for are no support, so the bounds have to make up for them.
    fn allows_unknown(&self, fit: &Fit) -> bool {
        matches!(fit.bounds, Bounds::Exact | Bounds::EndOfCode)
    }

    /// Whether it is confirmed, and symbols were there to check what the profile holds.
    pub(super) fn verifies(&self, fit: &Fit) -> bool {
        let lacks_symbols = self.image.is_stripped() || self.image.is_listing();
        self.confirms(fit)
            && !(lacks_symbols && fit.unknown > 0)
            && (fit.entering > 0 || fit.bounds == Bounds::Exact)
    }

    pub(super) fn describe(&self, fit: &Fit) -> String {
        let arcs = match fit.entering + fit.unknown + fit.impossible {
            0 => "there are no arcs to check".to_owned(),
            all => format!(
                "{} of {} enter a function",
                grouped(fit.entering as u64),
                counted(all as u64, "arc")
            ),
        };
        match fit.bounds {
            Bounds::Exact => format!("{arcs}, and the histogram covers exactly the code"),
            Bounds::EndOfCode => format!("{arcs}, and the histogram ends where the code does"),
            Bounds::Custom => arcs,
            Bounds::OtherLength => format!("{arcs}, and only one end of the histogram is in place"),
            Bounds::Outside => format!("{arcs}, and the histogram lies outside the code"),
        }
    }

    /// The code and text of each warning that a shift deserves when it is applied.
    pub(super) fn caveats(&self, fit: &Fit) -> Vec<(&'static str, String)> {
        let (mut caveats, name) = (Vec::new(), self.image.name());
        if !self.verifies(fit) && !self.contradicts(fit) {
            let reason = if self.callees.is_empty() {
                "it has no arcs".to_owned()
            } else if fit.unknown == 0 {
                "it has too few arcs".to_owned()
            } else {
                let lack = if self.image.is_listing() {
                    "may be partial"
                } else {
                    "is stripped"
                };
                format!(
                    "{name} {lack}, and has no function for {}",
                    counted(fit.unknown as u64, "arc")
                )
            };
            caveats.push((
                "unchecked",
                format!("the shift is unchecked against symbols: {reason}"),
            ));
        } else if self.callees.is_empty() {
            let text = format!(
                "it has no arcs, so only the length of the code ties it to {name}; the functions are unchecked"
            );
            caveats.push(("no-arcs", text));
        } else if fit.bounds == Bounds::Custom
            && self.anchors.are_declared
            && self.range.is_some()
            && self.dialect != Dialect::Shobj
        {
            let text = format!(
                "its histogram does not cover the usual range of {name}; fine if the program calls monstartup itself"
            );
            caveats.push(("custom-range", text));
        }
        let foreign =
            self.gmon.arcs.len() - self.callees.iter().map(|&(_, arcs)| arcs).sum::<usize>();
        if foreign > 0 {
            let text = format!(
                "{} out of the profiled range, probably into another module built with -pg",
                counted(foreign as u64, "arc")
            );
            caveats.push(("foreign-arcs", format!("it has {text}")));
        }
        caveats
    }
}
