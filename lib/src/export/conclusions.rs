//! The sentences that the text and the page of a comparison or of a series start with.

use super::amounts::{Column, estimated, share_in};
use crate::profile::Unit;
use crate::report::{Report, Series};
use crate::text::counted;

/// The mark of a change that sampling alone could have made.
pub(super) const WITHIN_NOISE: &str = "~";
/// A total that is this many times that of both the first dump and the last is pointed out.
const NOTABLE_PEAK: f64 = 1.1;

/// Says how the total of `metric` changed, and whether that is noise. `None` if there is no baseline.
pub(super) fn of_comparison(report: &Report, metric: usize) -> Option<String> {
    let total = *report.total_changes().get(metric)?;
    let (name, unit) = (
        &report.metrics()[metric].name,
        &report.metrics()[metric].unit,
    );
    let (old, new) = (unit.format(total.old), unit.format(total.new));
    let mut verdict = format!("{name} went from {old} to {new}");
    if total.old > 0.0 {
        verdict += &format!(" ({})", share_in(report, metric, total.growth()));
    }
    if let Some(bounds) = estimated(report.estimates_in(metric).whole()) {
        let column = Column::in_metric(report, metric, [bounds.low, bounds.high]);
        verdict += &format!(
            ", by estimate: the change is {}",
            column.range(Some(bounds))
        );
    }
    if total.is_within_noise() {
        verdict += ", which is within sampling noise";
    }
    if total.noise > 0.0 {
        verdict += &format!("; {WITHIN_NOISE} marks a change that may be chance");
    }
    Some(verdict)
}

/// Says which group of `series` grew the most and, if it peaked between its ends, when that was and
/// which group was then the largest.
pub(super) fn of_series(series: &Series, unit: Column<'_>) -> Vec<String> {
    let dumps = counted(series.points.len() as u64, "dump");
    let grown = series.groups.iter().filter(|track| track.growth() > 0.0);
    let growth = match grown.min_by(|one, other| other.growth().total_cmp(&one.growth())) {
        Some(track) => format!(
            "over {dumps}, {} grew the most, by {}",
            track.name,
            unit.size(track.growth())
        ),
        None => format!("over {dumps}, nothing grew"),
    };
    [growth].into_iter().chain(of_peak(series, unit)).collect()
}

fn of_peak(series: &Series, unit: Column<'_>) -> Option<String> {
    let peak = peak_between_the_ends(series)?;
    let tracks = series.groups.iter();
    let largest = tracks.min_by(|one, other| other.values[peak].total_cmp(&one.values[peak]))?;
    let time = time_since_first(series, peak).map(|time| format!(", at {time}"));
    Some(format!(
        "between the first dump and the last, the total peaked at {} in #{}{}, when {} had the most, {}",
        unit.size(series.sum(&series.groups, "").values[peak]),
        peak + 1,
        time.unwrap_or_default(),
        largest.name,
        unit.size(largest.values[peak]),
    ))
}

/// The position of the peak of `series`, if it is clearly above both ends. The growth then says
/// little, as when the last dump was taken at exit.
pub(super) fn peak_between_the_ends(series: &Series) -> Option<usize> {
    let (totals, peak) = (series.sum(&series.groups, "").values, series.peak());
    let ends = totals.first()?.max(*totals.last()?);
    (totals[peak] > NOTABLE_PEAK * ends.abs()).then_some(peak)
}

/// The time from the first dump of `series` to the one at `point`, if both state theirs.
pub(super) fn time_since_first(series: &Series, point: usize) -> Option<String> {
    let (time, start) = series.points[point].time.zip(series.points[0].time)?;
    Some(Unit::Seconds.format(time - start))
}
