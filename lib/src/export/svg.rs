//! A flame graph. With a baseline, widths are those of the profile and colours show the change.

use std::io::{self, Write};

use inferno::flamegraph;

use super::amounts::summary;
use super::folded::Folded;
use super::whole::WholeMetric;
use crate::profile::Unit;
use crate::report::Report;
use crate::text::printable;

/// The deepest stack that a flame graph draws whole.
pub(super) const DEEPEST_DRAWN: usize = 256;

/// inferno takes an empty profile for an error.
const EMPTY: &str = r#"<svg xmlns="http://www.w3.org/2000/svg" width="600" height="60">
<text x="300" y="35" text-anchor="middle" font-family="sans-serif">There is nothing to draw.</text>
</svg>
"#;

/// Writes `report` as an SVG flame graph, or a placeholder picture if no stack has any cost.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let whole = WholeMetric::new(report.profile(), report.metric());
    let mut folded = drawable_stacks(report, whole);
    folded.mark_names_of_estimates();
    if folded.stacks.values().all(|&[new, _]| new == 0) {
        return out.write_all(EMPTY.as_bytes());
    }
    let mut subtitle = summary(report);
    if report.estimates().whole().is_some() {
        subtitle += "; ~ marks a width that is estimated from call counts, with its range";
    }
    let mut options = flamegraph::Options::default();
    options.title = printable(&report.title()).into();
    options.subtitle = Some(printable(&subtitle).into());
    options.deterministic = true;
    options.min_width = 0.02;
    options.count_name = match report.shown_metric().unit {
        Unit::Bytes => "bytes".into(),
        Unit::Nanoseconds => "nanoseconds".into(),
        _ => printable(whole.name).into(),
    };
    if report.shown_metric().unit == Unit::Bytes {
        let palette = flamegraph::color::BasicPalette::Mem;
        options.colors = flamegraph::Palette::Basic(palette);
    }
    let lines: Vec<String> = folded.lines().collect();
    flamegraph::from_lines(&mut options, lines.iter().map(String::as_str), out)
}

/// The folded stacks of `report`, made fit for a flame graph: very deep ones lose their middle,
/// negative values become 0, and values are capped so that they add up in 64 bits.
fn drawable_stacks<'a>(report: &'a Report, whole: WholeMetric<'_>) -> Folded<'a> {
    let mut folded = Folded::new(report, whole, DEEPEST_DRAWN);
    let mut room = [i64::MAX; 2];
    for values in folded.stacks.values_mut() {
        for (value, room) in values.iter_mut().zip(&mut room) {
            *value = (*value).clamp(0, *room);
            *room -= *value;
        }
    }
    folded
}
