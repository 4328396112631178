//! What a gmon.out adds to the meaning of the location that the user gave.

use std::path::Path;

use super::evidence::{Evidence, Fit};
use crate::address::{RuntimeAddress, Shift};
use crate::files::{Input, text};
use crate::format::gmon::Dialect;
use crate::format::maps::{self, Mapping};
use crate::image::{Extent, Image};
use crate::locate::{self, Claim, Location, Method, functions_at_page_offset, shift_from_mappings};
use crate::text::file_name;
use crate::{Error, ErrorKind, Result};

/// Lists the shifts that the user may have meant by `location`, the likeliest first, with the
/// method by which they were given. For a maps file it reads that file, and fails if the binary is
/// not in it.
pub(super) fn possible_claims(
    evidence: &Evidence<'_>,
    location: &Location,
) -> Result<(Method, Vec<Claim>)> {
    let (method, mut claims) = locate::possible_claims(evidence.image, location)?;
    if let Location::Maps(path) = location {
        claims = claims_of_maps(evidence, path).map_err(|error| error.in_file(path))?;
    }
    Ok((method, claims))
}

/// Guesses which function the user saw at `address`: the one that starts there under the confirmed
/// shifts of `fits`. Returns `None` unless there is exactly one.
pub(super) fn function_by_confirmed_shifts(
    evidence: &Evidence<'_>,
    address: RuntimeAddress,
    fits: &[Fit],
) -> Option<Claim> {
    let image = evidence.image;
    let functions = fits.iter().filter_map(|fit| {
        let fixed = evidence.static_instruction(fit.shift, address);
        image.function_starting_at(fixed)
    });
    claim_of_only_function(image, address, functions)
}

/// Guesses which function the user saw at `address`: the one that starts at the same offset in a
/// page. Returns `None` unless there is exactly one.
pub(super) fn function_by_page_offset(image: &Image, address: RuntimeAddress) -> Option<Claim> {
    claim_of_only_function(image, address, functions_at_page_offset(image, address))
}

/// Returns the claim that the only one of `functions` ran at `address`, if there is only one.
fn claim_of_only_function<'a>(
    image: &Image,
    address: RuntimeAddress,
    mut functions: impl Iterator<Item = &'a Extent>,
) -> Option<Claim> {
    let (Some(function), None) = (functions.next(), functions.next()) else {
        return None;
    };
    Some(Claim::of_function(image, function, address))
}

/// Reads the maps file at `path`, and returns the shift that it gives the binary, by its first
/// mapping alone if the others do not fit. glibc subtracts the main program's load address from
/// what it writes, so a GNU file gets a second claim with that subtracted.
fn claims_of_maps(evidence: &Evidence<'_>, path: &Path) -> Result<Vec<Claim>> {
    // The run has read this file before, and has warned if it is in another encoding.
    let mappings = text::parse(&Input::open(path)?, &mut Vec::new(), maps::parse)?;
    let image = evidence.image;
    let first = first_mapping_of(image, &mappings)?;
    let mut own = mappings.clone();
    own.retain(|mapping| mapping.path == first.path);
    // The profile is the judge here, so the first mapping is enough where the rest do not fit.
    let shift = shift_from_mappings(&own, image).unwrap_or_else(|_| {
        let base = RuntimeAddress(first.range.start.0.wrapping_sub(first.offset));
        Shift::between(base, image.base.unwrap_or_default())
    });
    let origin = format!("{} maps it at {}", path.display(), first.range.start);
    let mut claims = vec![Claim::of_shift(shift, origin.clone())];
    if evidence.file.dialect == Dialect::Gnu
        && let Some(host) = mappings.iter().find(|mapping| mapping.is_file())
    {
        let host = host.range.start;
        claims.push(Claim::of_shift(
            Shift(shift.0.wrapping_sub(host.0.cast_signed())),
            format!("{origin}, less the {host} that glibc subtracted"),
        ));
    }
    Ok(claims)
}

/// Finds the first mapping of `image`. One with its very name comes before others that match it. It
/// fails if no mapped file is named for it.
fn first_mapping_of<'a>(image: &Image, mappings: &'a [Mapping]) -> Result<&'a Mapping> {
    let name = image.name();
    let is_its = |mapping: &&Mapping| mapping.is_file() && image.is_named_for(&mapping.path, None);
    let own = mappings.iter().filter(is_its);
    own.min_by_key(|mapping| !file_name(&mapping.path).eq_ignore_ascii_case(&name))
        .ok_or_else(|| {
            let cause = format!("no mapping is of a file called {name}");
            Error::new(ErrorKind::NotFound, cause)
        })
}
