//! A [`Report`] as text, as a picture, or in the format of another tool.

mod abridge;
mod amounts;
mod callgrind;
#[cfg(feature = "exports")]
mod csv;
mod dot;
mod folded;
mod format;
mod gprof;
#[cfg(feature = "policy")]
mod groups;
#[cfg(feature = "exports")]
mod html;
#[cfg(feature = "exports")]
mod json;
#[cfg(feature = "leaks")]
pub mod leaks;
#[cfg(feature = "pprof")]
mod pprof;
#[cfg(feature = "exports")]
mod sheet;
mod stack_namer;
#[cfg(feature = "exports")]
mod svg;
pub(crate) mod table;
mod text;
mod whole;

use std::io::{self, Write};
use std::path::Path;

pub use format::Format;
#[cfg(feature = "exports")]
pub use json::document as json;

use crate::files::Output;
use crate::report::Report;
use crate::{Error, Result, Warning};

/// Writes `report` to the file at `path`, or to standard output for `-`: all of it or nothing, and
/// never over one of its inputs.
///
/// Returns the report's warnings, and those about what `format` cannot hold.
pub fn save(report: &Report, format: Format, path: impl AsRef<Path>) -> Result<Vec<Warning>> {
    let warnings = format.warnings(report)?;
    let output = Output::new(path.as_ref(), report.inputs())?;
    output.write(|out| write_as(format, report, &warnings, out))?;
    Ok(warnings)
}

/// As [`save`], to any writer.
pub fn write(report: &Report, format: Format, mut out: impl Write) -> Result<Vec<Warning>> {
    let warnings = format.warnings(report)?;
    let written = write_as(format, report, &warnings, &mut out);
    written.map_err(|error| Error::io("write the report", error))?;
    Ok(warnings)
}

#[cfg_attr(not(feature = "exports"), expect(unused_variables))]
fn write_as(
    format: Format,
    report: &Report,
    warnings: &[Warning],
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Text => text::write(report, out),
        Format::Gprof => gprof::write(report, out),
        Format::Callgrind => callgrind::write(report, out),
        Format::Folded => folded::write(report, out),
        Format::Dot => dot::write(report, out),
        #[cfg(feature = "pprof")]
        Format::Pprof => pprof::write(report, out),
        #[cfg(feature = "exports")]
        Format::Svg => svg::write(report, out),
        #[cfg(feature = "exports")]
        Format::Json => json::write(report, warnings, out),
        #[cfg(feature = "exports")]
        Format::Csv => csv::write(report, out),
        #[cfg(feature = "exports")]
        Format::Html => html::write(report, warnings, out),
    }
}
