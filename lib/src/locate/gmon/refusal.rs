//! Says why a profile cannot be located, and what would help.

use super::bounds::Bounds;
use super::evidence::{Evidence, Fit};
use super::given::Claim;
use super::infer;
use crate::address::RuntimeAddress;
use crate::format::gmon::Dialect;
use crate::text::{grouped, listed};
use crate::{Error, ErrorKind, Hint, Result};

pub(super) fn check_word(evidence: &Evidence<'_>) -> Result<()> {
    let (image, own) = (evidence.image, evidence.gmon.word);
    let other = match (image.word, image.width()) {
        (Some(word), _) if word != own => word.to_string(),
        // Some builds of `nm` pad every address to 16 digits, but none shortens one.
        (None, Some(width)) if width.bits() < own.width.bits() => format!("{}-bit", width.bits()),
        _ => return Ok(()),
    };
    let name = image.name();
    Err(Error::new(
        ErrorKind::Mismatch,
        format!("it is not from {name}: the profile is {own}, and {name} is {other}"),
    ))
}

pub(super) fn several_fit(fits: &[Fit]) -> Error {
    let shifts = listed(fits.iter().map(|fit| fit.shift), 8);
    Error::new(
        ErrorKind::Ambiguous,
        format!("several shifts fit, among them {shifts}"),
    )
    .with_hint(Hint::GiveLocation)
}

pub(super) fn nothing_fits(evidence: &Evidence<'_>) -> Error {
    let name = evidence.image.name();
    let possible = infer::by_pages(evidence)
        .take(infer::most_candidates(evidence).min(1 << 16))
        .filter_map(|shift| evidence.allow(shift));
    let possible: Vec<Fit> = if has_other_length(evidence) {
        Vec::new()
    } else {
        possible.take(4).collect()
    };
    match &possible[..] {
        // Without the ends of the code, a listing cannot show that it is of another build.
        [] if evidence.image.is_listing() && !evidence.anchors.are_declared => {
            let cause = format!("no shift fits {name}, which may be partial or of another build");
            Error::new(ErrorKind::Ambiguous, cause).with_hint(Hint::GiveLocation)
        }
        [] => wrong_binary(evidence),
        [only] => {
            let cause = format!(
                "too little ties it to {name}: shift {} is possible, where {}",
                only.shift,
                evidence.describe(only)
            );
            Error::new(ErrorKind::Ambiguous, cause).with_hint(Hint::GiveLocation)
        }
        several => several_fit(several),
    }
}

fn has_other_length(evidence: &Evidence<'_>) -> bool {
    evidence
        .range
        .zip(evidence.anchors.length())
        .is_some_and(|((_, covered), length)| covered != length)
}

fn wrong_binary(evidence: &Evidence<'_>) -> Error {
    let name = evidence.image.name();
    let by_bounds = infer::by_bounds(evidence)
        .into_iter()
        .map(|shift| evidence.fit(shift));
    let reason = match (
        by_bounds
            .into_iter()
            .find(|fit| fit.bounds == Bounds::Exact),
        evidence.range,
        evidence.anchors.length(),
    ) {
        (Some(fit), ..) => format!(
            "at shift {}, only {}",
            fit.shift,
            evidence.describe(&fit).replace(", and the", ", though the")
        ),
        (None, Some((_, covered)), Some(length)) if covered != length => {
            format!(
                "it covers {} bytes of code and {name} has {}",
                grouped(covered),
                grouped(length)
            )
        }
        _ => "no shift puts its arcs and samples on the code".to_owned(),
    };
    Error::new(
        ErrorKind::Mismatch,
        format!("it is not from {name}: {reason}. Was {name} rebuilt after the run?"),
    )
}

pub(super) fn which_function(evidence: &Evidence<'_>, right: Option<&Fit>) -> Error {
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

pub(super) fn claim_does_not_fit(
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
        let error = nothing_fits(evidence);
        return error.and(misfit).with_hint(Hint::Force);
    };
    let cause = format!(
        "{misfit}. {}. Shift {} does fit: {}. Leave the location out to use it",
        likely_cause(evidence, claim, fit, right),
        right.shift,
        evidence.describe(right)
    );
    Error::new(ErrorKind::Mismatch, cause).with_hint(Hint::Force)
}

fn likely_cause(evidence: &Evidence<'_>, claim: &Claim, fit: &Fit, right: &Fit) -> String {
    let (image, name) = (evidence.image, evidence.image.name());
    if claim.shift.0 == right.shift.0.wrapping_neg() {
        return "The sign is the other way round: a shift is runtime minus static".to_owned();
    }
    let Some((given, fixed)) = claim.address else {
        return "It may be mistyped, or from another run".to_owned();
    };
    let expected = right.shift.to_runtime(fixed, evidence.width);
    let meant = right.shift.to_static(given, evidence.width);
    match image.function_at(meant) {
        Some(function) if function.range.start == meant => {
            let symbol = image.symbol_of(function).name();
            format!("{given} is where {symbol} ran: the symbol is wrong, or that is a thunk")
        }
        _ if is_typo(given, expected) => format!("{given} looks like a typo for {expected}"),
        _ if !fit.is_page_shift() && image.code_at(meant).is_none() => {
            format!("{given} is outside {name}'s code: a printed `&function` is often an import thunk or PLT stub in the host")
        }
        _ if !fit.is_page_shift() => format!("{given} is not the start of a function: it may be a thunk, or a typo for {expected}"),
        _ if evidence.dialect == Dialect::Gnu => {
            "If the host is a PIE, glibc subtracted its load address from the profile; otherwise the address is from another run".to_owned()
        }
        _ => format!("The address may be from another run; in this one it was {expected}"),
    }
}

fn is_typo(given: RuntimeAddress, expected: RuntimeAddress) -> bool {
    strsim::osa_distance(&given.to_string(), &expected.to_string()) <= 1
}
