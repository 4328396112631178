//! Listings that `nm` printed, in its BSD, POSIX (`-P`) or System V layout, with or without sizes
//! (`-S`), demangling (`-C`), lines (`-l`) and file names (`-A`).

use crate::address::{StaticAddress, Width, parse_hex};
use crate::files::text;
use crate::{Error, Result};

#[derive(Debug, Default)]
pub(crate) struct Listing<'a> {
    pub rows: Vec<Row<'a>>,
    /// The numbers of the lines that are neither symbols nor headings.
    pub skipped: Vec<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Row<'a> {
    /// `None` for an undefined symbol.
    pub address: Option<StaticAddress>,
    /// Shown by the address's leading zeros, where it has them.
    pub width: Option<Width>,
    /// Zero where the listing has none.
    pub size: u64,
    pub letter: u8,
    pub name: &'a str,
    pub file: Option<&'a str>,
}

/// Reads a listing in the layout that fits most of its first lines, and notes the lines that do not
/// fit. Fails if no symbol has an address.
pub(crate) fn parse(text: &str) -> Result<Listing<'_>> {
    let mut listing = Listing::default();
    let mut first = None;
    // `abc T def` reads in both layouts, so the file as a whole decides.
    let sample = || text::lines(text).flatten().take(100);
    let score =
        |layout: fn(&str) -> Option<Row<'_>>| sample().filter_map(|line| layout(line.text)).count();
    let layout = [system_v, posix, bsd]
        .into_iter()
        .max_by_key(|&layout| score(layout))
        .unwrap_or(bsd);
    for line in text::lines(text) {
        let line = line?;
        first.get_or_insert(line);
        match layout(line.text) {
            Some(row) => listing.rows.push(row),
            None if is_heading(line.text) => {}
            None => listing.skipped.push(line.number),
        }
    }
    match first {
        _ if listing.rows.iter().any(|row| row.address.is_some()) => Ok(listing),
        Some(line) => Err(line.expected("what `nm BINARY` prints, such as `1f000000 T _entry`")),
        None => Err(Error::malformed(
            "the listing is empty; `nm` prints nothing for a stripped binary",
        )),
    }
}

/// Whether `line` is the name of a file, a comment, or the column titles of the System V layout.
fn is_heading(line: &str) -> bool {
    line.ends_with(':')
        || line.starts_with('#')
        || line.starts_with("Name ") && line.contains("Value")
}

/// Reads a line of the BSD layout: `[FILE:]ADDRESS [SIZE] LETTER NAME[\tSOURCE:LINE]`, with blanks
/// for an undefined address.
fn bsd(line: &str) -> Option<Row<'_>> {
    let (first, mut rest) = field(line)?;
    let mut address = first.rsplit(':').next()?;
    if address.len() == 1 && parse_hex(address).is_none() {
        (address, rest) = ("", line);
    }
    let (mut letter, mut name) = field(rest)?;
    let mut size = "";
    if letter.len() > 1 {
        size = letter;
        (letter, name) = field(name)?;
    }
    let (name, source) = name
        .split_once('\t')
        .map_or((name, None), |(name, source)| (name, Some(source)));
    let file = source
        .and_then(|source| source.rsplit_once(':'))
        .map(|(file, _line)| file);
    Some(Row {
        file,
        ..row_from_fields(address, size, letter, name.trim_end())?
    })
}

/// Reads a line of the POSIX layout: `NAME LETTER [ADDRESS [SIZE]]`.
fn posix(line: &str) -> Option<Row<'_>> {
    let (name, rest) = field(line)?;
    let mut fields = rest.split_whitespace();
    let mut next = || fields.next().unwrap_or("");
    let (letter, address, size) = (next(), next(), next());
    Some(Row {
        width: None,
        ..row_from_fields(address, size, letter, name)?
    })
}

/// Reads a line of the System V layout: `NAME|ADDRESS|LETTER|TYPE|SIZE|LINE|SECTION`.
fn system_v(line: &str) -> Option<Row<'_>> {
    let fields: Vec<&str> = line.rsplitn(7, '|').map(str::trim).collect();
    let [_, _, size, _, letter, address, name] = fields[..] else {
        return None;
    };
    row_from_fields(address, size, letter, name)
}

/// Splits off the first word of `text`. `None` if no blank follows it.
fn field(text: &str) -> Option<(&str, &str)> {
    text.split_once([' ', '\t'])
        .map(|(field, rest)| (field, rest.trim_start()))
}

/// Makes a row of the fields of one line, or `None` if one is not valid. An undefined symbol gets
/// no address, and the count of the address's digits gives the width.
fn row_from_fields<'a>(address: &str, size: &str, letter: &str, name: &'a str) -> Option<Row<'a>> {
    let &[letter @ (b'A'..=b'Z' | b'a'..=b'z' | b'?' | b'-')] = letter.as_bytes() else {
        return None;
    };
    let width = [Width::Bits32, Width::Bits64]
        .into_iter()
        .find(|width| address.len() == 2 * width.bytes());
    let address = match (address, letter) {
        (_, b'U') | ("", b'w' | b'v') => None,
        _ => Some(StaticAddress(parse_hex(address)?)),
    };
    let size = if size.is_empty() { 0 } else { parse_hex(size)? };
    Some(Row {
        address,
        width,
        size,
        letter,
        name,
        file: None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gives_the_same_symbols() {
        for text in [
            "\napp.o:\n00001130 00000020 T add\n         U printf\n",
            "app:00001130 00000020 T add\t/src/a.c:3\napp:         U printf\n",
            "add T 1130 20\nprintf U\n",
            "Symbols from app:\nName   Value   Class\nadd |00001130|   T  |  FUNC|00000020|  |.text\nprintf |  |   U  | FUNC|  |  |*UND*\n",
        ] {
            let listing = parse(text).unwrap();
            let rows: Vec<_> = listing
                .rows
                .iter()
                .map(|row| (row.address, row.size, row.letter, row.name))
                .collect();
            assert_eq!(
                rows,
                [
                    (Some(StaticAddress(0x1130)), 0x20, b'T', "add"),
                    (None, 0, b'U', "printf")
                ],
                "{text}"
            );
            assert!(listing.skipped.is_empty(), "{text}");
        }
    }

    #[test]
    fn demangled_names_keep_their_spaces_and_other_lines_are_counted() {
        let listing =
            parse("$ nm -C app\n0000000000001130 W int geo::area<int>(int, char)\n").unwrap();
        assert_eq!(listing.rows[0].name, "int geo::area<int>(int, char)");
        assert_eq!(
            (listing.rows[0].width, listing.skipped),
            (Some(Width::Bits64), vec![1])
        );
    }
}
