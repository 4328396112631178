//! Every row of a report, for scripts. `docs/json.md` is the contract.

use std::io::{self, Write};

use serde::Serialize;

use crate::Warning;
use crate::address::StaticAddress;
use crate::profile::FunctionId;
use crate::report::blocks::blocks;
use crate::report::lines::lines;
use crate::report::{Number, Report, Row, Values};

/// The fields of `body`, between the two that every document has.
#[derive(Serialize)]
struct Document<'a, Body> {
    schema: u32,
    #[serde(flatten)]
    body: Body,
    warnings: &'a [Warning],
}

const SCHEMA: u32 = 1;

/// Writes the fields of `body` as a JSON document, between the two that every document has.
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
#[cfg(feature = "leaks")]
pub(super) fn report_document<'a>(report: &'a Report, warnings: &'a [Warning]) -> impl Serialize {
    Document {
        schema: SCHEMA,
        body: body(report),
        warnings,
    }
}

fn body(report: &Report) -> Body<'_> {
    let (rows, metrics) = (report.functions(), report.metrics());
    let calls = rows.iter().filter_map(|row| row.calls).sum();
    Body {
        metric: &report.shown_metric().name,
        units: Units(report),
        total: Counted {
            values: Values(metrics, report.total()),
            calls: report.has_calls().then_some(calls),
        },
        functions: rows.iter().map(|row| Function::new(report, row)).collect(),
        graph: (report.options.graph).then(|| Graph::new(report, &report.positions(&rows))),
        lines: report.options.lines.then(|| Line::all(report)),
        blocks: Block::all(report),
        grouped: Grouped::new(report),
        notes: report.notes(),
    }
}

#[derive(Serialize)]
struct Body<'a> {
    metric: &'a str,
    units: Units<'a>,
    total: Counted<'a>,
    functions: Vec<Function<'a>>,
    #[serde(flatten)]
    graph: Option<Graph<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lines: Option<Vec<Line<'a>>>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    blocks: Vec<Block<'a>>,
    #[serde(flatten)]
    grouped: Grouped<'a>,
    notes: &'a [String],
}

struct Units<'a>(&'a Report);

impl Serialize for Units<'_> {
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
    aliases: &'a [std::sync::Arc<str>],
    module: Option<&'a str>,
    address: Option<StaticAddress>,
    file: Option<&'a str>,
    #[serde(rename = "self")]
    own: Counted<'a>,
    total: Values<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cycle: Option<usize>,
}

impl<'a> Function<'a> {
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
                calls: row.calls,
            },
            total: Values(report.metrics(), row.total),
            cycle: report.cycle_of(row.id),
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
}

impl<'a> Graph<'a> {
    fn new(report: &'a Report, positions: &[u32]) -> Self {
        let edges = report.graph().edges().map(|edge| Edge {
            caller: positions[edge.caller.index()],
            callee: positions[edge.callee.index()],
            total: Counted {
                values: Values(report.metrics(), edge.cost),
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
    #[serde(rename = "self", serialize_with = "as_map")]
    own: Vec<(&'a str, Number)>,
}

fn as_map<S: serde::Serializer>(pairs: &[(&str, Number)], to: S) -> Result<S::Ok, S::Error> {
    to.collect_map(pairs.iter().copied())
}

impl<'a> Line<'a> {
    fn all(report: &'a Report) -> Vec<Self> {
        let name = |function: FunctionId| &*report.profile()[function].name;
        let metrics = || report.metrics().iter().map(|metric| &*metric.name);
        let lines = lines(report).into_iter().map(|(place, own)| Self {
            name: name(place.function),
            file: place.file,
            line: place.line,
            inlined_in: place.inlined_in.map(name),
            own: metrics().zip(own.into_iter().map(Number)).collect(),
        });
        lines.collect()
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
    fn all(report: &'a Report) -> Vec<Self> {
        let blocks = blocks(report).into_iter().map(|(frame, count)| Self {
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
    #[cfg(feature = "policy")]
    ByPolicy(&'a crate::report::groups::Groups),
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
    fn new(report: &'a Report) -> Self {
        #[cfg(feature = "policy")]
        if let Some(groups) = &report.groups {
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
