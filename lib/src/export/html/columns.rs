//! Costs as a column for each metric, which is smaller than rows are and parses faster.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::export::amounts::estimated;
use crate::profile::Number;
use crate::report::{Bounds, Change, Report};

pub(super) type MetricColumns = Vec<Vec<Number>>;

/// One figure of each row of a table, in every metric.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Costs {
    /// In a comparison, these are the changes.
    value: MetricColumns,
    /// The two sides of each change. These columns are empty where the rows have no [`Change`].
    old: MetricColumns,
    new: MetricColumns,
    /// 1 for each change that is within the noise.
    is_chance: Vec<Vec<u8>>,
    range: Ranges,
}

impl Costs {
    pub(super) fn new(report: &Report) -> Self {
        let metrics = report.metrics().len();
        Self {
            value: vec![Vec::new(); metrics],
            old: vec![Vec::new(); metrics],
            new: vec![Vec::new(); metrics],
            is_chance: vec![Vec::new(); metrics],
            range: Ranges::new(report),
        }
    }

    /// Adds a row with one of `values`, and of `changes` unless that is empty, for each metric.
    pub(super) fn push(&mut self, values: &[f64], changes: &[Change]) {
        push_row(&mut self.value, values.iter().copied());
        for (metric, change) in changes.iter().enumerate() {
            self.old[metric].push(Number(change.old));
            self.new[metric].push(Number(change.new));
            self.is_chance[metric].push(change.is_within_noise().into());
        }
    }

    /// Gives the last row the bounds that `bounds_in` has for each metric.
    pub(super) fn bound_last(&mut self, bounds_in: impl Fn(usize) -> Option<Bounds>) {
        self.range.set(self.value[0].len() - 1, bounds_in);
    }
}

/// For each metric, the least and the most of each figure that is an estimate, by its row.
#[derive(Serialize)]
pub(super) struct Ranges(Vec<BTreeMap<usize, [Number; 2]>>);

impl Ranges {
    pub(super) fn new(report: &Report) -> Self {
        Self(vec![BTreeMap::new(); report.metrics().len()])
    }

    pub(super) fn set(&mut self, row: usize, bounds_in: impl Fn(usize) -> Option<Bounds>) {
        for (metric, ranges) in self.0.iter_mut().enumerate() {
            if let Some(bounds) = estimated(bounds_in(metric)) {
                ranges.insert(row, [bounds.low, bounds.high].map(Number));
            }
        }
    }
}

/// Adds one of `values` to each of `columns`.
pub(super) fn push_row(columns: &mut MetricColumns, values: impl Iterator<Item = f64>) {
    for (column, value) in columns.iter_mut().zip(values) {
        column.push(Number(value));
    }
}

/// The positions of `rows`, the heaviest first. A row weighs the largest share that it has of any
/// column, so what matters in only one metric, or only in the baseline, is not cut.
pub(super) fn heaviest_first(rows: &[&[f64]]) -> Vec<usize> {
    let mut sums = vec![0.0; rows.first().map_or(0, |row| row.len())];
    for row in rows {
        for (sum, value) in sums.iter_mut().zip(*row) {
            *sum += value.abs();
        }
    }
    let weights = Vec::from_iter(rows.iter().map(|row| {
        let columns = row.iter().zip(&sums).filter(|&(_, &sum)| sum > 0.0);
        columns
            .map(|(value, sum)| value.abs() / sum)
            .fold(0.0, f64::max)
    }));
    let mut order = Vec::from_iter(0..rows.len());
    order.sort_by(|&one, &other| weights[other].total_cmp(&weights[one]));
    order
}

/// Keeps the `most` heaviest of `rows`, in their order, and returns the others.
pub(super) fn cut_lightest<Row>(
    rows: &mut Vec<Row>,
    most: usize,
    values_of: impl Fn(&Row) -> &[f64],
) -> Vec<Row> {
    if rows.len() <= most {
        return Vec::new();
    }
    let mut is_cut = vec![false; rows.len()];
    for &row in &heaviest_first(&Vec::from_iter(rows.iter().map(values_of)))[most..] {
        is_cut[row] = true;
    }
    let mut is_cut = is_cut.into_iter();
    rows.extract_if(.., |_| is_cut.next() == Some(true))
        .collect()
}
