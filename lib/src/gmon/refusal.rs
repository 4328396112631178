//! Says why a profile cannot be located, and what would help.

use super::bounds::RangeMatch;
use super::evidence::{Evidence, Fit};
use super::infer;
use super::producer::{self, HistogramRange};
use super::records::GmonFile;
use crate::address::{RuntimeAddress, Shift};
use crate::format::gmon::Dialect;
use crate::format::gmon::Histogram;
use crate::format::recording;
use crate::image::Linkage;
use crate::locate::{Claim, is_page_shift};
use crate::text::{grouped, listed};
use crate::{Error, ErrorKind, Hint, Result};

/// Refuses a binary that cannot have written the profile at any shift: an object file, or one with
/// another width or byte order.
pub(super) fn check_kind_of_binary(evidence: &Evidence<'_>) -> Result<()> {
    let (image, own) = (evidence.image, evidence.file.gmon.word);
    let name = image.name();
    if evidence.binary.linkage == Linkage::Unlinked {
        let cause = format!(
            "{name} is an object file, whose functions have no addresses yet; name the program or library that it was linked into"
        );
        return Err(Error::new(ErrorKind::Mismatch, cause));
    }
    let other = match (image.word, image.width()) {
        (Some(word), _) if word.width != evidence.width || word.endian != own.endian => {
            word.to_string()
        }
        // Some builds of `nm` pad every address to 16 digits, but none shortens one.
        (None, Some(width)) if width.bits() < own.width.bits() => format!("{}-bit", width.bits()),
        _ => return Ok(()),
    };
    let cause = format!("it is not from {name}: the profile is {own}, and {name} is {other}");
    Err(Error::new(ErrorKind::Mismatch, cause))
}

/// The error for evidence that allows all of `fits`.
pub(super) fn several_shifts_error(fits: &[Fit]) -> Error {
    let shifts = listed(fits.iter().map(|fit| fit.shift), 8);
    ask_for_location(format!("several shifts fit, among them {shifts}"))
}

/// An error that says `cause`, and asks the user where the module was loaded.
fn ask_for_location(cause: String) -> Error {
    Error::new(ErrorKind::Ambiguous, cause).with_hint(Hint::GiveLocation)
}

/// The error for evidence that confirms no shift. It says that a recording's maps file is missing,
/// that the binary is wrong, or that the evidence is too weak, and then names the shifts that are
/// possible.
pub(super) fn no_shift_error(evidence: &Evidence<'_>) -> Error {
    let name = evidence.image.name();
    if *evidence.producer == producer::FINE_BINS
        && let Some(error) = missing_maps_error(evidence.file)
    {
        return error;
    }
    match &possible_fits(evidence)[..] {
        // Without the ends of the code, a listing cannot show that it is of another build.
        [] if evidence.image.is_listing() && !evidence.expected.is_declared => ask_for_location(
            format!("no shift fits {name}, which may be partial or of another build"),
        ),
        [] => wrong_binary_error(evidence),
        [only] => ask_for_location(format!(
            "too little ties it to {name}: shift {} is possible, where {}",
            only.shift,
            evidence.describe(only)
        )),
        several => several_shifts_error(several),
    }
}

/// The error that says that the maps file is missing, if the histograms of `file` look like our
/// recorder's.
pub(super) fn missing_maps_error(file: &GmonFile<'_>) -> Option<Error> {
    /// `HISTOGRAM_BYTES` in the recorder's `profile.c`.
    const RECORDED_SPAN: u64 = 128;
    let gmon = &file.gmon;
    let is_recorded_span = |histogram: &Histogram<'_>| {
        histogram.span() == RECORDED_SPAN && histogram.low.0.is_multiple_of(RECORDED_SPAN)
    };
    let has_recorded_spans = gmon.histograms.iter().all(is_recorded_span);
    let has_several_parts = gmon.histograms.len() > 1 && !gmon.arcs.is_empty();
    if !producer::has_two_byte_bins(gmon) || !(has_recorded_spans || has_several_parts) {
        return None;
    }
    Some(ask_for_location(format!(
        "it seems to be a recording of a whole process, but {} is not there to say where each module was",
        recording::maps_beside(file.path).display()
    )))
}

/// A few shifts that nothing contradicts, though nothing confirms them either. There are none if
/// the histogram's length is not the one that the binary declares. For a binary that cannot move,
/// only a shift of 0 is tried.
fn possible_fits(evidence: &Evidence<'_>) -> Vec<Fit> {
    const MOST_TRIED: usize = 1 << 16;
    const MOST_SHOWN: usize = 4;
    if histogram_length_mismatch(evidence).is_some() {
        return Vec::new();
    }
    if evidence.binary.linkage == Linkage::Fixed {
        return Vec::from_iter(evidence.fit_if_possible(Shift::ZERO));
    }
    infer::shifts_by_pages(evidence)
        .take(infer::search_limit(evidence).min(MOST_TRIED))
        .filter_map(|shift| evidence.fit_if_possible(shift))
        .take(MOST_SHOWN)
        .collect()
}

/// Returns the bytes that the histogram covers and those that it should, if the two differ. `None`
/// also if the binary declares no range, or the producer covers only its samples.
fn histogram_length_mismatch(evidence: &Evidence<'_>) -> Option<(u64, u64)> {
    let (covered, expected) = (evidence.span?.length, evidence.expected.lengths());
    if evidence.producer.range == HistogramRange::Samples || expected.contains(&covered) {
        return None;
    }
    Some((covered, *expected.first()?))
}

/// The error for a binary that no shift fits, which asks whether it was rebuilt. It says how the
/// arcs fare at a shift whose range is exact, or else how the lengths of the histogram and the code
/// differ.
fn wrong_binary_error(evidence: &Evidence<'_>) -> Error {
    let name = evidence.image.name();
    let shifts = infer::shifts_by_bounds(evidence).into_iter();
    let same_length = shifts
        .map(|shift| evidence.measure(shift))
        .find(|fit| fit.bounds == RangeMatch::Exact);
    // Only a binary whose callers alone are wrong can be forced with no location.
    let can_be_forced = same_length.as_ref().is_some_and(|fit| fit.impossible == 0);
    let reason = match (same_length, histogram_length_mismatch(evidence)) {
        (Some(fit), _) if fit.impossible == 0 => {
            format!("at shift {}, {}", fit.shift, evidence.describe_arcs(&fit))
        }
        (Some(fit), _) => format!(
            "at shift {}, only {}, though the histogram covers exactly the code",
            fit.shift,
            evidence.describe_arcs(&fit)
        ),
        (None, Some((covered, expected))) => format!(
            "it covers {} bytes of code and {name} has {}",
            grouped(covered),
            grouped(expected)
        ),
        (None, None) => "no shift puts its arcs and samples on the code".to_owned(),
    };
    let cause = format!("it is not from {name}: {reason}");
    if can_be_forced {
        return Error::new(ErrorKind::Mismatch, cause).with_hint(Hint::UseBuildThatRan);
    }
    Error::new(
        ErrorKind::Mismatch,
        format!("{cause}. Was {name} rebuilt after the run?"),
    )
}

/// The error for a runtime address that was given with no function's name, when the binary has no
/// `entry` to take it for. It asks for the name, and mentions `right`, the shift that fits without
/// the address, if one does.
pub(super) fn unknown_function_error(evidence: &Evidence<'_>, right: Option<&Fit>) -> Error {
    let cause = format!("{} has no `entry`", evidence.image.name());
    let error = Error::new(ErrorKind::Ambiguous, cause).with_hint(Hint::NameFunction);
    match right {
        Some(right) => error.and(format!(
            "with the address left out, shift {} fits",
            right.shift
        )),
        None => error,
    }
}

/// The error for a user's `claim` whose `fit` is bad, with a hint to force it. If the shift `right`
/// fits, it names that and guesses at the mistake. Otherwise it says why no shift is confirmed.
pub(super) fn wrong_claim_error(
    evidence: &Evidence<'_>,
    claim: &Claim,
    fit: &Fit,
    right: Option<&Fit>,
) -> Error {
    let misfit = format!(
        "shift {} ({}) does not fit: {}",
        fit.shift,
        claim.origin,
        evidence.describe(fit)
    );
    let Some(right) = right else {
        return no_shift_error(evidence).and(misfit).with_hint(Hint::Force);
    };
    let cause = format!(
        "{misfit}. {}. Shift {} does fit: {}. Leave the location out to use it",
        likely_mistake(evidence, claim, right.shift),
        right.shift,
        evidence.describe(right)
    );
    Error::new(ErrorKind::Mismatch, cause).with_hint(Hint::Force)
}

/// Explains in a sentence how the user probably came to the wrong `claim`, given that the true
/// shift is `right`.
fn likely_mistake(evidence: &Evidence<'_>, claim: &Claim, right: Shift) -> String {
    let (image, name) = (evidence.image, evidence.image.name());
    if claim.shift.0 == right.0.wrapping_neg() {
        return "The sign is the other way round: a shift is runtime minus static".to_owned();
    }
    let Some((given, fixed)) = claim.address else {
        return "It may be mistyped, or from another run".to_owned();
    };
    let expected = right.to_runtime(fixed, evidence.width);
    let meant = right.to_static(given, evidence.width);
    if let Some(function) = image.function_starting_at(meant) {
        let symbol = image.symbol_of(function).name();
        return format!("{given} is where {symbol} ran: the symbol is wrong, or that is a thunk");
    }
    if is_typo(given, expected) {
        return format!("{given} looks like a typo for {expected}");
    }
    if !is_page_shift(claim.shift) {
        return match image.code_at(meant) {
            None => format!(
                "{given} is outside {name}'s code: a printed `&function` is often an import thunk or PLT stub in the host"
            ),
            Some(_) => format!(
                "{given} is not the start of a function: it may be a thunk, or a typo for {expected}"
            ),
        };
    }
    if evidence.file.dialect == Dialect::Gnu {
        return "If the host is a PIE, glibc subtracted its load address from the profile; otherwise the address is from another run".to_owned();
    }
    format!("The address may be from another run; in this one it was {expected}")
}

/// Whether one slip of the keyboard turns `expected` into `given`.
fn is_typo(given: RuntimeAddress, expected: RuntimeAddress) -> bool {
    strsim::osa_distance(&given.to_string(), &expected.to_string()) <= 1
}
