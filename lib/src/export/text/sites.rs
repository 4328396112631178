//! The table of the sites in the user's own code.

use std::io::{self, Write};

use indexmap::IndexMap;

use super::layout::{ChangeColumns, write_rest};
use crate::Hint;
use crate::export::table::Table;
use crate::report::{Report, Site, located};
use crate::symbolize::libraries::wrapper_name;

const USUAL_SITES: usize = 10;
/// The share of the cost from which wrappers of `malloc` are pointed out.
const NOTABLE_WRAPPER_SHARE: f64 = 1.0 / 3.0;

/// Writes the costliest sites and a line about the rest, and points out those that look like
/// wrappers of `malloc`. It writes nothing if the stacks are estimated, no site has a cost, or the
/// sites would only repeat the table of functions.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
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
    let most = report.options.most_rows(USUAL_SITES);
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
    let cost = columns.unit.amount_if_any(cost);
    write_rest(report, others.len(), "more site", cost, out)?;
    if has_callers {
        write_wrappers(report, &sites, out)?;
    }
    Ok(())
}

/// Names the top sites that look like wrappers of `malloc`, with a hint to hide them, if they hold at
/// least a third of a heap metric.
fn write_wrappers(report: &Report, sites: &[Site], out: &mut dyn Write) -> io::Result<()> {
    let metric = &report.shown_metric().name;
    if !metric.starts_with("inuse_") && !metric.starts_with("alloc_") {
        return Ok(());
    }
    let size = |site: &Site| site.total[report.metric()].abs();
    let mut wrappers = IndexMap::<String, f64>::new();
    for site in sites.iter().take(USUAL_SITES) {
        if let Some(name) = wrapper_name(&site.name) {
            *wrappers.entry(name).or_default() += size(site);
        }
    }
    let whole: f64 = sites.iter().map(size).sum();
    if wrappers.values().sum::<f64>() < NOTABLE_WRAPPER_SHARE * whole {
        return Ok(());
    }
    let names: Vec<String> = wrappers.into_keys().collect();
    let remark = match &names[..] {
        [only] => format!("{only} looks like a wrapper of malloc"),
        several => format!("{} look like wrappers of malloc", several.join(", ")),
    };
    let hint = Hint::HideWrappers(names);
    writeln!(
        out,
        "{}",
        report.options.advisor.complete(&remark, Some(&hint))
    )
}
