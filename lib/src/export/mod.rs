//! A [`Report`] as text, as a picture, or in the format of another tool.

mod abridge;
mod amounts;
mod callgrind;
mod conclusions;
#[cfg(feature = "exports")]
mod csv;
mod dot;
mod folded;
mod format;
mod gprof;
#[cfg(feature = "exports")]
mod html;
#[cfg(feature = "exports")]
mod json;
#[cfg(feature = "leaks")]
pub mod leaks;
#[cfg(feature = "pprof")]
mod pprof;
mod ranges;
mod stack_namer;
#[cfg(feature = "leaks")]
mod stacks;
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
    let (writer, warnings) = (writer_of(format)?, format.warnings(report)?);
    let output = Output::new(path.as_ref(), report.inputs())?;
    output.write(|out| writer(report, &warnings, out))?;
    Ok(warnings)
}

/// As [`save`], to any writer.
pub fn write(report: &Report, format: Format, mut out: impl Write) -> Result<Vec<Warning>> {
    let (writer, warnings) = (writer_of(format)?, format.warnings(report)?);
    let written = writer(report, &warnings, &mut out);
    written.map_err(|error| Error::io("write the report", error))?;
    Ok(warnings)
}

/// Writes a report and, if its format has a place for them, its warnings.
type Writer = fn(&Report, &[Warning], &mut dyn Write) -> io::Result<()>;

/// The formats that this build can write.
const WRITERS: &[(Format, Writer)] = &[
    (Format::Text, |report, _, out| text::write(report, out)),
    (Format::Gprof, |report, _, out| gprof::write(report, out)),
    (Format::Callgrind, |report, _, out| {
        callgrind::write(report, out)
    }),
    (Format::Folded, |report, _, out| folded::write(report, out)),
    (Format::Dot, |report, _, out| dot::write(report, out)),
    #[cfg(feature = "pprof")]
    (Format::Pprof, |report, _, out| pprof::write(report, out)),
    #[cfg(feature = "exports")]
    (Format::Svg, |report, _, out| svg::write(report, out)),
    #[cfg(feature = "exports")]
    (Format::Csv, |report, _, out| csv::write(report, out)),
    #[cfg(feature = "exports")]
    (Format::Json, json::write),
    #[cfg(feature = "exports")]
    (Format::Html, html::write),
];

/// The writer of `format`, or an error if the build leaves it out.
fn writer_of(format: Format) -> Result<Writer> {
    let found = WRITERS.iter().find(|(known, _)| *known == format);
    found.map(|&(_, writer)| writer).ok_or_else(|| {
        Error::usage(format!(
            "gmonfix was built without the feature that writes {format:?}"
        ))
    })
}
