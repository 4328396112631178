//! The call graph.

use std::io::{self, Write};

use super::Listing;
use super::line::Line;
use crate::profile::FunctionId;
use crate::report::graph::{Edge, Graph};
use crate::text::printable;

const RULE: &str = "-----------------------------------------------";

/// A function or a whole cycle, as its callers see it.
#[derive(Clone, Copy, Default)]
struct Callee {
    own: f64,
    children: f64,
    calls: i128,
}

#[derive(Clone, Copy)]
enum Subject {
    /// A position in the listing's entries.
    Function(usize),
    /// A cycle's number.
    Cycle(usize),
}

struct Page<'a> {
    listing: &'a Listing<'a>,
    graph: &'a Graph,
    /// For each unit of the graph.
    callees: Vec<Callee>,
    /// For each function, its position in the listing's entries and its index in the graph.
    places: Vec<(usize, usize)>,
    line: Line,
    out: &'a mut dyn Write,
}

pub(super) fn write(listing: &Listing<'_>, out: &mut dyn Write) -> io::Result<()> {
    heading(listing, out)?;
    let mut page = Page::new(listing, out);
    let subjects = page.subjects();
    for (&subject, index) in subjects.iter().zip(1..) {
        if let Subject::Function(entry) = subject {
            page.places[listing.entries[entry].id.index()] = (entry, index);
        }
    }
    for (&subject, index) in subjects.iter().zip(1..) {
        match subject {
            Subject::Function(entry) => page.function(entry, index),
            Subject::Cycle(number) => page.cycle(number, index),
        }?;
        page.line.text(RULE).end(page.out)?;
    }
    writeln!(out, "\x0c")
}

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

impl<'a> Page<'a> {
    fn new(listing: &'a Listing<'a>, out: &'a mut dyn Write) -> Self {
        let (report, graph) = (listing.report, listing.report.graph());
        let cycles = graph.cycles();
        let mut callees = vec![Callee::default(); cycles.units().len()];
        for entry in &listing.entries {
            let callee = &mut callees[cycles.unit_of(entry.id)];
            (callee.own, callee.children) = (entry.own, entry.children);
            callee.calls += graph.calls_from_outside(entry.id);
        }
        for (cycle, &unit) in report.cycles().iter().zip(cycles.cycles()) {
            let [own, total] = [&cycle.own, &cycle.total].map(|at| at[report.metric()]);
            callees[unit].own = own * listing.scale;
            callees[unit].children = (total - own).max(0.0) * listing.scale;
        }
        let mut page = Self {
            listing,
            graph,
            callees,
            places: vec![(0, 0); report.profile().functions.len()],
            line: Line::default(),
            out,
        };
        for edge in graph.edges() {
            if !page.is_recursion(&edge) {
                page.callees[cycles.unit_of(edge.callee)].calls += page.called(&edge);
            }
        }
        page
    }

    /// The functions, and each cycle before the first function that does not cost more.
    fn subjects(&self) -> Vec<Subject> {
        let cycles = self.graph.cycles().cycles().iter().zip(1..);
        let cycles = cycles.map(|(&unit, number)| {
            let Callee { own, children, .. } = self.callees[unit];
            (own + children, Subject::Cycle(number))
        });
        let functions = (self.listing.entries.iter().zip(0..))
            .map(|(entry, position)| (entry.own + entry.children, Subject::Function(position)));
        let mut subjects: Vec<_> = cycles.chain(functions).collect();
        subjects.sort_by(|one, other| other.0.total_cmp(&one.0));
        subjects.into_iter().map(|(_, subject)| subject).collect()
    }

    fn is_recursion(&self, edge: &Edge<'_>) -> bool {
        let cycles = self.graph.cycles();
        cycles.unit_of(edge.caller) == cycles.unit_of(edge.callee)
    }

    /// Readers share cost among callers by this number, so where no calls were counted it is the
    /// cost itself.
    fn called(&self, edge: &Edge<'_>) -> i128 {
        let report = self.listing.report;
        if report.has_calls() && !edge.is_inlined {
            return edge.calls;
        }
        let size = self
            .listing
            .tick()
            .map_or(1.0, |tick| tick / self.listing.scale);
        i128::from((edge.cost[report.metric()] / size).round() as u64).max(1)
    }

    fn function(&mut self, entry: usize, index: usize) -> io::Result<()> {
        let (entry, metric) = (&self.listing.entries[entry], self.listing.report.metric());
        // The costliest caller and callee stand next to the function, and recursion farthest.
        let nearness = |page: &Self, one: &Edge<'_>, other: &Edge<'_>| {
            let is_plain = |edge: &Edge<'_>| (edge.caller != edge.callee, !page.is_recursion(edge));
            (is_plain(one).cmp(&is_plain(other))).then_with(|| one.compare(other, metric))
        };
        let mut edges: Vec<_> = self.graph.callers(entry.id).collect();
        edges.sort_by(|one, other| nearness(self, one, other));
        if edges.is_empty() {
            self.line.spaces(49).text("<spontaneous>").end(self.out)?;
        }
        for edge in &edges {
            self.edge(edge, edge.caller)?;
        }

        self.lead(index, entry.own, entry.children);
        self.calls(entry.calls, entry.recursive_calls).spaces(1);
        self.name(entry.id)?;

        edges.clear();
        edges.extend(self.graph.callees(entry.id));
        edges.sort_by(|one, other| nearness(self, other, one));
        edges
            .iter()
            .try_for_each(|edge| self.edge(edge, edge.callee))
    }

    fn cycle(&mut self, number: usize, index: usize) -> io::Result<()> {
        let unit = self.graph.cycles().cycles()[number - 1];
        let (whole, members) = (self.callees[unit], self.graph.cycles().members(unit));
        let edges = members
            .iter()
            .flat_map(|&member| self.graph.callees(member));
        let inner = edges.filter(|edge| edge.caller != edge.callee && self.is_recursion(edge));
        let inner_calls = inner.map(|edge| self.called(&edge)).sum();
        self.lead(index, whole.own, whole.children);
        let name = format!(" <cycle {number} as a whole> [{index}]");
        self.calls(whole.calls, inner_calls).text(&name);
        self.line.end(self.out)?;

        let mut places: Vec<_> = members.iter().map(|at| self.places[at.index()]).collect();
        places.sort_unstable();
        for (entry, _) in places {
            let entry = &self.listing.entries[entry];
            self.line.spaces(12);
            self.costs(entry.own, entry.children);
            self.calls(entry.calls, entry.recursive_calls).spaces(5);
            self.name(entry.id)?;
        }
        Ok(())
    }

    fn edge(&mut self, edge: &Edge<'_>, other_end: FunctionId) -> io::Result<()> {
        let called = self.called(edge);
        if self.is_recursion(edge) {
            self.line.spaces(29).count(called, 7).spaces(13);
        } else {
            let callee = self.callees[self.graph.cycles().unit_of(edge.callee)];
            let cost = edge.cost[self.listing.report.metric()] * self.listing.scale;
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
        self.name(other_end)
    }

    /// The start of an entry's own line.
    fn lead(&mut self, index: usize, own: f64, children: f64) {
        let percent = self.listing.percent(own + children);
        self.line.text("[").count(index as i128, 0).text("]");
        self.line.pad_to(6).spaces(1).fixed(percent, 5, 1);
        self.costs(own, children);
    }

    fn costs(&mut self, own: f64, children: f64) {
        self.line.spaces(1).fixed(own, 7, 2);
        self.line.spaces(1).fixed(children, 7, 2);
    }

    fn calls(&mut self, calls: i128, recursive: i128) -> &mut Line {
        match (calls, recursive) {
            (0, 0) => self.line.spaces(16),
            (_, 0) => self.line.spaces(1).count(calls, 7).spaces(8),
            _ => (self.line.spaces(1).count(calls, 7).text("+")).count_left(recursive, 7),
        }
    }

    /// Ends the line.
    fn name(&mut self, function: FunctionId) -> io::Result<()> {
        let (entry, index) = self.places[function.index()];
        self.line.text(&self.listing.entries[entry].name);
        if let Some(number) = self.graph.cycles().number_of(function) {
            self.line
                .text(" <cycle ")
                .count(number as i128, 0)
                .text(">");
        }
        self.line.text(" [").count(index as i128, 0).text("]");
        self.line.end(self.out)
    }
}
