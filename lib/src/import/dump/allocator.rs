//! Finds the allocator's own frames, which start every stack of some profilers and explain nothing.

use crate::address::RuntimeAddress;
use crate::format::Format;
use crate::format::heap::Dump;
use crate::format::symbolized::AddressNames;
use crate::image::names::demangle;
use crate::import::symbolize::call_site;
use crate::locate::AddressSpace;
use crate::profile::libraries::{AllocatorRole, allocator_role, is_allocator_library};
use crate::text::file_name;

/// No allocator is deeper than this when it takes a stack trace, even one that is not optimized.
const MAX_ALLOCATOR_DEPTH: usize = 16;
/// An optimized jemalloc is at most this deep.
const MAX_NAMELESS_DEPTH: usize = 4;

/// Whose code a frame is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    /// A function that has the name of one of an allocator's.
    Allocator(AllocatorRole),
    /// The allocator's own shared library.
    AllocatorLibrary,
    Nameless,
    Program,
}

/// Removes the allocator's frames from the stacks of one dump.
pub(super) struct AllocatorFrames {
    /// The owner of each address of the dump.
    owners: Vec<Owner>,
    /// How many frames are the allocator's in every stack, though nothing names them.
    nameless_depth: usize,
    /// Whether this profiler's stacks start inside the allocator.
    starts_inside: bool,
}

impl AllocatorFrames {
    /// `is_cut` says that the dump ends before its mappings.
    pub(super) fn new(
        dump: &Dump,
        space: &AddressSpace<'_>,
        carried: &AddressNames,
        format: Format,
        is_cut: bool,
    ) -> Self {
        let stacks = &dump.stacks;
        // With no mappings, nothing shows which frames are in the allocator's library.
        let may_hide_allocator =
            is_cut && stacks.len() > 1 && space.binaries().search.perf_maps.is_empty();
        let outside = if may_hide_allocator {
            Owner::Nameless
        } else {
            Owner::Program
        };
        let addresses = stacks.addresses.iter();
        let owners =
            addresses.map(|&address| owner_of_call(space, carried, address).unwrap_or(outside));
        let owners: Vec<Owner> = owners.collect();
        Self {
            nameless_depth: if format == Format::Jemalloc {
                shared_nameless_depth(dump, &owners)
            } else {
                0
            },
            owners,
            // gperftools' heap profiler starts its stacks at the caller of `malloc`.
            starts_inside: dump.kind != "heapprofile",
        }
    }

    /// The part of `stack` that is the program's. It is empty if every frame is the allocator's.
    pub(super) fn trim<'s>(&self, stack: &'s [u32]) -> &'s [u32] {
        // A guess must leave a frame.
        let mut trimmed = self.nameless_depth.min(stack.len().saturating_sub(1));
        let mut is_inside = self.starts_inside;
        for (depth, &frame) in stack
            .iter()
            .enumerate()
            .take(MAX_ALLOCATOR_DEPTH)
            .skip(trimmed)
        {
            // No frame lies between this one and those that are already trimmed.
            let adjoins_trimmed = depth == trimmed;
            // An unwinder's frames may come before the allocator's first.
            let may_follow_unwinder = trimmed == 0 && self.starts_inside;
            is_inside = match self.owners[frame as usize] {
                Owner::Allocator(AllocatorRole::Entry) => false,
                Owner::AllocatorLibrary if adjoins_trimmed => false,
                Owner::Allocator(AllocatorRole::Internal)
                    if adjoins_trimmed || may_follow_unwinder =>
                {
                    true
                }
                Owner::Allocator(AllocatorRole::PerhapsInternal)
                    if adjoins_trimmed && is_inside =>
                {
                    true
                }
                Owner::Allocator(_)
                | Owner::AllocatorLibrary
                | Owner::Nameless
                | Owner::Program => continue,
            };
            trimmed = depth + 1;
        }
        &stack[trimmed..]
    }
}

/// How many nameless frames start every stack alike, as those of a jemalloc do that is linked into
/// a stripped binary.
fn shared_nameless_depth(dump: &Dump, owners: &[Owner]) -> usize {
    let first = dump.stacks.iter().next().unwrap_or_default();
    let frames = first.iter().enumerate().take(MAX_NAMELESS_DEPTH);
    let shared = frames.take_while(|&(depth, frame)| {
        owners[*frame as usize] == Owner::Nameless
            && dump
                .stacks
                .iter()
                .all(|stack| stack.get(depth) == Some(frame))
    });
    shared.count()
}

/// Whose call returns to `address`, or `None` if it has no name and is outside every module.
fn owner_of_call(
    space: &AddressSpace<'_>,
    carried: &AddressNames,
    address: RuntimeAddress,
) -> Option<Owner> {
    let owner_of = |name: &str| allocator_role(name).map_or(Owner::Program, Owner::Allocator);
    let call = call_site(address);
    let module = space.module_at(call);
    if module.is_some_and(|it| is_allocator_library(file_name(space.modules()[it].path()))) {
        return Some(Owner::AllocatorLibrary);
    }
    if let Some([outermost, ..]) = carried.of_call(address) {
        return Some(owner_of(&demangle(outermost)));
    }
    let Ok(placed) = space.place(module?) else {
        return Some(Owner::Nameless);
    };
    let Some(function) = placed.image.function_at(placed.to_static(call)) else {
        return Some(Owner::Nameless);
    };
    let (_, name) = placed.image.names_of(placed.image.symbol_of(function));
    Some(owner_of(&name))
}
