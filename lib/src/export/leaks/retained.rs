//! The tree of retained memory, as a table.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::export::table::Table;
use crate::heap::Tally;
use crate::leak::RetainedRow;
use crate::text::grouped;

/// One line of the table: a row, joined by arrows to each only child that has all of its blocks.
struct RetainedLine<'a> {
    name: String,
    tally: Tally,
    depth: usize,
    children: &'a [RetainedRow],
    /// The positions of the lines that are shown below it, the largest first.
    shown_below: Vec<usize>,
}

impl<'a> RetainedLine<'a> {
    /// The line for `row`. An only child with the same tally joins its parent's line, as `parent → child`.
    fn new(mut row: &'a RetainedRow, depth: usize) -> Self {
        let mut name = row.name.clone();
        while let [only] = &row.children[..]
            && only.tally == row.tally
        {
            row = only;
            name += " → ";
            name += &row.name;
        }
        Self {
            name,
            tally: row.tally,
            depth,
            children: &row.children,
            shown_below: Vec::new(),
        }
    }
}

/// A table with the largest `most_lines` of the tree, and whether it has more.
pub(super) fn retained_table(tops: &[RetainedRow], most_lines: usize) -> (Table, bool) {
    // The first line stands for what is above the tops, and is not shown.
    let mut lines = vec![RetainedLine {
        name: String::new(),
        tally: Tally::default(),
        depth: 0,
        children: tops,
        shown_below: Vec::new(),
    }];
    // The largest row that is not shown yet comes next, below whichever line it is.
    let mut candidates = BinaryHeap::from_iter(next_candidate(&lines, 0));
    while lines.len() <= most_lines
        && let Some((_, Reverse(parent))) = candidates.pop()
    {
        let (position, above) = (lines.len(), &mut lines[parent]);
        let line = RetainedLine::new(&above.children[above.shown_below.len()], above.depth + 1);
        above.shown_below.push(position);
        lines.push(line);
        candidates.extend(next_candidate(&lines, parent));
        candidates.extend(next_candidate(&lines, position));
    }

    let mut table = Table::new(["blocks", "bytes"], "retained by");
    let mut pending = Vec::from_iter(lines[0].shown_below.iter().rev());
    while let Some(&position) = pending.pop() {
        let line = &lines[position];
        let indent = "  ".repeat(line.depth - 1);
        table.row(
            [line.tally.blocks, line.tally.bytes].map(grouped),
            &format!("{indent}{}", line.name),
        );
        pending.extend(line.shown_below.iter().rev());
    }
    (table, !candidates.is_empty())
}

/// The bytes of the largest row below the line at `parent` that is not shown yet, and that position.
fn next_candidate(lines: &[RetainedLine<'_>], parent: usize) -> Option<(u64, Reverse<usize>)> {
    let line = &lines[parent];
    Some((
        line.children.get(line.shown_below.len())?.tally.bytes,
        Reverse(parent),
    ))
}
