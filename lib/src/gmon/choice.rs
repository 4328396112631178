//! Chooses the shift of one binary, from the evidence and from what the user said.

use std::sync::Arc;

use super::binary::BinaryFacts;
use super::bounds::RangeMatch;
use super::claim;
use super::evidence::{Evidence, Fit, Scope};
use super::producer::{ArcKind, HistogramRange, Producer};
use super::records::GmonFile;
use super::span::Span;
use super::{infer, refusal};
use crate::address::Shift;
use crate::diagnostic::{GmonWarning, WhyUnchecked};
use crate::format::gmon::Dialect;
use crate::image::Linkage;
use crate::locate::Claim;
use crate::locate::{Location, Locator, Method, Placement};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// A binary that a profile covers, and where it was.
#[derive(Debug)]
pub(super) struct LocatedBinary {
    pub binary: Arc<BinaryFacts>,
    pub placement: Placement,
    pub producer: &'static Producer,
    /// What the histograms that are about this binary cover.
    pub span: Option<Span>,
    /// Whether the profile would have singled out this shift, even if no symbol could check it.
    pub is_confirmed: bool,
    /// Whether an arc ends after a call that is not its function's first.
    pub may_have_inlined_hooks: bool,
    pub warnings: Vec<Warning>,
}

/// A shift that is to be applied.
struct Choice {
    fit: Fit,
    method: Method,
    /// Where the shift comes from, as in `_entry ran at 0x6f000000, static 0x1f000000`.
    origin: String,
    /// Whether the user insists on it, though the profile contradicts it.
    is_forced: bool,
}

/// Finds where `binary` was, by the user's location if there is one and by the part of `file` that is
/// in `scope`. Returns the shift with its evidence and warnings, or an error if the binary or the
/// location does not fit, or no one shift is singled out.
pub(super) fn locate_binary(
    file: &GmonFile<'_>,
    binary: &Arc<BinaryFacts>,
    scope: Scope,
    locator: &Locator,
) -> Result<LocatedBinary> {
    let location = locator.location(file.path, Some(&binary.image))?;
    let mut evidence = Evidence::new(file, binary, scope);
    evidence.is_forced =
        locator.force && location.is_none() && locator.binaries.is_given(&binary.image);
    if !(locator.force && location.is_some()) {
        refusal::check_kind_of_binary(&evidence)?;
    }
    let choice = match location {
        Some(location) => choose_given(&evidence, location, locator.force)?,
        None => Choice::inferred(&evidence, infer_fit(&evidence)?),
    };
    let fit = &choice.fit;
    let forced = choice
        .is_forced
        .then(|| Warning::new(GmonWarning::Forced(fit.shift)));
    let wrong_callers = wrong_callers_warning(&evidence, fit);
    if let Some(warning) = wrong_callers.as_ref().filter(|_| !locator.force) {
        return Err(
            Error::new(ErrorKind::Mismatch, warning.to_string()).with_hint(Hint::UseBuildThatRan)
        );
    }
    let doubts = [
        unchecked_shift_warning(&evidence, fit),
        wrong_callers,
        unexpected_move_warning(&evidence, &choice),
    ];
    Ok(LocatedBinary {
        binary: Arc::clone(binary),
        placement: Placement {
            path: Some(binary.image.path().display().to_string()),
            shift: fit.shift,
            method: choice.method,
            verified: evidence.is_verified_by_symbols(fit) && !choice.is_forced,
            evidence: format!("{}; {}", choice.origin, evidence.describe(fit)),
        },
        producer: evidence.producer,
        span: evidence.span,
        is_confirmed: evidence.confirms(fit),
        may_have_inlined_hooks: fit.after_call > 0,
        warnings: forced
            .into_iter()
            .chain(doubts.into_iter().flatten())
            .collect(),
    })
}

/// Finds the shift with no help from the user: the only one that is confirmed or, if none is, that of a
/// binary which is expected not to move. It fails if several fit, or none.
fn infer_fit(evidence: &Evidence<'_>) -> Result<Fit> {
    match &infer::confirmed_fits(evidence)[..] {
        [only] => Ok(only.clone()),
        [] => infer::unmoved_fit(evidence).ok_or_else(|| refusal::no_shift_error(evidence)),
        several => Err(refusal::several_shifts_error(several)),
    }
}

/// Turns the user's `location` into a shift. Of its possible meanings, one that the profile confirms
/// wins, or else the one that fits best. If the profile contradicts that or clearly favours another
/// shift, it fails, unless the user has asked to `force` it or the profile is static already.
fn choose_given(evidence: &Evidence<'_>, location: &Location, force: bool) -> Result<Choice> {
    let (method, mut claims) = claim::possible_claims(evidence, location)?;
    for claim in &claims {
        if let Some(fit) = evidence.fit_if_confirmed(claim.shift)
            && fit.bounds == RangeMatch::Exact
        {
            return Ok(Choice::claimed(claim, fit, method));
        }
    }

    let fits = infer::confirmed_fits(evidence);
    if let Location::RuntimeEntry {
        address,
        symbol: None,
    } = *location
    {
        claims.extend(if fits.is_empty() && claims.is_empty() {
            claim::function_by_page_offset(evidence.image, address)
        } else {
            claim::function_by_confirmed_shifts(evidence, address, &fits)
        });
    }
    for claim in &claims {
        if let Some(fit) = fits
            .iter()
            .find(|fit| have_same_shift(evidence, fit, claim))
        {
            return Ok(Choice::claimed(claim, fit.clone(), method));
        }
    }

    let right = match &fits[..] {
        [only] => Some(only),
        _ => None,
    };
    let Some((claim, fit)) = best_fitting_claim(evidence, &claims) else {
        return Err(refusal::unknown_function_error(evidence, right));
    };
    if !evidence.contradicts(&fit) && !right.is_some_and(|right| is_better_founded(right, &fit)) {
        return Ok(Choice::claimed(claim, fit, method));
    }
    if force {
        return Ok(Choice {
            is_forced: true,
            ..Choice::claimed(claim, fit, method)
        });
    }
    match right {
        // The address is a true one, but glibc or an earlier rewrite has done the work.
        Some(right)
            if right.shift == Shift::ZERO && method != Method::Shift && fit.is_page_shift() =>
        {
            Ok(Choice::inferred(evidence, right.clone()))
        }
        _ => Err(refusal::wrong_claim_error(evidence, claim, &fit, right)),
    }
}

/// Whether `fit` and `claim` are of one shift, once it wraps at the target's width.
fn have_same_shift(evidence: &Evidence<'_>, fit: &Fit, claim: &Claim) -> bool {
    let difference = fit.shift.0.wrapping_sub(claim.shift.0).cast_unsigned();
    evidence.width.wrap(difference) == 0
}

/// Returns the claim that the profile contradicts least, with its fit. The earlier one wins among
/// equals.
fn best_fitting_claim<'a>(
    evidence: &Evidence<'_>,
    claims: &'a [Claim],
) -> Option<(&'a Claim, Fit)> {
    claims
        .iter()
        .map(|claim| (claim, evidence.measure(claim.shift)))
        .min_by_key(|(_, fit)| {
            (
                evidence.contradicts(fit),
                !evidence.confirms(fit),
                !fit.is_page_shift(),
            )
        })
}

/// Whether the `inferred` shift should overrule the user's `claimed` one, which nothing
/// contradicts: its range matches exactly, only it is by whole pages, or no callee supports the
/// claim.
fn is_better_founded(inferred: &Fit, claimed: &Fit) -> bool {
    inferred.bounds == RangeMatch::Exact
        || inferred.is_page_shift() && !claimed.is_page_shift()
        || claimed.supported == 0
}

impl Choice {
    /// The choice of the shift that the user's `claim` gives.
    fn claimed(claim: &Claim, fit: Fit, method: Method) -> Self {
        Self {
            fit,
            method,
            origin: claim.origin.clone(),
            is_forced: false,
        }
    }

    /// The choice of a `fit` that nobody claimed, with the words for where it comes from.
    fn inferred(evidence: &Evidence<'_>, fit: Fit) -> Self {
        let name = evidence.image.name();
        let is_probed = evidence.producer.arcs == ArcKind::None;
        let origin = match evidence.image.base {
            _ if is_probed
                && evidence.binary.linkage == Linkage::Fixed
                && !evidence.confirms(&fit) =>
            {
                format!("{name} runs where it was linked")
            }
            _ if fit.shift == Shift::ZERO => "the profile is already static".to_owned(),
            // In a GNU file the addresses may count from the main program, so no load address follows.
            Some(base) if evidence.file.dialect != Dialect::Gnu => {
                let loaded = fit.shift.to_runtime(base, evidence.width);
                format!("inferred, {name} was loaded at {loaded}")
            }
            _ => "inferred".to_owned(),
        };
        Self {
            fit,
            method: Method::Inferred,
            origin,
            is_forced: false,
        }
    }
}

/// The warning for a shift that is applied though part of the usual evidence is missing: symbols could
/// not verify it, the file has no arcs, or the histogram has a custom range.
fn unchecked_shift_warning(evidence: &Evidence<'_>, fit: &Fit) -> Option<Warning> {
    let binary = evidence.image.name().to_string();
    let has_arcs = !evidence.callees.is_empty() || fit.callers_checked > 0;
    if !evidence.is_verified_by_symbols(fit) && !evidence.contradicts(fit) {
        let arcs = fit.arcs_without_symbol();
        let reason = if !has_arcs {
            WhyUnchecked::NoArcs
        } else if arcs == 0 {
            WhyUnchecked::TooFewArcs
        } else if evidence.image.is_listing() {
            WhyUnchecked::PartialListing { arcs }
        } else {
            WhyUnchecked::Stripped { arcs }
        };
        return Some(Warning::new(GmonWarning::UncheckedShift { binary, reason }));
    }
    if !has_arcs {
        return Some(Warning::new(GmonWarning::NoArcs { binary }));
    }
    let has_usual_range = evidence.producer.range == HistogramRange::StartupSymbols
        && evidence.expected.is_declared
        && evidence.scope != Scope::OwnCode;
    if has_usual_range && fit.bounds == RangeMatch::Custom && evidence.span.is_some() {
        return Some(Warning::new(GmonWarning::CustomRange { binary }));
    }
    None
}

/// Says that some arcs start where the binary has no call of their callee, though too few to rule out
/// the shift. In a stripped binary, up to a quarter of them may. A fit that the evidence contradicts
/// gets no such warning.
fn wrong_callers_warning(evidence: &Evidence<'_>, fit: &Fit) -> Option<Warning> {
    /// Stripping may leave nothing to show that a signal handler returns to a trampoline, so one
    /// caller in this many may then lack its call.
    const ONE_TOLERATED_IN: usize = 4;
    let tolerated = if evidence.image.is_stripped() {
        fit.callers_checked / ONE_TOLERATED_IN
    } else {
        0
    };
    if fit.callers_wrong <= tolerated || evidence.contradicts(fit) {
        return None;
    }
    Some(Warning::new(GmonWarning::WrongCallers {
        binary: evidence.image.name().to_string(),
        wrong: fit.callers_wrong,
        checked: fit.callers_checked,
    }))
}

/// The warning for a binary that cannot move, and yet fits only at a shift that nobody gave.
fn unexpected_move_warning(evidence: &Evidence<'_>, choice: &Choice) -> Option<Warning> {
    let shift = choice.fit.shift;
    let has_moved = shift != infer::unmoved_shift(evidence);
    if evidence.binary.linkage != Linkage::Fixed || choice.method != Method::Inferred || !has_moved
    {
        return None;
    }
    let binary = evidence.image.name().to_string();
    Some(Warning::new(GmonWarning::FixedBinaryMoved {
        binary,
        shift,
    }))
}
