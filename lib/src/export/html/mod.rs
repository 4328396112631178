//! One page that works offline. Users' text reaches it only as JSON, and the script sets it only as
//! the text of nodes.

mod flames;

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use flames::Flames;

use super::amounts::totals;
use super::folded::Folded;
use super::whole::Whole;
use crate::Warning;
use crate::report::{Number, Report, Row, Series};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("style.css");
/// They share one scope.
const SCRIPTS: [&str; 6] = [
    include_str!("script/data.js"),
    include_str!("script/table.js"),
    include_str!("script/details.js"),
    include_str!("script/flames.js"),
    include_str!("script/groups.js"),
    include_str!("script/main.js"),
];
/// How many sites a chart of a series tells apart.
const USUAL_TRACKS: usize = 20;
const MOST_LINES: usize = 50_000;

pub(super) fn write(report: &Report, warnings: &[Warning], out: &mut dyn Write) -> io::Result<()> {
    // A `<` stands only inside strings, where it could end the script element.
    let data = serde_json::to_string(&Data::new(report, warnings))?.replace('<', "\\u003c");
    let page = (PAGE.replacen("/* style */", STYLE, 1))
        .replacen("/* script */", &SCRIPTS.concat(), 1)
        .replacen("\"data goes here\"", &data, 1);
    out.write_all(page.as_bytes())
}

/// `script/data.js` describes the same.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    title: String,
    metric: &'a str,
    unit: String,
    whole: Number,
    is_difference: bool,
    totals: Vec<(&'a str, String)>,
    warnings: Vec<&'a str>,
    notes: &'a [String],
    names: Vec<Cow<'a, str>>,
    functions: Functions<'a>,
    /// Caller, callee, calls and cost, which is null for recursion that has none.
    edges: Vec<(u32, u32, i128, Option<Number>)>,
    /// Function, place and cost.
    lines: Vec<(u32, String, Number)>,
    flames: Flames,
    #[cfg(feature = "policy")]
    policy: Option<&'a crate::report::groups::Groups>,
    series: Option<Cow<'a, Series>>,
}

/// By column, which is smaller and parses faster.
#[derive(Default, Serialize)]
struct Functions<'a> {
    own: Vec<Number>,
    total: Vec<Number>,
    calls: Vec<i128>,
    /// Positions in `places`.
    module: Vec<usize>,
    file: Vec<usize>,
    places: Vec<&'a str>,
}

impl<'a> Data<'a> {
    fn new(report: &'a Report, warnings: &'a [Warning]) -> Self {
        let (rows, metric) = (report.functions(), report.metric());
        let positions = report.positions(&rows);
        let edges = report.graph().edges().map(|edge| {
            let [caller, callee] = [edge.caller, edge.callee].map(|at| positions[at.index()]);
            let cost = (!report.is_untimed(&edge)).then(|| Number(edge.cost[metric]));
            (caller, callee, edge.calls, cost)
        });
        let lines = if report.options.lines {
            report.lines()
        } else {
            Vec::new()
        };
        let lines = lines
            .into_iter()
            .filter(|row| row.own[metric] != 0.0)
            .filter_map(|row| {
                let text = format!("{}:{}", crate::text::file_name(row.file?), row.line?);
                Some((positions[row.id.index()], text, Number(row.own[metric])))
            });
        let whole = Whole::new(report.profile(), metric);
        let folded = Folded::flames(report, &rows, whole);
        Self {
            title: report.title(),
            metric: &report.shown_metric().name,
            unit: report.shown_metric().unit.to_string(),
            whole: Number(report.whole()),
            is_difference: report.is_difference(),
            totals: totals(report),
            warnings: warnings.iter().map(|warning| &*warning.message).collect(),
            notes: report.notes(),
            functions: Functions::new(&rows, metric),
            edges: edges.collect(),
            lines: lines.take(MOST_LINES).collect(),
            flames: Flames::new(&folded, whole.scale),
            names: folded.names,
            #[cfg(feature = "policy")]
            policy: report.groups.as_ref(),
            series: report.series().map(|series| {
                if report.options.has_policy() {
                    return Cow::Borrowed(series);
                }
                Cow::Owned(series.abridged(report.options.most_rows(USUAL_TRACKS)))
            }),
        }
    }
}

impl<'a> Functions<'a> {
    fn new(rows: &[Row<'a>], metric: usize) -> Self {
        let (mut this, mut places) = (Self::default(), IndexSet::<_, RandomState>::default());
        let mut place = |text: Option<&'a str>| places.insert_full(text.unwrap_or_default()).0;
        for row in rows {
            this.own.push(Number(row.own[metric]));
            this.total.push(Number(row.total[metric]));
            this.calls.extend(row.calls);
            this.module.push(place(row.module.map(|at| at.name())));
            this.file.push(place(row.function.file.as_deref()));
        }
        this.places = places.into_iter().collect();
        this
    }
}
