//! A binary's symbols as a document: all of them, or those that were asked for.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use rayon::prelude::*;
use serde::Serialize;

use crate::address::{StaticAddress, Width};
use crate::diagnostic::{BinaryWarning, WhyNoLines};
use crate::format::log::{Meaning, read_shapes};
use crate::image::{Image, SourceLine, Symbol};
use crate::locate::address_of_offset;
use crate::text::printable;
use crate::{Error, ErrorKind, Result, Warning};

/// Fewer look-ups than this do not repay waking a thread.
const QUERIES_PER_THREAD: usize = 1000;

/// Symbols of one binary. It writes itself as `nm` would, and serializes to the documented JSON.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SymbolList<'a> {
    /// The symbols, by address or in the order of the queries.
    pub symbols: Vec<SymbolRow<'a>>,
    #[serde(skip)]
    width: Width,
}

/// One line of a [`SymbolList`].
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SymbolRow<'a> {
    /// The name as the source code has it.
    pub name: Cow<'a, str>,
    /// The name as `nm` prints it.
    pub symbol: &'a str,
    /// Where the symbol starts, unless it is undefined.
    pub address: Option<StaticAddress>,
    /// Its size, where the format records one.
    pub size: Option<u64>,
    /// `nm`'s letter for it.
    pub letter: char,
    /// The source file that the symbol table names for it.
    pub file: Option<&'a str>,
    /// For an address that was looked up, how far it is into the symbol.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub offset: Option<u64>,
    /// With [`SymbolList::add_lines`], the source lines of the address, innermost first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frames: Option<Vec<SymbolFrame>>,
}

/// One function's part in an address. There are several where code was inlined.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SymbolFrame {
    /// The function's name as the source code has it.
    pub name: Arc<str>,
    /// The source file of the line.
    pub file: Option<Arc<str>>,
    /// For the innermost frame the line of the address, and for each other the line of its call.
    pub line: Option<u32>,
}

impl<'a> SymbolList<'a> {
    /// Every symbol of `image`, in the order of `nm -n`.
    pub fn all(image: &'a Image) -> Self {
        let mut rows: Vec<_> = image
            .symbols()
            .map(|symbol| SymbolRow::new(symbol, None))
            .collect();
        rows.sort_by_key(|row| (row.address, row.symbol));
        Self::new(image, rows)
    }

    /// The symbol for each query, which is a name as [`Image::find`] takes it, a static address,
    /// or the module and an offset, as in `app+0x1163`.
    ///
    /// A name such as `add` wins over the same digits as hex, and `0x` forces an address. Each
    /// query that fails gives an error, which is returned beside the symbols that were found.
    pub fn look_up(image: &'a Image, queries: &[impl AsRef<str>]) -> (Self, Vec<Error>) {
        let queries = Vec::from_iter(queries.iter().map(AsRef::as_ref));
        let queries = queries.into_par_iter().with_min_len(QUERIES_PER_THREAD);
        let answers: Vec<_> = queries.map(|query| look_up_one(image, query)).collect();
        let (mut rows, mut failures) = (Vec::with_capacity(answers.len()), Vec::new());
        for answer in answers {
            match answer {
                Ok(row) => rows.push(row),
                Err(error) => failures.push(error),
            }
        }
        (Self::new(image, rows), failures)
    }

    /// A list of `symbols`, whose addresses are printed at the width of `image`, or at 64 bits if
    /// that is unknown.
    fn new(image: &Image, symbols: Vec<SymbolRow<'a>>) -> Self {
        let width = image.width().unwrap_or(Width::Bits64);
        Self { symbols, width }
    }

    /// Gives each row its source lines and inlined functions. `image` is the one that the list is of.
    /// Returns a warning for each reason why some are missing.
    pub fn add_lines(&mut self, image: &Image) -> Vec<Warning> {
        image.prepare_source_lines(self.symbols.iter().filter_map(SymbolRow::place));
        // The lines are kept in the order of their addresses, so reading them in that order spares the processor's cache.
        let mut rows = Vec::from_iter(self.symbols.iter_mut().map(|row| (row.place(), row)));
        rows.sort_unstable_by_key(|&(place, _)| place);
        for rows in rows.chunk_by_mut(|(_, one), (_, other)| one.name == other.name) {
            let name = Arc::from(&*rows[0].1.name);
            for (place, row) in rows {
                let lines = place.map(|it| image.source_lines(it)).unwrap_or_default();
                row.frames = Some(
                    lines
                        .iter()
                        .map(|line| SymbolFrame::new(line, &name))
                        .collect(),
                );
            }
        }
        let mut warnings = image.missing_debug_parts();
        warnings.extend(image.debug_damage().cloned());
        match image.has_lines() {
            Ok(true) => {}
            Ok(false) => {
                let why = WhyNoLines::NoDebugInfo(image.debug_file_hint());
                warnings
                    .push(Warning::new(BinaryWarning::NoLines(why)).about(image.path().display()));
            }
            Err(unreadable) => warnings.push(unreadable.clone()),
        }
        warnings
    }

    /// Writes a line for each symbol, and one for each of its frames. With `demangle`, names are
    /// as the source code has them.
    pub fn write(&self, out: &mut dyn Write, demangle: bool) -> io::Result<()> {
        let digits = 2 * self.width.bytes();
        for row in &self.symbols {
            match row.address {
                Some(address) => write!(out, "{:0digits$x}", address.0)?,
                None => write!(out, "{:digits$}", "")?,
            }
            let name = if demangle { &row.name } else { row.symbol };
            write!(out, " {} {}", row.letter, printable(name))?;
            match row.offset {
                None | Some(0) => writeln!(out)?,
                Some(offset) => writeln!(out, "+{offset:#x}")?,
            }
            for frame in row.frames.iter().flatten() {
                let file = printable(frame.file.as_deref().unwrap_or("?"));
                write!(out, "    {} at {file}", printable(&frame.name))?;
                match frame.line {
                    Some(line) => writeln!(out, ":{line}")?,
                    None => writeln!(out)?,
                }
            }
        }
        Ok(())
    }
}

impl SymbolFrame {
    /// The frame of `source`, which is a line of the symbol that is called `host`.
    fn new(source: &SourceLine, host: &Arc<str>) -> Self {
        let function = source.inlined.as_ref().or(source.folded.as_ref());
        Self {
            name: Arc::clone(function.map_or(host, |it| &it.name)),
            file: source.file.clone(),
            line: source.line,
        }
    }
}

impl<'a> SymbolRow<'a> {
    /// The address that was looked up, or else the symbol's own.
    fn place(&self) -> Option<StaticAddress> {
        Some(StaticAddress(self.address?.0 + self.offset.unwrap_or(0)))
    }

    fn new(symbol: Symbol<'a>, offset: Option<u64>) -> Self {
        Self {
            name: symbol.demangled(),
            symbol: symbol.name(),
            address: symbol.address(),
            size: symbol.size(),
            letter: symbol.letter(),
            file: symbol.file(),
            offset,
            frames: None,
        }
    }
}

/// The row for `query`, which is a name or an address. Without `0x`, it is an address only if no
/// symbol has that name.
fn look_up_one<'a>(image: &'a Image, query: &str) -> Result<SymbolRow<'a>> {
    if query.starts_with("0x") || query.starts_with("0X") {
        return look_up_address(image, query.parse()?);
    }
    if let Some(address) = address_in_module(image, query) {
        return look_up_address(image, address?);
    }
    match (image.find(query), query.parse()) {
        (Ok(symbol), _) => Ok(SymbolRow::new(symbol, None)),
        (Err(error), Ok(address)) if error.kind() == ErrorKind::NotFound => {
            look_up_address(image, address)
        }
        (Err(error), _) => Err(error),
    }
}

/// The static address that `query` means, if it is the module of `image` and an offset as a log has them.
fn address_in_module(image: &Image, query: &str) -> Option<Result<StaticAddress>> {
    let mut is_own = |name: &str| image.is_named_for(name, None);
    let numbers = read_shapes(query, None, &mut is_own).numbers;
    let [number] = &numbers[..] else { return None };
    matches!(number.meaning, Meaning::Offset(module, _) if is_own(module)).then(|| {
        address_of_offset(image, number).map_err(|why| {
            Error::new(ErrorKind::NotFound, format!("`{query}`: {why}")).in_file(image.path())
        })
    })
}

/// The row of the symbol that covers `address`, with the offset into it, or an error if none does.
fn look_up_address(image: &Image, address: StaticAddress) -> Result<SymbolRow<'_>> {
    let Some(symbol) = image.symbol_at(address) else {
        let cause = format!("no symbol covers the address {address}");
        return Err(Error::new(ErrorKind::NotFound, cause).in_file(image.path()));
    };
    let offset = symbol.address().map(|start| address.0 - start.0);
    Ok(SymbolRow::new(symbol, offset))
}
