//! Costs by the place in the source: sites, lines and listings.

use serde::Serialize;

use crate::profile::Number;
use crate::report::Report;
use crate::text::file_name;

/// The most sites, and the most lines, that a page has. The costliest come first.
const MOST_PLACES: usize = 50_000;

/// A place in the user's own code. Its costs are for each metric.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SiteEntry {
    name: String,
    place: Option<String>,
    /// The position of the function that it is in, or was inlined into.
    host: Option<u32>,
    is_inlined: bool,
    /// In a comparison, this is the change.
    total: Vec<Number>,
    /// The cost in the baseline, if there is one.
    old: Vec<Number>,
}

impl SiteEntry {
    /// An entry for each of the report's first `MOST_PLACES` sites, or none if its stacks are
    /// estimated. `positions` has the position of each function among the rows.
    pub(super) fn all(report: &Report, positions: &[u32]) -> Vec<Self> {
        if report.profile().has_estimated_stacks {
            return Vec::new();
        }
        let sites = report.sites().into_iter().take(MOST_PLACES);
        sites
            .map(|site| Self {
                name: site.name.to_string(),
                place: place(site.file.as_deref(), site.line),
                host: site.host.map(|host| positions[host.index()]),
                is_inlined: site
                    .host
                    .is_some_and(|host| report.profile()[host].name != site.name),
                total: numbers(&site.total),
                old: numbers(&site.old.unwrap_or_default()),
            })
            .collect()
    }
}

/// A line that has a cost of its own.
#[derive(Serialize)]
pub(super) struct LineEntry {
    function: u32,
    place: String,
    own: Vec<Number>,
}

impl LineEntry {
    /// An entry for each of the first `MOST_PLACES` source lines with a self cost, if lines were
    /// asked for. `positions` has the position of each function among the rows.
    pub(super) fn all(report: &Report, positions: &[u32]) -> Vec<Self> {
        if !report.options.lines {
            return Vec::new();
        }
        let mut lines = report.lines();
        lines.retain(|line| line.own.iter().any(|&cost| cost != 0.0));
        let entries = lines.iter().filter_map(|line| {
            Some(Self {
                function: positions[line.id.index()],
                place: place(line.file, line.line)?,
                own: numbers(&line.own),
            })
        });
        entries.take(MOST_PLACES).collect()
    }
}

/// The source of one function.
#[derive(Serialize)]
pub(super) struct ListingEntry<'a> {
    name: &'a str,
    file: &'a str,
    total: Vec<Number>,
    lines: Vec<SourceLineEntry<'a>>,
}

#[derive(Serialize)]
struct SourceLineEntry<'a> {
    number: u32,
    text: &'a str,
    own: Vec<Number>,
    total: Vec<Number>,
}

impl<'a> ListingEntry<'a> {
    /// An entry for each source listing of `report`, with the text and the costs of its lines.
    pub(super) fn all(report: &'a Report) -> Vec<Self> {
        let entries = report.listings().iter().map(|listing| {
            let lines = listing.lines.iter().map(|line| SourceLineEntry {
                number: line.number,
                text: line.text.as_deref().unwrap_or_default(),
                own: numbers(&line.own),
                total: numbers(&line.total),
            });
            Self {
                name: &listing.name,
                file: &listing.file,
                total: numbers(&listing.total),
                lines: lines.collect(),
            }
        });
        entries.collect()
    }
}

/// A source line as `file.c:12`, if it is known.
fn place(file: Option<&str>, line: Option<u32>) -> Option<String> {
    Some(format!("{}:{}", file_name(file?), line?))
}

fn numbers(values: &[f64]) -> Vec<Number> {
    values.iter().copied().map(Number).collect()
}
