//! gperftools' tcmalloc, from 2.6 on, shared or linked in. No symbol is needed.
//!
//! Its memory is divided into spans, each of which is one large object, many small ones of a size
//! class, or free. Nothing marks an object as used. The walk finds the spans through the page map,
//! and takes out the objects that are on the lists of the spans, the central cache and the threads.

mod caches;
mod objects;
mod profiler;
mod size_map;
mod spans;
mod walk;

use std::collections::BTreeSet;

use caches::{CentralCache, ThreadCache};
use objects::Objects;
use size_map::{MIN_SIZE, SizeMap};
use spans::{PageMap, Span};
use walk::TcmallocWalk;

use super::busy::BusyThreads;
use super::findings::{Findings, runtime_range};
use super::statistics::{Pool, Tally};
use super::variables::{module_of_variable, variables_of};
use super::walker::{MAX_COPIES, ReleaseCall, WalkInput, Walker};
use crate::Result;
use crate::address::RuntimeAddress;
use crate::format::limit::check_limit;
use crate::process::{MIN_PAGE_SIZE, Memory, Process, Ranges};

pub(super) const WALKER: Walker = Walker {
    name: "tcmalloc",
    title: "tcmalloc",
    detect,
    walk,
    max_padding: Some(|block, _| size_map::max_padding(block.size)),
    // The main thread's sampler is set up before the environment is read, and so waits for 16 MiB.
    stack_settings: "TCMALLOC_SAMPLE_PARAMETER=1 and libtcmalloc, not libtcmalloc_minimal \
                     (the first 16 MiB that the main thread allocates get no stack even then)",
    release: Some(ReleaseCall {
        call: "MallocExtension_ReleaseFreeMemory()",
        setting: None,
        undoes_fragmentation: false,
    }),
};

/// The page map is looked for with up to this many spans. One may be changing.
const TRIED_SPANS: usize = 3;
/// Damage is local, but a wrong layout spoils span after span. A layout is refused if at least this
/// many spans contradict it, and at least one in [`SPANS_PER_CONTRADICTION`].
const MIN_CONTRADICTIONS: usize = 3;
const SPANS_PER_CONTRADICTION: usize = 3;
/// The first objects that tcmalloc allocates for itself are no more than this.
const EARLY_OBJECTS: u64 = 4;
/// `MallocExtension` has more virtual functions than this in every release.
const MIN_EXTENSION_METHODS: u64 = 20;

/// Finds the tables of size classes.
fn detect(input: &WalkInput<'_>) -> Result<Option<Vec<RuntimeAddress>>> {
    let tables = SizeMap::search(&input.process.memory, &input.process.variable_memory());
    Ok((!tables.is_empty()).then(|| tables.into_iter().map(RuntimeAddress).collect()))
}

/// Walks each copy of tcmalloc in the process, from its table of size classes. Their findings are
/// merged, with the memory of the heap profiler, and more than 64 copies are an error.
fn walk(input: &WalkInput<'_>, tables: &[RuntimeAddress]) -> Result<Option<Findings>> {
    check_limit(tables.len(), MAX_COPIES, "copies of tcmalloc")?;
    let copies = tables
        .iter()
        .filter_map(|table| walk_copy(input, table.0).transpose());
    let Some(mut findings) = Findings::merge_all(copies)? else {
        return Ok(None);
    };
    let elsewhere = input
        .process
        .anonymous_writable_memory()
        .without(&findings.owned_memory());
    for range in profiler::find_memory(&input.process.memory, &elsewhere) {
        findings.own(range);
    }
    Ok(Some(findings))
}

/// Walks the tcmalloc whose sizes are at `table`: finds its spans through the page map, and takes
/// the objects on the free lists of the spans, the central cache and the threads out of the live
/// ones. Returns `None` if it fits no known layout, or too many spans contradict it.
fn walk_copy(input: &WalkInput<'_>, table: u64) -> Result<Option<Findings>> {
    let (process, memory) = (input.process, &input.process.memory);
    let Some(sizes) = SizeMap::read(memory, table) else {
        return Ok(None);
    };
    let module = module_of_variable(process, table);
    let variables = variables_of(process, module);
    let Some(central) = CentralCache::find(memory, &variables, &sizes) else {
        return Ok(None);
    };
    let mut some_spans = central.some_spans().take(TRIED_SPANS);
    let page_map = some_spans.find_map(|span| PageMap::find(memory, &variables, &sizes, span));
    let Some(page_map) = page_map else {
        return Ok(None);
    };
    let threads = ThreadCache::find_all(memory, &variables, &sizes);
    let spans = Vec::from_iter(page_map.spans());

    let records = memory_of_records(memory, &variables, &spans, &central, &threads);
    let busy = BusyThreads::find(input, module, &records);
    let mut findings = Findings::default();
    let used_spans = select_used_spans(process, &sizes, &page_map, spans, &busy, &mut findings);
    findings.owned.extend(records.iter().map(runtime_range));
    for leaf in &page_map.leaves {
        findings.lacks_metadata |= !memory.present.covers(leaf.entries.clone());
        findings.own(leaf.entries.clone());
    }
    // Without the threads' caches, their free objects would look lost.
    findings.lacks_metadata |= threads.is_empty();
    findings.warnings.extend(busy.warning(WALKER.title));

    let objects = Objects::new(memory, &sizes, used_spans)?;
    let mut walk = TcmallocWalk {
        memory,
        sizes: &sizes,
        objects: &objects,
        busy: &busy,
        busy_words: busy.words().collect(),
        findings,
        broken_classes: BTreeSet::new(),
    };
    let contradictions = walk.follow_span_lists();
    if contradictions >= MIN_CONTRADICTIONS
        && SPANS_PER_CONTRADICTION * contradictions >= objects.spans.len()
    {
        return Ok(None);
    }
    walk.follow_transfer_caches(&central);
    for cache in &threads {
        walk.follow_thread_cache(cache);
    }
    set_aside_default_extension(process, module, &objects);
    Ok(Some(walk.finish()))
}

/// Counts as free the `MallocExtension` that older releases make at start-up, replace and lose.
/// That is taken to be any of the first four objects of a span of 8-byte ones that seems to point
/// at a long vtable in `module`.
fn set_aside_default_extension(process: &Process, module: Option<&str>, objects: &Objects<'_>) {
    let smallest = objects
        .spans
        .iter()
        .filter(|used| used.object_size == MIN_SIZE);
    for used in smallest {
        let start = used.span.pages.start;
        for (address, word) in process
            .memory
            .words(start..start + EARLY_OBJECTS * MIN_SIZE)
        {
            if may_be_extension_vtable(process, module, word) {
                objects.set_aside(used, address);
            }
        }
    }
}

/// Whether a long table of functions in `module` is at `address`, as far as the core shows. If
/// tcmalloc is linked in, the program's own variables and vtables are in that module too.
fn may_be_extension_vtable(process: &Process, module: Option<&str>, address: u64) -> bool {
    let (memory, files) = (&process.memory, &process.files);
    // A core that lists no files shows only that the vtable is read-only.
    let is_read_only = memory.segment_at(address).is_some_and(|it| !it.writable);
    if files.path_at(address) != module || (module.is_none() && !is_read_only) {
        return false;
    }
    let mut entries =
        (0..MIN_EXTENSION_METHODS).filter_map(|index| memory.nth_word(address, index));
    // `gcore` has no segment for the code that it leaves out.
    entries.all(|entry| {
        files.path_at(entry) == module && memory.segment_at(entry).is_none_or(|it| it.executable)
    })
}

/// The memory of tcmalloc's records that point at objects: the pages of spans' records and of
/// sampled stacks, the threads' caches and the central cache. Many of their pointers are stale, so
/// they are no roots.
fn memory_of_records(
    memory: &Memory,
    variables: &Ranges,
    spans: &[Span],
    central: &CentralCache,
    threads: &[ThreadCache],
) -> Ranges {
    let deleted = spans::deleted_records(memory, variables, spans.len() as u64);
    let span_records = spans.iter().map(|span| span.address).chain(deleted);
    let sampled = spans
        .iter()
        .filter(|span| span.record.sample(memory).is_some());
    let stack_records = sampled.map(|span| span.record.objects);
    // Records have their pages to themselves. The unused frames of a stack are stale too.
    let record_pages: BTreeSet<u64> = span_records
        .chain(stack_records)
        .map(|address| address / MIN_PAGE_SIZE)
        .collect();
    record_pages
        .into_iter()
        .map(|page| page * MIN_PAGE_SIZE..(page + 1) * MIN_PAGE_SIZE)
        .chain(threads.iter().map(|cache| cache.range.clone()))
        .chain([central.range.clone()])
        .collect()
}

/// Returns those of `spans` that are in use and can be divided into objects. In `findings`, the
/// spans become the allocator's memory, the free ones form a pool, and a faulty one is left
/// unwalked and, if no thread is busy, recorded as damage.
fn select_used_spans(
    process: &Process,
    sizes: &SizeMap,
    page_map: &PageMap<'_>,
    spans: Vec<Span>,
    busy: &BusyThreads<'_>,
    findings: &mut Findings,
) -> Vec<Span> {
    let mut page_heap = Pool::new("free spans");
    let mut used: Vec<Span> = Vec::new();
    for span in spans {
        // Free memory is not scanned, so a free span with a damaged length could hide roots.
        if !span.record.is_in_use() && !page_map.has_last_page(&span) {
            if busy.is_empty() && !process.is_cut_short {
                let start = span.pages.start;
                let message = format!(
                    "the free span at {start:#x} has a length that the page map contradicts"
                );
                findings.add_problem(RuntimeAddress(span.address), message);
            }
            continue;
        }
        findings.own(span.pages.clone());
        if !span.record.is_in_use() {
            if !span.record.is_returned() {
                page_heap.free += Tally::one(span.size());
                page_heap.reserved += span.size();
                findings.idle.push(runtime_range(span.pages.clone()));
            }
        } else if let Some(fault) = fault_of_span(&process.memory, sizes, &span, used.last()) {
            findings.unwalked.push(runtime_range(span.pages.clone()));
            if busy.is_empty() {
                let message = format!("the span at {:#x} {fault}", span.pages.start);
                findings.add_problem(RuntimeAddress(span.address), message);
            }
        } else {
            used.push(span);
        }
    }
    findings.pools.push(page_heap);
    used
}

/// Says why `span`, which is in use and comes after `previous`, cannot be divided into objects.
fn fault_of_span(
    memory: &Memory,
    sizes: &SizeMap,
    span: &Span,
    previous: Option<&Span>,
) -> Option<&'static str> {
    if previous.is_some_and(|previous| previous.pages.end > span.pages.start) {
        return Some("overlaps the one before it");
    }
    if memory.segment_at(span.pages.end - 1).is_none() {
        return Some("is not in the process's memory");
    }
    if !sizes.fits_span(span.record.size_class.into(), span.size()) {
        return Some("has a size class that does not fit it");
    }
    None
}
