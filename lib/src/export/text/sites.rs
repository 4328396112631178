//! The table of the sites in the user's own code.

use std::io::{self, Write};

use super::comparison::ChangeColumns;
use super::rest;
use crate::export::table::Table;
use crate::report::{Report, located};

/// Writes the `most` costliest sites, unless they would only repeat the table of functions.
pub(super) fn write(report: &Report, most: usize, out: &mut dyn Write) -> io::Result<()> {
    if report.profile().has_estimated_stacks {
        return Ok(());
    }
    let metric = report.metric();
    let mut sites = report.sites();
    sites.retain(|site| site.total[metric] != 0.0);
    let has_callers = report
        .profile()
        .samples()
        .any(|sample| sample.stack.len() > 1);
    if sites.is_empty() || !has_callers && sites.iter().all(|site| site.line.is_none()) {
        return Ok(());
    }
    let (shown, others) = sites.split_at(most.min(sites.len()));
    let columns = ChangeColumns::new(
        report,
        shown.iter().map(|site| (site.total[metric], site.change)),
    );
    let mut table = Table::new(columns.heading("total"), "site");
    for site in shown {
        let name = located(&site.name, site.file.as_deref(), site.line);
        table.row(columns.cells(site.total[metric], site.change), &name);
    }
    writeln!(out)?;
    table.write(out, report.options.width)?;
    let cost = others.iter().map(|site| site.total[metric]).sum();
    rest::write(report, others.len(), "more site", cost, out)
}
