//! Tables for a terminal.

mod functions;
mod graph;
pub(super) mod groups;
mod layout;
mod lines;
mod modules;
mod series;
mod sites;
mod source;
mod threads;
mod verdict;

use std::io::{self, Write};

use super::amounts::summary;
use crate::report::Report;
use crate::text::printable;

const USUAL_ROWS: usize = 20;

/// Writes `report` for a terminal: a heading, any verdict, and then its sites, functions, modules, threads
/// and whatever else the options ask for. A series, groups or source listings replace those usual
/// tables, unless the graph or lines are asked for too.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let heading = format!("{}: {}", report.title(), summary(report));
    writeln!(out, "{}", printable(&heading))?;
    verdict::write(report, out)?;
    let has_lines = report.options.lines || !report.listings().is_empty();
    if has_lines && report.estimates().has_estimated_own_costs() {
        writeln!(
            out,
            "the lines of a function whose self cost is an estimate are estimates too"
        )?;
    }
    let options = &report.options;
    let most = options.most_rows(USUAL_ROWS);
    // A view that was asked for takes the place of the usual tables.
    let mut has_own_view = !report.listings().is_empty();
    if let Some(over_time) = report.series() {
        series::write(report, over_time, most, out)?;
        has_own_view = true;
    }
    if let Some(by_policy) = report.by_policy() {
        groups::write(report, by_policy, out)?;
        has_own_view = options.top.is_none();
    }
    source::write(report, out)?;
    if has_own_view && !options.graph && !options.lines {
        return Ok(());
    }
    sites::write(report, out)?;
    let time = report.time_by_module();
    let profiler = time
        .as_ref()
        .map_or(&[][..], |time| &time.profiler_functions);
    let rows = functions::write(report, profiler, most, out)?;
    if let Some(time) = &time {
        modules::write(report, time, most, out)?;
    }
    threads::write(report, out)?;
    if let Some(time) = &time {
        modules::write_profiler(report, time, out)?;
    }
    if options.lines {
        lines::write(report, most, out)?;
    }
    if options.graph {
        graph::write(report, &rows, most, out)?;
    }
    lines::write_basic_blocks(report, most, out)
}
