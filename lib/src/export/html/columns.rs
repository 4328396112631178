//! Costs as a column for each metric, which is smaller than rows are and parses faster.

use crate::profile::Number;

/// Costs that callers share have 17 digits, which would be most of a large page.
const SIGNIFICANT_DIGITS: i32 = 7;
const MOST_DECIMALS: i32 = 18;

pub(super) type MetricColumns = Vec<Vec<Number>>;

/// Turns `rows`, each with a value for each of `metric_count` metrics, into columns, and rounds
/// each fraction to seven significant digits to keep the page small.
pub(super) fn by_metric<'a>(
    rows: impl Iterator<Item = &'a [f64]>,
    metric_count: usize,
) -> MetricColumns {
    let mut columns = vec![Vec::new(); metric_count];
    for row in rows {
        for (column, &value) in columns.iter_mut().zip(row) {
            column.push(Number(with_fewer_decimals(value)));
        }
    }
    columns
}

/// Rounds away the decimals that are past the significant digits. Whole numbers stay exact.
pub(super) fn with_fewer_decimals(value: f64) -> f64 {
    if value.fract() == 0.0 || !value.is_normal() {
        return value;
    }
    let whole_digits = value.abs().log10().floor() as i32 + 1;
    let decimals = (SIGNIFICANT_DIGITS - whole_digits).clamp(0, MOST_DECIMALS);
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
}
