//! Every row of a report, for scripts. `docs/json.md` is the contract.

use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde::ser::SerializeMap;

use super::amounts::estimated;
use crate::Warning;
use crate::address::StaticAddress;
use crate::profile::{Metric, Number, Values};
use crate::report::groups::Groups;
use crate::report::{Bounds, Change, Report, Row, Series, ThreadCost, TimeByModule};

/// The fields of `body`, between the two that every document has.
#[derive(Serialize)]
struct Document<'a, Body> {
    schema: u32,
    #[serde(flatten)]
    body: Body,
    warnings: &'a [Warning],
}

const SCHEMA: u32 = 1;

/// Writes a pretty-printed JSON document: `schema`, then the fields of `body`, then `warnings`.
pub fn document(
    out: &mut dyn Write,
    body: &impl Serialize,
    warnings: &[Warning],
) -> io::Result<()> {
    let document = Document {
        schema: SCHEMA,
        body,
        warnings,
    };
    serde_json::to_writer_pretty(&mut *out, &document)?;
    writeln!(out)
}

pub(super) fn write(report: &Report, warnings: &[Warning], out: &mut dyn Write) -> io::Result<()> {
    document(out, &body(report), warnings)
}

/// The whole document of `report`, to be nested in another.
pub(super) fn report_document<'a>(report: &'a Report, warnings: &'a [Warning]) -> impl Serialize {
    Document {
        schema: SCHEMA,
        body: body(report),
        warnings,
    }
}

/// A report serializes as its JSON document, so it can be part of another one.
impl Serialize for Report {
    /// Writes the report's whole JSON document, with its schema and its warnings, whose hints the
    /// options' advisor words.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let warnings = self.warnings().iter();
        let warnings: Vec<_> = warnings
            .map(|it| it.advised(self.options.advisor))
            .collect();
        report_document(self, &warnings).serialize(serializer)
    }
}

/// The fields of the document of `report`, but for its schema and its warnings.
fn body(report: &Report) -> Body<'_> {
    let (rows, metrics) = (report.functions(), report.metrics());
    let calls = rows.iter().filter_map(|row| row.calls).sum();
    Body {
        metric: &report.shown_metric().name,
        units: Units(report),
        total: Counted {
            values: Values(metrics, report.total()),
            calls: report.has_calls_column().then_some(calls),
        },
        bounds: estimated(report.estimates().whole()),
        change: report.total_change(),
        gate: report.gate(),
        regressions: report
            .options
            .tolerated_growth
            .map(|_| Regression::all(report)),
        sites: (!report.lacks_stacks()).then(|| Site::all(report)),
        functions: rows.iter().map(|row| Function::new(report, row)).collect(),
        threads: Thread::all(report),
        elapsed: report.elapsed(),
        time: Time {
            metrics,
            time: report.cost_by_module(report.metric()),
            has_profiler: report.has_calls(),
        },
        graph: report
            .options
            .graph
            .then(|| Graph::new(report, &report.function_table().positions(&rows))),
        lines: report.options.lines.then(|| Line::all(report)),
        blocks: Block::all(report),
        source: report
            .listings()
            .iter()
            .map(|it| Listing::new(metrics, it))
            .collect(),
        grouped: Grouped::new(report),
        series: report.series(),
        notes: report.notes(),
    }
}

/// An entry of `threads`.
struct Thread<'a> {
    metrics: &'a [Metric],
    cost: ThreadCost,
}

impl<'a> Thread<'a> {
    fn all(report: &'a Report) -> Vec<Self> {
        let (metrics, costs) = (report.metrics(), report.threads().into_iter());
        costs.map(|cost| Self { metrics, cost }).collect()
    }
}

impl Serialize for Thread<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("name", &self.cost.name)?;
        fields.serialize_entry("id", &self.cost.ids.first())?;
        fields.serialize_entry("total", &Values(self.metrics, &self.cost.total))?;
        if let Some(change) = &self.cost.change {
            fields.serialize_entry("change", change)?;
        }
        fields.end()
    }
}

/// The fields `modules` and `profiler`.
struct Time<'a> {
    metrics: &'a [Metric],
    time: TimeByModule<'a>,
    has_profiler: bool,
}

#[derive(Serialize)]
struct ModuleTime<'a> {
    name: Option<&'a str>,
    path: Option<&'a str>,
    #[serde(rename = "self")]
    own: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

impl Serialize for Time<'_> {
    /// Writes `modules`, with the name, path, self cost and change of each, and, if calls were counted,
    /// `profiler`, the cost of profiling itself.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let modules = self.time.modules.iter().map(|cost| ModuleTime {
            name: cost.module.map(|module| module.name()),
            path: cost.module.map(|module| &*module.path),
            own: Values(self.metrics, &cost.own),
            bounds: cost.bounds,
            change: cost.change,
        });
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("modules", &modules.collect::<Vec<_>>())?;
        if self.has_profiler {
            fields.serialize_entry("profiler", &Values(self.metrics, &self.time.profiler))?;
        }
        fields.end()
    }
}

#[derive(Serialize)]
struct Body<'a> {
    metric: &'a str,
    units: Units<'a>,
    total: Counted<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    gate: Option<&'a crate::report::Gate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    regressions: Option<Vec<Regression>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sites: Option<Vec<Site<'a>>>,
    functions: Vec<Function<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    threads: Vec<Thread<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    elapsed: Option<f64>,
    #[serde(flatten)]
    time: Time<'a>,
    #[serde(flatten)]
    graph: Option<Graph<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Line<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<Block<'a>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    source: Vec<Listing<'a>>,
    #[serde(flatten)]
    grouped: Grouped<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    series: Option<&'a Series>,
    notes: &'a [String],
}

struct Units<'a>(&'a Report);

impl Serialize for Units<'_> {
    /// Writes a map from the name of each of the report's metrics to its unit.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let metrics = self.0.metrics().iter();
        serializer.collect_map(metrics.map(|metric| (&metric.name, metric.unit.to_string())))
    }
}

#[derive(Serialize)]
struct Counted<'a> {
    #[serde(flatten)]
    values: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<i128>,
}

#[derive(Serialize)]
struct Function<'a> {
    name: &'a str,
    symbol: Option<&'a str>,
    aliases: &'a [Arc<str>],
    module: Option<&'a str>,
    address: Option<StaticAddress>,
    file: Option<&'a str>,
    #[serde(rename = "self")]
    own: Counted<'a>,
    total: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    self_bounds: Option<Bounds>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cycle: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

impl<'a> Function<'a> {
    /// The JSON entry for the function of `row`: its names, place, costs, cycle and change. It has
    /// a count of calls only if calls were counted and are not already a metric.
    fn new(report: &'a Report, row: &Row<'a>) -> Self {
        Self {
            name: &row.function.name,
            symbol: row.function.symbol.as_deref(),
            aliases: row.function.aliases(),
            module: row.module.map(|module| module.name()),
            address: row.function.address,
            file: row.function.file.as_deref(),
            own: Counted {
                values: Values(report.metrics(), row.own),
                calls: row.calls.filter(|_| report.has_calls_column()),
            },
            total: Values(report.metrics(), row.total),
            bounds: estimated(report.bounds(row)),
            self_bounds: estimated(report.own_bounds(row)),
            cycle: report.cycle(row),
            change: row.change,
        }
    }
}

#[derive(Serialize)]
struct Graph<'a> {
    edges: Vec<Edge<'a>>,
}

/// Its ends are positions in `functions`.
#[derive(Serialize)]
struct Edge<'a> {
    caller: u32,
    callee: u32,
    total: Counted<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
}

impl<'a> Graph<'a> {
    /// The edges of the report's call graph. `positions` has the position of each function among the
    /// rows.
    fn new(report: &'a Report, positions: &[u32]) -> Self {
        let edges = report.graph().edges().map(|edge| Edge {
            caller: positions[edge.caller.index()],
            callee: positions[edge.callee.index()],
            bounds: estimated(report.bounds_of_edge(&edge)).filter(|_| !report.is_untimed(&edge)),
            total: Counted {
                values: Values(report.measured_metrics(), edge.cost),
                calls: report.has_calls().then_some(edge.calls),
            },
        });
        Self {
            edges: edges.collect(),
        }
    }
}

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined_in: Option<&'a str>,
    #[serde(rename = "self")]
    own: OwnedValues<'a>,
    total: OwnedValues<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

/// As [`Values`], for a row that no report holds.
struct OwnedValues<'a>(&'a [Metric], Vec<f64>);

impl Serialize for OwnedValues<'_> {
    /// Writes a map from the name of each metric to its value.
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Values(self.0, &self.1).serialize(serializer)
    }
}

impl<'a> Line<'a> {
    /// A JSON entry for each source line of `report`.
    fn all(report: &'a Report) -> Vec<Self> {
        let lines = report.lines().into_iter().map(|row| Self {
            name: &row.function.name,
            file: row.file,
            line: row.line,
            inlined_in: row.inlined_in.map(|host| &*host.name),
            own: OwnedValues(report.metrics(), row.own),
            total: OwnedValues(report.metrics(), row.total),
            change: row.change,
        });
        lines.collect()
    }
}

#[derive(Serialize)]
struct Site<'a> {
    name: Arc<str>,
    file: Option<Arc<str>>,
    line: Option<u32>,
    total: OwnedValues<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    change: Option<Change>,
}

impl<'a> Site<'a> {
    /// A JSON entry for each site of `report`, the costliest first.
    fn all(report: &'a Report) -> Vec<Self> {
        let sites = report.sites().into_iter().map(|site| Self {
            name: site.name,
            file: site.file,
            line: site.line,
            total: OwnedValues(report.metrics(), site.total),
            change: site.change,
        });
        sites.collect()
    }
}

#[derive(Serialize)]
struct Regression {
    name: String,
    old: Number,
    new: Number,
}

impl Regression {
    /// A JSON entry, with the old and the new cost, for each regression that made the gate fail.
    fn all(report: &Report) -> Vec<Self> {
        let regressions = report.regressions().into_iter().map(|regression| Self {
            name: regression.name,
            old: Number(regression.change.old),
            new: Number(regression.change.new),
        });
        regressions.collect()
    }
}

#[derive(Serialize)]
struct Listing<'a> {
    name: &'a str,
    file: &'a str,
    #[serde(rename = "self")]
    own: Values<'a>,
    total: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<i128>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<Bounds>,
    lines: Vec<ListedLine<'a>>,
}

#[derive(Serialize)]
struct ListedLine<'a> {
    line: u32,
    text: Option<&'a str>,
    #[serde(rename = "self")]
    own: Values<'a>,
    total: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    calls: Option<i128>,
}

impl<'a> Listing<'a> {
    /// The JSON entry for one function's source `listing`, with the text, costs and calls of each
    /// line.
    fn new(metrics: &'a [Metric], listing: &'a crate::report::Listing) -> Self {
        let lines = listing.lines.iter().map(|line| ListedLine {
            line: line.number,
            text: line.text.as_deref(),
            own: Values(metrics, &line.own),
            total: Values(metrics, &line.total),
            calls: line.calls,
        });
        Self {
            name: &listing.name,
            file: &listing.file,
            own: Values(metrics, &listing.own),
            total: Values(metrics, &listing.total),
            calls: listing.calls,
            bounds: estimated(listing.bounds),
            lines: lines.collect(),
        }
    }
}

#[derive(Serialize)]
struct Block<'a> {
    name: &'a str,
    address: Option<StaticAddress>,
    file: Option<&'a str>,
    line: Option<u32>,
    count: i128,
}

impl<'a> Block<'a> {
    /// A JSON entry for each basic block that was counted, the most frequent first.
    fn all(report: &'a Report) -> Vec<Self> {
        let blocks = report
            .basic_blocks()
            .into_iter()
            .map(|(frame, count)| Self {
                name: &report.profile()[frame.function].name,
                address: frame.address,
                file: frame.file.as_deref(),
                line: frame.line,
                count,
            });
        blocks.collect()
    }
}

/// A policy chooses its own figures; without one they are all those of the profile.
#[derive(Serialize)]
#[serde(untagged)]
enum Grouped<'a> {
    ByPolicy(&'a Groups),
    Plain {
        #[serde(skip_serializing_if = "Vec::is_empty")]
        figures: Vec<Figure<'a>>,
    },
}

#[derive(Serialize)]
struct Figure<'a> {
    name: &'a str,
    value: Number,
}

impl<'a> Grouped<'a> {
    /// The policy's groups if there is a policy. Otherwise the profile's own figures, of which a
    /// comparison has none.
    fn new(report: &'a Report) -> Self {
        if let Some(groups) = report.by_policy() {
            return Self::ByPolicy(groups);
        }
        let figures = report.profile().figures().iter().map(|figure| Figure {
            name: &figure.name,
            value: Number(figure.value),
        });
        Self::Plain {
            figures: figures.filter(|_| !report.is_difference()).collect(),
        }
    }
}
