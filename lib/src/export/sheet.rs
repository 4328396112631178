//! CSV in which users' text stays text.

use std::io::{self, Write};

use crate::text::printable;

pub(super) struct Sheet<'a>(csv::Writer<&'a mut dyn Write>);

/// A spreadsheet would run a cell that starts like a formula.
pub(super) fn text(text: &str) -> String {
    let text = printable(text);
    if text.trim_start().starts_with(['=', '+', '-', '@']) {
        format!("'{text}")
    } else {
        text.into_owned()
    }
}

impl<'a> Sheet<'a> {
    pub(super) fn new(out: &'a mut dyn Write) -> Self {
        Self(csv::Writer::from_writer(out))
    }

    pub(super) fn heading(
        &mut self,
        names: impl Iterator<Item = impl AsRef<str>>,
    ) -> io::Result<()> {
        self.record(names.map(|name| text(name.as_ref())))
    }

    pub(super) fn row(
        &mut self,
        name: &str,
        values: impl Iterator<Item = Option<crate::report::Number>>,
    ) -> io::Result<()> {
        let cells = values.map(|value| value.map_or_else(String::new, |value| value.to_string()));
        self.record(std::iter::once(text(name)).chain(cells))
    }

    /// A closed pipe must still be one after passing through the CSV writer.
    pub(super) fn record(&mut self, cells: impl Iterator<Item = String>) -> io::Result<()> {
        self.0
            .write_record(cells)
            .map_err(|error| match error.into_kind() {
                csv::ErrorKind::Io(error) => error,
                other => io::Error::other(format!("{other:?}")),
            })
    }

    pub(super) fn finish(mut self) -> io::Result<()> {
        self.0.flush()
    }
}
