//! What a binary's code says about numbers that may be its frames.

use foldhash::HashSet;

use crate::address::{AddressKind, StaticAddress};
use crate::diagnostic::share_after_call;
use crate::image::Image;
use crate::locate::evidence::{is_at_trampoline, return_address};

/// What a number is, if it is taken for an address in one binary.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::locate) enum Role {
    /// It is not in the code.
    Data,
    /// It is at a call, as the frame of a caller is.
    Caller,
    /// It is a pointer to a function, or it is in code whose calls cannot be read.
    Neutral,
    /// It is elsewhere in the code. Only the instruction that was running can be.
    Stray,
}

impl Role {
    /// The role of `address` in a log that prints addresses of `kind` for callers.
    pub(in crate::locate) fn of(image: &Image, address: StaticAddress, kind: AddressKind) -> Self {
        if image.code_at(address).is_none() && image.function_at(address).is_none() {
            return Self::Data;
        }
        let after_call = return_address(image, address.0, kind).map(StaticAddress);
        match after_call.and_then(|it| image.follows_call(it)) {
            Some(true) => Self::Caller,
            Some(false) if !is_at_trampoline(image, address, AddressKind::Return) => Self::Stray,
            _ => Self::Neutral,
        }
    }
}

/// How the distinct numbers of some stacks fit one binary.
#[derive(Clone, Copy, Debug, Default)]
pub(in crate::locate) struct Tally {
    pub in_code: usize,
    pub callers: usize,
    /// All of them, and those beyond the one that each stack may have.
    pub strays: usize,
    excess_strays: usize,
}

impl Tally {
    /// Counts the `addresses` of one stack, and returns the kind of address that fits them best: some
    /// programs print return addresses, and some step back into the call.
    pub(super) fn of_stack(image: &Image, addresses: &[StaticAddress]) -> (Self, AddressKind) {
        let distinct = HashSet::from_iter(addresses.iter().copied());
        let [returns, in_calls] = [AddressKind::Return, AddressKind::InCall].map(|kind| {
            let mut tally = Self::default();
            for &address in &distinct {
                tally.count(Role::of(image, address, kind));
            }
            (tally, kind)
        });
        if in_calls.0.callers > returns.0.callers {
            in_calls
        } else {
            returns
        }
    }

    /// Counts one more number of a single stack.
    pub(in crate::locate) fn count(&mut self, role: Role) {
        self.in_code += usize::from(role != Role::Data);
        self.callers += usize::from(role == Role::Caller);
        self.strays += usize::from(role == Role::Stray);
        self.excess_strays = self.strays.saturating_sub(1);
    }

    pub(super) fn add(&mut self, other: Self) {
        self.in_code += other.in_code;
        self.callers += other.callers;
        self.strays += other.strays;
        self.excess_strays += other.excess_strays;
    }

    /// Whether there are too many strays for the right binary at the right place.
    pub(in crate::locate) fn contradicts(self) -> bool {
        self.excess_strays * 4 > self.callers
    }

    /// The evidence as a clause of a sentence.
    pub(super) fn describe(self) -> String {
        share_after_call(self.callers, self.callers + self.strays)
    }
}
