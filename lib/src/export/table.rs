//! Aligned columns for a terminal.

use std::io::{self, Write};

use super::abridge::abridged;
use crate::text::printable;

/// Columns of numbers, aligned right, and then one of users' text.
#[derive(Debug)]
pub(crate) struct Table {
    rows: Vec<(Vec<String>, String)>,
}

impl Table {
    /// However narrow the terminal, a name keeps this many characters.
    const SHORTEST_NAME: usize = 24;

    pub(crate) fn new(numbers: impl IntoIterator<Item = impl Into<String>>, name: &str) -> Self {
        let mut table = Self { rows: Vec::new() };
        table.row(numbers, name);
        table
    }

    pub(crate) fn row(&mut self, numbers: impl IntoIterator<Item = impl Into<String>>, name: &str) {
        let numbers = numbers
            .into_iter()
            .map(|cell| printable(&cell.into()).into_owned());
        self.rows
            .push((numbers.collect(), printable(name).into_owned()));
    }

    /// Writes the heading and the rows, cutting names where a line would pass `width`.
    pub(crate) fn write(&self, out: &mut dyn Write, width: Option<usize>) -> io::Result<()> {
        let mut widths = Vec::new();
        for (numbers, _) in &self.rows {
            widths.resize(widths.len().max(numbers.len()), 0);
            for (width, cell) in widths.iter_mut().zip(numbers) {
                *width = cell.chars().count().max(*width);
            }
        }
        let taken: usize = widths.iter().map(|width| width + 2).sum();
        let room = width.map_or(usize::MAX, |width| {
            width.saturating_sub(taken).max(Self::SHORTEST_NAME)
        });
        let mut line = String::new();
        for (numbers, name) in &self.rows {
            line.clear();
            for (column, width) in widths.iter().enumerate() {
                let cell = numbers.get(column).map_or("", String::as_str);
                line.extend(std::iter::repeat_n(' ', width - cell.chars().count()));
                line.extend([cell, "  "]);
            }
            line.push_str(&abridged(name, room));
            writeln!(out, "{}", line.trim_end())?;
        }
        Ok(())
    }
}
