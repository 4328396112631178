//! A binary together with its shift, which turns runtime addresses into static ones.

use std::sync::Arc;

use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::image::Image;

/// A binary, and where it was.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub image: Arc<Image>,
    pub shift: Shift,
}

impl Placed {
    pub(crate) fn to_static(&self, address: RuntimeAddress) -> StaticAddress {
        Self::static_address(&self.image, self.shift, address)
    }

    #[cfg(feature = "leaks")]
    pub(crate) fn to_runtime(&self, address: StaticAddress) -> RuntimeAddress {
        Self::runtime_address(&self.image, self.shift, address)
    }

    pub(super) fn static_address(
        image: &Image,
        shift: Shift,
        address: RuntimeAddress,
    ) -> StaticAddress {
        shift.to_static(address, image.width().unwrap_or(Width::Bits64))
    }

    pub(super) fn runtime_address(
        image: &Image,
        shift: Shift,
        address: StaticAddress,
    ) -> RuntimeAddress {
        shift.to_runtime(address, image.width().unwrap_or(Width::Bits64))
    }
}
