//! `gmonfix leaks -- COMMAND`

use std::io::{self, Write};
use std::process::{Command, ExitStatus};

use anyhow::Context;
use gmonfix::ErrorKind;
use gmonfix::export::leaks::{CommandDocument, CommandScans, LeakOptions};
use gmonfix::export::{self, Format};
use gmonfix::files::Output;
use gmonfix::heap::Heap;
use gmonfix::image::Binaries;
use gmonfix::leak::{Scan, Suppressions};
use gmonfix::process::Process;
use gmonfix::record::HeapRecorder;

use crate::record::Job;
use crate::view::View;
use crate::{Outcome, console};

/// Scans each process of a command as it ends.
pub(super) struct LeakCheck {
    recorder: HeapRecorder,
    scanner: Scanner,
    view: View,
    /// Where the answer goes, unless that is a file.
    stream: Option<Box<dyn Write>>,
}

struct Scanner {
    binaries: Binaries,
    suppressions: Suppressions,
    report: gmonfix::report::Options,
    scans: CommandScans,
}

impl Scanner {
    fn scan(&mut self, process: &Process) -> gmonfix::Result<()> {
        let heap = Heap::walk(process, &self.binaries)?;
        let scan = Scan::with(&heap, &self.suppressions, |_| {});
        self.scans.add(&scan.hiding(self.report.hidden_functions()))
    }
}

impl LeakCheck {
    /// Starts `command`. Standard output is that one's, so the answer goes there only on request.
    pub(super) fn start(
        command: Command,
        view: View,
        options: LeakOptions,
        binaries: Binaries,
        suppressions: Suppressions,
    ) -> anyhow::Result<Self> {
        let stream: Option<Box<dyn Write>> = if !view.is_output_given {
            Some(Box::new(io::stderr()))
        } else if view.output.as_os_str() == "-" {
            Some(Box::new(own_standard_output()?))
        } else {
            None
        };
        let scans = CommandScans::new(options);
        Ok(Self {
            recorder: HeapRecorder::for_scans(command)?,
            scanner: Scanner {
                binaries,
                suppressions,
                report: view.options.clone(),
                scans,
            },
            view,
            stream,
        })
    }

    /// Writes `document` where the view says, after its notes and warnings.
    fn write(&mut self, document: &CommandDocument) -> anyhow::Result<()> {
        let (view, report) = (&self.view, &document.report);
        let contents = |out: &mut dyn Write| match view.format {
            Format::Text => document.write_text(out),
            Format::Json => document.write_json(out),
            Format::Html => document.write_html(out),
            format => match export::write(report, format, out) {
                Ok(_) => Ok(()),
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {
                    Err(io::ErrorKind::BrokenPipe.into())
                }
                Err(error) => Err(io::Error::other(error)),
            },
        };
        // The document has chosen among the report's own warnings, and the format may add others.
        let mut of_format = view.format.warnings(report)?;
        of_format.retain(|it| report.warnings().iter().all(|own| own.code() != it.code()));
        let warnings = [&document.warnings[..], &of_format].concat();
        view.answer(report.notes(), &warnings).give(|| {
            let Some(stream) = &mut self.stream else {
                Output::new(&view.output, &document.inputs)?.write(contents)?;
                console::note(&document.conclusion);
                return Ok(());
            };
            let mut buffered = io::BufWriter::new(stream);
            match contents(&mut buffered).and_then(|()| buffered.flush()) {
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                written => written.context("cannot write the answer"),
            }
        })
    }
}

impl Job for LeakCheck {
    const IS_CHECK: bool = true;

    fn process_id(&self) -> u32 {
        self.recorder.process_id()
    }

    fn exit_status(&self) -> Option<ExitStatus> {
        self.recorder.exit_status()
    }

    fn is_over(&self) -> bool {
        self.recorder.is_over()
    }

    fn advance(&mut self) -> gmonfix::Result<()> {
        self.recorder
            .serve(&mut |process| self.scanner.scan(process))
    }

    /// Scans the processes that the command has left running, and gives the answer.
    fn conclude(&mut self) -> anyhow::Result<Outcome> {
        self.recorder
            .scan_running(&mut |process| self.scanner.scan(process));
        let none = CommandScans::new(LeakOptions::default());
        let scans = std::mem::replace(&mut self.scanner.scans, none);
        let document = scans.finish(&self.recorder.warnings())?;
        self.write(&document)?;
        Outcome::of_gate("--fail-on", document.gate.as_ref())
    }
}

/// A copy of standard output, which stays open when we let go of the command's files.
#[cfg(unix)]
fn own_standard_output() -> io::Result<std::fs::File> {
    Ok(std::os::fd::AsFd::as_fd(&io::stdout())
        .try_clone_to_owned()?
        .into())
}

#[cfg(windows)]
fn own_standard_output() -> io::Result<io::Stdout> {
    Ok(io::stdout())
}
