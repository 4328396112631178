//! What the headers and the notes of a core file say about its process.

use indexmap::IndexSet;
use serde::Serialize;

use super::description::ModuleFacts;
use crate::diagnostic::LeakWarning;
use crate::format::elf_core::Core;
use crate::profile::Unit;
use crate::text::counted;
use crate::{Result, Warning};

#[derive(Debug, Serialize)]
pub(super) struct CoreFacts {
    machine: &'static str,
    /// The kernel's name for the process.
    command: Option<String>,
    threads: usize,
    /// The bytes of memory that the file holds.
    memory: u64,
    modules: Vec<ModuleFacts>,
    /// How many bytes the file lacks at its end.
    #[serde(skip)]
    missing: u64,
}

impl CoreFacts {
    pub(super) fn of(bytes: &[u8]) -> Result<Self> {
        let core = Core::parse(bytes)?;
        let length = bytes.len() as u64;
        let segments = core.segments.iter();
        let held = segments.map(|it| it.dumped.min(length.saturating_sub(it.offset)));
        let paths: IndexSet<&str> = core.notes.files.iter().map(|it| &*it.path).collect();
        let modules = paths.into_iter().map(|path| ModuleFacts {
            path: path.to_owned(),
        });
        Ok(Self {
            machine: core.machine.name(),
            command: core.notes.command.clone(),
            threads: core.notes.threads.len(),
            memory: held.fold(0, u64::saturating_add),
            modules: modules.collect(),
            missing: core.length().saturating_sub(length),
        })
    }

    /// What continues the words "a core file".
    pub(super) fn summary(&self) -> String {
        let command = self.command.as_deref().unwrap_or("a process");
        format!(
            " of {command} ({}), {}",
            self.machine,
            counted(self.threads as u64, "thread")
        )
    }

    pub(super) fn details(&self) -> Vec<String> {
        let modules = self
            .modules
            .iter()
            .map(|it| format!("mapped file {}", it.path));
        let memory = format!(
            "it holds {} of memory",
            Unit::Bytes.format(self.memory as f64)
        );
        modules.chain([memory]).collect()
    }

    pub(super) fn warning(&self) -> Option<Warning> {
        let missing_bytes = self.missing;
        (missing_bytes > 0).then(|| Warning::new(LeakWarning::CoreLacksEnd { missing_bytes }))
    }
}
