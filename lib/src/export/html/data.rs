//! The JSON that all views of a page share. `script/data.js` has its types for the script.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Serialize;

use super::chart::Chart;
use super::places::ListingEntry;
use super::views::{Subject, Views};
use crate::export::abridge::shorter_forms;
use crate::profile::Number;
use crate::report::{Gate, Options, Report, Sort};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PageData<'a, Leaks> {
    title: String,
    program: Option<&'a str>,
    metrics: Vec<MetricEntry<'a>>,
    /// The position of the metric that is shown first.
    metric: usize,
    /// The key of the column that the functions are sorted by at first.
    sort: &'static str,
    is_difference: bool,
    /// What the options have left out of the whole page, a phrase each.
    filters: Vec<String>,
    gate: Option<&'a Gate>,
    notes: &'a [String],
    /// The names of the frames of all views.
    names: Vec<&'a str>,
    /// The positions of the names that stand for no function.
    markers: Vec<usize>,
    /// For the position of each name that has any, its ever shorter forms.
    shorter_names: BTreeMap<usize, Vec<String>>,
    texts: Vec<&'a str>,
    views: &'a [Subject],
    listings: Vec<ListingEntry<'a>>,
    /// The series in each metric.
    charts: Vec<Option<Chart>>,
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
    /// Gathers what the `views` of `report` share, with any `leaks`.
    pub(super) fn new(report: &'a Report, views: &'a Views, leaks: Option<Leaks>) -> Self {
        let frames = &views.names.frames;
        let shorter_names = frames
            .iter()
            .map(|(name, _)| shorter_forms(name))
            .enumerate();
        let metrics = 0..report.metrics().len();
        Self {
            title: title_of(report),
            program: program_of(report),
            metrics: metrics_of(report),
            metric: report.metric(),
            sort: match report.options.sort {
                Sort::Own => "self",
                Sort::Total => "total",
                Sort::Calls => "calls",
                Sort::Name => "name",
            },
            is_difference: report.is_difference(),
            filters: filters_of(&report.options),
            gate: report.gate(),
            notes: report.notes(),
            names: frames.iter().map(|(name, _)| &**name).collect(),
            markers: (0..frames.len()).filter(|&name| frames[name].1).collect(),
            shorter_names: shorter_names
                .filter(|(_, forms)| !forms.is_empty())
                .collect(),
            texts: views.names.texts.iter().map(|text| &**text).collect(),
            views: &views.subjects,
            listings: ListingEntry::all(report, &views.positions),
            charts: metrics.map(|metric| Chart::new(report, metric)).collect(),
            leaks,
        }
    }
}

/// What the profiles are called. One recording has a file for each process, and goes by their folder.
fn title_of(report: &Report) -> String {
    let title = report.title();
    if !report.is_recording() || report.is_difference() || report.profile().runs > 1 {
        return title;
    }
    // The inputs include the binaries, and the profile is named after the first of its own files.
    let mut inputs = report.profile().inputs().iter();
    let Some(first) = inputs.find(|input| title.starts_with(&*input.to_string_lossy())) else {
        return title;
    };
    match first.parent().and_then(Path::file_name) {
        Some(folder) => format!("the recording in {}", folder.display()),
        None if first == Path::new(&title) => title,
        None => "a recording".to_owned(),
    }
}

/// The name of the module that has `main`, if just one has.
fn program_of(report: &Report) -> Option<&str> {
    let table = report.function_table();
    let rows = table.ids().map(|id| table.row(id));
    let mains = rows.filter(|row| &*row.function.name == "main");
    let mut modules = mains.filter_map(|row| Some(row.module?.name()));
    let first = modules.next()?;
    modules.all(|other| other == first).then_some(first)
}

/// A phrase for each of `options` that leaves out some of the profile.
fn filters_of(options: &Options) -> Vec<String> {
    let focus = options
        .focus
        .iter()
        .map(|it| format!("only what is in or under {it}"));
    let ignore = options
        .ignore
        .iter()
        .map(|it| format!("nothing in or under {it}"));
    let thread = options
        .thread
        .iter()
        .map(|it| format!("only the threads like {it}"));
    let hidden = options
        .hide
        .iter()
        .map(|it| format!("{it} counts for its callers"));
    let verdicts = (!options.verdicts.is_empty())
        .then(|| format!("only the verdicts {}", options.verdicts.join(", ")));
    let files = options.suppression_files.iter();
    let suppressed = files.map(|it| format!("nothing that {} suppresses", it.display()));
    let patterns = focus.chain(ignore).chain(thread).chain(hidden);
    patterns.chain(verdicts).chain(suppressed).collect()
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
