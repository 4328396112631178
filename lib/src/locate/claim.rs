//! Turns what the user said of a module's location into the shifts that they may have meant.

use super::location::{Location, Method};
use super::shift::{Addresses, explains, is_page_shift};
use crate::address::{PAGE_SIZE, RuntimeAddress, Shift, StaticAddress};
use crate::image::{Extent, Image};
use crate::{Error, Hint, Result};

/// One thing that the user may have meant.
#[derive(Clone, Debug)]
pub(crate) struct Claim {
    pub shift: Shift,
    /// Where the shift comes from, as in `_entry ran at 0x6f000000, static 0x1f000000`.
    pub origin: String,
    /// The address that they gave, and the static one that it is taken for.
    pub address: Option<(RuntimeAddress, StaticAddress)>,
}

/// All that the location which the user gave for one binary may mean.
#[derive(Clone, Debug)]
pub(super) struct StatedLocation {
    pub method: Method,
    /// The shifts of its claims, the likeliest first.
    claimed: Vec<Shift>,
    /// For an address that came with no name, the shift for each function that may have been there.
    of_functions: Vec<Shift>,
    /// Whether the binary can move only by whole pages.
    is_paged: bool,
}

impl Claim {
    pub(crate) fn of_shift(shift: Shift, origin: String) -> Self {
        Self {
            shift,
            origin,
            address: None,
        }
    }

    /// The claim that `function` started at `address`.
    pub(crate) fn of_function(image: &Image, function: &Extent, address: RuntimeAddress) -> Self {
        let event = format!("{} ran", image.symbol_of(function).name());
        let code = RuntimeAddress(image.code_pointer(address.0));
        Self::of_address(&event, code, function.range.start)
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

    /// The claim that the symbol called `name` was at `address`. A function's address loses ARM's Thumb
    /// bit, and a symbol that cannot be found is an error.
    fn of_symbol(image: &Image, name: &str, mut address: RuntimeAddress) -> Result<Self> {
        let symbol = image.find(name)?;
        if symbol.letter().eq_ignore_ascii_case(&'t') {
            address.0 = image.code_pointer(address.0);
        }
        let (event, fixed) = (format!("{} ran", symbol.name()), symbol.address());
        Ok(Self::of_address(&event, address, fixed.unwrap_or_default()))
    }
}

/// Returns the method of `location`, and what it may mean for `image`, the likeliest first. A maps file
/// is about many modules, and makes no claim by itself. It fails if the binary lacks the symbol or the
/// base that the location refers to.
pub(crate) fn possible_claims(image: &Image, location: &Location) -> Result<(Method, Vec<Claim>)> {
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
        Location::Maps(_) => Ok((Method::Maps, Vec::new())),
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

/// The functions that can have started at `address` under a shift by whole pages.
pub(crate) fn functions_at_page_offset(
    image: &Image,
    address: RuntimeAddress,
) -> impl Iterator<Item = &Extent> {
    let offset = image.code_pointer(address.0) % PAGE_SIZE;
    let functions = image.functions().iter();
    functions.filter(move |function| function.range.start.0 % PAGE_SIZE == offset)
}

impl StatedLocation {
    /// The shifts that `location` may mean for `image`, or `None` for a maps file. An address with no name
    /// may also be that of any function at the same offset in a page. Fails if the binary lacks the symbol or
    /// the base that is referred to.
    pub(super) fn of(image: &Image, location: &Location) -> Result<Option<Self>> {
        let (method, claims) = possible_claims(image, location)?;
        let mut stated = Self {
            method,
            claimed: claims.iter().map(|claim| claim.shift).collect(),
            of_functions: Vec::new(),
            is_paged: false,
        };
        if let &Location::RuntimeEntry {
            address,
            symbol: None,
        } = location
        {
            let functions = functions_at_page_offset(image, address);
            let claims = functions.map(|function| Claim::of_function(image, function, address));
            stated.of_functions = claims.map(|claim| claim.shift).collect();
            stated.is_paged = image.is_paged;
        }
        Ok((method != Method::Maps).then_some(stated))
    }

    /// Whether a loader can have given `image` any of the shifts that the user may have meant: one by whole
    /// pages or, for a binary that is not paged, any at all.
    pub(super) fn is_possible_for(&self, image: &Image) -> bool {
        let mut shifts = self.claimed.iter().chain(&self.of_functions);
        !image.is_paged || shifts.any(|&shift| is_page_shift(shift))
    }

    /// The likeliest claimed shift that `fits` or, failing that, that of the only function which does.
    /// Where a bare address was given for a paged binary, only shifts by whole pages count.
    pub(super) fn shift_that(&self, fits: impl Fn(Shift) -> bool) -> Option<Shift> {
        let is_possible = |shift: &&Shift| !self.is_paged || is_page_shift(**shift);
        let mut claimed = self.claimed.iter().filter(is_possible);
        if let Some(&shift) = claimed.find(|&&shift| fits(shift)) {
            return Some(shift);
        }
        let mut of_functions = self.of_functions.iter().filter(|&&shift| fits(shift));
        match (of_functions.next(), of_functions.next()) {
            (Some(&only), None) => Some(only),
            _ => None,
        }
    }

    /// Of the shifts that the user may have meant for `image`, the one that `addresses` bear out, or
    /// else the likeliest.
    pub(super) fn shift_for(&self, image: &Image, addresses: &Addresses) -> Option<Shift> {
        let borne_out = self.shift_that(|shift| explains(image, shift, addresses));
        borne_out.or_else(|| self.likeliest_shift())
    }

    /// The shift to take where no address bears one out: the likeliest possible claim, or else that of the
    /// only function which may be meant. With no such function, it is the first claim even if no loader gives
    /// it.
    fn likeliest_shift(&self) -> Option<Shift> {
        let first_claimed = self
            .claimed
            .first()
            .filter(|_| self.of_functions.is_empty());
        self.shift_that(|_| true).or(first_claimed.copied())
    }
}
