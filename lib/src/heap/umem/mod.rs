//! libumem, with or without `UMEM_DEBUG`.

mod arenas;
mod caches;
mod dwarf;
mod layout;
mod records;
mod tags;

use std::ops::Range;

use dwarf::Structures;
use layout::{CACHE_NAME, Layout};
use rayon::prelude::*;
use records::Cache;
use tags::Tagged;

use super::blocks::{Blocks, Runs};
use super::{Depth, Findings, Trace};
use crate::process::{Memory, Modules, Process};
use crate::{Error, ErrorKind, Hint, Result};

const UMEM_READY: u32 = 3;
const MAX_CACHES: usize = 1 << 16;

/// `None` if the process has not started to use libumem.
pub(super) fn walk(
    process: &Process,
    modules: &Modules<'_>,
    depth: Depth,
) -> Result<Option<Findings>> {
    let memory = &process.memory;
    let mut findings = Findings::new("libumem");
    let Some((null_cache, described)) = find(process, modules, &mut findings)? else {
        return Ok(None);
    };
    let Some((layout, (caches, is_whole))) =
        (described.into_iter().chain(Layout::known(memory.width())))
            .find_map(|layout| Some((layout, ring(memory, null_cache, &layout)?)))
    else {
        let cause = "libumem's caches are missing, damaged or laid out in an unknown way; \
                     another port can be read only with its DWARF";
        return Err(Error::new(ErrorKind::Unsupported, cause).with_hint(Hint::GiveDwarf));
    };
    let Some(first) = caches.first() else {
        return Ok(None);
    };
    // No structure is smaller than a word, and none is met more than a few times.
    let budget = memory.present.size();
    let caches: Vec<&Cache> = caches.iter().filter(|cache| !cache.is_internal()).collect();
    let estimate = caches
        .iter()
        .fold(0u64, |sum, cache| sum.saturating_add(cache.buffers));
    let mut walk = Walk {
        memory,
        layout,
        depth,
        budget,
        blocks: Vec::with_capacity(estimate.min(memory.written.size() / 16) as usize),
        findings,
    };
    if !is_whole {
        walk.broken(
            null_cache,
            "the ring of caches that starts here is broken".into(),
        );
    }
    caches.iter().for_each(|cache| walk.cache(cache));
    walk.arenas(first.arena);
    if depth == Depth::Verify && !caches.iter().any(|cache| cache.has_tags()) {
        let message =
            "only the lists were checked: redzones and free patterns need UMEM_DEBUG=default";
        walk.findings.warn("no-redzones", message);
    }
    walk.findings.code = process.file_at(null_cache).map(|file| file.path.clone());
    Ok(Some(walk.finish()))
}

/// The address of `umem_null_cache`, and the layout that the library's DWARF gives.
fn find(
    process: &Process,
    modules: &Modules<'_>,
    findings: &mut Findings,
) -> Result<Option<(u64, Option<Layout>)>> {
    let memory = &process.memory;
    // The cache's name shows which modules are worth opening, and stands in if none can be.
    let name = memchr::memmem::Finder::new(b"invalid_cache\0");
    let candidates = (process.data().flat_map(|range| memory.pieces(range)))
        .flat_map(|(start, bytes)| {
            name.find_iter(bytes)
                .map(move |offset| start + offset as u64)
        })
        .filter_map(|name| name.checked_sub(CACHE_NAME));
    for candidate in candidates.take(16) {
        // Two modules may define these names, so all must come from the same one.
        let symbols = modules
            .at(candidate)
            .filter(|module| module.address_of(&["umem_alloc", "_umem_alloc"]).is_some());
        let Some((module, ready)) =
            symbols.and_then(|module| Some((module, module.address_of(&["umem_ready"])?)))
        else {
            let is_ring = |layout| {
                ring(memory, candidate, &layout).is_some_and(|(caches, _)| !caches.is_empty())
            };
            if Layout::known(memory.width()).any(is_ring) {
                let message = "libumem's symbols were not found, so its caches were found by their shape \
                               and umem_ready was not checked";
                let warning = crate::Warning::new("no-umem-symbols", message);
                findings.warnings.push(warning.with_hint(Hint::FindBinary));
                return Ok(Some((candidate, None)));
            }
            continue;
        };
        match memory.record::<u32>(ready, ()) {
            Some(UMEM_READY) => {
                let structures = module.dwarf().and_then(Structures::read);
                let layout = structures
                    .and_then(|structures| Layout::from_dwarf(&structures, memory.width()));
                return Ok(Some((
                    module.address_of(&["umem_null_cache"]).unwrap_or(candidate),
                    layout,
                )));
            }
            // It is loaded and has never been called.
            Some(0 | 1) => {}
            state => {
                let state = state.map_or("not in the core".into(), |state| {
                    state.cast_signed().to_string()
                });
                let cause = format!(
                    "libumem is starting or has failed to: umem_ready is {state}, and 3 means ready"
                );
                return Err(Error::new(ErrorKind::Unsupported, cause));
            }
        }
    }
    Ok(None)
}

/// The caches, and whether their ring closes; `None` if the data do not have this layout.
fn ring(memory: &Memory, null_cache: u64, layout: &Layout) -> Option<(Vec<Cache>, bool)> {
    let read = |address: u64| {
        let cache: Cache = memory.record(address, (address, layout))?;
        // A cache's list of slabs starts with an empty one that names the cache.
        (memory.word(address + layout.cache_nullslab)? == address).then_some(cache)
    };
    let (mut previous, mut address) = (null_cache, read(null_cache)?.next);
    let mut caches = Vec::new();
    while address != null_cache
        && caches.len() < MAX_CACHES
        && let Some(cache) = read(address).filter(|cache| cache.previous == previous)
    {
        (previous, address) = (address, cache.next);
        caches.push(cache);
    }
    // The CPUs of a cache have the same size of magazine, unless it is being changed.
    let disagrees = |cache: &&Cache| {
        let mut sizes = cache
            .cpus(memory, layout)
            .take(2)
            .map(|cpu| cpu.map(|cpu| cpu.magazine_size));
        sizes
            .next()
            .zip(sizes.next())
            .is_some_and(|(first, second)| first != second)
    };
    let is_whole = address == null_cache;
    (caches.iter().filter(disagrees).count() <= 1 && (is_whole || !caches.is_empty()))
        .then_some((caches, is_whole))
}

struct Walk<'a> {
    memory: &'a Memory,
    layout: Layout,
    depth: Depth,
    /// The steps that are left. Only lists that share their members can use them up.
    budget: u64,
    blocks: Vec<Range<u64>>,
    findings: Findings,
}

impl Walk<'_> {
    fn spend(&mut self, steps: u64) -> bool {
        self.budget = self.budget.saturating_sub(steps);
        self.budget > 0
    }

    /// Records damage that hides blocks, and with them their pointers.
    fn broken(&mut self, address: u64, what: String) {
        self.findings.problem(address, what);
        self.findings.lacks_metadata = true;
    }

    /// Adds the block in a live buffer. The buffer's tail may hold old links, so it is left out.
    fn add(&mut self, buffer: Range<u64>, may_have_tag: bool, trace: Option<Trace>) -> Range<u64> {
        let block = match may_have_tag.then(|| tags::malloc_tag(self.memory, &buffer)) {
            Some(Tagged::Block(block)) => block,
            Some(Tagged::Freed) => {
                self.findings.doubtful.push(buffer.start);
                buffer
            }
            Some(Tagged::No) | None => buffer,
        };
        self.findings
            .traces
            .extend(trace.map(|trace| (block.start, trace)));
        self.blocks.push(block.clone());
        block
    }

    fn finish(mut self) -> Findings {
        let mut blocks = std::mem::take(&mut self.blocks);
        blocks.par_sort_unstable_by_key(|block| (block.start, block.end));
        self.findings
            .traces
            .par_sort_unstable_by_key(|&(block, _)| block);
        let mut runs = Runs::new(8);
        for block in blocks {
            if block.start < runs.end() {
                self.broken(block.start, "two buffers overlap here".into());
            } else {
                runs.push(block.start, block.end - block.start);
            }
        }
        self.findings.blocks = Blocks::new(runs.finish());
        self.findings
    }
}
