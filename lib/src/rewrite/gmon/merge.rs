//! Adds up profiles that are already static. gprof sums repeated records, so what overflows one
//! record goes into another.

use std::path::Path;
use std::sync::Arc;

use crate::format::gmon::{self, Gmon, Histogram, Layout};
use crate::image::Image;
use crate::{Error, ErrorKind, Hint, Result};

/// The records of one profile, at the static addresses of one binary.
pub(super) struct StaticRun<'a> {
    pub path: &'a Path,
    /// The binary, if one was used.
    pub image: Option<Arc<Image>>,
    pub gmon: Gmon<'a>,
}

/// Fails if two of `runs` are of different binaries, since a gmon.out is read with only one.
fn check_one_binary(runs: &[StaticRun<'_>]) -> Result<()> {
    let mut located = runs
        .iter()
        .filter_map(|run| Some((run.path, run.image.as_ref()?)));
    let Some((first, image)) = located.next() else {
        return Ok(());
    };
    let Some((path, other)) = located.find(|(_, other)| !Arc::ptr_eq(other, image)) else {
        return Ok(());
    };
    let cause = format!(
        "it is from {} and {} is from {}",
        other.name(),
        first.display(),
        image.name()
    );
    Err(Error::new(ErrorKind::Mismatch, cause)
        .with_hint(Hint::MakeReport)
        .in_file(path))
}

/// Adds up the histograms and the arcs of `runs`, under one sampling rate, and joins their basic
/// blocks. It is an error if there are none, or if they differ in binary, word, rate, unit or
/// overlapping bins. The result may need the GNU dialect, whatever it says that it has.
pub(super) fn merge(runs: Vec<StaticRun<'_>>) -> Result<Gmon<'_>> {
    check_one_binary(&runs)?;
    let mut runs = runs.into_iter().map(|run| (run.path, run.gmon)).peekable();
    let (first, mut sum) = runs
        .next()
        .ok_or_else(|| Error::usage("there is no profile to merge"))?;
    if runs.peek().is_none() {
        return Ok(sum);
    }
    let mut histograms = std::mem::take(&mut sum.histograms);
    for (path, mut run) in runs {
        if let Some(reason) = conflict(&histograms, &sum, &run) {
            let cause = format!("it cannot be merged with {}: {reason}", first.display());
            return Err(Error::new(ErrorKind::Mismatch, cause).in_file(path));
        }
        histograms.append(&mut run.histograms);
        sum.arcs.append(&mut run.arcs);
        sum.blocks.append(&mut run.blocks);
    }
    let sampled_first = histograms
        .iter()
        .filter(|histogram| is_sampled(histogram))
        .chain(&histograms);
    let rate = sampled_first
        .filter_map(Histogram::rate)
        .next()
        .unwrap_or(0);
    histograms.sort_by_key(|histogram| (histogram.low, histogram.high));
    for mut histogram in histograms {
        histogram.rate = rate;
        add_histogram(&mut sum.histograms, histogram);
    }
    sum_arcs(&mut sum.arcs);
    sum.blocks.sort_by(|a, b| {
        a.iter()
            .map(|block| (block.address, block.count))
            .cmp(b.iter().map(|block| (block.address, block.count)))
    });
    sum.layout = Layout::default();
    Ok(sum)
}

/// Whether `histogram` has samples, without which its rate does not matter.
fn is_sampled(histogram: &Histogram<'_>) -> bool {
    histogram.hits().next().is_some()
}

/// Returns why `run` cannot be added to `sum`, whose `histograms` have been taken out of it.
fn conflict(histograms: &[Histogram<'_>], sum: &Gmon<'_>, run: &Gmon<'_>) -> Option<String> {
    if sum.word != run.word {
        return Some(format!("one is {} and the other {}", run.word, sum.word));
    }
    let mut pairs = run
        .histograms
        .iter()
        .flat_map(|new| histograms.iter().map(move |old| (new, old)));
    pairs.find_map(|(new, old)| conflict_between(new, old))
}

/// Says why two histograms cannot be in one file: both have samples and their rates differ, their
/// units differ, or they overlap with different bins. `None` if they can.
fn conflict_between(new: &Histogram<'_>, old: &Histogram<'_>) -> Option<String> {
    if let (Some(new_rate), Some(old_rate)) = (new.rate(), old.rate())
        && new_rate != old_rate
        && is_sampled(new)
        && is_sampled(old)
    {
        return Some(format!(
            "they were sampled at {new_rate} and {old_rate} Hz, which only a report can add up"
        ));
    }
    if new.unit() != old.unit() {
        return Some(format!("they count {} and {}", new.unit(), old.unit()));
    }
    if !new.has_same_bins(old) && new.low < old.high && old.low < new.high {
        return Some(format!(
            "their histograms differ ({}..{} and {}..{}), so they are from different builds or a shift is wrong",
            new.low, new.high, old.low, old.high
        ));
    }
    None
}

/// Adds the counts of `histogram` to those at the end of `sums` that have its bins, with a further
/// copy for what overflows. If none has its bins, it is appended.
fn add_histogram<'a>(sums: &mut Vec<Histogram<'a>>, histogram: Histogram<'a>) {
    let same = sums
        .iter()
        .rev()
        .take_while(|sum| sum.has_same_bins(&histogram))
        .count();
    if same == 0 {
        return sums.push(histogram);
    }
    let first = sums.len() - same;
    for (bin, mut count) in histogram.hits() {
        for layer in first.. {
            if layer == sums.len() {
                sums.push(Histogram {
                    bytes: vec![0; histogram.bytes.len()].into(),
                    ..histogram
                });
            }
            count = sums[layer].add(bin, count);
            if count == 0 {
                break;
            }
        }
    }
}

/// Sorts the arcs by their ends, and joins those that have the same ones, as far as a count can
/// hold their sum.
fn sum_arcs(arcs: &mut Vec<gmon::Arc>) {
    arcs.sort_unstable_by_key(|arc| (arc.from, arc.to, arc.count));
    arcs.dedup_by(|next, kept| {
        if (next.from, next.to) == (kept.from, kept.to)
            && let Some(sum) = kept.count.checked_add(next.count)
        {
            kept.count = sum;
            return true;
        }
        false
    });
}
