//! A binary together with its shift, and the addresses that this gives the frames in it.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::evidence;
use crate::address::{AddressKind, CodeAddress, RuntimeAddress, Shift, StaticAddress};
use crate::image::Image;

/// A binary, and where it was.
#[derive(Clone, Debug)]
pub(crate) struct Placed {
    pub image: Arc<Image>,
    pub shift: Shift,
}

/// A frame's address as its binary has it.
#[derive(Clone, Debug)]
pub(crate) struct BinaryAddress {
    pub image: Arc<Image>,
    pub address: StaticAddress,
    pub(super) kind: AddressKind,
}

impl Placed {
    pub(crate) fn to_static(&self, address: RuntimeAddress) -> StaticAddress {
        self.image.to_static(address, self.shift)
    }

    pub(crate) fn to_runtime(&self, address: StaticAddress) -> RuntimeAddress {
        self.image.to_runtime(address, self.shift)
    }

    /// Where in the binary a frame at `code` is.
    pub(super) fn locate(&self, code: CodeAddress) -> BinaryAddress {
        BinaryAddress {
            image: Arc::clone(&self.image),
            address: self.to_static(code.address),
            kind: code.kind,
        }
    }
}

impl BinaryAddress {
    /// An address inside the instruction that the frame was running, which is the one to look up.
    pub(crate) fn instruction(&self) -> StaticAddress {
        evidence::instruction(&self.image, self.address, self.kind)
    }

    /// The symbol of the function that the frame is in, which may be mangled.
    pub(crate) fn symbol(&self) -> Option<&str> {
        let function = self.image.function_at(self.instruction())?;
        Some(self.image.symbol_of(function).undecorated())
    }

    /// Whether the frame is at the code to which a signal handler or a coroutine returns.
    pub(crate) fn is_trampoline(&self) -> bool {
        evidence::is_at_trampoline(&self.image, self.address, self.kind)
    }

    /// Whether the frame is at the code to which a signal handler returns, and not just at the start of
    /// some function.
    pub(super) fn is_signal_return(&self) -> bool {
        let name = self.symbol();
        let is_named_so = |name: &str| name.contains("restore") || name.contains("sigreturn");
        self.is_trampoline() && name.is_none_or(is_named_so)
    }

    /// Whether its binary is the same build as `image`.
    pub(super) fn is_in(&self, image: &Arc<Image>) -> bool {
        Arc::ptr_eq(&self.image, image) || self.image.is_same_build_as(image)
    }

    /// The same address, taken to be of another `kind`.
    pub(super) fn with_kind(&self, kind: AddressKind) -> Self {
        Self {
            kind,
            ..self.clone()
        }
    }

    /// Whether the binary's code shows that no frame can be here.
    pub(super) fn is_impossible(&self) -> bool {
        evidence::is_out_of_place(&self.image, self.address, self.kind) && !self.is_trampoline()
    }

    /// What equality and hashing go by: the binary's address in memory, since each is read once, and the
    /// frame's static address and kind.
    fn identity(&self) -> (*const Image, StaticAddress, AddressKind) {
        (Arc::as_ptr(&self.image), self.address, self.kind)
    }
}

impl PartialEq for BinaryAddress {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for BinaryAddress {}

impl Hash for BinaryAddress {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
