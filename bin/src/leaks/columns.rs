//! Rows of text in columns.

use std::io::{self, Write};

use gmonfix::text::printable;

/// Writes a blank line and a table. All columns but the last are set to the right. A row with one
/// cell continues the last column of the row before it.
pub(crate) fn write(
    out: &mut dyn Write,
    titles: &[&str],
    rows: impl IntoIterator<Item = Vec<String>>,
) -> io::Result<()> {
    let titles: Vec<String> = titles.iter().map(ToString::to_string).collect();
    let mut widths = vec![0; titles.len() - 1];
    let rows: Vec<_> = std::iter::once(titles).chain(rows).collect();
    for row in rows.iter().filter(|row| row.len() > 1) {
        widths
            .iter_mut()
            .zip(row)
            .for_each(|(width, cell)| *width = cell.len().max(*width));
    }
    writeln!(out)?;
    for (last, cells) in rows.iter().filter_map(|row| row.split_last()) {
        for (index, width) in widths.iter().enumerate() {
            write!(
                out,
                "{:>width$}  ",
                cells.get(index).map_or("", String::as_str)
            )?;
        }
        writeln!(out, "{}", printable(last))?;
    }
    Ok(())
}
