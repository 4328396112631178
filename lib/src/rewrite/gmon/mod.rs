//! Shifts gmon.out files, merges them and converts the result.

mod convert;
mod extract;
mod gprof_symbols;
mod merge;

use gprof_symbols::{calls_of_pe_statics, names_for_gprof};
use merge::StaticRun;

use super::{Contents, Rewritten, Source};
use crate::address::Shift;
use crate::diagnostic::{RewriteWarning, not_loaded};
use crate::files::Input;
use crate::format::Format;
use crate::format::gmon::Dialect;
use crate::gmon::{Batch, Run};
use crate::locate::Locator;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Gives each of `profiles` static addresses, merges them, and converts the result to any
/// `dialect`. Those that loaded none of the given binaries are left out with a warning, or an error
/// if all are.
pub(crate) fn rewrite<'a>(
    profiles: &'a [Input],
    locator: &Locator,
    dialect: Option<Dialect>,
) -> Result<Rewritten<'a>> {
    let (mut sources, mut warnings, mut inputs) = (Vec::new(), Vec::new(), Vec::new());
    let (mut batch, mut runs) = (Batch::new(profiles.len()), Vec::new());
    let mut passed_over = Vec::new();
    let only_converts = dialect.is_some() && profiles.len() == 1;
    for profile in profiles {
        let mut run = Run::read(profile, locator)?;
        warnings.extend(locate(&mut run, locator, &mut batch, only_converts)?);
        warnings.extend(run.warnings());
        inputs.extend(run.maps.clone());
        let mut source = Source {
            path: profile.path().display().to_string(),
            summary: run.summary(),
            modules: run.placements.clone(),
        };
        // gprof would count these as calls of the function that they were inlined into.
        let (inlined, mut positions) = (run.inlined_arcs(), 0..);
        if let Some(note) = run.note_on_inlined_arcs(&inlined) {
            source.summary += &format!("; {note}");
            let is_kept = |position| inlined.binary_search(&position).is_err();
            run.file
                .gmon
                .arcs
                .retain(|_| positions.next().is_some_and(is_kept));
        }
        let made_static = make_static(run, locator, &mut warnings);
        let Some(run) = made_static.map_err(|error| error.in_file(profile.path()))? else {
            passed_over.push(profile.path().to_owned());
            continue;
        };
        if let Some(image) = &run.image {
            let path = image.path().display().to_string();
            source
                .modules
                .retain(|module| module.path.as_ref() == Some(&path));
        }
        sources.push(source);
        runs.push(run);
    }
    if !passed_over.is_empty() {
        let given = locator.binaries.given().iter();
        let binaries = Vec::from_iter(given.map(|image| image.name().to_string()));
        if runs.is_empty() {
            return Err(Error::new(
                ErrorKind::Mismatch,
                not_loaded(&passed_over, &binaries),
            ));
        }
        warnings.push(Warning::new(RewriteWarning::NotLoaded {
            profiles: passed_over,
            binaries,
        }));
    }
    if let Some(forked) = batch.warning_of_forks().filter(|_| !locator.force) {
        let cause = format!("{forked}; give gprof each file alone");
        return Err(Error::new(ErrorKind::Mismatch, cause).with_hint(Hint::MakeReport));
    }
    warnings.extend(batch.warnings(&locator.binaries));
    let names_for_gprof = runs.iter().find_map(names_for_gprof);
    let calls_of_pe_statics = runs
        .iter()
        .map(calls_of_pe_statics)
        .fold(0, u64::saturating_add);
    let gmon = convert::convert(merge::merge(runs)?, dialect, &mut warnings)?;
    Ok(Rewritten {
        format: Format::Gmon,
        contents: Contents::Gmon(gmon),
        sources,
        warnings,
        inputs,
        calls_of_pe_statics,
        names_for_gprof,
    })
}

/// Finds where the modules of `run` were, or takes the user's shift unchecked. With no binary or
/// location given, it skips that if the job `only_converts` or the file is `LD_PROFILE`'s, and
/// returns a warning if the addresses then stay runtime ones.
fn locate(
    run: &mut Run<'_, '_>,
    locator: &Locator,
    batch: &mut Batch,
    only_converts: bool,
) -> Result<Option<Warning>> {
    let has_nothing_to_go_by = locator.binaries.given().is_empty() && !locator.has_locations();
    let is_static = run.file.dialect == Dialect::Shobj;
    if has_nothing_to_go_by && (only_converts || is_static) {
        run.skip_locating()?;
        let warning = Warning::new(RewriteWarning::NotShifted).about(run.file.path.display());
        return Ok((!is_static).then_some(warning));
    }
    if run.take_unchecked_shift()? {
        run.skip_locating()?;
    } else {
        run.locate(batch)?;
    }
    Ok(None)
}

/// Returns the records of `run` at the static addresses of one binary. A run of one module is
/// shifted whole. From one of a whole process, a binary is extracted, with `warnings` of what that
/// leaves out; `None` if it did not load the given one.
fn make_static<'a>(
    run: Run<'a, '_>,
    locator: &Locator,
    warnings: &mut Vec<Warning>,
) -> Result<Option<StaticRun<'a>>> {
    let path = run.file.path;
    if run.maps.is_some() || run.placements.len() > 1 {
        let Some(mut extract) = extract::extract(&run, locator)? else {
            return Ok(None);
        };
        warnings.append(&mut extract.warnings);
        return Ok(Some(StaticRun {
            path,
            image: Some(extract.image),
            gmon: extract.gmon,
        }));
    }
    let shift = run
        .placements
        .first()
        .map_or(Shift::ZERO, |only| only.shift);
    Ok(Some(StaticRun {
        path,
        image: run.only_image().cloned(),
        gmon: run.file.gmon.shifted(shift),
    }))
}

#[cfg(test)]
mod tests;
