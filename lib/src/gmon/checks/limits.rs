//! Tables and counters that were full, and bins that are too wide to tell functions apart.

use std::ops::Range;

use foldhash::HashMap;

use crate::Warning;
use crate::address::{Shift, StaticAddress};
use crate::diagnostic::GmonWarning;
use crate::format::gmon::{Gmon, Histogram, Hit};
use crate::gmon::producer::{self, BinStorage, Producer};
use crate::image::Image;

/// The runtimes of `-pg` have bins of four bytes, and a few have eight.
const WIDEST_USUAL_BIN: f64 = 8.0;
/// With a smaller share of the samples in bins that functions share, the table is right enough.
const NOTABLE_SHARE: f64 = 0.05;

/// Warns if the file has exactly as many arcs as its producer has room for. Only a file with a
/// single histogram is checked, since its length sets the size of the table.
pub(crate) fn full_arc_table_warning(gmon: &Gmon<'_>, producer: &Producer) -> Option<Warning> {
    let [histogram] = &gmon.histograms[..] else {
        return None;
    };
    let arcs = gmon.arcs.len() as u64;
    let mut tables = producer.arc_tables.iter();
    if !tables.any(|table| table.capacity(histogram.span()) == arcs) {
        return None;
    }
    Some(Warning::new(GmonWarning::ArcTableFull { arcs }))
}

/// Warns of a call count that is the largest its field holds, with no second arc for the rest. A
/// producer that repeats its records to hold what overflows gets no warning.
pub(crate) fn full_call_count_warning(gmon: &Gmon<'_>, producer: &Producer) -> Option<Warning> {
    let most = gmon.count_width().max();
    let full = gmon.arcs.iter().find(|arc| arc.count == most)?;
    let is_continued = gmon
        .arcs
        .iter()
        .any(|arc| (arc.from, arc.to) == (full.from, full.to) && arc.count < most);
    if is_continued || producer.bins == BinStorage::Repeated {
        return None;
    }
    Some(Warning::new(GmonWarning::CallCountFull { count: most }))
}

/// Warns of bins at 65,535 that no later histogram continues. `hits` are those of each histogram. A
/// producer whose bins are wide or repeated gets no warning.
pub(crate) fn full_bins_warning(
    gmon: &Gmon<'_>,
    hits: &[Vec<Hit>],
    producer: &Producer,
) -> Option<Warning> {
    if matches!(producer.bins, BinStorage::Repeated | BinStorage::Wide) {
        return None;
    }
    let histograms = gmon.histograms.iter().zip(hits);
    let last_of_each_range: HashMap<_, _> = histograms
        .map(|(histogram, hits)| ((histogram.low, histogram.high), hits))
        .collect();
    let counts = last_of_each_range.into_values().flatten();
    let full = counts.filter(|&&(_, count)| count == u16::MAX).count();
    (full > 0).then(|| Warning::new(GmonWarning::BinsFull { bins: full }))
}

/// Warns if at least 5% of the samples are in bins that are over eight bytes wide and cover several
/// functions of `image`.
pub(crate) fn wide_bins_warning(
    gmon: &Gmon<'_>,
    hits: &[Vec<Hit>],
    producer: &Producer,
    image: &Image,
    shift: Shift,
) -> Option<Warning> {
    let (mut shared, mut width) = (0, 0.0_f64);
    for (histogram, hits) in gmon.histograms.iter().zip(hits) {
        if histogram.bin_width() > WIDEST_USUAL_BIN {
            shared += samples_in_shared_bins(histogram, hits, image, shift);
            width = width.max(histogram.bin_width());
        }
    }
    let samples: u64 = hits.iter().flatten().map(|hit| u64::from(hit.1)).sum();
    let share = shared as f64 / samples.max(1) as f64;
    if share < NOTABLE_SHARE {
        return None;
    }
    Some(Warning::new(GmonWarning::WideBins {
        width: width.round() as u64,
        share,
        openocd_range: (*producer == producer::OPENOCD).then_some(2 * producer::OPENOCD_MOST_BINS),
    }))
}

/// Counts the samples among `hits` whose bins overlap more than one function.
fn samples_in_shared_bins(
    histogram: &Histogram<'_>,
    hits: &[Hit],
    image: &Image,
    shift: Shift,
) -> u64 {
    let low = shift.to_static(histogram.low, histogram.word.width).0;
    let (functions, mut cursor) = (image.functions(), image.cursor());
    let mut samples = 0;
    for &(bin, count) in hits {
        let Range { start, end } = histogram.bin_offsets(bin);
        let first = cursor.seek(StaticAddress(low.saturating_add(start)));
        let second = functions.get(first + 1);
        if second.is_some_and(|function| function.range.start.0 < low.saturating_add(end)) {
            samples += u64::from(count);
        }
    }
    samples
}
