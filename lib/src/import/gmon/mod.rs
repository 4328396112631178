//! A gmon.out to a profile whose samples are one function deep, with arcs.

mod reader;

use std::sync::Arc;

use reader::Reader;

use super::job::Detail;
use super::symbolize::ImageNames;
use crate::files::Input;
use crate::format::gmon::{Dialect, Gmon, Histogram, USUAL_RATE};
use crate::image::Image;
use crate::locate::Locator;
use crate::locate::gmon::Loaded;
use crate::profile::{Builder, Metric, Profile, Unit};
use crate::{Error, Hint, Result, Warning};

pub(super) fn read(file: &Input, locator: &Locator, detail: Detail) -> Result<Profile> {
    let mut loaded = Loaded::new(file, locator)?;
    let histograms = loaded.gmon.histograms.clone();
    let hits = || -> Vec<Vec<_>> { histograms.iter().map(|at| at.hits().collect()).collect() };
    let (placed, hits) = rayon::join(|| loaded.place(locator), hits);
    let (image, placement) = placed?;
    let image =
        image.ok_or_else(|| Error::usage("a report needs names").with_hint(Hint::GiveBinary))?;
    let gmon = &loaded.gmon;

    let unit = gmon
        .histograms
        .first()
        .map_or("seconds".into(), Histogram::unit);
    let cost = Metric::new(
        if unit == "samples" || unit == "calls" {
            "units"
        } else {
            &unit
        },
        Unit::named(&unit),
    );
    let mut builder = Builder::new(
        file.path().display().to_string(),
        vec![Metric::new("samples", Unit::Count), cost],
        1,
    );
    builder.notes.push(format!(
        "{}: shift {}: {}",
        file.path().display(),
        placement.shift,
        placement.evidence
    ));
    builder.warnings.append(&mut loaded.warnings);
    builder.bin_size = gmon
        .histograms
        .first()
        .map(|histogram| histogram.span() as f64 / histogram.bins().max(1) as f64);

    let mut names = ImageNames::new(&mut builder, Arc::clone(&image), detail);
    let mut reader = Reader::new(&mut builder, &mut names, &image, gmon, placement.shift);
    for (histogram, hits) in gmon.histograms.iter().zip(&hits) {
        reader.histogram(histogram, hits, histogram.rate().unwrap_or(USUAL_RATE));
    }
    reader.arcs(loaded.dialect);
    reader.blocks();
    let samples = hits.iter().flatten().map(|hit| u64::from(hit.1)).sum();
    let warnings = gaps(gmon, loaded.dialect, samples, Some(&image));
    builder.warnings.extend(
        warnings
            .into_iter()
            .map(|gap| gap.about(file.path().display())),
    );
    if detail == Detail::Lines && !names.has_lines() {
        let message = format!("{} has no DWARF, so there are no lines", image.name());
        builder
            .warnings
            .push(Warning::new("no-lines", message).with_hint(Hint::GiveDwarf));
    }
    Ok(builder.finish())
}

/// Each reason why a report would lack something.
pub(super) fn gaps(
    gmon: &Gmon<'_>,
    dialect: Dialect,
    samples: u64,
    image: Option<&Image>,
) -> Vec<Warning> {
    let mut gaps = Vec::new();
    if samples == 0 {
        let text = "it has no samples, so no times: the run was shorter than one tick, or its time went to another module, another thread or the kernel";
        gaps.push(Warning::new("no-samples", text.to_owned()));
    } else if gmon
        .histograms
        .iter()
        .any(|histogram| histogram.rate().is_none())
    {
        gaps.push(Warning::new(
            "rate-assumed",
            format!("it states no sampling rate; times assume {USUAL_RATE} Hz"),
        ));
    }
    if gmon.arcs.is_empty() {
        let cause = if dialect == Dialect::Shobj {
            "LD_PROFILE counts only calls through the PLT"
        } else {
            "the code was linked with -pg but not compiled with it"
        };
        gaps.push(Warning::new(
            "no-calls",
            format!("it has no arcs, so no call counts: {cause}"),
        ));
    }
    if let Some(image) = image.filter(|image| image.is_stripped() && !image.is_listing()) {
        let name = image.name();
        let effect = match image.functions() {
            [] => "no function has a name",
            [first, ..]
                if image.symbol_of(first).size().is_none() && image.unwind_ranges().is_empty() =>
            {
                "a static function counts toward the export before it"
            }
            _ => "static functions have no names",
        };
        gaps.push(
            Warning::new("stripped", format!("{name} is stripped, so {effect}"))
                .with_hint(Hint::GiveDebugFile),
        );
    }
    gaps
}
