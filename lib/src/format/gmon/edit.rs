//! Builds a gmon.out, and changes one that was read.

use std::borrow::Cow;
use std::ops::Range;

use super::histogram::Histogram;
use super::records::{Arc, Dialect, Gmon, Layout};
use crate::address::{RuntimeAddress, Shift, Width, Word};
use crate::{Error, ErrorKind, Hint, Result};

/// The most records that may be added to hold counts that overflow their own.
const MOST_ADDED_ARCS: u64 = 1 << 20;

impl Gmon<'_> {
    /// Starts an empty profile in the GNU dialect, for a binary whose pointers are like `word`.
    pub fn new(word: Word) -> Self {
        Self {
            dialect: Dialect::Gnu,
            word,
            histograms: Vec::new(),
            arcs: Vec::new(),
            blocks: Vec::new(),
            layout: Layout::default(),
            has_narrow_counts: false,
        }
    }

    /// Adds samples that were taken `rate` times a second. `counts` has one number for each
    /// `bin_width` bytes of code from `low` on.
    ///
    /// A count that overflows a bin goes into further histograms, which gprof adds up. As gprof
    /// demands, all histograms must have one rate and bin width, and equal or disjoint ranges. Only the
    /// GNU dialect can take one.
    pub fn add_histogram(
        &mut self,
        low: RuntimeAddress,
        bin_width: u32,
        rate: u32,
        counts: &[u64],
    ) -> Result<()> {
        if self.dialect != Dialect::Gnu {
            let cause = format!("the {} dialect holds only one histogram", self.dialect);
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        if bin_width == 0 || rate == 0 || counts.is_empty() {
            return Err(Error::usage(
                "a histogram needs bins, a bin width and a rate",
            ));
        }
        let span = u64::from(bin_width).saturating_mul(counts.len() as u64);
        let high = RuntimeAddress(low.0.saturating_add(span));
        self.check_address(high)?;
        let conflicts = |other: &Histogram<'_>| {
            let overlaps = low < other.high && other.low < high;
            other.rate != rate
                || other.bin_width() != f64::from(bin_width)
                || overlaps && (other.low, other.high) != (low, high)
        };
        if let Some(other) = self.histograms.iter().find(|other| conflicts(other)) {
            return Err(Error::usage(format!(
                "the histogram at {low} overlaps that at {}, or has another rate or bin width",
                other.low
            )));
        }
        self.push_histogram(low..high, rate, counts)
    }

    /// As [`add_histogram`](Self::add_histogram), for a caller that keeps gprof's rules itself. Checking
    /// them takes a look at every other histogram.
    pub(crate) fn push_histogram(
        &mut self,
        range: Range<RuntimeAddress>,
        rate: u32,
        counts: &[u64],
    ) -> Result<()> {
        let header = Histogram {
            low: range.start,
            high: range.end,
            rate,
            unit: Histogram::SECONDS,
            word: self.word,
            bytes: Cow::default(),
        };
        let by_bin: Vec<_> = counts.iter().copied().enumerate().collect();
        self.histograms
            .extend(header.repeated_to_hold(counts.len(), &by_bin)?);
        Ok(())
    }

    /// Adds `count` calls. `from` is the return address in the caller, and `to` the callee's first
    /// byte. A count that overflows an arc goes into further arcs, which gprof adds up.
    pub fn add_arc(&mut self, from: RuntimeAddress, to: RuntimeAddress, count: u64) -> Result<()> {
        self.check_address(from.max(to))?;
        let mut arcs = vec![Arc { from, to, count }];
        split_counts(&mut arcs, self.count_width())?;
        self.arcs.append(&mut arcs);
        Ok(())
    }

    /// Subtracts `shift` from every address, which gives what a run at the static addresses would
    /// have written. Nothing checks the shift; [`Rewritten`](crate::rewrite::Rewritten) does.
    #[must_use]
    pub fn shifted(mut self, shift: Shift) -> Self {
        let width = self.word.width;
        let subtract =
            |address: &mut RuntimeAddress| address.0 = shift.to_static(*address, width).0;
        for histogram in &mut self.histograms {
            subtract(&mut histogram.low);
            subtract(&mut histogram.high);
        }
        // The arcs of an `LD_PROFILE` file count from the histogram, and so move with it.
        if self.dialect != Dialect::Shobj {
            for arc in &mut self.arcs {
                subtract(&mut arc.from);
                subtract(&mut arc.to);
            }
        }
        for block in self.blocks.iter_mut().flatten() {
            subtract(&mut block.address);
        }
        self
    }

    /// Clears the high half of each call count, and limits later counts to 32 bits. Do this to a file from
    /// 64-bit MinGW, which leaves garbage there that gprof reads as billions of calls.
    pub fn clear_win64_padding(&mut self) {
        self.has_narrow_counts = true;
        for arc in &mut self.arcs {
            arc.count &= u64::from(u32::MAX);
        }
    }

    /// Whether any call count is above 32 bits. In a file from Win64 those bits are garbage.
    pub(crate) fn has_high_halves(&self) -> bool {
        self.arcs.iter().any(|arc| arc.count > u32::MAX.into())
    }

    /// The width of a call count in this file: that of an address in the BSD dialects, unless the file is
    /// known to be from Win64, and otherwise 32 bits.
    pub(crate) fn count_width(&self) -> Width {
        match self.dialect {
            Dialect::Bsd44 | Dialect::Bsd if !self.has_narrow_counts => self.word.width,
            _ => Width::Bits32,
        }
    }

    /// Spreads each count that is too large for `width` over several arcs.
    pub(crate) fn split_arcs(&mut self, width: Width) -> Result<()> {
        split_counts(&mut self.arcs, width)
    }

    /// Changes the width of addresses, which must all fit.
    pub(crate) fn set_width(&mut self, width: Width) {
        self.word.width = width;
        for histogram in &mut self.histograms {
            histogram.word.width = width;
        }
    }

    /// Turns an `LD_PROFILE` file into the GNU dialect, by adding the histogram's start to the addresses of
    /// its arcs. A caller outside the module stays 0, and a file of another dialect is left as it is.
    pub(crate) fn make_arcs_absolute(&mut self) {
        let (Dialect::Shobj, [histogram]) = (self.dialect, &self.histograms[..]) else {
            return;
        };
        let absolute = |offset: RuntimeAddress| {
            RuntimeAddress(self.word.width.wrap(histogram.low.0.wrapping_add(offset.0)))
        };
        for arc in &mut self.arcs {
            arc.to = absolute(arc.to);
            if arc.from != Arc::OUTSIDE {
                arc.from = absolute(arc.from);
            }
        }
        self.dialect = Dialect::Gnu;
        self.layout = Layout::default();
    }

    /// Refuses an address that is too wide for this file.
    fn check_address(&self, address: RuntimeAddress) -> Result<()> {
        if address.0 > self.word.width.max() {
            return Err(Error::usage(format!("{address} does not fit in 32 bits")));
        }
        Ok(())
    }
}

/// Replaces each arc whose count is too large for `width` by several that add up to it. Fails if that
/// would add more than 2^20 arcs.
fn split_counts(arcs: &mut Vec<Arc>, width: Width) -> Result<()> {
    let most = width.max();
    let added = arcs
        .iter()
        .map(|arc| arc.count.saturating_sub(1) / most)
        .fold(0, u64::saturating_add);
    if added == 0 {
        return Ok(());
    }
    if added > MOST_ADDED_ARCS {
        let cause = "the call counts are too large for 32-bit records; on Windows their high halves are garbage";
        return Err(Error::new(ErrorKind::Limit, cause).with_hint(Hint::GiveTarget));
    }
    for mut arc in std::mem::take(arcs) {
        while arc.count > most {
            arcs.push(Arc { count: most, ..arc });
            arc.count -= most;
        }
        arcs.push(arc);
    }
    Ok(())
}
