//! The views of a page. Each has all figures of one report: of the whole, or of one dump, group or
//! thread. The script shows one at a time, and parses it only then.

use std::io;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::columns::Costs;
use super::functions::{Edges, Functions};
use super::names::Names;
use super::places::Places;
use super::script_json;
use super::stacks::StackTable;
use crate::Warning;
use crate::diagnostic::Warnings;
use crate::export::amounts::summary;
use crate::export::conclusions;
use crate::export::text::groups::figure_text;
use crate::profile::Number;
use crate::report::groups::Groups;
use crate::report::parts::Division;
use crate::report::{Report, Row};

/// With more frames than this in its stacks, or more edges, a view would take seconds to open. The first
/// view may have as many, and all the others share as many.
const MOST_FRAMES: usize = 2_000_000;
const MOST_EDGES: usize = 200_000;
/// However many views there are, each may have this many frames and edges.
const LEAST_ROOM: usize = 5000;
/// Views besides the first are added until they have this many bytes.
const MOST_BYTES: usize = 16 << 20;

/// What a view is of.
#[derive(Serialize)]
pub(super) struct Subject {
    /// The position of its dump, unless it is of the report's own profile.
    dump: Option<usize>,
    group: Option<String>,
    thread: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View<'a> {
    /// It has one row.
    total: Costs,
    /// For each metric, the sentence under the title, if there is one.
    headlines: Vec<Option<String>>,
    /// For each metric, the positions of the warnings among the texts. A group or a thread has none
    /// of its own.
    warnings: Vec<Vec<usize>>,
    functions: Functions,
    edges: Edges,
    stacks: StackTable,
    sites: Places,
    lines: Places,
    modules: Places,
    threads: Places,
    /// How many threads each of those rows stands for.
    thread_counts: Vec<usize>,
    groups: Places,
    policy: Option<&'a Groups>,
    /// The name and the value of each of the policy's figures, as the text has them.
    figures: Vec<String>,
    /// The values of the policy's cross table in each metric.
    cross: Option<&'a [Vec<Vec<Number>>]>,
}

#[derive(Default)]
pub(super) struct Views {
    pub subjects: Vec<Subject>,
    /// The JSON of each view.
    pub documents: Vec<String>,
    pub names: Names,
    /// For each function of the report itself, the position of its name.
    pub positions: Vec<u32>,
    /// About how many views there would be with room for all.
    wanted: usize,
    /// How much of `MOST_BYTES` is taken.
    bytes: usize,
}

impl Views {
    /// The view of `report` and then, as far as there is room, those of its groups and threads, of its
    /// earlier dumps, and of their groups and threads. `warnings` are those of `report`.
    pub(super) fn new(report: &Report, warnings: &[Warning]) -> io::Result<Self> {
        let mut this = Self::default();
        let positions = this.names.of_functions(report);
        let (peaks, others) = earlier_dumps(report);
        let dumps = [&*peaks, &*others].concat();
        let divisions = DIVISIONS.iter();
        let parts: usize = divisions.map(|&it| part_names(report, it).len()).sum();
        this.wanted = (1 + dumps.len()) * (1 + parts);
        this.add(report, Subject::whole(None), &positions, warnings)?;
        this.bytes = 0;
        let room = if dumps.is_empty() {
            MOST_BYTES
        } else {
            MOST_BYTES / 2
        };
        this.add_parts(report, None, &positions, room)?;
        this.positions = positions;

        let shared = report.warnings_of_all_dumps(warnings);
        let add_whole = |this: &mut Self, dump: &Report, point: usize, positions: &[u32]| {
            let warnings = Warnings::from_iter(dump.warnings().iter().chain(&shared).cloned());
            this.add(dump, Subject::whole(Some(point)), positions, &warnings)
        };
        // The chart has a button for the peak, so that always has a view.
        this.for_each_dump(report, &peaks, usize::MAX, add_whole)?;
        this.for_each_dump(report, &others, MOST_BYTES, add_whole)?;
        if parts > 0 {
            this.for_each_dump(
                report,
                &dumps,
                MOST_BYTES,
                |this, dump, point, positions| {
                    this.add_parts(dump, Some(point), positions, MOST_BYTES)
                },
            )?;
        }
        Ok(this)
    }

    /// Until all views have `room` bytes, gives `add` the report of each of the dumps at `points`, its
    /// position, and those of its functions' names.
    fn for_each_dump(
        &mut self,
        report: &Report,
        points: &[usize],
        room: usize,
        add: impl Fn(&mut Self, &Report, usize, &[u32]) -> io::Result<()>,
    ) -> io::Result<()> {
        for &point in points {
            if self.bytes >= room {
                break;
            }
            if let Some(dump) = report.of_dump(point).map_err(io::Error::other)? {
                let positions = self.names.of_functions(&dump);
                add(self, &dump, point, &positions)?;
            }
        }
        Ok(())
    }

    /// Adds the views of the groups and the threads of `whole`, until all views have `room` bytes.
    fn add_parts(
        &mut self,
        whole: &Report,
        dump: Option<usize>,
        positions: &[u32],
        room: usize,
    ) -> io::Result<()> {
        for division in DIVISIONS {
            let names = part_names(whole, division);
            if names.is_empty() {
                continue;
            }
            for (part, name) in whole.parts(division, &names).zip(&names) {
                if self.bytes >= room {
                    return Ok(());
                }
                let subject = Subject {
                    dump,
                    group: (division == Division::Groups).then(|| name.clone()),
                    thread: (division == Division::Threads).then(|| name.clone()),
                };
                self.add(&part, subject, positions, &[])?;
                // Counting what was copied keeps the time within bounds.
                self.bytes += whole.entries_copied_for_part();
            }
        }
        Ok(())
    }

    /// Adds the view of `report` and its `warnings`. `positions` has the position of each function's name.
    fn add(
        &mut self,
        report: &Report,
        subject: Subject,
        positions: &[u32],
        warnings: &[Warning],
    ) -> io::Result<()> {
        let sharers = if self.subjects.is_empty() {
            1
        } else {
            self.wanted.max(2) - 1
        };
        let [frames, edges] = [MOST_FRAMES, MOST_EDGES].map(|all| LEAST_ROOM.max(all / sharers));
        let is_part = subject.group.is_some() || subject.thread.is_some();
        let has_calls = !is_part && report.has_calls_to_show();
        let (names, mut rows) = (&mut self.names, report.functions());
        let stacks = StackTable::new(report, &rows, frames, positions, names);
        if is_part {
            rows.retain(has_cost);
        }
        let mut total = Costs::new(report);
        total.push(report.total(), &report.total_changes());
        total.bound_last(|metric| report.estimates_in(metric).whole());
        let headline = |metric| {
            let recording = || (report.is_recording() && !is_part).then(|| summary(report));
            conclusions::of_comparison(report, metric).or_else(recording)
        };
        let (policy, threads) = (report.by_policy(), report.threads_to_show());
        let figures = policy.iter().flat_map(|it| &it.figures).map(|figure| {
            let value = figure_text(&figure.name, figure.value.map(|value| value.0));
            format!("{} {value}", figure.name)
        });
        let warned_metrics = if is_part { 0 } else { report.metrics().len() };
        let warnings = Vec::from_iter((0..warned_metrics).map(|metric| {
            let warnings = report.warnings_in(metric, warnings).into_iter();
            let advised = warnings.map(|warning| warning.advised(report.options.advisor));
            Vec::from_iter(advised.map(|warning| names.text(&warning.to_string())))
        }));
        let document = script_json(&View {
            warnings,
            figures: figures.collect(),
            total,
            headlines: (0..report.metrics().len()).map(headline).collect(),
            functions: Functions::new(report, &rows, has_calls, positions, names),
            edges: Edges::new(report, has_calls, edges, positions),
            stacks,
            sites: Places::sites(report, positions, names),
            lines: Places::lines(report, positions, names),
            modules: Places::modules(report, names),
            threads: Places::threads(report, &threads, names),
            thread_counts: threads.iter().map(|it| it.ids.len()).collect(),
            groups: Places::groups(report, names),
            policy,
            cross: policy.and_then(|it| Some(&*it.cross.as_ref()?.by_metric)),
        })?;
        self.bytes += document.len();
        self.documents.push(document);
        self.subjects.push(subject);
        Ok(())
    }
}

impl Subject {
    fn whole(dump: Option<usize>) -> Self {
        Self {
            dump,
            group: None,
            thread: None,
        }
    }
}

const DIVISIONS: [Division; 2] = [Division::Groups, Division::Threads];

/// The names of the parts of `report` that get a view. A single thread is the whole, and gets none.
fn part_names(report: &Report, division: Division) -> Vec<String> {
    let names = report.part_names(division);
    if division == Division::Threads && names.len() < 2 {
        return Vec::new();
    }
    names
}

/// The positions of the dumps of any series but the last: the peaks of its metrics, and the others.
/// Those start with the first and are ever more closely spaced, so that any number are spread evenly.
fn earlier_dumps(report: &Report) -> (Vec<usize>, Vec<usize>) {
    let Some(series) = report.series() else {
        return Default::default();
    };
    let last = series.points.len() - 1;
    let peaks = IndexSet::<_, RandomState>::from_iter(series.peaks().filter(|&it| it != last));
    let mut others = Vec::from_iter((0..last).filter(|point| !peaks.contains(point)));
    others.sort_by_key(|point| point.reverse_bits());
    (Vec::from_iter(peaks), others)
}

fn has_cost(row: &Row<'_>) -> bool {
    let mut costs = row
        .own
        .iter()
        .chain(row.total)
        .chain(row.old.unwrap_or_default());
    costs.any(|&cost| cost != 0.0)
}
