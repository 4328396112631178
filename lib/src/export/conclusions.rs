//! The sentences that the text and the page of a comparison or of a series start with.

use super::amounts::{Column, estimated, share_in};
use crate::profile::Unit;
use crate::report::{Report, Series, located};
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
    let peaks = of_peak(series, unit)
        .into_iter()
        .chain(of_unseen_peak(series, unit));
    [growth].into_iter().chain(peaks).collect()
}

/// The metric in which a heap recording has what was live at its peak, if that came and went between
/// two dumps.
pub(super) fn metric_of_unseen_peak(series: &Series, unit: Column<'_>) -> Option<usize> {
    let report = unit.report;
    let metric = report.profile().metric(Some("peak_space")).ok()?;
    let (peak, seen) = (
        report.total()[metric],
        series.sum(&series.groups, "").values[series.peak()],
    );
    let is_of_live_bytes = report.metrics()[unit.metric].name == "inuse_space";
    (is_of_live_bytes && !report.is_difference() && peak > NOTABLE_PEAK * seen).then_some(metric)
}

fn of_unseen_peak(series: &Series, unit: Column<'_>) -> Option<String> {
    let (report, metric) = (unit.report, metric_of_unseen_peak(series, unit)?);
    let sites = report.sites().into_iter();
    let site = sites.min_by(|one, other| other.total[metric].total_cmp(&one.total[metric]))?;
    Some(format!(
        "no dump caught the peak of {}, when {} had the most, {}; the metric peak_space has all of it",
        Unit::Bytes.format(report.total()[metric]),
        located(&site.name, site.file.as_deref(), site.line),
        Unit::Bytes.format(site.total[metric]),
    ))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::{Metric, ProfileBuilder};
    use crate::report::Options;

    /// The sentences about dumps in which `steady` and `brief` each have live bytes and bytes at the peak.
    fn sentences(dumps: &[[[f64; 2]; 2]]) -> (Vec<String>, Series) {
        let profiles = dumps.iter().map(|dump| {
            let metrics = ["inuse_space", "peak_space"].map(|name| Metric::new(name, Unit::Bytes));
            let mut builder = ProfileBuilder::new("dump", metrics).unwrap();
            for (name, values) in ["steady", "brief"].into_iter().zip(dump) {
                let frame = builder.frame(name);
                builder.sample(&[frame], values).unwrap();
            }
            builder.finish()
        });
        let options = Options {
            series: true,
            metric: Some("inuse_space".into()),
            ..Options::default()
        };
        let report = Report::new(profiles.collect(), Vec::new(), options).unwrap();
        let series = report.series().unwrap();
        (
            of_series(series, Column::new(&report, [1.0])),
            series.clone(),
        )
    }

    #[test]
    fn a_peak_is_explained_by_a_site_that_did_not_grow() {
        let (said, series) = sentences(&[
            [[1.0, 1.0], [0.0, 0.0]],
            [[2.0, 2.0], [90.0, 90.0]],
            [[3.0, 2.0], [0.0, 90.0]],
        ]);
        assert_eq!(said.len(), 2);
        assert!(said[1].ends_with("peaked at 92 B in #2, when brief had the most, 90 B"));
        assert_eq!(series.peak(), 1);
    }

    #[test]
    fn a_peak_between_two_dumps_is_explained_too() {
        let (said, _) = sentences(&[[[1.0, 1.0], [0.0, 0.0]], [[3.0, 2.0], [0.0, 90.0]]]);
        assert!(
            said[1].starts_with("no dump caught the peak of 92 B, when brief had the most, 90 B")
        );
    }
}
