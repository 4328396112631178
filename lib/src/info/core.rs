//! What the headers and the notes of a core file say about its process.

use indexmap::IndexSet;

use super::findings::{Facts, Findings, ModuleFacts};
use crate::diagnostic::{Failure, LeakWarning};
use crate::files::Input;
use crate::format::elf_core::Core;
use crate::profile::Unit;
use crate::text::counted;
use crate::{Hint, Warning};

/// Fills `findings` with a core's command, machine, threads, mapped files and memory, and warns if
/// it is cut short. A core that cannot be read, as one of another processor cannot, gives only a
/// warning.
pub(super) fn describe(findings: &mut Findings, file: &Input) {
    let core = match Core::parse(file.bytes()) {
        Ok(core) => core,
        Err(error) => {
            let facts = LeakWarning::UnreadableCore(Failure::from(&error));
            findings.warnings.push(Warning::new(facts));
            return;
        }
    };
    let length = file.bytes().len() as u64;
    let segments = core.segments.iter();
    let held = segments.map(|it| it.dumped.min(length.saturating_sub(it.offset)));
    let memory = held.fold(0, u64::saturating_add);
    let paths: IndexSet<&str> = core.notes.files.iter().map(|it| &*it.path).collect();
    let (machine, threads) = (core.machine.name(), core.notes.threads.len());

    findings.summary += &format!(
        " of {} ({machine}), {}",
        core.notes.command.as_deref().unwrap_or("a process"),
        counted(threads as u64, "thread")
    );
    let details = &mut findings.details;
    details.extend(paths.iter().map(|path| format!("mapped file {path}")));
    details.push(format!(
        "it holds {} of memory",
        Unit::Bytes.format(memory as f64)
    ));
    if let missing_bytes @ 1.. = core.length().saturating_sub(length) {
        findings
            .warnings
            .push(Warning::new(LeakWarning::CoreLacksEnd { missing_bytes }));
    }
    findings.facts = Facts::Core {
        machine,
        command: core.notes.command.clone(),
        threads,
        memory,
        modules: Vec::from_iter(paths.iter().map(|&path| ModuleFacts { path: path.into() })),
    };
    findings.hint = Some(Hint::ScanCore(file.path().to_owned()));
}
