//! The earlier dumps of a series, as many as there is room for.

use crate::profile::Profile;

/// About how many bytes the dumps may take, besides the first and the largest.
const MOST_BYTES: usize = 256 << 20;

/// Keeps every dump until they take too much memory, and then every second one, every fourth, and
/// so on. The dump with the largest total is always kept, since it explains the peak.
#[derive(Default)]
pub(super) struct KeptDumps {
    /// Each dump in the order given, unless it has been dropped.
    pub dumps: Vec<Option<Profile>>,
    /// How often the dumps have been halved.
    halvings: u32,
    bytes: usize,
    /// The position and the total of the dump whose total is the largest so far.
    peak: Option<(usize, f64)>,
}

impl KeptDumps {
    /// Adds the next dump, whose samples add up to `total`.
    pub(super) fn add(&mut self, dump: &Profile, total: f64) {
        self.add_within(dump, total, MOST_BYTES);
    }

    fn add_within(&mut self, dump: &Profile, total: f64, room: usize) {
        let position = self.dumps.len();
        if self.peak.is_none_or(|(_, most)| total > most)
            && let Some((earlier, _)) = self.peak.replace((position, total))
        {
            self.drop_unless_wanted(earlier);
        }
        let kept = self.is_wanted(position).then(|| dump.clone());
        self.bytes += kept.as_ref().map_or(0, size_in_memory);
        self.dumps.push(kept);
        while self.bytes > room && 1 << self.halvings <= position {
            self.halvings += 1;
            (0..=position).for_each(|earlier| self.drop_unless_wanted(earlier));
        }
    }

    fn is_wanted(&self, position: usize) -> bool {
        position.trailing_zeros() >= self.halvings
            || self.peak.is_some_and(|(peak, _)| peak == position)
    }

    fn drop_unless_wanted(&mut self, position: usize) {
        if !self.is_wanted(position) {
            self.bytes -= self.dumps[position]
                .take()
                .as_ref()
                .map_or(0, size_in_memory);
        }
    }
}

/// About how many bytes `dump` takes.
fn size_in_memory(dump: &Profile) -> usize {
    let samples = dump.samples();
    let samples = samples.map(|sample| size_of_val(sample.stack) + size_of_val(sample.values));
    samples.sum::<usize>() + size_of_val(&*dump.frames) + size_of_val(&*dump.functions)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Metric, ProfileBuilder, Unit};

    #[test]
    fn dumps_with_no_room_are_thinned_evenly_and_the_peak_stays() {
        let mut builder = ProfileBuilder::new("d", vec![Metric::new("n", Unit::Count)]).unwrap();
        let frame = builder.frame("f");
        builder.sample(&[frame], &[1.0]).unwrap();
        let (dump, mut kept) = (builder.finish(), KeptDumps::default());
        for position in 0..16 {
            let total = if position == 5 { 99 } else { position };
            kept.add_within(&dump, f64::from(total), 5 * size_in_memory(&dump));
        }
        let positions = (0..16).filter(|&position| kept.dumps[position].is_some());
        assert_eq!(Vec::from_iter(positions), [0, 4, 5, 8, 12]);
    }
}
