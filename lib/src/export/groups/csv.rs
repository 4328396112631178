//! Groups for a spreadsheet.

use std::io::{self, Write};
use std::iter::once;

use crate::export::sheet::Sheet;
use crate::report::Number;
use crate::report::groups::Groups;

/// The cross table if there is one, or else a row for each group.
pub(crate) fn csv(groups: &Groups, out: &mut dyn Write) -> io::Result<()> {
    let mut sheet = Sheet::new(out);
    if let Some(cross) = &groups.cross {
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
