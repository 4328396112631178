//! A binary's symbols as a document: all of them, or those that were asked for.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;

use super::{Image, Symbol};
use crate::address::{StaticAddress, Width};
use crate::text::printable;
use crate::{Error, ErrorKind, Result};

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

    /// The symbol for each query, which is a name as [`Image::find`] takes it or a static address.
    ///
    /// A name such as `add` wins over the same digits as hex, and `0x` forces an address.
    pub fn look_up(image: &'a Image, queries: &[impl AsRef<str>]) -> Result<Self> {
        let rows = queries.iter().map(|query| look_up(image, query.as_ref()));
        Ok(Self::new(image, rows.collect::<Result<_>>()?))
    }

    fn new(image: &Image, symbols: Vec<SymbolRow<'a>>) -> Self {
        let width = image.width().unwrap_or(Width::Bits64);
        Self { symbols, width }
    }

    /// Writes a line for each symbol. With `demangle`, names are as the source code has them.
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
        }
        Ok(())
    }
}

impl<'a> SymbolRow<'a> {
    fn new(symbol: Symbol<'a>, offset: Option<u64>) -> Self {
        Self {
            name: symbol.demangled(),
            symbol: symbol.name(),
            address: symbol.address(),
            size: symbol.size(),
            letter: symbol.letter(),
            file: symbol.file(),
            offset,
        }
    }
}

fn look_up<'a>(image: &'a Image, query: &str) -> Result<SymbolRow<'a>> {
    if query.starts_with("0x") || query.starts_with("0X") {
        return look_up_address(image, query.parse()?);
    }
    match (image.find(query), query.parse()) {
        (Ok(symbol), _) => Ok(SymbolRow::new(symbol, None)),
        (Err(error), Ok(address)) if error.kind() == ErrorKind::NotFound => {
            look_up_address(image, address)
        }
        (Err(error), _) => Err(error),
    }
}

fn look_up_address(image: &Image, address: StaticAddress) -> Result<SymbolRow<'_>> {
    let Some(symbol) = image.symbol_at(address) else {
        let cause = format!("no symbol covers the address {address}");
        return Err(Error::new(ErrorKind::NotFound, cause).in_file(image.path()));
    };
    let offset = symbol.address().map(|start| address.0 - start.0);
    Ok(SymbolRow::new(symbol, offset))
}
