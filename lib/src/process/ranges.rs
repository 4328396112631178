//! Sets of addresses.

use std::ops::Range;

/// A set of addresses, as sorted ranges that do not touch.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl FromIterator<Range<u64>> for Ranges {
    /// Sorts the ranges, drops the empty ones, and joins those that touch or overlap.
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }
}

impl Ranges {
    pub(crate) fn iter(&self) -> impl Iterator<Item = Range<u64>> {
        self.0.iter().cloned()
    }

    /// The number of addresses.
    pub(crate) fn size(&self) -> u64 {
        self.iter().map(|range| range.end - range.start).sum()
    }

    /// The range that holds `address`.
    pub(crate) fn around(&self, address: u64) -> Option<Range<u64>> {
        let range = self
            .0
            .get(self.0.partition_point(|range| range.end <= address))?;
        range.contains(&address).then(|| range.clone())
    }

    pub(crate) fn contains(&self, address: u64) -> bool {
        self.around(address).is_some()
    }

    /// Whether all of `range` is in the set.
    pub(crate) fn covers(&self, range: Range<u64>) -> bool {
        self.outside(range).next().is_none()
    }

    /// The parts of `range` that are in the set.
    pub(crate) fn inside(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|own| own.end <= range.start);
        self.0[first..]
            .iter()
            .map(move |own| own.start.max(range.start)..own.end.min(range.end))
            .take_while(|part| !part.is_empty())
    }

    /// The parts of `range` that are not in the set.
    pub(crate) fn outside(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut gap_start, end) = (range.start, range.end);
        self.inside(range)
            .chain(std::iter::once(end..end))
            .map(move |part| {
                let gap = gap_start..part.start;
                gap_start = part.end;
                gap
            })
            .filter(|gap| !gap.is_empty())
    }

    /// The addresses of this set that are in `other` too.
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        Self(self.iter().flat_map(|range| other.inside(range)).collect())
    }

    /// The addresses of this set that are not in `other`.
    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(self.iter().flat_map(|range| other.outside(range)).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_range_splits_into_what_is_inside_and_outside() {
        let set = Ranges::from_iter([30..40, 10..15, 15..20, 12..13, 50..50]);
        assert_eq!(set.inside(18..35).collect::<Vec<_>>(), [18..20, 30..35]);
        assert_eq!(
            set.outside(0..45).collect::<Vec<_>>(),
            [0..10, 20..30, 40..45]
        );
        assert_eq!(set.outside(11..19).count(), 0);
        assert_eq!((set.around(15), set.around(20)), (Some(10..20), None));
    }
}
