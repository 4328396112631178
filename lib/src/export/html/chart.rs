//! A series in one metric, as the page charts it.

use serde::Serialize;

use crate::export::amounts::Column;
use crate::export::conclusions;
use crate::export::text::groups::figure_text;
use crate::profile::Number;
use crate::report::{Report, Series, Track};

/// How many sites a chart tells apart.
const USUAL_TRACKS: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Chart {
    /// All of a policy's groups or, with no policy, the sites that explain the growth and the peak, and
    /// one track for the sum of the others.
    #[serde(flatten)]
    series: Series,
    total: Track<f64>,
    /// Each of the figures in each dump, as the text has it.
    figure_texts: Vec<Vec<String>>,
    /// The growth of each group, and then that of the total.
    growth: Vec<Number>,
    /// The position of the dump with the largest total.
    peak: usize,
    /// The metric that has the peak, if no dump caught that.
    metric_of_peak: Option<usize>,
    /// For each dump, the time since the first.
    times: Vec<Option<String>>,
    conclusions: Vec<String>,
}

impl Chart {
    /// The chart of `metric`, if the report has a series in it.
    pub(super) fn new(report: &Report, metric: usize) -> Option<Self> {
        let other = report
            .series()?
            .in_other_metric(&report.metrics()[metric].name);
        let whole = match metric == report.metric() {
            true => report.series()?,
            false => other.as_ref()?,
        };
        let most_tracks = match report.options.has_policy() {
            true => usize::MAX,
            false => report.options.most_rows(USUAL_TRACKS),
        };
        let (series, total) = (
            whole.abridged(most_tracks),
            whole.sum(&whole.groups, "(all)"),
        );
        let growth = Vec::from_iter(series.groups.iter().chain([&total]).map(Track::growth));
        let unit = Column::in_metric(report, metric, total.values.iter().copied())
            .finer_of(Column::in_metric(report, metric, growth.iter().copied()));
        let points = 0..whole.points.len();
        let figure_texts = whole.figures.iter().map(|Track { name, values }| {
            Vec::from_iter(values.iter().map(|&value| figure_text(name, value)))
        });
        Some(Self {
            figure_texts: figure_texts.collect(),
            series,
            total,
            growth: growth.into_iter().map(Number).collect(),
            peak: whole.peak(),
            metric_of_peak: conclusions::metric_of_unseen_peak(whole, unit),
            times: points
                .map(|it| conclusions::time_since_first(whole, it))
                .collect(),
            conclusions: conclusions::of_series(whole, unit),
        })
    }
}
