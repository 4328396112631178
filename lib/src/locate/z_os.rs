//! The return addresses of z/OS, where the top bit of 32 is the addressing mode.

use std::path::Path;

use super::locator::Locator;
use super::resolver::Resolver;
use crate::Result;
use crate::address::{AddressKind, RuntimeAddress};
use crate::format::frame::RawFrame;

const ALL_BITS: u64 = u64::MAX;
const LOW_31_BITS: u64 = (1 << 31) - 1;

/// The resolver for a log at `path` that has `returns` and no mappings, and the mask of the bits that belong
/// to an address. The top bit of 32 is masked off if the log `is_from_z_os`, or if a binary fits only without
/// it, as in a log converted from EBCDIC. Fails if the addresses contradict a given binary.
pub(crate) fn resolver_of_returns(
    returns: &[RuntimeAddress],
    is_from_z_os: bool,
    locator: &Locator,
    path: &Path,
) -> Result<(Resolver, u64)> {
    let with_mask = |mask: u64| {
        let frame = |address: &RuntimeAddress| RawFrame::at(address.0 & mask, AddressKind::Return);
        let mut resolver = Resolver::new(Vec::new(), locator, path)?;
        resolver.add_frames(&Vec::from_iter(returns.iter().map(frame)));
        resolver.check_given_binaries()?;
        Ok((resolver, mask))
    };
    let has_module = |found: &Result<(Resolver, u64)>| {
        let found = found.as_ref();
        found.is_ok_and(|(resolver, _)| !resolver.space.modules().is_empty())
    };
    if returns.iter().any(|address| address.0 > u32::MAX.into()) {
        return with_mask(ALL_BITS);
    }
    if is_from_z_os {
        return with_mask(LOW_31_BITS);
    }
    let unmasked = with_mask(ALL_BITS);
    if has_module(&unmasked) {
        return unmasked;
    }
    let masked = with_mask(LOW_31_BITS);
    if has_module(&masked) {
        masked
    } else {
        unmasked
    }
}
