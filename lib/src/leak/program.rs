//! Telling whether two scans are of one program, so that they can be compared.

use crate::Warning;
use crate::diagnostic::{BaselineDifference, LeakWarning};
use crate::heap::Heap;
use crate::text::file_name;

/// What identifies the program of a scanned process, as far as its core says.
#[derive(Debug)]
pub(super) struct ProgramIdentity {
    /// The path of the core, or `process N`.
    source: String,
    machine: &'static str,
    allocator: &'static str,
    /// The file name of the executable.
    executable: Option<String>,
    build_id: Option<Vec<u8>>,
    /// The kernel's name for the process, which is all that a core without a list of files has.
    command: Option<String>,
}

impl ProgramIdentity {
    pub(super) fn of(heap: &Heap<'_>) -> Self {
        let process = heap.process;
        let executable = process.executable();
        Self {
            source: process.name().to_owned(),
            machine: process.machine(),
            allocator: heap.allocator(),
            executable: executable.map(|mapping| file_name(&mapping.path).to_owned()),
            build_id: executable.and_then(|mapping| mapping.build_id.clone()),
            command: process.command.clone(),
        }
    }

    /// Warns if `baseline` is not of the same program, build, machine and allocator as this.
    pub(super) fn mismatch_warning(&self, baseline: &Self) -> Option<Warning> {
        let facts = LeakWarning::BaselineMismatch {
            baseline: baseline.source.clone(),
            difference: self.difference(baseline)?,
        };
        Some(Warning::new(facts).about(&self.source))
    }

    /// The first way in which `other`, the baseline, differs from this program: machine, name,
    /// build ID or allocator. Another name does not count if the build IDs are equal.
    fn difference(&self, other: &Self) -> Option<BaselineDifference> {
        if other.machine != self.machine {
            return Some(BaselineDifference::Machine {
                old: other.machine,
                new: self.machine,
            });
        }
        let build_ids = self.build_id.as_ref().zip(other.build_id.as_ref());
        let is_same_build = build_ids.map(|(own, others)| own == others);
        let executables = self.executable.as_ref().zip(other.executable.as_ref());
        if let Some((own, others)) =
            executables.or(self.command.as_ref().zip(other.command.as_ref()))
            && own != others
            && is_same_build != Some(true)
        {
            return Some(BaselineDifference::Program {
                old: others.clone(),
                new: own.clone(),
            });
        }
        if is_same_build == Some(false) {
            return Some(BaselineDifference::BuildId);
        }
        if other.allocator != self.allocator {
            return Some(BaselineDifference::Allocator {
                old: other.allocator,
                new: self.allocator,
            });
        }
        None
    }
}
