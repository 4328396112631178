//! How each cost changed against the baseline, and whether chance could explain that.

use super::data::Report;
use super::rows::Row;

/// The name of the regression of a whole profile.
const TOTAL: &str = "(total)";

/// A cost in the baseline and in the profile, in the metric that the report shows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The cost in the baseline, scaled to as many runs as the profile has.
    pub old: f64,
    /// The cost in the profile.
    pub new: f64,
    /// Two standard deviations of the difference that sampling alone would give. It is 0 for
    /// figures that were counted exactly.
    pub noise: f64,
}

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

impl Change {
    /// `variance` is the sum of the variances of both costs.
    pub(super) fn new(old: f64, new: f64, variance: f64) -> Self {
        let noise = 2.0 * variance.sqrt();
        Self { old, new, noise }
    }

    /// The new cost minus the old.
    pub fn growth(&self) -> f64 {
        super::costs::difference(self.new, self.old)
    }

    /// Whether the costs differ, but by no more than sampling alone could make them.
    pub fn is_within_noise(&self) -> bool {
        self.growth() != 0.0 && self.growth().abs() <= self.noise
    }
}

impl Report {
    /// How the total changed, if there is a baseline.
    pub fn total_change(&self) -> Option<Change> {
        let (old, new, metric) = (self.baseline.as_ref()?, &self.side, self.metric);
        let variance = old
            .variances(metric)
            .iter()
            .chain(new.variances(metric))
            .sum();
        Some(Change::new(old.sum[metric], new.sum[metric], variance))
    }

    /// How the own cost of the function of `row` changed, if there is a baseline.
    pub fn change(&self, row: &Row<'_>) -> Option<Change> {
        let (old, new, metric) = (self.baseline.as_ref()?, &self.side, self.metric);
        let function = row.id.index();
        let variance =
            old.variances(metric).get(function)? + new.variances(metric).get(function)?;
        let [old, new] = [old, new].map(|side| side.totals().own[function][metric]);
        Some(Change::new(old, new, variance))
    }

    /// The own cost of the function of `row` in the baseline, for each metric.
    pub(crate) fn own_in_baseline(&self, row: &Row<'_>) -> Option<&[f64]> {
        Some(&self.baseline.as_ref()?.totals().own[row.id.index()])
    }

    /// What grew by more than the options tolerate: the total, and then functions by their growth.
    /// There is nothing if the options set no limit.
    pub fn regressions(&self) -> Vec<Regression> {
        let Some((share, total)) = self.options.tolerated_growth.zip(self.total_change()) else {
            return Vec::new();
        };
        // Growth by exactly the tolerated share must not fail on the last bit of a product.
        let tolerated = share * total.old.abs() * (1.0 + 1e-12);
        let is_regression = |change: &Change| change.growth() > tolerated.max(change.noise);
        let ids = self.ids().filter(|&id| {
            self.change(&self.row(id))
                .is_some_and(|it| is_regression(&it))
        });
        let rows = self.first_rows(ids, super::options::Sort::Own, usize::MAX);
        let functions = rows.iter().zip(Self::distinct_names(&rows));
        let functions =
            functions.filter_map(|(row, name)| Some((name.into_owned(), self.change(row)?)));
        let total = is_regression(&total).then(|| (TOTAL.to_owned(), total));
        let all = total.into_iter().chain(functions);
        all.map(|(name, change)| Regression { name, change })
            .collect()
    }
}
