//! Telling whether two scans are of one program, so that they can be compared.

use crate::diagnostic::LeakWarning;
use crate::heap::Heap;
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result, Warning};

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

    /// Refuses a `baseline` of another program, machine or allocator, in which no group or owner would
    /// be one of this program's. Returns a warning if it is of another build.
    pub(super) fn check_baseline(&self, baseline: &Self) -> Result<Option<Warning>> {
        if let Some((what, old, new)) = self.difference(baseline) {
            let cause = format!("this baseline is of another {what}: {old}, not {new}");
            let error = Error::new(ErrorKind::Mismatch, cause).in_file(&baseline.source);
            return Err(error.with_hint(Hint::CompareAnyway));
        }
        let facts = LeakWarning::BaselineOfAnotherBuild(baseline.source.clone());
        let is_other_build = self.is_same_build(baseline) == Some(false);
        Ok(is_other_build.then(|| Warning::new(facts).about(&self.source)))
    }

    /// Whether the executables have one build ID, if both are known.
    fn is_same_build(&self, other: &Self) -> Option<bool> {
        Some(self.build_id.as_ref()? == other.build_id.as_ref()?)
    }

    /// The first thing in which `other` differs from this program, with its value there and here.
    /// Another name does not count if the build IDs are equal.
    fn difference<'a>(&'a self, other: &'a Self) -> Option<(&'static str, &'a str, &'a str)> {
        if other.machine != self.machine {
            return Some(("machine", other.machine, self.machine));
        }
        let executables = other.executable.as_ref().zip(self.executable.as_ref());
        if let Some((old, new)) = executables.or(other.command.as_ref().zip(self.command.as_ref()))
            && old != new
            && self.is_same_build(other) != Some(true)
        {
            return Some(("program", old, new));
        }
        (other.allocator != self.allocator).then_some((
            "allocator",
            other.allocator,
            self.allocator,
        ))
    }
}
