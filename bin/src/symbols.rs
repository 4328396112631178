//! `gmonfix symbols`

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{anyhow, bail};
use gmonfix::ErrorKind;
use gmonfix::address::{StaticAddress, Width};
use gmonfix::image::{Image, Symbol};
use gmonfix::text::printable;
use serde::Serialize;

use crate::arguments::BinaryFlags;
use crate::console::{self, Plain};
use crate::{Outcome, Usage};

/// List a binary's symbols as `nm` does, or look up names and addresses
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  gmonfix symbols mydll.dll\n  gmonfix symbols mydll.dll entry work.c:tokenize 0x1f000010"
)]
pub(crate) struct Arguments {
    /// A PE, ELF, Mach-O or XCOFF file, unless --dll or --nm gives one
    #[arg(value_name = "BINARY", required_unless_present_any = ["dll", "nm"])]
    first: Option<PathBuf>,
    /// What to look up; a name wins over hex, and 0x forces an address
    #[arg(value_name = "NAME|ADDRESS")]
    queries: Vec<String>,
    /// List names as the source code has them
    #[arg(short = 'C', long)]
    demangle: bool,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Plain,
    #[command(flatten)]
    binaries: BinaryFlags,
}

#[derive(Serialize)]
struct Row<'a> {
    name: Cow<'a, str>,
    symbol: &'a str,
    address: Option<StaticAddress>,
    size: Option<u64>,
    letter: char,
    file: Option<&'a str>,
    /// For an address that was looked up, how far it is into the symbol.
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u64>,
}

impl<'a> Row<'a> {
    fn new(symbol: Symbol<'a>, offset: Option<u64>) -> Self {
        let (address, size, letter, file) = (
            symbol.address(),
            symbol.size(),
            symbol.letter(),
            symbol.file(),
        );
        Self {
            name: symbol.demangled(),
            symbol: symbol.name(),
            address,
            size,
            letter,
            file,
            offset,
        }
    }

    fn write(&self, out: &mut dyn Write, digits: usize, demangle: bool) -> io::Result<()> {
        match self.address {
            Some(address) => write!(out, "{:0digits$x}", address.0)?,
            None => write!(out, "{:digits$}", "")?,
        }
        write!(
            out,
            " {} {}",
            self.letter,
            printable(if demangle { &self.name } else { self.symbol })
        )?;
        match self.offset {
            None | Some(0) => writeln!(out),
            Some(offset) => writeln!(out, "+{offset:#x}"),
        }
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    symbols: &'a [Row<'a>],
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let Arguments {
        first,
        mut queries,
        demangle,
        format,
        mut binaries,
    } = arguments;
    if binaries.dll.is_empty() && binaries.nm.is_empty() {
        binaries.dll.extend(first);
    } else {
        queries.splice(
            0..0,
            first.map(|query| query.to_string_lossy().into_owned()),
        );
    }
    let binaries = binaries.open()?;
    let [image] = binaries.given() else {
        bail!(Usage("`symbols` reads one binary at a time".to_owned()))
    };
    let mut rows = queries
        .iter()
        .map(|query| look_up(image, query))
        .collect::<anyhow::Result<Vec<_>>>()?;
    if queries.is_empty() {
        rows.extend(image.symbols().map(|symbol| Row::new(symbol, None)));
        rows.sort_by_key(|row| (row.address, row.symbol));
        if rows.is_empty() && format == Plain::Text {
            console::note(&format!(
                "{} has no symbols and no exports",
                image.path().display()
            ));
        }
    }
    let digits = 2 * image.width().unwrap_or(Width::Bits64).bytes();
    console::print(|out| match format {
        Plain::Json => console::json(out, &Answer { symbols: &rows }, image.warnings()),
        Plain::Text => {
            console::warnings(image.warnings());
            rows.iter()
                .try_for_each(|row| row.write(out, digits, demangle))
        }
    })?;
    Ok(Outcome::Done)
}

fn look_up<'a>(image: &'a Image, query: &str) -> anyhow::Result<Row<'a>> {
    let address = if query.starts_with("0x") || query.starts_with("0X") {
        query.parse::<StaticAddress>()?
    } else {
        match (image.find(query), query.parse()) {
            (Err(error), Ok(address)) if error.kind() == ErrorKind::NotFound => address,
            (found, _) => return Ok(Row::new(found?, None)),
        }
    };
    let symbol = image.symbol_at(address).ok_or_else(|| {
        anyhow!(
            "{}: no symbol covers the address {address}",
            image.path().display()
        )
    })?;
    Ok(Row::new(
        symbol,
        symbol.address().map(|start| address.0 - start.0),
    ))
}
