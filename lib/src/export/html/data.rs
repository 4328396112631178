//! The JSON that the page is drawn from. `script/data.js` has its types for the script.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;

use super::functions::{CallEdges, FunctionColumns};
use super::places::{LineEntry, ListingEntry, SiteEntry};
use super::stacks::StackTable;
use crate::Warning;
use crate::export::abridge::elided;
use crate::export::stack_namer::StackNamer;
use crate::profile::Number;
use crate::report::groups::Groups;
use crate::report::{Report, Row, Series};

/// How many sites a chart of a series tells apart.
const USUAL_TRACKS: usize = 12;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageData<'a, Leaks> {
    title: String,
    program: Option<&'a str>,
    metrics: Vec<MetricEntry<'a>>,
    /// The position of the metric that is shown first.
    metric: usize,
    is_difference: bool,
    warnings: Vec<String>,
    notes: &'a [String],
    /// The functions' names, then those of the functions that only earlier dumps have, then markers.
    names: Vec<Cow<'a, str>>,
    first_marker: usize,
    /// For the position of each name that has brackets, ever shorter forms of it.
    shorter_names: BTreeMap<usize, Vec<String>>,
    functions: FunctionColumns<'a>,
    edges: Option<CallEdges>,
    stacks: StackTable,
    sites: Vec<SiteEntry>,
    lines: Vec<LineEntry>,
    listings: Vec<ListingEntry<'a>>,
    policy: Option<&'a Groups>,
    series: Option<Cow<'a, Series>>,
    /// The stacks of each dump of the series, if they were kept.
    dumps: Vec<StackTable>,
    leaks: Option<Leaks>,
}

#[derive(Serialize)]
struct MetricEntry<'a> {
    name: &'a str,
    unit: String,
    total: Number,
    /// The baseline's total, if there is one.
    old: Option<Number>,
}

impl<'a, Leaks> PageData<'a, Leaks> {
    /// Gathers all that the page shows: the totals, names, functions, calls, stacks, sites, source
    /// lines, groups and series of `report`, with its `warnings` and any `leaks`.
    pub(super) fn new(report: &'a Report, warnings: &'a [Warning], leaks: Option<Leaks>) -> Self {
        let rows = report.functions();
        let positions = report.function_table().positions(&rows);
        let mut namer = StackNamer::new(report, &rows);
        let dumps = report
            .series()
            .map(|series| StackTable::of_dumps(&series.stacks, &rows, &mut namer));
        let stacks = StackTable::of_report(report, &mut namer);
        let first_marker = namer.function_names.len();
        let names = namer.into_names();
        let shorter_names = names.iter().map(|name| shorter_forms(name)).enumerate();
        Self {
            title: report.title(),
            program: program_of(&rows),
            metrics: metrics_of(report),
            metric: report.metric(),
            is_difference: report.is_difference(),
            warnings: warnings.iter().map(Warning::to_string).collect(),
            notes: report.notes(),
            shorter_names: shorter_names
                .filter(|(_, forms)| !forms.is_empty())
                .collect(),
            names,
            first_marker,
            functions: FunctionColumns::new(report, &rows),
            edges: report
                .has_calls_to_show()
                .then(|| CallEdges::new(report, &positions)),
            stacks,
            sites: SiteEntry::all(report, &positions),
            lines: LineEntry::all(report, &positions),
            listings: ListingEntry::all(report),
            policy: report.by_policy(),
            series: charted_series(report),
            dumps: dumps.unwrap_or_default(),
            leaks,
        }
    }
}

/// The name of the module that has `main`, if just one has.
fn program_of<'a>(rows: &[Row<'a>]) -> Option<&'a str> {
    let mains = rows.iter().filter(|row| &*row.function.name == "main");
    let mut modules = mains.filter_map(|row| Some(row.module?.name()));
    let first = modules.next()?;
    modules.all(|other| other == first).then_some(first)
}

/// The series to chart, if the report has one: all of a policy's groups or, with no policy, the sites
/// that grew most and one track for the sum of the others.
fn charted_series(report: &Report) -> Option<Cow<'_, Series>> {
    let series = report.series()?;
    if report.options.has_policy() {
        return Some(Cow::Borrowed(series));
    }
    let most_tracks = report.options.most_rows(USUAL_TRACKS);
    Some(Cow::Owned(series.abridged(most_tracks)))
}

/// Each metric, with its total in the profile and in the baseline.
fn metrics_of(report: &Report) -> Vec<MetricEntry<'_>> {
    let totals = Vec::from_iter(report.sides().profiles().map(|side| side.totals()));
    let metrics = report.metrics().iter().enumerate();
    metrics
        .map(|(column, metric)| MetricEntry {
            name: &metric.name,
            unit: metric.unit.to_string(),
            total: Number(totals[0][column]),
            old: totals.get(1).map(|old| Number(old[column])),
        })
        .collect()
}

/// The forms of `name` with `…` for what is in its nested brackets, and then in all of them, for the
/// page to choose by its room. Only those that are shorter than `name` are returned.
fn shorter_forms(name: &str) -> Vec<String> {
    if !name.contains(['<', '(']) {
        return Vec::new();
    }
    let mut forms = vec![elided(name, 1), elided(name, 0)];
    forms.dedup();
    forms.retain(|form| form.len() < name.len());
    forms
}
