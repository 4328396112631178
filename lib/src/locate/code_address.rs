//! An address in a stack, and what it points at.

use crate::address::{RuntimeAddress, StaticAddress};
use crate::image::Image;

/// What an address in a stack points at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum AddressKind {
    /// The instruction that was running.
    Instruction,
    /// The instruction after a call.
    Return,
    /// Some byte of a call, which is what the sanitizers and Valgrind print.
    InCall,
    /// The instruction after a call, or one that a signal interrupted.
    ReturnOrInstruction,
}

impl AddressKind {
    /// The return address that `address` stands for, if it surely stands for one. It is runtime or
    /// static as `address` is, since a module moves by whole pages.
    pub(super) fn return_address(self, address: u64, image: &Image) -> Option<u64> {
        match self {
            Self::Return => Some(address),
            Self::InCall => Some(image.end_of_call_at(address)),
            Self::Instruction | Self::ReturnOrInstruction => None,
        }
    }

    /// An address inside the instruction that the frame at `address` was running.
    pub(crate) fn instruction(self, address: StaticAddress, image: &Image) -> StaticAddress {
        let is_return = match self {
            Self::Return => true,
            Self::ReturnOrInstruction => image.follows_call(address) != Some(false),
            Self::Instruction | Self::InCall => false,
        };
        StaticAddress(address.0.saturating_sub(is_return.into()))
    }

    /// Whether the code of `image` shows that no frame of this kind can be at `address`.
    pub(crate) fn is_impossible_at(self, address: StaticAddress, image: &Image) -> bool {
        match self.return_address(address.0, image) {
            Some(after_call) => image.follows_call(StaticAddress(after_call)) == Some(false),
            None => !image.is_listing() && image.code_at(address).is_none(),
        }
    }
}

/// One address of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CodeAddress {
    pub address: RuntimeAddress,
    pub kind: AddressKind,
}

impl CodeAddress {
    pub(crate) fn of_return(address: RuntimeAddress) -> Self {
        let kind = AddressKind::Return;
        Self { address, kind }
    }

    pub(crate) fn of_instruction(address: RuntimeAddress) -> Self {
        let kind = AddressKind::Instruction;
        Self { address, kind }
    }

    /// The address to look up: the byte before a return address, and any other address as it is.
    pub(crate) fn lookup_address(self) -> RuntimeAddress {
        match self.kind {
            AddressKind::Return => RuntimeAddress(self.address.0.saturating_sub(1)),
            _ => self.address,
        }
    }
}
