//! The Callgrind format. Every metric is an event, that which is shown first.

use std::collections::BTreeMap;
use std::io::{self, Write};

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::amounts::estimated;
use super::ranges::{figures_of, lines_about_estimates};
use super::whole::{Rounder, WholeMetric};
use crate::profile::{FunctionId, Profile};
use crate::report::{Report, Row, distinct_names};
use crate::text::printable;

/// What Valgrind calls a file that it does not know.
const UNKNOWN: &str = "???";

/// A function, and the file and line in it.
type Place<'a> = (FunctionId, Option<&'a str>, u32);

/// Writes `report` as a Callgrind file: a header with the total of each metric, then each function with
/// its calls and with its own costs by source line.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let profile = report.profile();
    let mut wholes: Vec<_> = (0..report.metrics().len())
        .map(|column| WholeMetric::new(profile, column))
        .collect();
    wholes[..=report.metric()].rotate_right(1);
    let (own, totals) = own_costs(profile, &wholes);
    writeln!(out, "# callgrind format\nversion: 1\ncreator: gmonfix")?;
    writeln!(out, "cmd: {}\npositions: line", printable(&report.title()))?;
    for line in lines_about_estimates(report) {
        writeln!(out, "desc: {line}")?;
    }
    let is_foreign = |character: char| !character.is_ascii_alphanumeric();
    let events = wholes.iter().map(|at| at.name.replace(is_foreign, "_"));
    numbers("events:", events, out)?;
    numbers("summary:", totals, out)?;

    let rows = report.functions();
    let names = distinct_names(&rows);
    let positions = report.function_table().positions(&rows);
    let name = |row: &Row<'_>| &*names[positions[row.id.index()] as usize];
    let (mut objects, mut files, mut functions) = Default::default();
    for row in &rows {
        writeln!(out)?;
        if estimated(report.bounds(row)).is_some() {
            writeln!(out, "# {}", figures_of(report, row))?;
        }
        compressed("ob", object(row), &mut objects, out)?;
        compressed("fl", file(row), &mut files, out)?;
        compressed("fn", name(row), &mut functions, out)?;
        for edge in report.graph().callees(row.id) {
            let callee = report.row(edge.callee);
            compressed("cob", object(&callee), &mut objects, out)?;
            compressed("cfi", file(&callee), &mut files, out)?;
            compressed("cfn", name(&callee), &mut functions, out)?;
            // Readers take the cost after `calls=0` for the caller's own.
            writeln!(out, "calls={} 0", edge.calls.max(1))?;
            let costs = wholes.iter().map(|at| edge.cost[at.column] * at.scale);
            numbers("0", costs.map(|cost| cost.round() as u64), out)?;
        }
        let mut current = file(row);
        let places = own.range((row.id, None, 0)..);
        for (&(_, source, line), costs) in places.take_while(|(place, _)| place.0 == row.id) {
            let source = source.unwrap_or(file(row));
            if std::mem::replace(&mut current, source) != source {
                compressed("fi", source, &mut files, out)?;
            }
            numbers(&line.to_string(), costs, out)?;
        }
    }
    Ok(())
}

/// The self cost of each source line of each function, and the total of all, as a whole number for
/// each of `wholes`. Samples with no frame are left out, and a negative one counts as 0.
fn own_costs<'a>(
    profile: &'a Profile,
    wholes: &[WholeMetric<'a>],
) -> (BTreeMap<Place<'a>, Vec<u64>>, Vec<u64>) {
    let (mut own, mut totals) = (BTreeMap::new(), vec![0_u64; wholes.len()]);
    let mut rounders: Vec<_> = wholes.iter().map(|&at| Rounder::new(profile, at)).collect();
    for sample in profile.samples() {
        let Some(frame) = sample.stack.first().map(|&frame| &profile[frame]) else {
            continue;
        };
        let place = (
            frame.function,
            frame.file.as_deref(),
            frame.line.unwrap_or(0),
        );
        let costs = own
            .entry(place)
            .or_insert_with(|| vec![0_u64; wholes.len()]);
        for (event, rounder) in rounders.iter_mut().enumerate() {
            let cost = rounder.round(sample).try_into().unwrap_or(0);
            costs[event] = costs[event].saturating_add(cost);
            totals[event] = totals[event].saturating_add(cost);
        }
    }
    (own, totals)
}

/// The path of the module that holds the function of `row`, or `???` if it is in none.
fn object<'a>(row: &Row<'a>) -> &'a str {
    row.module.map_or(UNKNOWN, |module| &module.path)
}

/// The path of the source file that defines the function of `row`, or `???` if that is unknown.
fn file<'a>(row: &Row<'a>) -> &'a str {
    row.function.file.as_deref().unwrap_or(UNKNOWN)
}

/// Writes the line `key=(number) name` and adds the name to `known`, or only `key=(number)` if it
/// is there already. A blank name is written as `???`.
fn compressed<'a>(
    key: &str,
    name: &'a str,
    known: &mut IndexSet<&'a str, RandomState>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let name = if name.trim().is_empty() {
        UNKNOWN
    } else {
        name
    };
    match known.insert_full(name) {
        (index, true) => writeln!(out, "{key}=({}) {}", index + 1, printable(name)),
        (index, false) => writeln!(out, "{key}=({})", index + 1),
    }
}

/// Writes a line of `first` and then each of `rest` after a space.
fn numbers(
    first: &str,
    rest: impl IntoIterator<Item = impl std::fmt::Display>,
    out: &mut dyn Write,
) -> io::Result<()> {
    write!(out, "{first}")?;
    for item in rest {
        write!(out, " {item}")?;
    }
    writeln!(out)
}
