//! The costliest part of the call graph, for Graphviz.

use std::io::{self, Write};

use foldhash::HashSet;

use super::amounts::{bounded_amount, calls, marked, share, summary};
use crate::Hint;
use crate::report::{Report, Row, Sort, distinct_names};
use crate::text::{counted, printable, shortened};

/// Graphviz needs minutes for many more.
const USUAL_NODES: usize = 80;
const EDGES_PER_NODE: usize = 4;
const LONGEST_NAME: usize = 80;

/// Writes the costliest functions and the calls between them as a Graphviz graph, whose title says
/// how many were left out.
pub(super) fn write(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let (metric, most) = (report.metric(), report.options.most_rows(USUAL_NODES));
    let (rows, nodes_left_out) = nodes(report, most);
    let shown: HashSet<_> = rows.iter().map(|row| row.id).collect();
    let mut edges: Vec<_> = (rows.iter().flat_map(|row| report.graph().callees(row.id)))
        .filter(|edge| shown.contains(&edge.callee))
        .collect();
    edges.sort_by(|one, other| other.compare(one, metric));
    let all_edges = edges.len();
    edges.truncate(most.saturating_mul(EDGES_PER_NODE));

    let mut title = vec![report.title(), summary(report)];
    if nodes_left_out > 0 || edges.len() < all_edges {
        let left_out = format!(
            "not shown: {} and {} between those shown",
            counted(nodes_left_out as u64, "function"),
            counted((all_edges - edges.len()) as u64, "edge")
        );
        title.push(
            report
                .options
                .advisor
                .complete(&left_out, Some(&Hint::ShowAllRows)),
        );
    }
    writeln!(out, "digraph profile {{")?;
    writeln!(
        out,
        "  graph [label={}, labelloc=t, fontname=Helvetica];",
        label(title)
    )?;
    writeln!(
        out,
        "  node [shape=box, style=\"filled,rounded\", fontname=Helvetica];"
    )?;
    writeln!(
        out,
        "  edge [fontname=Helvetica, fontsize=11, color=gray30];"
    )?;
    let weight = |value: f64| {
        (value / report.whole().max(f64::MIN_POSITIVE))
            .abs()
            .min(1.0)
    };
    for (row, name) in rows.iter().zip(distinct_names(&rows)) {
        let (own, total) = (row.own[metric], row.total[metric]);
        let line = |what, value, bounds| {
            let share = marked(share(report, value), bounds);
            format!("{what} {} {share}", bounded_amount(report, value, bounds))
        };
        let count = row.calls.filter(|&count| count != 0);
        let name = shortened(&name, LONGEST_NAME).into_owned();
        let lines = [
            name,
            line("self", own, report.own_bounds(row)),
            line("total", total, report.bounds(row)),
        ]
        .into_iter();
        let text = label(lines.chain(count.map(|count| format!("{}×", calls(report, count)))));
        // Red for cost or growth, and blue for what shrank.
        let (hue, saturation) = (if own < 0.0 { 0.6 } else { 0.03 }, 0.7 * weight(own).sqrt());
        let id = row.id.index();
        writeln!(
            out,
            "  f{id} [label={text}, fillcolor=\"{hue} {saturation:.3} 1\"];"
        )?;
    }
    for edge in edges {
        let cost = (!report.is_untimed(&edge))
            .then(|| bounded_amount(report, edge.cost[metric], report.bounds_of_edge(&edge)));
        let count = (edge.calls != 0).then(|| format!("{}×", calls(report, edge.calls)));
        let (caller, callee) = (edge.caller.index(), edge.callee.index());
        let text = label(cost.into_iter().chain(count));
        let width = 1.0 + 4.0 * weight(edge.cost[metric]);
        writeln!(
            out,
            "  f{caller} -> f{callee} [label={text}, penwidth={width:.1}];"
        )?;
    }
    writeln!(out, "}}")
}

/// Chooses the `most` functions to draw. Up to half are those that cost most themselves, and the
/// rest those with the largest totals, which connect them. Also returns how many are left out.
fn nodes(report: &Report, most: usize) -> (Vec<Row<'_>>, usize) {
    let table = report.function_table();
    let ids = table.notable_ids();
    let mut rows = table.first_rows(ids.iter().copied(), Sort::Own, most.div_ceil(2));
    rows.retain(|row| row.own[report.metric()] != 0.0);
    let taken: HashSet<_> = rows.iter().map(|row| row.id).collect();
    let others = ids.iter().copied().filter(|id| !taken.contains(id));
    rows.extend(table.first_rows(others, Sort::Total, most - taken.len()));
    let left = ids.len() - rows.len();
    (rows, left)
}

/// Joins `lines` into one quoted Graphviz label. Backslashes, quotes, `&` and control characters
/// are escaped, since Graphviz reads escapes and HTML entities even inside quotes.
fn label(lines: impl IntoIterator<Item = String>) -> String {
    let escaped = lines.into_iter().map(|line| {
        let line = printable(line.trim_end()).replace('\\', "\\\\");
        line.replace('"', "\\\"").replace('&', "&amp;")
    });
    format!("\"{}\"", escaped.collect::<Vec<_>>().join("\\n"))
}
