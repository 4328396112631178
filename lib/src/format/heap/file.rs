//! Reads a dump from a file of either producer, and writes one.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use super::dump::{Dump, Producer};
use super::jemalloc::ThreadRow;
use super::lines::{After, other_lines};
use super::{gperftools, jemalloc};
use crate::files::{Input, Output, text};
use crate::{Error, ErrorKind, Result, Warning};

impl Dump {
    /// Reads a dump of gperftools or of jemalloc.
    ///
    /// A file that was cut short among its rows gives those before the cut, and has no
    /// [`mappings`](Self::mappings). If the cut is inside the last row's addresses, that row may be
    /// kept with a stack that is incomplete, and whose last address is wrong.
    pub fn parse(file: &Input) -> Result<Self> {
        Self::parse_with_warnings(file, &mut Vec::new())
    }

    /// Reads a dump of jemalloc or gperftools, whichever its header shows, and refuses any other file. The
    /// dump keeps the file as its source. Adds to `warnings` if that is not UTF-8 text.
    pub(crate) fn parse_with_warnings(
        file: &Input,
        warnings: &mut impl Extend<Warning>,
    ) -> Result<Self> {
        let parse = if jemalloc::is_jemalloc(file.bytes()) {
            jemalloc::parse
        } else if gperftools::is_gperftools_heap(file.bytes()) {
            gperftools::parse
        } else {
            let cause = "this is not a heap dump of gperftools or jemalloc";
            return Err(Error::new(ErrorKind::Unsupported, cause).in_file(file.path()));
        };
        let mut dump = text::parse(file, warnings, parse)?;
        dump.source = Some(file.clone());
        Ok(dump)
    }

    /// Each thread's share of the totals and of the rows. Only jemalloc records that.
    pub fn thread_rows(&self) -> Vec<ThreadRow> {
        let text = self.source_text();
        let rows = other_lines(&text, self).filter_map(|(after, line)| match after {
            After::Header => ThreadRow::parse(line.text, None),
            After::Row(row) => ThreadRow::parse(line.text, Some(row)),
            After::Nothing => None,
        });
        rows.collect()
    }

    /// Writes the dump to `path`, which is replaced only once all of it has been written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        Output::new(path.as_ref(), None::<&Path>)?.write(|out| self.write(out))
    }

    /// Writes the dump as its producer would.
    ///
    /// The threads' rows, comments and unknown records of a parsed file are copied, each after the
    /// record that it followed.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        /// No producer indents further, and a damaged file must not grow by its blanks.
        const MAX_INDENT: usize = 16;
        let text = self.source_text();
        let mut others = other_lines(&text, self).peekable();
        let mut copy_lines = |record: After, out: &mut dyn Write| -> io::Result<()> {
            while let Some((_, line)) = others.next_if(|(after, _)| *after == record) {
                writeln!(out, "{:2$}{}", "", line.text, line.indent.min(MAX_INDENT))?;
            }
            Ok(())
        };

        copy_lines(After::Nothing, out)?;
        match self.producer {
            Producer::Gperftools => gperftools::write_header(self, out)?,
            Producer::Jemalloc => jemalloc::write_header(self, out)?,
        }
        copy_lines(After::Header, out)?;

        // An address occurs in many stacks, and is put into digits once.
        let addresses = Vec::from_iter(self.stacks.addresses().map(|it| format!(" {it}")));
        let mut stack = String::new();
        for (index, &counts) in self.counts.iter().enumerate() {
            let frames = self.stacks.list.get(index).iter();
            stack.clear();
            stack.extend(frames.map(|&frame| addresses[frame as usize].as_str()));
            match self.producer {
                Producer::Gperftools => gperftools::write_row(&stack, counts, out)?,
                Producer::Jemalloc => jemalloc::write_row(&stack, counts, out)?,
            }
            copy_lines(After::Row(index), out)?;
        }

        if let Some(mappings) = &self.mappings {
            writeln!(out, "\nMAPPED_LIBRARIES:")?;
            mappings.write(out)?;
        }
        Ok(())
    }

    /// The text that the dump was parsed from. That of a dump which was built is empty.
    pub(super) fn source_text(&self) -> Cow<'_, str> {
        text::decode(self.source.as_ref().map_or(&[], Input::bytes))
    }
}
