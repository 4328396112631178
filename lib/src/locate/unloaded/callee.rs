//! What a frame had called, and whether a call in a binary can have led there.

use std::sync::Arc;

use crate::address::StaticAddress;
use crate::image::{Destinations, names};
use crate::locate::evidence::CallEvidence;

/// What sanitizers, allocators and the C library put before the name of a function.
const NAME_PREFIXES: [&str; 7] = [
    "interceptor_",
    "wrap_",
    "libc_",
    "GI_",
    "tc_",
    "je_",
    "replace_",
];
/// The names of functions that may end by jumping to an allocation function have one of these.
const ALLOCATION_WORDS: [&str; 5] = ["alloc", "memalign", "new", "dup", "mmap"];

/// The next frame inward from one that has no module.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Callee {
    /// There is none, or it has no name.
    Unknown,
    /// It has no module either, and comes just before this frame in the list of such frames.
    PreviousFrame,
    /// It is `malloc` or one of its relatives.
    Allocator,
    /// It is this function of another module.
    Function(Arc<str>),
}

impl Callee {
    /// The callee with this name, which may be mangled or not. Any allocation function gives
    /// `Allocator`.
    pub(crate) fn named(name: &str) -> Self {
        let name = plain_name(name);
        if names::ALLOCATION_FUNCTIONS.contains(&name.as_str()) {
            Self::Allocator
        } else {
            Self::Function(name.into())
        }
    }

    /// Judges a call that has `destinations`. `previous_frame` is where the frame before this one
    /// is, if it is in the same binary. Returns `None` if the call cannot have led to this callee.
    pub(super) fn judge(
        &self,
        destinations: &PlainDestinations,
        previous_frame: Option<StaticAddress>,
    ) -> Option<CallEvidence> {
        let Destinations {
            own,
            imported,
            is_incomplete,
        } = &destinations.0;
        let leads_there = match (self, previous_frame) {
            (Self::PreviousFrame, Some(frame)) => own.iter().any(|code| code.contains(&frame)),
            (Self::Allocator, _) => imported.iter().any(|name| may_allocate(name)),
            (Self::Function(callee), _) => imported.iter().any(|name| **name == **callee),
            (Self::Unknown, _) | (Self::PreviousFrame, None) => false,
        };
        if leads_there {
            return Some(CallEvidence::LeadsToCallee);
        }
        match (self, previous_frame) {
            _ if *is_incomplete => Some(CallEvidence::MayLeadToCallee),
            // An allocator always finds its own caller, however its unwinder works.
            (Self::Allocator, _) => None,
            (Self::Unknown, _) => Some(CallEvidence::MayLeadToCallee),
            // A function of another module has other names, and tail calls that we do not see.
            (_, None) if !imported.is_empty() => Some(CallEvidence::MayLeadToCallee),
            _ => Some(CallEvidence::LeadsElsewhere),
        }
    }
}

/// The destinations of a call, with the names of imported functions as a [`Callee`] has them.
#[derive(Clone, Debug)]
pub(super) struct PlainDestinations(Destinations);

impl PlainDestinations {
    /// Takes `destinations`, and reduces each imported symbol to its plain, demangled name.
    pub(super) fn new(destinations: &Destinations) -> Self {
        let mut destinations = destinations.clone();
        for name in &mut destinations.imported {
            *name = plain_name(name);
        }
        Self(destinations)
    }
}

/// Guesses whether a function may end in an allocation, by whether its name has one of `ALLOCATION_WORDS`.
fn may_allocate(name: &str) -> bool {
    ALLOCATION_WORDS.iter().any(|word| name.contains(word))
}

/// A function's name without its parameters, its version, the suffix of a clone, and the prefixes
/// of its other names.
fn plain_name(name: &str) -> String {
    // In a name that Microsoft's compiler has mangled, an `@` starts no version.
    let versioned = name.split_once('@').filter(|_| !name.starts_with('?'));
    let name = names::demangle_bare(versioned.map_or(name, |(name, _)| name));
    let mut plain = name
        .split(['(', '.'])
        .next()
        .unwrap_or(&name)
        .trim_start_matches('_');
    while let Some(rest) = NAME_PREFIXES
        .iter()
        .find_map(|prefix| plain.strip_prefix(prefix))
    {
        plain = rest.trim_start_matches('_');
    }
    plain.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_allocation_function_is_known_by_each_of_its_symbols() {
        for name in [
            "malloc",
            "malloc@GLIBC_2.2.5",
            "je_mallocx",
            "_Znam",
            "??2@YAPEAX_K@Z",
            "??_U@YAPAXI@Z",
        ] {
            assert_eq!(Callee::named(name), Callee::Allocator, "{name}");
        }
        assert_eq!(Callee::named("free"), Callee::Function("free".into()));
    }
}
