//! Costs by where they arose: by site, line, module, thread and group, and in source listings.

use foldhash::HashMap;
use serde::Serialize;

use super::columns::{Costs, cut_lightest};
use super::names::Names;
use crate::profile::Number;
use crate::report::{Change, Report, Row, ThreadCost, located};
use crate::text::file_name;

/// The most sites, and the most lines, that a view has.
const MOST_PLACES: usize = 50_000;
/// What the table of modules calls `mcount`, its helpers and the recorder.
pub(super) const PROFILER: &str = "(profiling itself)";
pub(super) const NO_MODULE: &str = "(no module)";

/// A table in which each row has a text and one figure.
#[derive(Serialize)]
pub(super) struct Places {
    /// Positions among the texts.
    text: Vec<usize>,
    /// For sites and lines, the position of the name of the function that each is in.
    function: Vec<Option<u32>>,
    cost: Costs,
    /// How many more rows there was no room for.
    cut: usize,
}

impl Places {
    fn new(report: &Report) -> Self {
        Self {
            text: Vec::new(),
            function: Vec::new(),
            cost: Costs::new(report),
            cut: 0,
        }
    }

    fn push(&mut self, text: usize, values: &[f64], changes: &[Change]) {
        self.text.push(text);
        self.cost.push(values, changes);
    }

    /// The sites, unless the stacks are estimated or the sites would only repeat the functions. The text
    /// of one is what stands before the name of its function. `positions` has those of the names.
    pub(super) fn sites(report: &Report, positions: &[u32], names: &mut Names) -> Self {
        let (profile, mut this) = (report.profile(), Self::new(report));
        if profile.has_estimated_stacks {
            return this;
        }
        let mut sites = report.sites();
        let has_callers = profile.samples().any(|sample| sample.stack.len() > 1);
        if !has_callers && sites.iter().all(|site| site.line.is_none()) {
            return this;
        }
        this.cut = cut_lightest(&mut sites, MOST_PLACES, |site| &site.total).len();
        for site in sites {
            let label = located(&site.name, site.file.as_deref(), site.line);
            let text = match site.host.map(|host| &*profile[host].name) {
                // An inlined function is in no stack, so its site leads to the function that is.
                Some(host) if *host != *site.name => format!("{label}, inlined in "),
                Some(host) => label.strip_suffix(host).unwrap_or_default().to_owned(),
                None => label,
            };
            this.function
                .push(site.host.map(|it| positions[it.index()]));
            this.push(names.text(&text), &site.total, &site.changes);
        }
        this
    }

    /// The lines that have a self cost, if lines were asked for.
    pub(super) fn lines(report: &Report, positions: &[u32], names: &mut Names) -> Self {
        let mut this = Self::new(report);
        if !report.options.lines {
            return this;
        }
        let mut lines = report.lines();
        lines.retain(|line| line.own.iter().any(|&cost| cost != 0.0));
        this.cut = cut_lightest(&mut lines, MOST_PLACES, |line| &line.own).len();
        for line in lines {
            if let Some((file, number)) = line.file.zip(line.line) {
                let text = names.text(&format!("{}:{number}", file_name(file)));
                this.function.push(Some(positions[line.id.index()]));
                this.push(text, &line.own, &[]);
            }
        }
        this
    }

    /// The self cost of each module, and that of profiling itself.
    pub(super) fn modules(report: &Report, names: &mut Names) -> Self {
        let (mut this, time) = (Self::new(report), report.cost_by_module(report.metric()));
        let bounded = Vec::from_iter((0..report.metrics().len()).map(|metric| {
            let has_bounds = report.estimates_in(metric).has_estimated_own_costs();
            has_bounds.then(|| report.cost_by_module(metric).modules)
        }));
        for (row, cost) in time.modules.iter().enumerate() {
            let name = cost.module.map_or(NO_MODULE, |module| module.name());
            this.push(names.text(name), &cost.own, &cost.changes);
            this.cost
                .bound_last(|metric| bounded[metric].as_ref()?[row].bounds);
        }
        if time.profiler.iter().any(|&cost| cost != 0.0) {
            this.push(names.text(PROFILER), &time.profiler, &time.profiler_changes);
        }
        this
    }

    /// The cost of the threads of each name.
    pub(super) fn threads(report: &Report, threads: &[ThreadCost], names: &mut Names) -> Self {
        let mut this = Self::new(report);
        for thread in threads {
            this.push(names.text(&thread.name), &thread.total, &thread.changes);
        }
        this
    }

    /// The cost of each group of the first policy.
    pub(super) fn groups(report: &Report, names: &mut Names) -> Self {
        let mut this = Self::new(report);
        let bounds =
            Vec::from_iter((0..report.metrics().len()).map(|it| report.bounds_of_groups(it)));
        for (row, group) in report.groups().iter().enumerate() {
            this.push(names.text(&group.name), &group.total, &group.changes);
            this.cost
                .bound_last(|metric| Some(bounds[metric].as_ref()?[row]));
        }
        this
    }
}

/// The source of one function.
#[derive(Serialize)]
pub(super) struct ListingEntry<'a> {
    name: &'a str,
    file: &'a str,
    /// The positions of the names of the function and of its inlined copies.
    functions: Vec<u32>,
    own: Vec<Number>,
    /// It has one row.
    total: Costs,
    calls: Option<i128>,
    lines: Vec<SourceLineEntry<'a>>,
}

#[derive(Serialize)]
struct SourceLineEntry<'a> {
    number: u32,
    text: &'a str,
    own: Vec<Number>,
    total: Vec<Number>,
    /// How many calls it made, if calls were counted.
    calls: Option<i128>,
}

impl<'a> ListingEntry<'a> {
    /// An entry for each source listing of `report`, with the text and the costs of its lines.
    /// `positions` has the position of each function's name.
    pub(super) fn all(report: &'a Report, positions: &[u32]) -> Vec<Self> {
        if report.listings().is_empty() {
            return Vec::new();
        }
        let mut by_name = HashMap::<&str, Vec<Row<'_>>>::default();
        for row in report.functions() {
            by_name.entry(&row.function.name).or_default().push(row);
        }
        let entries = report.listings().iter().map(|listing| {
            let namesakes = by_name.get(&*listing.name).map_or(&[][..], |rows| rows);
            let is_listed = |row: &&Row<'_>| {
                let file = row.function.file.as_ref();
                namesakes.len() == 1 || file.is_none_or(|file| *file == listing.file)
            };
            let functions = namesakes.iter().filter(is_listed);
            let lines = listing.lines.iter().map(|line| SourceLineEntry {
                number: line.number,
                text: line.text.as_deref().unwrap_or_default(),
                own: numbers(&line.own),
                total: numbers(&line.total),
                calls: line.calls,
            });
            let mut total = Costs::new(report);
            total.push(&listing.total, &[]);
            total.bound_last(|metric| {
                let shown = listing.bounds?;
                let (estimates, rows) = (report.estimates_in(metric), functions.clone());
                Some(match metric == report.metric() {
                    true => shown,
                    false => rows.filter_map(|row| estimates.total(row.id)).sum(),
                })
            });
            Self {
                name: &listing.name,
                file: &listing.file,
                functions: functions.map(|row| positions[row.id.index()]).collect(),
                own: numbers(&listing.own),
                total,
                calls: listing.calls,
                lines: lines.collect(),
            }
        });
        entries.collect()
    }
}

fn numbers(values: &[f64]) -> Vec<Number> {
    values.iter().copied().map(Number).collect()
}
