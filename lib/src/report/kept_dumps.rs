//! The earlier dumps of a series, as many as there is room for.

use super::call_bounds::Unabridged;
use crate::profile::Profile;

/// About how many bytes the dumps may take, besides the first and the peaks.
const MOST_BYTES: usize = 256 << 20;
/// About how many bytes the keys and the values of one set of labels take.
const BYTES_OF_LABELS: usize = 128;

/// A dump as its point of the series was added up: filtered, and with functions hidden.
#[derive(Clone, Debug)]
pub(super) struct PreparedDump {
    pub profile: Profile,
    /// The dump as it was measured, if it is a profile of calls from which something was left out.
    pub unabridged: Vec<Unabridged>,
}

/// Keeps every dump until they take too much memory, and then ones that are evenly spaced in time.
/// The dump with the largest total in each metric is always kept, since it explains the peak.
#[derive(Default)]
pub(super) struct KeptDumps {
    /// Each dump in the order given, unless it has been dropped.
    pub dumps: Vec<Option<PreparedDump>>,
    /// The total of each dump in each of its metrics.
    totals: Vec<Vec<f64>>,
    bytes: usize,
}

impl KeptDumps {
    /// Adds the next dump. `in_time` gives the positions of all so far, earliest first.
    pub(super) fn add(&mut self, dump: PreparedDump, in_time: impl FnOnce() -> Vec<usize>) {
        self.add_within(dump, in_time, MOST_BYTES);
    }

    fn add_within(
        &mut self,
        dump: PreparedDump,
        in_time: impl FnOnce() -> Vec<usize>,
        room: usize,
    ) {
        self.bytes += dump.size_in_memory();
        self.totals.push(dump.profile.totals());
        self.dumps.push(Some(dump));
        if self.bytes <= room {
            return;
        }
        let order = in_time();
        let peaks = self.peaks(&order);
        // Some room is left free, so that the next dump need not start this again.
        let mut spacing = 1;
        while self.bytes > room - room / 4 && spacing < order.len() {
            spacing *= 2;
            for neighbours in order.chunks(spacing) {
                self.keep_first_of(neighbours, &peaks);
            }
        }
    }

    /// For each metric, the first position in `order` of a dump that has the largest total.
    fn peaks(&self, order: &[usize]) -> Vec<usize> {
        let peak_in = |metric: usize| {
            let total = |position: usize| self.totals[position].get(metric).unwrap_or(&0.0);
            let positions = order.iter().copied();
            positions.min_by(|&one, &other| total(other).total_cmp(total(one)))
        };
        (0..self.totals[0].len()).filter_map(peak_in).collect()
    }

    /// Of the dumps at `positions` that are left, drops all but the first and the `peaks`.
    fn keep_first_of(&mut self, positions: &[usize], peaks: &[usize]) {
        let left = positions.iter().filter(|&&it| self.dumps[it].is_some());
        for &position in Vec::from_iter(left.skip(1).filter(|it| !peaks.contains(it))) {
            let dropped = self.dumps[position].take();
            self.bytes -= dropped.map_or(0, |dump| dump.size_in_memory());
        }
    }
}

impl PreparedDump {
    /// About how many bytes it takes.
    fn size_in_memory(&self) -> usize {
        let unabridged = self.unabridged.iter().map(|whole| &whole.profile);
        unabridged.chain([&self.profile]).map(size_in_memory).sum()
    }
}

fn size_in_memory(dump: &Profile) -> usize {
    let samples = dump.samples();
    let samples = samples.map(|sample| size_of_val(sample.stack) + size_of_val(sample.values));
    samples.sum::<usize>()
        + size_of_val(&*dump.frames)
        + size_of_val(&*dump.functions)
        + size_of_val(dump.arcs().unwrap_or_default())
        + BYTES_OF_LABELS * dump.label_sets().len()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Metric, ProfileBuilder, Unit};

    /// The times of the dumps that stay, of those that come at `times`, with room for eight.
    fn kept_of(times: &[u32]) -> Vec<u32> {
        let mut kept = KeptDumps::default();
        for (position, &time) in times.iter().enumerate() {
            let metrics = ["one", "other"].map(|name| Metric::new(name, Unit::Count));
            let mut builder = ProfileBuilder::new("d", metrics.to_vec()).unwrap();
            let frame = builder.frame("f");
            let totals = [5, 11].map(|peak| if time == peak { 99.0 } else { 1.0 });
            builder.sample(&[frame], &totals).unwrap();
            let dump = PreparedDump {
                profile: builder.finish(),
                unabridged: Vec::new(),
            };
            let mut order = Vec::from_iter(0..=position);
            order.sort_by_key(|&it| times[it]);
            let room = 8 * dump.size_in_memory();
            kept.add_within(dump, || order, room);
        }
        let dumps = times.iter().zip(&kept.dumps);
        let mut left = Vec::from_iter(dumps.filter_map(|(&time, it)| it.as_ref().map(|_| time)));
        left.sort_unstable();
        left
    }

    #[test]
    fn dumps_with_no_room_are_thinned_evenly_in_time_and_each_peak_stays() {
        let in_turn = (0..8).flat_map(|time| [time, time + 8]);
        for times in [Vec::from_iter(0..16), Vec::from_iter(in_turn)] {
            let left = kept_of(&times);
            assert!(left.len() <= 8, "{left:?}");
            assert!([0, 5, 11].iter().all(|it| left.contains(it)), "{left:?}");
            assert!(left.windows(2).all(|it| it[1] - it[0] <= 6), "{left:?}");
        }
    }
}
