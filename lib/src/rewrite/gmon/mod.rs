//! Shifts gmon.out files, merges them and converts the result.

mod convert;
mod merge;

use super::{Contents, Rewritten, Source};
use crate::address::{RuntimeAddress, Shift};
use crate::files::Input;
use crate::format::Format;
use crate::format::gmon::{Dialect, Gmon, Histogram};
use crate::locate::Locator;
use crate::locate::gmon::Loaded;
use crate::{Hint, Result, Warning};

pub(crate) fn rewrite<'a>(
    profiles: &'a [Input],
    locator: &Locator,
    dialect: Option<Dialect>,
) -> Result<Rewritten<'a>> {
    let (mut sources, mut warnings, mut shifted) = (Vec::new(), Vec::new(), Vec::new());
    let has_nothing_to_go_by = locator.binaries.given().is_empty() && !locator.has_locations();
    for profile in profiles {
        let mut loaded = Loaded::new(profile, locator)?;
        let only_converts =
            dialect.is_some() && profiles.len() == 1 || loaded.dialect == Dialect::Shobj;
        let histograms = loaded.gmon.histograms.clone();
        let count = || histograms.iter().map(Histogram::samples).sum();
        let place = || {
            Ok(if has_nothing_to_go_by && only_converts {
                loaded.settle_counts(locator.target, None);
                if loaded.dialect != Dialect::Shobj {
                    let message =
                        format!("{}: its addresses are unchanged", profile.path().display());
                    warnings.push(
                        Warning::new("not-shifted", message).with_hint(Hint::GiveBinaryOrShift),
                    );
                }
                (None, None)
            } else {
                loaded
                    .place(locator)
                    .map(|(image, placement)| (image, Some(placement)))?
            })
        };
        let (placed, samples): (Result<_>, _) = rayon::join(place, count);
        let (image, placement) = placed?;
        let summary = loaded.summary(image.as_deref(), samples);
        shift(
            &mut loaded.gmon,
            placement
                .as_ref()
                .map_or(Shift::ZERO, |placement| placement.shift),
        );
        sources.push(Source {
            path: profile.path().display().to_string(),
            summary,
            modules: Vec::from_iter(placement),
        });
        warnings.append(&mut loaded.warnings);
        shifted.push((profile.path(), image, loaded.gmon));
    }
    merge::check_one_binary(
        shifted
            .iter()
            .map(|(path, image, _)| (*path, image.as_deref())),
    )?;
    let merged = merge::merge(shifted.into_iter().map(|(path, _, gmon)| (path, gmon)))?;
    let gmon = convert::convert(merged, dialect, &mut warnings)?;
    Ok(Rewritten {
        format: Format::Gmon,
        contents: Contents::Gmon(gmon),
        sources,
        warnings,
        inputs: Vec::new(),
    })
}

/// Makes the file what a run at the static addresses would have written.
fn shift(gmon: &mut Gmon<'_>, shift: Shift) {
    let width = gmon.word.width;
    let bounds = gmon
        .histograms
        .iter_mut()
        .flat_map(|histogram| [&mut histogram.low, &mut histogram.high]);
    let arcs = gmon
        .arcs
        .iter_mut()
        .flat_map(|arc| [&mut arc.from, &mut arc.to]);
    let blocks = gmon
        .blocks
        .iter_mut()
        .flatten()
        .map(|block| &mut block.address);
    bounds
        .chain(arcs)
        .chain(blocks)
        .for_each(|address| *address = RuntimeAddress(shift.to_static(*address, width).0));
}

#[cfg(test)]
mod tests;
