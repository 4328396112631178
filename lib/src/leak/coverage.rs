//! Which memory is scanned for pointers, which is not, and why.

use serde::Serialize;

use super::graph::HeapGraph;
use super::missing::MissingMemory;
use crate::Warning;
use crate::diagnostic::MissingPart;
use crate::format::elf_core::{CoreSegment, ELF_MAGIC};
use crate::process::{Process, Ranges, ThreadStack};

/// The bytes of a process, by what the scan did with them.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Coverage {
    /// The roots, which were scanned: variables, stacks, thread-local storage, the program's own
    /// mappings, and the code that it made.
    pub roots: u64,
    /// The live blocks, which were scanned.
    pub blocks: u64,
    /// The code of binaries and the read-only files, which were skipped.
    pub read_only: u64,
    /// The free blocks and the allocator's records and reserves, which were skipped.
    pub allocator: u64,
    /// The stacks below their pointers and those of threads that have ended, which were skipped.
    pub unused_stack: u64,
    /// The pages that were never written.
    pub unwritten: u64,
    /// The memory that should have been scanned, and is not in the core.
    pub missing: u64,
}

/// The memory that a scan starts from, and how far that can be trusted.
pub(super) struct RootSurvey {
    pub root_memory: Ranges,
    /// The memory outside the heap in which the program can have put code of its own.
    pub generated_code: Ranges,
    pub coverage: Coverage,
    /// What is missing that could hold the only pointer to any block.
    pub missing: Option<MissingPart>,
    pub warnings: Vec<Warning>,
}

impl RootSurvey {
    /// Chooses the root memory and the generated code, accounts for every other byte of the
    /// process, and warns of memory that is missing.
    ///
    /// It starts from all memory that can hold data, and takes out the allocator's, the unused
    /// parts of `stacks` and what was never written. `live_bytes` is the size of all live blocks.
    pub(super) fn new(graph: &HeapGraph<'_>, stacks: &[ThreadStack], live_bytes: u64) -> Self {
        let HeapGraph {
            process,
            memory,
            findings,
            ..
        } = graph;
        let allocators = findings.owned_memory().without(&findings.root_memory());
        let data = memory.segments_where(|segment| can_hold_data(process, segment));
        let programs_data = data.without(&allocators);
        let in_use = programs_data.without(&stacks.iter().map(ThreadStack::unused).collect());
        let unwritten = in_use.without(&memory.written);
        let root_memory = in_use.without(&unwritten);

        let generated_code = memory
            .segments_where(|segment| is_generated_code(process, segment))
            .without(&allocators)
            .without(&stacks.iter().map(|stack| stack.range.clone()).collect());
        let sealed_code = generated_code.without(&data);
        let written_sealed_code = sealed_code.size() - sealed_code.without(&memory.written).size();

        let missing = MissingMemory::find(graph, &in_use, &sealed_code);
        let coverage = Coverage {
            roots: root_memory.size() + written_sealed_code,
            blocks: live_bytes,
            read_only: memory.segments_where(|_| true).size() - data.size() - written_sealed_code,
            allocator: (data.size() - programs_data.size())
                .saturating_sub(live_bytes.saturating_add(findings.hook_memory.size())),
            unused_stack: programs_data.size() - in_use.size(),
            unwritten: unwritten.size() - missing.root_bytes,
            missing: missing.bytes,
        };
        Self {
            missing: missing.part,
            warnings: missing.warnings,
            root_memory,
            generated_code,
            coverage,
        }
    }
}

/// Whether the process can have put aligned pointers in `segment`: it is writable, or is no code
/// and is anonymous or was sealed after relocation.
fn can_hold_data(process: &Process, segment: &CoreSegment) -> bool {
    if segment.writable {
        return true;
    }
    if segment.executable {
        return false;
    }
    // The program may have sealed plain memory after writing it.
    process.files.is_anonymous(segment.start) || is_sealed_after_relocation(process, segment)
}

/// Whether `segment` seems to be the part of a binary that the loader makes read-only after writing
/// it: it is past the start of its file, and a writable mapping of that file follows. glibc keeps
/// pointers to blocks there.
fn is_sealed_after_relocation(process: &Process, segment: &CoreSegment) -> bool {
    let Some(file) = process.files.mapping_at(segment.start) else {
        return false;
    };
    let next = process.memory.segment_at(file.range.end.0);
    file.offset > 0
        && next.is_some_and(|next| {
            next.writable && process.files.path_at(next.start) == Some(&file.path)
        })
}

/// Whether `segment` seems to hold code that the process made: it is executable, and is either
/// writable or anonymous with no ELF header. In a core that lists no files, it must be writable.
fn is_generated_code(process: &Process, segment: &CoreSegment) -> bool {
    if !segment.executable {
        return false;
    }
    if segment.writable {
        return true;
    }
    // The vDSO has no file either, and nor has any binary in a core that lists no files.
    process.files.is_anonymous(segment.start)
        && !process.files.is_empty()
        && !process
            .memory
            .bytes_from(segment.start)
            .starts_with(ELF_MAGIC)
}
