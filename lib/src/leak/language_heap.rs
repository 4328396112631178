//! The memory in which a language keeps its objects, apart from `malloc`.

use std::ops::Range;

use super::graph::HeapGraph;
use super::other_memory::OtherKind;
use crate::process::{Memory, Ranges};
use crate::text::file_name;

/// The runtimes that have a garbage collector, by the start of their file's name. Their references need
/// not be pointers, so none of their mappings can be called lost.
const RUNTIMES: [(&[&str], &str); 5] = [
    (&["libjvm.so"], "the JVM's heap and mappings"),
    (
        &["node", "nodejs", "libnode.so", "libv8.so"],
        "V8's heap and mappings",
    ),
    (&["libcoreclr.so"], ".NET's heap and mappings"),
    (&["ruby", "libruby"], "Ruby's heap and mappings"),
    (&["php", "php-fpm", "libphp"], "PHP's heap and mappings"),
];

/// The part of `mappings` in which a language keeps its objects, and whose that is.
pub(super) fn language_heap(graph: &HeapGraph<'_>, mappings: &Ranges) -> (OtherKind, Ranges) {
    let files = &graph.process.files;
    let binaries = (files.mappings().iter()).filter(|it| files.is_in_binary(it.range.start.0));
    let runtime = binaries.map(|it| file_name(&it.path)).find_map(|name| {
        // What may follow is a version, as in `libruby-3.1.so.3.1`.
        let is_version = |rest: &str| {
            rest.replace(".so", "")
                .chars()
                .all(|it| matches!(it, '0'..='9' | '.' | '-'))
        };
        let is_named = |start: &&str| name.strip_prefix(start).is_some_and(is_version);
        RUNTIMES
            .iter()
            .find(|(starts, _)| starts.iter().any(is_named))
    });
    match runtime {
        Some((_, name)) => (OtherKind::RuntimeHeap(name), mappings.clone()),
        None => (OtherKind::PythonHeap, python_pools(graph.memory, mappings)),
    }
}

/// The pools of CPython's allocator among `mappings`.
fn python_pools(memory: &Memory, mappings: &Ranges) -> Ranges {
    memory
        .written_pages(mappings)
        .filter_map(|page| python_pool_at(memory, page))
        .collect()
}

/// The pool that starts at `page`, if a `pool_header` of `obmalloc.c` is there. After four words it has the
/// number of its arena, its size class, and the offsets of its next block and of its last.
fn python_pool_at(memory: &Memory, page: u64) -> Option<Range<u64>> {
    const POOL_SIZES: [u64; 2] = [4 << 10, 16 << 10];
    const ALIGNMENTS: [u64; 2] = [8, 16];
    const LARGEST_BLOCK: u64 = 512;
    let fields: [u32; 4] = memory.record(page + 4 * memory.word_size(), ())?;
    let [_, class, next_offset, last_offset] = fields.map(u64::from);
    ALIGNMENTS.into_iter().find_map(|alignment| {
        let block_size = (class + 1) * alignment;
        let size = last_offset + block_size;
        let is_pool = block_size <= LARGEST_BLOCK
            && POOL_SIZES.contains(&size)
            && page.is_multiple_of(size)
            && (block_size..=size).contains(&next_offset);
        is_pool.then_some(page..page + size)
    })
}
