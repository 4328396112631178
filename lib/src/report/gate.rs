//! Finds the costs that grew by more than a comparison tolerates.

use super::functions::{FunctionTable, Sort};
use super::namesakes::distinct_names;
use super::sums::Change;

/// The name of the regression of a whole profile.
const TOTAL: &str = "(total)";

/// A cost that grew by more than [`Options::tolerated_growth`](super::Options::tolerated_growth)
/// and by more than its noise.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regression {
    /// The function whose own cost grew, or `(total)`.
    pub name: String,
    /// How it grew.
    pub change: Change,
}

/// What grew by more than its noise and by more than `tolerated_share` of the baseline's total:
/// the `total` itself, and then functions by their growth.
pub(super) fn regressions(
    total: Change,
    functions: FunctionTable<'_>,
    tolerated_share: f64,
) -> Vec<Regression> {
    // Growth by exactly the tolerated share must not fail on the last bit of a product.
    let tolerated = tolerated_share * total.old.abs() * (1.0 + 1e-12);
    let is_regression = |change: Change| change.growth() > tolerated.max(change.noise);
    let mut regressions = Vec::new();
    if is_regression(total) {
        regressions.push(Regression {
            name: TOTAL.into(),
            change: total,
        });
    }
    let has_grown = |&id: &_| functions.row(id).change.is_some_and(is_regression);
    let rows = functions.first_rows(functions.ids().filter(has_grown), Sort::Own, usize::MAX);
    for (row, name) in rows.iter().zip(distinct_names(&rows)) {
        let name = name.into_owned();
        regressions.extend(row.change.map(|change| Regression { name, change }));
    }
    regressions
}
