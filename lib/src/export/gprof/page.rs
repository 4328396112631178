//! The call graph.

use std::io::{self, Write};

use super::line::Line;
use super::listing::{Entry, Listing};
use super::plan::{Plan, Subject};
use crate::profile::FunctionId;
use crate::report::graph::Edge;
use crate::text::printable;

const RULE: &str = "-----------------------------------------------";
/// How many entries one thread lays out at a time.
const BATCH: usize = 2048;

/// Writes gprof's call graph: the heading, then the entries, which are formatted two batches at a time.
pub(super) fn write(plan: &Plan<'_>, out: &mut dyn Write) -> io::Result<()> {
    heading(plan.listing, out)?;
    let mut pages = [(); 2].map(|()| Page {
        plan,
        line: Line::default(),
        edges: Vec::new(),
    });
    for start in (0..plan.subjects.len()).step_by(2 * BATCH) {
        let [first, second] = &mut pages;
        rayon::join(|| first.batch(start), || second.batch(start + BATCH));
        pages.iter_mut().try_for_each(|page| page.line.flush(out))?;
    }
    writeln!(out, "\x0c")
}

/// Writes the lines above the call graph: its title, the size of a bin and a sample's share of the
/// total, and the column headings. A profile with no bins gets its total and a note that calls were
/// not counted.
fn heading(listing: &Listing<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (total, unit) = (listing.total, printable(listing.unit));
    writeln!(out, "\t\t\tCall graph\n\n")?;
    if let Some(bytes) = listing.report.profile().bin_size {
        write!(
            out,
            "granularity: each sample hit covers {bytes:.0} byte(s)"
        )?;
        match listing.tick().map(|tick| listing.percent(tick)) {
            Some(share) => writeln!(out, " for {share:.2}% of {total:.2} {unit}\n"),
            None => writeln!(out, " no time propagated\n"),
        }?;
    } else {
        let note = "calls were not counted, so `called` is each caller's weight";
        writeln!(out, "{total:.2} {unit}; {note}\n")?;
    }
    writeln!(out, "index % time    self  children    called     name")
}

struct Page<'a> {
    plan: &'a Plan<'a>,
    line: Line,
    edges: Vec<Edge<'a>>,
}

impl<'a> Page<'a> {
    /// Lays out the `BATCH` entries from position `start`, with a rule under each.
    fn batch(&mut self, start: usize) {
        let subjects = self.plan.subjects.iter().skip(start).take(BATCH);
        for (subject, index) in subjects.zip(start + 1..) {
            match *subject {
                Subject::Function(entry) => self.function(entry, index),
                Subject::Cycle(number) => self.cycle(number, index),
            }
            self.line.text(RULE).end();
        }
    }

    /// Lays out the entry of a function: its callers or else `<spontaneous>`, its own line and its
    /// callees. The costliest callers and callees are nearest to its own line.
    fn function(&mut self, entry: &Entry<'_>, index: usize) {
        let mut edges = self.sorted(self.plan.graph.callers(entry.id));
        if edges.is_empty() {
            self.line.spaces(49).text("<spontaneous>").end();
        }
        edges
            .drain(..)
            .for_each(|edge| self.edge(&edge, edge.caller));
        self.edges = edges;

        self.index_and_costs(index, entry.own, entry.children);
        self.calls(entry.calls, entry.recursive_calls).spaces(1);
        self.line.text(self.plan.label(entry.id)).end();

        let mut edges = self.sorted(self.plan.graph.callees(entry.id));
        edges
            .drain(..)
            .rev()
            .for_each(|edge| self.edge(&edge, edge.callee));
        self.edges = edges;
    }

    /// Sorts `edges` as gprof lists callers: recursion first, and the costliest last, next to the function.
    fn sorted(&mut self, edges: impl Iterator<Item = Edge<'a>>) -> Vec<Edge<'a>> {
        let (plan, mut sorted) = (self.plan, std::mem::take(&mut self.edges));
        let is_plain = |edge: &Edge<'_>| (edge.caller != edge.callee, !plan.is_recursion(edge));
        sorted.extend(edges);
        sorted.sort_by(|one, other| {
            (is_plain(one).cmp(&is_plain(other)))
                .then_with(|| one.compare(other, plan.listing.report.metric()))
        });
        sorted
    }

    /// Lays out the entry of a cycle as a whole, with a line for each member.
    fn cycle(&mut self, number: usize, index: usize) {
        let (plan, members) = (self.plan, self.plan.members(number));
        let edges = members.iter().flat_map(|at| plan.graph.callees(at.id));
        let inner = edges.filter(|edge| edge.caller != edge.callee && plan.is_recursion(edge));
        let whole = plan.callee(members[0].id);
        self.index_and_costs(index, whole.own, whole.children);
        self.calls(whole.calls, inner.map(|edge| plan.called(&edge)).sum());
        (self
            .line
            .text(&format!(" <cycle {number} as a whole> [{index}]")))
        .end();
        for entry in members {
            self.line.spaces(12);
            self.costs(entry.own, entry.children);
            self.calls(entry.calls, entry.recursive_calls).spaces(5);
            self.line.text(plan.label(entry.id)).end();
        }
    }

    /// Lays out the line of a caller or a callee, which is the `other_end` of `edge`. It has the edge's
    /// part of the callee's costs and calls or, for recursion, only the count of calls.
    fn edge(&mut self, edge: &Edge<'_>, other_end: FunctionId) {
        let (plan, called) = (self.plan, self.plan.called(edge));
        if plan.is_recursion(edge) {
            self.line.spaces(29).count(called, 7).spaces(13);
        } else {
            let callee = plan.callee(edge.callee);
            let cost = edge.cost[plan.listing.report.metric()] * plan.listing.scale;
            let share = if cost > 0.0 {
                cost / (callee.own + callee.children)
            } else {
                0.0
            };
            self.line.spaces(12);
            self.costs(callee.own * share, callee.children * share);
            self.line.spaces(1).count(called, 7).text("/");
            self.line.count_left(callee.calls, 7).spaces(5);
        }
        self.line.text(plan.label(other_end)).end();
    }

    /// Lays out the start of an entry's own line: its index, its share and its costs.
    fn index_and_costs(&mut self, index: usize, own: f64, children: f64) {
        let percent = self.plan.listing.percent(own + children);
        let index = |line: &mut Line| {
            line.text("[").count(index as i128, 0).text("]");
        };
        self.line.left(6, index).spaces(1).fixed(percent, 5, 1);
        self.costs(own, children);
    }

    /// Lays out the columns `self` and `children`.
    fn costs(&mut self, own: f64, children: f64) {
        self.line.spaces(1).fixed(own, 7, 2);
        self.line.spaces(1).fixed(children, 7, 2);
    }

    /// Lays out the column `called`, such as `12`, or `12+40` with recursive calls. It is blank if
    /// there are no calls of either kind.
    fn calls(&mut self, calls: i128, recursive: i128) -> &mut Line {
        match (calls, recursive) {
            (0, 0) => self.line.spaces(16),
            (_, 0) => self.line.spaces(1).count(calls, 7).spaces(8),
            _ => self
                .line
                .spaces(1)
                .count(calls, 7)
                .text("+")
                .count_left(recursive, 7),
        }
    }
}
