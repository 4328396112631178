//! The views of a page. Each has all figures of one report: of the whole, or of one dump, group or
//! thread. The script shows one at a time, and parses it only then.

use std::io;

use serde::Serialize;

use super::columns::Costs;
use super::functions::{Edges, Functions};
use super::names::Names;
use super::places::Places;
use super::script_json;
use super::stacks::StackTable;
use crate::export::amounts::summary;
use crate::export::conclusions;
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
struct View<'a> {
    /// It has one row.
    total: Costs,
    /// For each metric, the sentence under the title, if there is one.
    headlines: Vec<Option<String>>,
    functions: Functions,
    edges: Edges,
    stacks: StackTable,
    sites: Places,
    lines: Places,
    modules: Places,
    threads: Places,
    groups: Places,
    policy: Option<&'a Groups>,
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
    /// earlier dumps, and of their groups and threads.
    pub(super) fn new(report: &Report) -> io::Result<Self> {
        let mut this = Self::default();
        let positions = this.names.of_functions(report);
        let dumps = earlier_dumps(report);
        let divisions = DIVISIONS.iter();
        let parts: usize = divisions.map(|&it| part_names(report, it).len()).sum();
        this.wanted = (1 + dumps.len()) * (1 + parts);
        this.add(report, Subject::whole(None), &positions)?;
        this.bytes = 0;
        let room = if dumps.is_empty() {
            MOST_BYTES
        } else {
            MOST_BYTES / 2
        };
        this.add_parts(report, None, &positions, room)?;
        this.positions = positions;

        this.for_each_dump(report, &dumps, |this, dump, point, positions| {
            this.add(dump, Subject::whole(Some(point)), positions)
        })?;
        if parts > 0 {
            this.for_each_dump(report, &dumps, |this, dump, point, positions| {
                this.add_parts(dump, Some(point), positions, MOST_BYTES)
            })?;
        }
        Ok(this)
    }

    /// While there is room, gives `add` the report of each of the dumps at `points`, its position, and
    /// those of its functions' names.
    fn for_each_dump(
        &mut self,
        report: &Report,
        points: &[usize],
        add: impl Fn(&mut Self, &Report, usize, &[u32]) -> io::Result<()>,
    ) -> io::Result<()> {
        for &point in points {
            if self.bytes >= MOST_BYTES {
                break;
            }
            let dump = report.of_dump(point);
            if let Some(dump) = dump.filter(|dump| dump.metrics() == report.metrics()) {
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
                self.add(&part, subject, positions)?;
                // However small a part is, making it copies the table of frames. Counting that keeps
                // the time within bounds.
                self.bytes += whole.profile().frames.len();
            }
        }
        Ok(())
    }

    /// Adds the view of `report`. `positions` has the position of each function's name.
    fn add(&mut self, report: &Report, subject: Subject, positions: &[u32]) -> io::Result<()> {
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
        let policy = report.by_policy();
        let document = script_json(&View {
            total,
            headlines: (0..report.metrics().len()).map(headline).collect(),
            functions: Functions::new(report, &rows, has_calls, positions, names),
            edges: Edges::new(report, has_calls, edges, positions),
            stacks,
            sites: Places::sites(report, positions, names),
            lines: Places::lines(report, positions, names),
            modules: Places::modules(report, names),
            threads: Places::threads(report, names),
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

/// The positions of the dumps of any series but the last: the peak, the first, and then ever more
/// closely spaced ones, so that those which find room are spread evenly.
fn earlier_dumps(report: &Report) -> Vec<usize> {
    let Some(series) = report.series() else {
        return Vec::new();
    };
    let (mut points, peak) = (Vec::from_iter(0..series.points.len() - 1), series.peak());
    points.sort_by_key(|&point| (point != peak, point.reverse_bits()));
    points
}

fn has_cost(row: &Row<'_>) -> bool {
    let mut costs = row
        .own
        .iter()
        .chain(row.total)
        .chain(row.old.unwrap_or_default());
    costs.any(|&cost| cost != 0.0)
}
