//! A scan's answer as tables for a person.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::chain::write_chain;
use super::document::{
    GroupEntry, LeakDocument, LeakOptions, is_filtered, needs_report_by_function,
};
use super::retained::retained_table;
use crate::Hint;
use crate::export::table::Table;
use crate::heap::Tally;
use crate::leak::{Coverage, Growth, Verdict, frame_text};
use crate::profile::SourcePlace;
use crate::symbolize::libraries::is_start_up_function;
use crate::text::{grouped, printable, rounded_size};

// The number of rows that a table has, unless the options say otherwise.
const USUAL_GROUPS: usize = 20;
const USUAL_OWNERS: usize = 10;
const USUAL_RETAINED_LINES: usize = 30;
/// The number of a stack's frames that are shown.
const MAX_FRAMES: usize = 8;

impl LeakDocument<'_> {
    /// Writes for a person the conclusion, the tables of growth, verdicts, groups, owners and other memory, any
    /// report by function or list of blocks, and what was scanned. A filter hides the groups unless they have previews.
    /// If the options ask why one block is alive, it writes only the chain to it and the heading.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        if let Some(chain) = &self.why {
            write_chain(out, chain)?;
            writeln!(out)?;
            return self.heading.write_text(out);
        }
        writeln!(out, "{}", printable(&self.conclusion))?;
        if let Some(changes) = &self.owner_growth {
            let table = Table::new(["blocks", "bytes"], "change since the baseline, by owner");
            write_top(
                &self.options,
                out,
                table,
                changes,
                USUAL_OWNERS,
                |table, change| {
                    table.row([change.blocks, change.bytes].map(signed), &change.name());
                },
            )?;
        }
        if let Some(changes) = &self.growth {
            self.write_growth(out, changes)?;
        }
        summary_table(&self.summary, self.suppressed).write_paragraph(out)?;
        write_groups(out, &self.groups, &self.options)?;
        if let Some(advice) = self.stack_advice {
            writeln!(out, "\n{advice}")?;
        }
        // Without stacks, a report of lines would have the groups' names for its functions and lines.
        if let Some(report) = &self.report
            && (self.has_stacks() || needs_report_by_function(&self.options.report))
        {
            writeln!(out)?;
            crate::export::text::write(report, out)?;
        }
        self.write_owners(out)?;
        if let Some(advice) = &self.owner_advice {
            writeln!(out, "\n{}", printable(advice))?;
        }
        self.write_other_memory(out)?;
        if self.options.list_blocks {
            self.write_block_list(out)?;
        }
        writeln!(out)?;
        self.heading.write_text(out)?;
        write_coverage(out, self.coverage)
    }

    /// Writes the table of the largest owners or, if it was asked for, the tree of what they retain.
    fn write_owners(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(retained) = &self.retained else {
            let table = Table::new(["blocks", "bytes"], "held by");
            return write_top(
                &self.options,
                out,
                table,
                self.owners,
                USUAL_OWNERS,
                |table, owner| {
                    table.row(figures(owner.tally), &owner.name());
                },
            );
        };
        let options = &self.options.report;
        let (mut table, has_more) =
            retained_table(&retained.tops, options.most_rows(USUAL_RETAINED_LINES));
        if has_more {
            table.continue_row(
                &options
                    .advisor
                    .complete("… and smaller rows", Some(&Hint::ShowAllRows)),
            );
        }
        table.write_paragraph(out)
    }

    /// Writes the parts of the memory that is not in blocks.
    fn write_other_memory(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut table = Table::new(["bytes"], "other memory");
        for part in &self.other {
            table.row([grouped(part.bytes)], part.name);
        }
        table.write_paragraph(out)
    }

    /// Writes a table of the first of the `changes` since the baseline, or says that there are none.
    fn write_growth(&self, out: &mut dyn Write, changes: &[Growth]) -> io::Result<()> {
        if changes.is_empty() {
            return writeln!(out, "\nnothing has changed since the baseline");
        }
        let table = Table::new(["verdict", "blocks", "bytes"], "change since the baseline");
        write_top(&self.options, out, table, changes, USUAL_GROUPS, add_growth)
    }

    /// Lists each block that is not reachable, with its address, size and verdict. The columns have
    /// fixed widths, as there may be too many blocks to measure first.
    fn write_block_list(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "\n{:>18}  {:>13}  verdict", "address", "size")?;
        for block in self.scan.blocks() {
            let (address, size) = (block.address.0, grouped(block.size));
            writeln!(out, "{address:>#18x}  {size:>13}  {}", block.verdict)?;
        }
        Ok(())
    }
}

/// A table of the blocks and bytes of each verdict, and of those suppressed if there are any.
pub(super) fn summary_table(summary: &BTreeMap<Verdict, Tally>, suppressed: Tally) -> Table {
    let mut table = Table::new(["blocks", "bytes"], "verdict");
    for (verdict, &tally) in summary.iter().rev() {
        table.row(figures(tally), &verdict.to_string());
    }
    if suppressed.blocks > 0 {
        table.row(figures(suppressed), "suppressed");
    }
    table
}

/// Writes the table of the first of `groups`. They would show what a filter is there to hide, so it
/// leaves them out, unless they have previews.
pub(super) fn write_groups(
    out: &mut dyn Write,
    groups: &[GroupEntry<'_>],
    options: &LeakOptions,
) -> io::Result<()> {
    if is_filtered(&options.report) && !options.preview {
        return Ok(());
    }
    let table = Table::new(
        ["verdict", "blocks", "bytes", "keeps alive", "example"],
        "group",
    );
    write_top(options, out, table, groups, USUAL_GROUPS, add_group)
}

/// Writes `table` with the first of `items`, and says how many more there are. With no items it
/// writes nothing.
fn write_top<T>(
    options: &LeakOptions,
    out: &mut dyn Write,
    mut table: Table,
    items: &[T],
    usual_count: usize,
    add_item: impl Fn(&mut Table, &T),
) -> io::Result<()> {
    if items.is_empty() {
        return Ok(());
    }
    let options = &options.report;
    let (shown, hidden) = items.split_at(options.most_rows(usual_count).min(items.len()));
    for item in shown {
        add_item(&mut table, item);
    }
    if !hidden.is_empty() {
        let more = format!("… and {} more", grouped(hidden.len() as u64));
        table.continue_row(&options.advisor.complete(&more, Some(&Hint::ShowAllRows)));
    }
    table.write_paragraph(out)
}

/// The cells for the blocks and the bytes of `tally`, with their digits grouped.
fn figures(tally: Tally) -> [String; 2] {
    [tally.blocks, tally.bytes].map(grouped)
}

/// Writes two lines: how much memory was scanned, and how much was skipped for which reasons.
pub(super) fn write_coverage(out: &mut dyn Write, coverage: &Coverage) -> io::Result<()> {
    writeln!(
        out,
        "scanned {} of roots and {} of blocks",
        rounded_size(coverage.roots),
        rounded_size(coverage.blocks)
    )?;
    let mut skipped = Vec::new();
    for (bytes, reason) in [
        (coverage.allocator, "free or the allocator's"),
        (coverage.read_only, "code and read-only"),
        (coverage.unused_stack, "unused stack"),
        (coverage.unwritten, "never written"),
        (coverage.missing, "missing from the core"),
    ] {
        if bytes > 0 {
            skipped.push(format!("{} {reason}", rounded_size(bytes)));
        }
    }
    writeln!(out, "skipped {}", skipped.join(", "))
}

/// Adds a row for a group of blocks, with its allocation stack and any preview of its contents below.
fn add_group(table: &mut Table, GroupEntry { group, preview }: &GroupEntry<'_>) {
    let name = match &group.class {
        Some(class) if *class != group.name => format!("{} ({class})", group.name),
        _ => group.name.clone(),
    };
    let cells = [
        group.verdict.to_string(),
        grouped(group.tally.blocks),
        grouped(group.tally.bytes),
        grouped(group.retained_bytes),
        group.example.to_string(),
    ];
    table.row(cells, &name);
    add_stack(table, group.stack.site_and_callers());
    if let Some(preview) = preview {
        table.continue_row(&format!("  {}", preview.line()));
    }
}

/// Adds a row for a group's change since the baseline, with its allocation stack below.
fn add_growth(table: &mut Table, growth: &Growth) {
    let cells = [
        growth.verdict.to_string(),
        signed(growth.blocks),
        signed(growth.bytes),
    ];
    table.row(cells, &growth.name);
    add_stack(table, growth.stack.site_and_callers());
}

/// The frames of `stack` up to the first caller that is start-up code.
pub(super) fn without_start_up(stack: &[SourcePlace]) -> &[SourcePlace] {
    let callers = stack.iter().skip(1);
    let own_callers = callers
        .take_while(|frame| !is_start_up_function(&frame.function))
        .count();
    &stack[..stack.len().min(1 + own_callers)]
}

/// Adds the frames of `stack` below the table's last row, without start-up code. Past `MAX_FRAMES`, an
/// ellipsis stands for the rest.
fn add_stack(table: &mut Table, stack: &[SourcePlace]) {
    let frames = without_start_up(stack);
    for frame in frames.iter().take(MAX_FRAMES) {
        table.continue_row(&format!("  at {}", frame_text(frame)));
    }
    if frames.len() > MAX_FRAMES {
        table.continue_row("  …");
    }
}

/// `number` with its digits grouped and always a sign, which is `+` for zero.
fn signed(number: i64) -> String {
    let sign = if number < 0 { '-' } else { '+' };
    format!("{sign}{}", grouped(number.unsigned_abs()))
}
