//! The addresses that a histogram or a bin covers.

use std::ops::Range;

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::gmon::Histogram;

/// A stretch of runtime addresses. It may wrap, since glibc subtracts the program's load address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Span {
    pub low: RuntimeAddress,
    pub length: u64,
}

impl Span {
    /// The stretch from the first of `histograms` to the end of the last.
    pub(super) fn covering(histograms: &[Histogram<'_>]) -> Option<Self> {
        let low = histograms.iter().map(Histogram::low).min()?;
        let ends = histograms
            .iter()
            .map(|histogram| (histogram.low.0 - low.0).saturating_add(histogram.span()));
        let length = ends.max()?;
        Some(Self { low, length })
    }

    /// Whether `address` is in the stretch, where addresses wrap at `width`.
    pub(super) fn contains(self, address: RuntimeAddress, width: Width) -> bool {
        width.wrap(address.0.wrapping_sub(self.low.0)) < self.length
    }

    /// The stretch at static addresses, under `shift`.
    pub(super) fn to_static(self, shift: Shift, width: Width) -> Range<StaticAddress> {
        let start = shift.to_static(self.low, width);
        start..StaticAddress(start.0.saturating_add(self.length))
    }
}
