//! Adds up profiles that are already static. gprof sums repeated records, so what overflows one
//! record goes into another.

use std::path::Path;

use crate::address::Width;
use crate::format::gmon::{Arc, Gmon, Histogram, Layout};
use crate::image::Image;
use crate::{Error, ErrorKind, Hint, Result};

/// A gmon.out is read with one binary, so the runs in it must be of one.
pub(super) fn check_one_binary<'a>(
    mut runs: impl Iterator<Item = (&'a Path, Option<&'a Image>)>,
) -> Result<()> {
    let Some((first, Some(image))) = runs.next() else {
        return Ok(());
    };
    let Some((path, Some(other))) =
        runs.find(|(_, other)| other.is_some_and(|other| !std::ptr::eq(other, image)))
    else {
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

/// The result may need the GNU dialect, whatever it says that it has.
pub(super) fn merge<'a>(runs: impl IntoIterator<Item = (&'a Path, Gmon<'a>)>) -> Result<Gmon<'a>> {
    let mut runs = runs.into_iter().peekable();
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
    let rate = histograms.iter().find_map(Histogram::rate).unwrap_or(0);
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

fn conflict(histograms: &[Histogram<'_>], sum: &Gmon<'_>, run: &Gmon<'_>) -> Option<String> {
    if sum.word != run.word {
        return Some(format!("one is {} and the other {}", run.word, sum.word));
    }
    let mut pairs = run
        .histograms
        .iter()
        .flat_map(|new| histograms.iter().map(move |old| (new, old)));
    pairs.find_map(|(new, old)| match (new.rate(), old.rate()) {
        (Some(new), Some(old)) if new != old => {
            Some(format!("they were sampled at {new} and {old} Hz, which only a report can add up"))
        }
        _ if new.unit() != old.unit() => Some(format!("they count {} and {}", new.unit(), old.unit())),
        _ if !is_same_range(new, old) && new.low < old.high && old.low < new.high => Some(format!(
            "their histograms differ ({}..{} and {}..{}), so they are from different builds or a shift is wrong",
            new.low, new.high, old.low, old.high
        )),
        _ => None,
    })
}

fn is_same_range(a: &Histogram<'_>, b: &Histogram<'_>) -> bool {
    (a.low, a.high, a.bins()) == (b.low, b.high, b.bins())
}

fn add_histogram<'a>(sums: &mut Vec<Histogram<'a>>, histogram: Histogram<'a>) {
    let same = sums
        .iter()
        .rev()
        .take_while(|sum| is_same_range(sum, &histogram))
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

fn sum_arcs(arcs: &mut Vec<Arc>) {
    arcs.sort_unstable_by_key(|arc| (arc.from, arc.to, arc.count));
    arcs.dedup_by(|next, kept| {
        let sum = kept
            .count
            .checked_add(next.count)
            .filter(|_| (next.from, next.to) == (kept.from, kept.to));
        sum.map(|sum| kept.count = sum).is_some()
    });
}

/// Spreads each count that is too large for `width` over several arcs.
pub(super) fn split_arcs(arcs: &mut Vec<Arc>, width: Width) -> Result<()> {
    const MAX_ADDED: u64 = 1 << 20;
    let most = width.max();
    match arcs.iter().fold(0, |added: u64, arc| {
        added.saturating_add(arc.count.saturating_sub(1) / most)
    }) {
        0 => return Ok(()),
        1..=MAX_ADDED => {}
        _ => {
            let cause = "the call counts are too large for 32-bit records; on Windows their high halves are garbage";
            return Err(Error::new(ErrorKind::Limit, cause).with_hint(Hint::GiveTarget));
        }
    }
    let parts = |arc: Arc| {
        (0..arc.count.div_ceil(most).max(1)).map(move |part| Arc {
            count: most.min(arc.count - part * most),
            ..arc
        })
    };
    *arcs = arcs.drain(..).flat_map(parts).collect();
    Ok(())
}
