//! Groups for a spreadsheet.

use std::io::{self, Write};
use std::iter::once;

use crate::export::sheet::Sheet;
use crate::report::Number;
use crate::report::groups::Groups;

/// One table, the first that applies: a row for each dump of the series, the cross table, or a row
/// for each group. Figures appear only in the series, after the groups; an absent one is empty.
pub(crate) fn csv(groups: &Groups, out: &mut dyn Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out);
    if let Some(series) = &groups.series {
        let names = series.groups.iter().map(|group| &*group.name);
        let figures = series.figures.iter().map(|figure| &*figure.name);
        sheet.heading(["dump", "time"].into_iter().chain(names).chain(figures))?;
        for (index, point) in series.points.iter().enumerate() {
            let sizes = series.groups.iter().map(|group| Some(group.values[index]));
            let figures = series.figures.iter().map(|figure| figure.values[index]);
            sheet.row(&point.name, once(point.time).chain(sizes).chain(figures))?;
        }
    } else if let Some(cross) = &groups.cross {
        sheet.heading(once("group").chain(cross.columns.iter().map(String::as_str)))?;
        for (name, values) in cross.rows.iter().zip(&cross.values) {
            sheet.row(name, values.iter().copied().map(Some))?;
        }
    } else {
        sheet.heading(once("group").chain(groups.metrics.iter().map(|metric| &*metric.name)))?;
        for group in &groups.groups {
            sheet.row(
                &group.name,
                group.total.iter().map(|&sum| Some(Number(sum))),
            )?;
        }
    }
    sheet.finish()
}
