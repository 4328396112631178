//! libumem, with or without `UMEM_DEBUG`.
//!
//! Small blocks are buffers of caches, which carve them out of slabs and keep freed ones in
//! magazines. Large blocks are segments of vmem arenas.

mod arenas;
mod caches;
mod dwarf;
mod layout;
mod records;
mod ring;
mod tags;
mod walk;

use dwarf::DwarfStructures;
use layout::{CACHE_NAME_OFFSET, UmemLayout};
use ring::CacheRing;
use walk::UmemWalk;

use super::findings::Findings;
use super::walker::{Checks, WalkInput, Walker};
use crate::address::RuntimeAddress;
use crate::diagnostic::LeakWarning;
use crate::process::{LoadedBinary, Memory, Process};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result};

pub(super) const WALKER: Walker = Walker {
    name: "libumem",
    title: "libumem",
    detect,
    walk,
    max_padding: None,
    stack_settings: "UMEM_DEBUG=default",
    release: None,
};

// The values of `umem_ready`, from `umem_impl.h`.
const UMEM_UNTOUCHED: u32 = 0;
const UMEM_READY_STARTUP: u32 = 1;
const UMEM_READY: u32 = 3;

/// The name of `umem_null_cache`, which heads the ring of caches.
const NULL_CACHE_NAME: &[u8] = b"invalid_cache\0";
/// The most places with that name that are tried.
const MAX_CANDIDATES: usize = 16;
/// Damage is local, but a wrong layout spoils cache after cache. A layout is refused if at least
/// this many caches contradict it, and at least one in [`CACHES_PER_CONTRADICTION`] of those in use.
const MIN_CONTRADICTIONS: usize = 3;
const CACHES_PER_CONTRADICTION: usize = 3;

/// Finds `umem_null_cache`, if the process has started to use libumem. It is an error if libumem is
/// only half started, or is loaded and fits no known layout.
fn detect(input: &WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>> {
    let (process, memory) = (input.process, &input.process.memory);
    for candidate in null_cache_candidates(process) {
        if let Some((library, umem_ready)) = library_with_symbols(input, candidate) {
            if is_started(memory, umem_ready)? {
                let null_cache = library
                    .address_of(&["umem_null_cache"])
                    .unwrap_or(candidate);
                return Ok(Some(vec![null_cache]));
            }
            continue;
        }
        // Without symbols, the shape of the ring is the only evidence.
        let layouts = UmemLayout::known(memory.width());
        let rings =
            Vec::from_iter(layouts.filter_map(|layout| CacheRing::read(memory, candidate, layout)));
        if rings.iter().any(|ring| !ring.caches.is_empty()) {
            return Ok(Some(vec![candidate]));
        }
        let path = process.files.path_at(candidate.0);
        if rings.is_empty() && path.is_some_and(|path| file_name(path).starts_with("libumem")) {
            return Err(unknown_layout_error().with_hint(Hint::FindBinary));
        }
    }
    Ok(None)
}

/// Up to 16 addresses that `umem_null_cache` may have, by where its name, `invalid_cache`, is among
/// the binaries' variables.
fn null_cache_candidates(process: &Process) -> Vec<RuntimeAddress> {
    let finder = memchr::memmem::Finder::new(NULL_CACHE_NAME);
    process
        .data_segments()
        .flat_map(|range| process.memory.pieces(range))
        .flat_map(|(start, bytes)| {
            finder
                .find_iter(bytes)
                .map(move |offset| start + offset as u64)
        })
        .filter_map(|name| name.checked_sub(CACHE_NAME_OFFSET).map(RuntimeAddress))
        .take(MAX_CANDIDATES)
        .collect()
}

/// The binary at `address` and its `umem_ready`, if it has libumem's symbols. Two modules may define
/// these names, so all must come from the same one.
fn library_with_symbols<'a>(
    input: &WalkInput<'a>,
    address: RuntimeAddress,
) -> Option<(LoadedBinary<'a>, RuntimeAddress)> {
    let binary = input.modules.binary_at(address)?;
    binary.address_of(&["umem_alloc", "_umem_alloc"])?;
    Some((binary, binary.address_of(&["umem_ready"])?))
}

/// Whether libumem is set up, by the state at `umem_ready`; false if it has never been called. It
/// is an error if it is still starting or has failed to, or if the core lacks the state.
fn is_started(memory: &Memory, umem_ready: RuntimeAddress) -> Result<bool> {
    let cause = match memory.record::<u32>(umem_ready.0, ()) {
        Some(UMEM_READY) => return Ok(true),
        Some(UMEM_UNTOUCHED | UMEM_READY_STARTUP) => return Ok(false),
        Some(state) => format!(
            "libumem is starting or has failed to: umem_ready is {}, and 3 means ready",
            state.cast_signed()
        ),
        None => "libumem's state, umem_ready, is not in the core".to_owned(),
    };
    Err(Error::new(ErrorKind::Unsupported, cause))
}

/// Walks the caches of the ring that starts at the first of `null_caches`, and then the vmem
/// arenas. It warns if redzones that were to be checked are lacking. `None` if there
/// are no caches, and an error if at least three, and a third of those in use, do not add up.
fn walk(input: &WalkInput<'_>, null_caches: &[RuntimeAddress]) -> Result<Option<Findings>> {
    let (memory, null_cache) = (&input.process.memory, null_caches[0]);
    let library = library_with_symbols(input, null_cache).map(|(library, _)| library);
    let ring = read_ring(memory, null_cache, library)?;
    let Some(first_cache) = ring.caches.first() else {
        return Ok(None);
    };
    let caches = Vec::from_iter(ring.caches.iter().filter(|cache| !cache.is_internal()));
    let mut walk = UmemWalk::new(memory, ring.layout, input.checks, &caches);
    if let Some(target) = ring.bad_link {
        walk.note_broken_list(
            null_cache.0,
            target,
            "the ring of caches that starts here is broken",
        );
    }

    let (mut in_use, mut contradictions) = (0, 0);
    for cache in &caches {
        let fits_layout = walk.walk_cache(cache);
        in_use += usize::from(cache.buffers > 0 || !fits_layout);
        contradictions += usize::from(!fits_layout);
    }
    if contradictions >= MIN_CONTRADICTIONS && CACHES_PER_CONTRADICTION * contradictions >= in_use {
        let cause = format!(
            "{contradictions} of libumem's {in_use} caches in use do not add up: \
             this port of libumem keeps its buffers in an unknown way, or most of the heap is overwritten"
        );
        return Err(Error::new(ErrorKind::Unsupported, cause));
    }
    walk.walk_arenas(first_cache.arena);
    if input.checks == Checks::All && !caches.iter().any(|cache| cache.has_tags()) {
        walk.findings.warn(LeakWarning::NoRedzones);
    }
    Ok(Some(walk.finish()))
}

/// Reads the caches under the layout that `library`'s DWARF gives, or else under a known one. It is
/// an error if none fits, or if the DWARF shows that a field with a fixed place has moved.
fn read_ring(
    memory: &Memory,
    null_cache: RuntimeAddress,
    library: Option<LoadedBinary<'_>>,
) -> Result<CacheRing> {
    let structures = library
        .and_then(LoadedBinary::dwarf)
        .and_then(DwarfStructures::read);
    let mut described = None;
    if let Some(structures) = &structures {
        if let Some(field) = layout::misplaced_field(structures, memory.width()) {
            let cause = format!(
                "this port of libumem cannot be walked: by its DWARF, it has moved `{field}`, \
                 so it may keep free buffers in places of its own too"
            );
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        described = UmemLayout::from_dwarf(structures, memory.width());
    }
    described
        .into_iter()
        .chain(UmemLayout::known(memory.width()))
        .find_map(|layout| CacheRing::read(memory, null_cache, layout))
        .ok_or_else(|| {
            unknown_layout_error().with_hint(structures.is_none().then_some(Hint::GiveDwarf))
        })
}

/// The error for a libumem whose structures fit no layout that is known.
fn unknown_layout_error() -> Error {
    let cause = "libumem's caches are missing, damaged or laid out in an unknown way; \
                 another port can be read only with its DWARF";
    Error::new(ErrorKind::Unsupported, cause)
}
