//! Decides which of several binaries a profile covers.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::binary::BinaryFacts;
use super::choice::{LocatedBinary, locate_binary};
use super::evidence::Scope;
use super::records::GmonFile;
use super::span::Span;
use crate::address::{RuntimeAddress, Width};
use crate::locate::Locator;
use crate::text::listed;
use crate::{Error, ErrorKind, Hint, Result};

/// A file with more histograms than this has them for stretches of samples, and not for modules.
const MOST_MODULES: usize = 64;

/// Locates those of `binaries` that `file` covers: several if their code was side by side, and
/// otherwise the likeliest one. It fails if none fits, or several are as likely.
pub(super) fn select_binaries(
    file: &GmonFile<'_>,
    binaries: &[Arc<BinaryFacts>],
    locator: &Locator,
) -> Result<Vec<LocatedBinary>> {
    let (mut fitting, mut partial, mut errors) = (Vec::new(), Vec::new(), Vec::new());
    for binary in binaries {
        match locate_binary(file, binary, Scope::WholeFile, locator) {
            Ok(located) => fitting.push(located),
            Err(error) if binaries.len() == 1 => return Err(error),
            Err(error) => {
                partial.extend(locate_in_part_of_profile(file, binary, locator));
                errors.push(error);
            }
        }
    }
    let all: Vec<_> = fitting.iter().chain(&partial).collect();
    if all.len() > 1 && have_disjoint_code(&all) {
        fitting.append(&mut partial);
        return Ok(fitting);
    }
    keep_likeliest(&mut fitting, file.path);
    match fitting.len() {
        0 => {
            let cause = format!("no binary fits it: {}", listed(&errors, 5));
            Err(Error::new(ErrorKind::Mismatch, cause))
        }
        1 => Ok(fitting),
        _ => Err(several_binaries_error(&fitting).with_hint(Hint::GiveOneBinary)),
    }
}

/// Locates a binary that does not explain the whole profile: firmware by the records in its own
/// code, or a module by one of several histograms.
fn locate_in_part_of_profile(
    file: &GmonFile<'_>,
    binary: &Arc<BinaryFacts>,
    locator: &Locator,
) -> Option<LocatedBinary> {
    if binary.is_standalone() {
        return locate_binary(file, binary, Scope::OwnCode, locator).ok();
    }
    let histograms = &file.gmon.histograms;
    if !(2..=MOST_MODULES).contains(&histograms.len()) {
        return None;
    }
    let spans = histograms.chunks(1).filter_map(Span::covering);
    spans
        .filter_map(|span| locate_binary(file, binary, Scope::Histogram(span), locator).ok())
        .find(|located| located.is_confirmed)
}

/// Whether no two of `binaries` had code at the same address. It is false if one is an `nm` listing,
/// which does not show where its code is.
fn have_disjoint_code(binaries: &[&LocatedBinary]) -> bool {
    if binaries
        .iter()
        .any(|located| located.binary.image.is_listing())
    {
        return false;
    }
    let mut code: Vec<_> = binaries
        .iter()
        .flat_map(|located| runtime_code(located))
        .collect();
    code.sort_by_key(|range| range.start);
    code.windows(2).all(|pair| pair[0].end <= pair[1].start)
}

/// The runtime addresses of each of the binary's sections of code, under its shift.
fn runtime_code(located: &LocatedBinary) -> impl Iterator<Item = Range<RuntimeAddress>> {
    let (image, shift) = (&located.binary.image, located.placement.shift);
    let width = image.width().unwrap_or(Width::Bits64);
    let sections = image.code.iter();
    sections.map(move |code| shift.to_runtime(code.start, width)..shift.to_runtime(code.end, width))
}

/// Of binaries that all fit, prefers those that symbols verify, and then one that the profile is
/// named after, as Cygwin's profiler names it.
pub(super) fn keep_likeliest(fitting: &mut Vec<LocatedBinary>, profile: &Path) {
    prefer(fitting, |located| located.placement.verified);
    let module = module_in_file_name(profile);
    prefer(fitting, |located| {
        module.is_some_and(|module| located.binary.image.name().eq_ignore_ascii_case(module))
    });
}

/// Narrows `fitting` to the binaries that pass `test`, unless none does.
pub(super) fn prefer(fitting: &mut Vec<LocatedBinary>, test: impl Fn(&LocatedBinary) -> bool) {
    if fitting.iter().any(&test) {
        fitting.retain(test);
    }
}

/// The error for a profile that all of `fitting` could have written.
pub(super) fn several_binaries_error(fitting: &[LocatedBinary]) -> Error {
    let paths = fitting
        .iter()
        .map(|located| located.binary.image.path().display());
    let cause = format!("several binaries fit it ({})", listed(paths, 8));
    Error::new(ErrorKind::Ambiguous, cause)
}

/// The `MODULE` of a file that Cygwin's profiler called `gmon.out.PID.MODULE`.
pub(super) fn module_in_file_name(profile: &Path) -> Option<&str> {
    let name = profile.file_name()?.to_str()?;
    let rest = name.strip_prefix("gmon.out.")?;
    let module = match rest.split_once('.') {
        Some((pid, module)) if pid.parse::<u32>().is_ok() => module,
        _ => rest,
    };
    let extension = Path::new(module).extension()?.to_ascii_lowercase();
    (extension == "dll" || extension == "exe").then_some(module)
}
