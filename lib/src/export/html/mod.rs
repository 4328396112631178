//! One page that works offline. Users' text reaches it only as JSON, and the script sets it only as
//! the text of nodes.

#[cfg(feature = "leaks")]
mod backtraces;
mod chart;
mod columns;
mod data;
mod functions;
mod names;
mod places;
mod stacks;
mod views;

use std::io::{self, Write};

use serde::Serialize;

use data::PageData;
use views::Views;

use crate::Warning;
use crate::report::Report;

const PAGE: &str = concat!(include_str!("head.html"), include_str!("page.html"));
const STYLE: &str = include_str!("style.css");
/// The scripts share one scope, and run in this order.
const SCRIPTS: &[&str] = &[
    include_str!("script/elements.js"),
    include_str!("script/data.js"),
    include_str!("script/state.js"),
    include_str!("script/numbers.js"),
    include_str!("script/theme.js"),
    include_str!("script/rows.js"),
    include_str!("script/table.js"),
    include_str!("script/selection.js"),
    include_str!("script/trees.js"),
    include_str!("script/layout.js"),
    include_str!("script/flames.js"),
    include_str!("script/functions.js"),
    include_str!("script/details.js"),
    include_str!("script/places.js"),
    include_str!("script/groups.js"),
    include_str!("script/chart.js"),
    include_str!("script/search.js"),
    include_str!("script/leak_tables.js"),
    include_str!("script/memory.js"),
    include_str!("script/retained.js"),
    include_str!("script/leaks.js"),
    include_str!("script/main.js"),
];

/// Writes `report` and its `warnings` as one HTML page that works offline.
pub(super) fn write(report: &Report, warnings: &[Warning], out: &mut dyn Write) -> io::Result<()> {
    write_with_leaks(report, warnings, None::<()>, out)
}

/// Writes the page, with the answer of a leak scan before the report if there is one.
pub(super) fn write_with_leaks(
    report: &Report,
    warnings: &[Warning],
    leaks: Option<impl Serialize>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let views = Views::new(report, warnings)?;
    let data = PageData::new(report, &views, leaks);
    let (start, end) = PAGE.split_once("<!-- views -->").unwrap_or((PAGE, ""));
    write_page(start, &[STYLE, include_str!("leaks.css")], &[], &data, out)?;
    for (number, view) in views.documents.iter().enumerate() {
        writeln!(
            out,
            "<script id=\"view-{number}\" type=\"application/json\">{view}</script>"
        )?;
    }
    write_page(end, &[], SCRIPTS, &(), out)
}

/// Writes `page` with its `styles`, its `scripts` and the `data` that they draw.
fn write_page(
    page: &str,
    styles: &[&str],
    scripts: &[&str],
    data: &impl Serialize,
    out: &mut dyn Write,
) -> io::Result<()> {
    let page = page
        .replacen("/* style */", &styles.concat(), 1)
        .replacen("/* script */", &scripts.concat(), 1)
        .replacen("\"data goes here\"", &script_json(data)?, 1);
    out.write_all(page.as_bytes())
}

/// `value` as JSON for a script element. A `<` stands only inside strings, where it could end that.
fn script_json(value: &impl Serialize) -> io::Result<String> {
    Ok(serde_json::to_string(value)?.replace('<', "\\u003c"))
}
