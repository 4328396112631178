//! What the headers and the notes of a core file or a minidump say about its process.

use indexmap::IndexSet;

use super::findings::{Facts, Findings, ModuleFacts};
use crate::diagnostic::{Failure, LeakWarning};
use crate::files::Input;
use crate::format::elf_core::Core;
use crate::format::minidump::Minidump;
use crate::image::Binaries;
use crate::process::Process;
use crate::profile::Unit;
use crate::stacks::{Backtraces, Crash};
use crate::text::{counted, file_name};
use crate::{Hint, Result, Warning};

/// Fills `findings` with a core's command, machine, threads, mapped files and memory, and warns if
/// it is cut short. A core that cannot be read, as one of another processor cannot, gives only a
/// warning.
pub(super) fn describe(findings: &mut Findings, file: &Input, binaries: &Binaries) {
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
    let paths: IndexSet<String> = core
        .notes
        .files
        .iter()
        .map(|it| it.path.to_string())
        .collect();
    let (machine, threads) = (core.machine.name(), core.notes.threads.len());

    findings.summary += &format!(
        " of {} ({machine}), {}",
        core.notes.command.as_deref().unwrap_or("a process"),
        counted(threads as u64, "thread")
    );
    let (command, whole_length) = (core.notes.command.clone(), core.length());
    let process = Process::of_core(core, file.clone());
    let crash = Crash::of(&process, binaries).ok().flatten();
    let details = &mut findings.details;
    details.extend(crash.iter().map(|crash| format!("it crashed with {crash}")));
    details.extend(paths.iter().map(|path| format!("mapped file {path}")));
    details.push(format!(
        "it holds {} of memory",
        Unit::Bytes.format(memory as f64)
    ));
    if let missing_bytes @ 1.. = whole_length.saturating_sub(length) {
        findings
            .warnings
            .push(Warning::new(LeakWarning::CoreLacksEnd { missing_bytes }));
    }
    findings.facts = Facts::Core {
        machine,
        command,
        threads,
        memory: Some(memory),
        crash: crash.map(Box::new),
        modules: Vec::from_iter(paths.into_iter().map(|path| ModuleFacts { path })),
    };
    findings.hint = Some(Hint::ScanCore(file.path().to_owned()));
}

/// Fills `findings` with a minidump's program, machine, threads, modules and exception.
pub(super) fn describe_minidump(
    findings: &mut Findings,
    file: &Input,
    binaries: &Binaries,
) -> Result<()> {
    let dump = Minidump::parse(file.bytes()).map_err(|error| error.in_file(file.path()))?;
    let crash = Backtraces::of_minidump(&dump, file, binaries)?.crash;
    let command = dump
        .modules
        .first()
        .map(|it| file_name(&it.path).to_owned());
    let (machine, threads) = (dump.machine.name(), dump.threads.len());
    findings.summary += &format!(
        " of {} ({machine}), {}",
        command.as_deref().unwrap_or("a process"),
        counted(threads as u64, "thread")
    );
    findings
        .details
        .extend(crash.iter().map(|crash| format!("it crashed with {crash}")));
    findings
        .details
        .extend(dump.modules.iter().map(|it| format!("module {}", it.path)));
    findings.facts = Facts::Core {
        machine,
        command,
        threads,
        memory: None,
        crash: crash.map(Box::new),
        modules: Vec::from_iter(
            dump.modules
                .into_iter()
                .map(|it| ModuleFacts { path: it.path }),
        ),
    };
    findings.hint = Some(Hint::ShowStacks(file.path().to_owned()));
    Ok(())
}
