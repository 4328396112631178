//! Turns what the user said of a module's location into the shifts that they may have meant.

use std::path::Path;

use super::evidence::{Evidence, Fit, is_page_shift};
use crate::address::{RuntimeAddress, Shift, StaticAddress};
use crate::files::{Input, text};
use crate::format::gmon::Dialect;
use crate::format::maps::{self, Mapping};
use crate::image::{Extent, Image};
use crate::locate::{Location, Method, shift_from_mappings};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

/// One thing that the user may have meant.
pub(super) struct Claim {
    pub shift: Shift,
    /// Where the shift comes from, as in `_entry ran at 0x6f000000, static 0x1f000000`.
    pub origin: String,
    /// The address that they gave, and the static one that it is taken for.
    pub address: Option<(RuntimeAddress, StaticAddress)>,
}

impl Claim {
    fn of_shift(shift: Shift, origin: String) -> Self {
        Self {
            shift,
            origin,
            address: None,
        }
    }

    /// The claim that the static address `fixed` was at `runtime`. `event` says what happened
    /// there, such as `main ran`.
    fn of_address(event: &str, runtime: RuntimeAddress, fixed: StaticAddress) -> Self {
        Self {
            shift: Shift::between(runtime, fixed),
            origin: format!("{event} at {runtime}, static {fixed}"),
            address: Some((runtime, fixed)),
        }
    }

    /// The claim that the module was loaded at `address`, if the binary shows its base.
    fn of_base(image: &Image, address: RuntimeAddress) -> Option<Self> {
        let event = format!("{} was loaded", image.name());
        Some(Self::of_address(&event, address, image.base?))
    }

    /// The claim that the symbol called `name` was at `address`.
    fn of_symbol(image: &Image, name: &str, mut address: RuntimeAddress) -> Result<Self> {
        let symbol = image.find(name)?;
        if symbol.letter().eq_ignore_ascii_case(&'t') {
            address.0 = image.code_pointer(address.0);
        }
        let (event, fixed) = (format!("{} ran", symbol.name()), symbol.address());
        Ok(Self::of_address(&event, address, fixed.unwrap_or_default()))
    }
}

/// Lists the shifts that the user may have meant by `location`, the likeliest first, with the
/// method by which they were given.
pub(super) fn possible_claims(
    evidence: &Evidence<'_>,
    location: &Location,
) -> Result<(Method, Vec<Claim>)> {
    let image = evidence.image;
    match location {
        Location::Shift(shift) => {
            let claim = Claim::of_shift(*shift, "as given".to_owned());
            Ok((Method::Shift, vec![claim]))
        }
        Location::RuntimeBase(address) => match Claim::of_base(image, *address) {
            Some(claim) => Ok((Method::RuntimeBase, vec![claim])),
            None => {
                let cause = format!("{} does not show its base", image.name());
                Err(Error::usage(cause).with_hint(Hint::GiveRuntimeEntry))
            }
        },
        Location::RuntimeEntry { address, symbol } => {
            let claims = match symbol {
                Some(name) => vec![Claim::of_symbol(image, name, *address)?],
                None => claims_of_bare_address(image, *address),
            };
            Ok((Method::RuntimeEntry, claims))
        }
        Location::Maps(path) => {
            let claims = claims_of_maps(evidence, path).map_err(|error| error.in_file(path))?;
            Ok((Method::Maps, claims))
        }
    }
}

/// The claims for an address that came with no name: that it is the address of `entry`, of the
/// image's entry point, or of its base.
fn claims_of_bare_address(image: &Image, address: RuntimeAddress) -> Vec<Claim> {
    let code = RuntimeAddress(image.code_pointer(address.0));
    let mut claims = Vec::new();
    claims.extend(Claim::of_symbol(image, "entry", address).ok());
    if let Some(entry_point) = image.entry_point {
        claims.push(Claim::of_address("the entry point ran", code, entry_point));
    }
    claims.extend(Claim::of_base(image, address));
    claims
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
    let code = RuntimeAddress(image.code_pointer(address.0));
    let functions = image
        .functions()
        .iter()
        .filter(|function| is_page_shift(Shift::between(code, function.range.start)));
    claim_of_only_function(image, address, functions)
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
    let event = format!("{} ran", image.symbol_of(function).name());
    let code = RuntimeAddress(image.code_pointer(address.0));
    Some(Claim::of_address(&event, code, function.range.start))
}

/// Returns the shift that the maps file at `path` gives the binary. glibc subtracts the main
/// program's load address from what it writes, so a GNU file gets a second claim with that
/// subtracted.
fn claims_of_maps(evidence: &Evidence<'_>, path: &Path) -> Result<Vec<Claim>> {
    // The run has read this file before, and has warned if it is in another encoding.
    let mappings = text::parse(&Input::open(path)?, &mut Vec::new(), maps::parse)?;
    let image = evidence.image;
    let first = first_mapping_of(&image.name(), &mappings)?;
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

/// Finds the first mapping of the binary called `name`.
/// `libz.so` may be mapped as `libz.so.1.3`, and a listing may be called `libz.nm`.
fn first_mapping_of<'a>(name: &str, mappings: &'a [Mapping]) -> Result<&'a Mapping> {
    let stem = |name: &str| name.split('.').next().unwrap_or(name).to_lowercase();
    let mut files = mappings.iter().filter(|mapping| mapping.is_file());
    files
        .clone()
        .find(|mapping| file_name(&mapping.path).eq_ignore_ascii_case(name))
        .or_else(|| files.find(|mapping| stem(file_name(&mapping.path)) == stem(name)))
        .ok_or_else(|| {
            let cause = format!("no mapping is of a file called {name}");
            Error::new(ErrorKind::NotFound, cause)
        })
}
