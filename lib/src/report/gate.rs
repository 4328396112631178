//! Decides whether a comparison passes: nothing grew by more than is tolerated, something did, or
//! the profiles cannot tell.

use serde::Serialize;

use super::Report;
use super::bounds::Bounds;
use super::chance::Spread;
use super::completeness::why_undecided;
use super::functions::Sort;
use super::namesakes::distinct_names;
use super::site_finder::located;
use super::sums::Change;
use crate::diagnostic::AT_PEAK_ONLY;
use crate::profile::{FunctionId, Number};

/// The name of the regression of a whole profile.
const TOTAL: &str = "(total)";
/// The most often that sampling alone may fail two runs of one program.
const FALSE_ALARM_RATE: f64 = 0.01;

/// What a comparison with [`Options::tolerated_growth`](super::Options::tolerated_growth) found, or a
/// scan for leaks that was given a verdict to fail on.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Gate {
    /// Whether it passed.
    pub result: GateResult,
    /// Why, for a person. The wording may change.
    pub reason: String,
    /// The least growth of the total that the samples can tell from chance, in the metric that is
    /// shown. It is 0 for figures that were counted exactly.
    pub detectable_growth: f64,
    /// What grew: the total, then functions, then sites. It is empty unless a comparison failed.
    pub regressions: Vec<Regression>,
}

/// The three results of a [`Gate`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum GateResult {
    /// The input is whole, and nothing grew by more than is tolerated, or leaked.
    Passed,
    /// Something grew by more than is tolerated, and by more than chance explains, or leaked.
    Failed,
    /// The input is empty or incomplete, or the answer depends on an estimate.
    Undecided,
}

/// A cost that grew by more than [`Options::tolerated_growth`](super::Options::tolerated_growth)
/// and by more than chance explains.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Regression {
    /// The function whose own cost grew, the site whose cost did, or `(total)`.
    pub name: String,
    /// How it grew.
    pub change: Change,
}

impl Serialize for Gate {
    /// Writes the result, the reason and the detectable growth, but not the regressions.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeStruct;
        let mut object = serializer.serialize_struct("Gate", 3)?;
        object.serialize_field("result", &self.result)?;
        object.serialize_field("reason", &self.reason)?;
        object.serialize_field("detectable_growth", &Number(self.detectable_growth))?;
        object.end()
    }
}

/// Decides whether `report` passes. It fails if its `total`, a function or a site grew by more than
/// `tolerated_share` of the baseline's total and more than chance explains. It is undecided if a side
/// is empty or incomplete, or there are too few samples to tell.
pub(super) fn judge(report: &Report, total: Change, tolerated_share: f64) -> Gate {
    // The total, the functions and the sites share the false alarms evenly.
    let tables = if report.lacks_stacks() { 2.0 } else { 3.0 };
    let limits = Limits {
        // Growth by exactly the tolerated share must not fail on the last bit of a product.
        tolerated: tolerated_share * total.old.abs() * (1.0 + 1e-12),
        false_alarm_rate: FALSE_ALARM_RATE / tables,
        total_spread: total.spread,
    };
    let detectable_growth = total.spread.least_growth(limits.false_alarm_rate);
    let gate = |result, reason, regressions| Gate {
        result,
        reason,
        detectable_growth,
        regressions,
    };
    if let Some(reason) = why_undecided(report, total) {
        return gate(GateResult::Undecided, reason, Vec::new());
    }

    let limit = worded_limit(tolerated_share);
    let regressions = regressions(report, total, limits);
    if !regressions.is_empty() {
        let names = Vec::from_iter(regressions.iter().map(|regression| &*regression.name));
        let reason = format!("grew by {limit}: {}", names.join(", "));
        return gate(GateResult::Failed, reason, regressions);
    }
    if let Some(name) = may_have_grown(report, total, limits) {
        let reason = format!(
            "{name} may have grown by {limit}, but without stacks it is not known which caller \
             a function's cost is for; compare without a filter or hidden functions, or record stacks"
        );
        return gate(GateResult::Undecided, reason, regressions);
    }
    // These samples could not even show a rise from nothing.
    if total.growth() > limits.tolerated && detectable_growth > total.new {
        let reason = format!(
            "the total grew by {limit}, but there are too few samples to tell any growth from \
             chance; run for longer, or sample more often"
        );
        return gate(GateResult::Undecided, reason, regressions);
    }
    let reason = format!("nothing grew by {limit} and more than its noise");
    gate(GateResult::Passed, reason, regressions)
}

/// Puts into words the growth that a gate with this `tolerated_share` fails on.
pub(crate) fn worded_limit(tolerated_share: f64) -> String {
    let percent = (1e4 * tolerated_share).round() / 100.0;
    format!("more than {percent}% of the baseline's total")
}

/// The name of the total or of a function whose growth is an estimate, and can have exceeded the `limits`.
fn may_have_grown(report: &Report, total: Change, limits: Limits) -> Option<&str> {
    let estimates = report.estimates();
    let may_exceed = |change, bounds: Option<Bounds>| {
        bounds.is_some_and(|it| it.is_estimate() && limits.are_exceeded_by_growth(it.high, change))
    };
    if may_exceed(total, estimates.whole()) {
        return Some("the total");
    }
    let rows = (0..report.profile().functions.len()).map(|id| report.row(FunctionId::new(id)));
    let mut grown = rows.filter(|row| {
        row.change
            .is_some_and(|it| may_exceed(it, estimates.own(row.id)))
    });
    grown.next().map(|row| &*row.function.name)
}

/// What the growth of a row must exceed to fail the gate.
#[derive(Clone, Copy)]
struct Limits {
    /// The growth that the user accepts.
    tolerated: f64,
    /// How often chance may fail any row of one table.
    false_alarm_rate: f64,
    total_spread: Spread,
}

impl Limits {
    /// Whether `change` is a regression. If it is an estimate, the least of its `bounds` must be one.
    fn are_exceeded_by(self, change: Change, bounds: Option<Bounds>) -> bool {
        let estimated = bounds.filter(|bounds| bounds.is_estimate());
        self.are_exceeded_by_growth(estimated.map_or(change.growth(), |it| it.low), change)
    }

    /// Whether `growth` is more than is tolerated, and more than chance explains in the row of `change`.
    /// The rows of a table share its false alarms by their variance, so the rate holds for any number
    /// of rows.
    fn are_exceeded_by_growth(self, growth: f64, change: Change) -> bool {
        let rate = self.false_alarm_rate * change.spread.share_of(self.total_spread);
        growth > self.tolerated && change.spread.chance_of(growth) <= rate
    }
}

/// What grew past the `limits`: the `total`, and then functions and sites, each by their growth. A site
/// is left out if its function is listed and it has no line, or the same change. A row may also grow
/// by what the baseline's peak has no stacks for.
fn regressions(report: &Report, total: Change, mut limits: Limits) -> Vec<Regression> {
    let mut regressions = Vec::new();
    if limits.are_exceeded_by(total, report.estimates().whole()) {
        regressions.push(Regression {
            name: TOTAL.into(),
            change: total,
        });
    }

    // What the baseline's peak has no stacks for may have been the cost of any row.
    let functions = report.function_table();
    let rows = functions.ids().map(|id| functions.row(id));
    let at_peak_only = rows.filter(|row| &*row.function.name == AT_PEAK_ONLY);
    limits.tolerated += (at_peak_only.filter_map(|row| Some(row.change?.old))).sum::<f64>();
    let has_grown = |name: &str, change: Option<Change>, bounds| {
        name != AT_PEAK_ONLY && change.is_some_and(|change| limits.are_exceeded_by(change, bounds))
    };

    let grown = functions.ids().filter(|&id| {
        let row = functions.row(id);
        has_grown(&row.function.name, row.change, report.own_bounds(&row))
    });
    let rows = functions.first_rows(grown, Sort::Own, usize::MAX);
    for (row, name) in rows.iter().zip(distinct_names(&rows)) {
        let name = name.into_owned();
        regressions.extend(row.change.map(|change| Regression { name, change }));
    }

    let changes = rows.iter().map(|row| (&row.function.name, row.change));
    let of_functions = foldhash::HashMap::from_iter(changes);
    // A site is found by way of the callers, and so is a guess where the stacks are.
    if report.estimates().whole().is_some() {
        return regressions;
    }
    for site in report.sites() {
        let repeats_function = (of_functions.get(&site.name))
            .is_some_and(|&change| site.line.is_none() || change == site.change);
        if has_grown(&site.name, site.change, None) && !repeats_function {
            let name = located(&site.name, site.file.as_deref(), site.line);
            regressions.extend(site.change.map(|change| Regression { name, change }));
        }
    }
    regressions
}
