//! Aligned columns for a terminal.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::abridge::abridged;
use crate::text::printable;

/// Columns of numbers, aligned right, and then one of users' text.
#[derive(Debug, Default)]
pub(crate) struct Table {
    /// A line for each row, with a tab after each number. Printable text has neither.
    text: String,
    widths: Vec<usize>,
}

impl Table {
    /// However narrow the terminal, a name keeps this many columns.
    const SHORTEST_NAME: usize = 24;

    /// A table with a heading for each column of `numbers`, and `name` over the last column.
    pub(crate) fn new(numbers: impl IntoIterator<Item = impl AsRef<str>>, name: &str) -> Self {
        let mut table = Self::default();
        table.row(numbers, name);
        table
    }

    /// Adds a row of `numbers` and a `name`, with unprintable characters escaped, and widens the
    /// columns to fit.
    pub(crate) fn row(&mut self, numbers: impl IntoIterator<Item = impl AsRef<str>>, name: &str) {
        for (column, cell) in numbers.into_iter().enumerate() {
            let cell = printable(cell.as_ref());
            self.widths.resize(self.widths.len().max(column + 1), 0);
            self.widths[column] = cell.width().max(self.widths[column]);
            self.text.extend([&cell, "\t"]);
        }
        self.text.extend([&printable(name), "\n"]);
    }

    /// Adds a line that continues the last column of the row before it.
    pub(crate) fn continue_row(&mut self, text: &str) {
        self.row(std::iter::empty::<&str>(), text);
    }

    /// Writes a blank line and then the table, with its names whole.
    pub(crate) fn write_paragraph(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out)?;
        self.write(out, None)
    }

    /// Writes the heading and the rows, with numbers aligned right. Where a line would pass
    /// `width`, its name is abridged, but to no fewer than `SHORTEST_NAME` columns.
    pub(crate) fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let taken: usize = self.widths.iter().map(|width| width + 2).sum();
        let room = width.map_or(usize::MAX, |width| {
            width.saturating_sub(taken).max(Self::SHORTEST_NAME)
        });
        let mut line = String::new();
        for row in self.text.lines() {
            let (numbers, name) = row.rsplit_once('\t').unwrap_or(("", row));
            let mut numbers = numbers.split('\t');
            line.clear();
            for width in &self.widths {
                let cell = numbers.next().unwrap_or_default();
                line.extend(std::iter::repeat_n(' ', width - cell.width()));
                line.extend([cell, "  "]);
            }
            line.push_str(&abridged(name, room));
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
