//! Divides the text of a dump into its header, its rows, its mappings and the lines between them.

use super::dump::{Dump, Producer};
use crate::files::text::{self, Line};
use crate::format::maps::{Mappings, is_heading_of_mappings};
use crate::format::scan::{self, Scanner};
use crate::{Error, Result};

/// What a parser made of one line of a dump's body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LineOutcome {
    Read,
    /// A record of another kind, such as newer versions add. jeprof and pprof skip those too.
    Unknown,
    Damaged,
}

/// Whether the header of a file starts with `keyword`.
pub(super) fn has_header(bytes: &[u8], keyword: &str) -> bool {
    let head = scan::head(bytes);
    take_header(&mut scan::content(&head)).is_ok_and(|(line, _)| Scanner(line.text).has(keyword))
}

/// Takes the header: the first line that does not start with `%`. Also returns the text of the `%warn` lines
/// before it, up to about 1,000 bytes. Fails if there is no such line.
pub(super) fn take_header<'a>(
    lines: &mut impl Iterator<Item = Result<Line<'a>>>,
) -> Result<(Line<'a>, String)> {
    const MAX_NOTICE: usize = 1000;
    let mut notice = String::new();
    for line in lines {
        let line = line?;
        if !line.text.starts_with('%') {
            return Ok((line, notice.trim().to_owned()));
        }
        if notice.len() < MAX_NOTICE {
            notice += Scanner(line.text)
                .keyword("%warn")
                .map_or("", |rest| rest.0);
        }
    }
    Err(Error::malformed("it is empty"))
}

/// Reads all that follows the header into `dump`: each line of the rows with `read_line`, and then the
/// mappings. `expected` describes a row, for the error about a damaged one. Unknown lines are counted
/// as skipped, and an unreadable last line with no ending is only noted.
pub(super) fn read_body<'a>(
    dump: &mut Dump,
    mut lines: impl Iterator<Item = Result<Line<'a>>>,
    expected: &str,
    mut read_line: impl FnMut(&mut Dump, &str) -> Result<LineOutcome>,
) -> Result<()> {
    while let Some(line) = lines.next().transpose()? {
        if is_heading_of_mappings(line.text) {
            dump.mappings = Some(Mappings::parse(lines)?);
            break;
        }
        match read_line(dump, line.text).map_err(|error| error.at_line(line.number))? {
            LineOutcome::Read => {}
            // Half a line is what a producer that was killed leaves; the totals will show it.
            _ if !line.ended => dump.ends_in_half_a_row = true,
            LineOutcome::Unknown => dump.skipped.add(line.number),
            LineOutcome::Damaged => return Err(line.expected(expected)),
        }
    }
    Ok(())
}

/// Which record of a dump a line follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum After {
    Nothing,
    Header,
    Row(usize),
}

/// Lists the lines of `text` that `dump`, which was parsed from it, does not hold: notices, comments,
/// threads' rows and unknown records. Each comes with the record that it follows.
pub(super) fn other_lines<'a>(
    text: &'a str,
    dump: &Dump,
) -> impl Iterator<Item = (After, Line<'a>)> {
    let is_jemalloc = dump.producer == Producer::Jemalloc;
    let body = text::lines(text).flatten().take_while(|line| {
        !is_heading_of_mappings(line.text) && (line.ended || !dump.ends_in_half_a_row)
    });
    let mut after = After::Nothing;
    body.filter_map(move |line| {
        // A thread's name may hold an `@` too.
        let starts_row = if is_jemalloc {
            line.text.starts_with('@')
        } else {
            line.text.contains('@')
        };
        after = match after {
            _ if line.text.starts_with(['#', '%']) => return Some((after, line)),
            After::Nothing => After::Header,
            After::Header if starts_row => After::Row(0),
            After::Row(index) if starts_row => After::Row(index + 1),
            _ if is_jemalloc && Scanner(line.text).has("t*:") => after,
            _ => return Some((after, line)),
        };
        None
    })
}
