//! Turns what the user said into a shift, and holds that against the profile.

use std::path::Path;

use super::bounds::Bounds;
use super::evidence::{Evidence, Fit, is_page_shift};
use super::{Choice, infer, refusal};
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::files::{Input, text};
use crate::format::gmon::Dialect;
use crate::format::maps::{self, Mapping};
use crate::locate::{Location, Method, shift_from_mappings};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

/// One thing that the user may have meant.
pub(super) struct Claim {
    pub shift: Shift,
    pub origin: String,
    /// The address that they gave, and the static one that it is taken for.
    pub address: Option<(RuntimeAddress, StaticAddress)>,
}

impl Claim {
    fn ran_at(what: &str, runtime: RuntimeAddress, fixed: StaticAddress) -> Self {
        let origin = format!("{what} at {runtime}, static {fixed}");
        Self {
            shift: Shift::between(runtime, fixed),
            origin,
            address: Some((runtime, fixed)),
        }
    }
}

pub(super) fn choose(evidence: &Evidence<'_>, location: &Location, force: bool) -> Result<Choice> {
    let (method, mut claims) = claims(evidence, location)?;
    let chosen = |claim: &Claim, fit| Choice {
        fit,
        method,
        origin: claim.origin.clone(),
        caveat: None,
    };
    let exact = |shift| {
        evidence
            .confirm(shift)
            .filter(|fit| fit.bounds == Bounds::Exact)
    };
    if let Some((claim, fit)) = claims
        .iter()
        .find_map(|claim| Some((claim, exact(claim.shift)?)))
    {
        return Ok(chosen(claim, fit));
    }

    let fits = infer::fits(evidence);
    if let Location::RuntimeEntry {
        address,
        symbol: None,
    } = location
    {
        claims.extend(function_starts(
            evidence,
            *address,
            &fits,
            claims.is_empty(),
        ));
    }
    if let Some((claim, fit)) = claims.iter().find_map(|claim| {
        Some((
            claim,
            fits.iter().find(|fit| is_same(evidence, fit, claim))?,
        ))
    }) {
        return Ok(chosen(claim, fit.clone()));
    }
    let mut tried: Vec<(&Claim, Fit)> = claims
        .iter()
        .map(|claim| (claim, evidence.fit(claim.shift)))
        .collect();
    // Stable, so that the order of the claims decides between equals.
    tried.sort_by_key(|(_, fit)| {
        (
            evidence.contradicts(fit),
            !evidence.confirms(fit),
            !fit.is_page_shift(),
        )
    });
    let right = if let [only] = &fits[..] {
        Some(only)
    } else {
        None
    };
    let Some((claim, fit)) = tried.into_iter().next() else {
        return Err(refusal::which_function(evidence, right));
    };

    let outweighs = |right: &Fit| {
        right.bounds == Bounds::Exact
            || !fit.is_page_shift() && right.is_page_shift()
            || fit.supported == 0
    };
    if !evidence.contradicts(&fit) && !right.is_some_and(outweighs) {
        return Ok(chosen(claim, fit));
    }
    if force {
        let text = format!(
            "shift {} is forced, though the profile contradicts it",
            fit.shift
        );
        return Ok(Choice {
            caveat: Some(("forced", text)),
            ..chosen(claim, fit)
        });
    }
    match right {
        // The address is a true one, but glibc or an earlier rewrite has done the work.
        Some(right)
            if right.shift == Shift::ZERO && method != Method::Shift && fit.is_page_shift() =>
        {
            let text =
                "it is already static, so the address that you gave is not needed".to_owned();
            Ok(Choice {
                caveat: Some(("already-static", text)),
                ..Choice::inferred(evidence, right.clone())
            })
        }
        _ => Err(refusal::claim_does_not_fit(evidence, claim, &fit, right)),
    }
}

fn is_same(evidence: &Evidence<'_>, fit: &Fit, claim: &Claim) -> bool {
    evidence
        .width
        .wrap(fit.shift.0.wrapping_sub(claim.shift.0).cast_unsigned())
        == 0
}

/// What a location may mean, the likeliest first.
fn claims(evidence: &Evidence<'_>, location: &Location) -> Result<(Method, Vec<Claim>)> {
    let image = evidence.image;
    let loaded = |address| {
        image
            .base
            .map(|base| Claim::ran_at(&format!("{} was loaded", image.name()), address, base))
    };
    let ran = |name: &str, address: RuntimeAddress| -> Result<Claim> {
        let symbol = image.find(name)?;
        let address = RuntimeAddress(if symbol.letter().eq_ignore_ascii_case(&'t') {
            image.code_pointer(address.0)
        } else {
            address.0
        });
        Ok(Claim::ran_at(
            &format!("{} ran", symbol.name()),
            address,
            symbol.address().unwrap_or_default(),
        ))
    };
    Ok(match location {
        Location::Shift(shift) => (
            Method::Shift,
            vec![Claim {
                shift: *shift,
                origin: "as given".to_owned(),
                address: None,
            }],
        ),
        Location::RuntimeBase(address) => {
            let unknown = || {
                Error::usage(format!("{} does not show its base", image.name()))
                    .with_hint(Hint::GiveRuntimeEntry)
            };
            (
                Method::RuntimeBase,
                vec![loaded(*address).ok_or_else(unknown)?],
            )
        }
        Location::RuntimeEntry {
            address,
            symbol: Some(name),
        } => (Method::RuntimeEntry, vec![ran(name, *address)?]),
        Location::RuntimeEntry {
            address,
            symbol: None,
        } => {
            let code = RuntimeAddress(image.code_pointer(address.0));
            let entry_point = image
                .entry_point
                .map(|entry| Claim::ran_at("the entry point ran", code, entry));
            let claims = [ran("entry", *address).ok(), entry_point, loaded(*address)];
            (Method::RuntimeEntry, claims.into_iter().flatten().collect())
        }
        Location::Maps(path) => (
            Method::Maps,
            from_maps(evidence, path).map_err(|error| error.in_file(path))?,
        ),
    })
}

/// The functions that start at `address` under a shift that fits; with nothing else to go by, the
/// only one that a shift by whole pages allows.
fn function_starts(
    evidence: &Evidence<'_>,
    address: RuntimeAddress,
    fits: &[Fit],
    is_last_resort: bool,
) -> Vec<Claim> {
    let image = evidence.image;
    let address = RuntimeAddress(image.code_pointer(address.0));
    let starts_there = |fit: &Fit| {
        let fixed = fit.shift.to_static(address, evidence.width);
        image
            .function_at(fixed)
            .filter(|function| function.range.start == fixed)
    };
    let mut functions: Vec<_> = fits.iter().filter_map(starts_there).collect();
    if fits.is_empty() && is_last_resort {
        functions.extend(
            image
                .functions()
                .iter()
                .filter(|function| is_page_shift(Shift::between(address, function.range.start))),
        );
    }
    match functions[..] {
        [function] => vec![Claim::ran_at(
            &format!("{} ran", image.symbol_of(function).name()),
            address,
            function.range.start,
        )],
        _ => Vec::new(),
    }
}

fn from_maps(evidence: &Evidence<'_>, path: &Path) -> Result<Vec<Claim>> {
    let image = evidence.image;
    let mappings = maps::parse(&text::decode(Input::open(path)?.bytes()))?;
    let name = image.name();
    // `libz.so` may be mapped as `libz.so.1.3`, and a listing may be called `libz.nm`.
    let stem = |name: &str| name.split('.').next().unwrap_or(name).to_lowercase();
    let is_exact = |mapping: &&Mapping| file_name(&mapping.path).eq_ignore_ascii_case(&name);
    let is_similar =
        |mapping: &&Mapping| mapping.is_file() && stem(file_name(&mapping.path)) == stem(&name);
    let found = mappings
        .iter()
        .find(is_exact)
        .or_else(|| mappings.iter().find(is_similar));
    let first = found.ok_or_else(|| {
        Error::new(
            ErrorKind::NotFound,
            format!("no mapping is of a file called {name}"),
        )
    })?;
    let own: Vec<Mapping> = mappings
        .iter()
        .filter(|mapping| mapping.path == first.path)
        .cloned()
        .collect();
    // The profile is the judge here, so the first mapping is enough where the rest do not fit.
    let by_base = Shift::between(
        RuntimeAddress(first.range.start.0.wrapping_sub(first.offset)),
        image.base.unwrap_or_default(),
    );
    let shift = shift_from_mappings(&own, image).unwrap_or(by_base);
    let origin = format!("{} maps it at {}", path.display(), first.range.start);
    let mut claims = vec![Claim {
        shift,
        origin: origin.clone(),
        address: None,
    }];
    if let Some(host) = mappings
        .iter()
        .find(|mapping| mapping.is_file())
        .filter(|_| evidence.dialect == Dialect::Gnu)
    {
        let shift = Shift(shift.0.wrapping_sub(host.range.start.0.cast_signed()));
        claims.push(Claim {
            shift,
            origin: format!(
                "{origin}, less the {} that glibc subtracted",
                host.range.start
            ),
            address: None,
        });
    }
    Ok(claims)
}
