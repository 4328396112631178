//! The core or the process that `leaks` and `allocator` look at.

use std::io::{self, Write};
use std::path::PathBuf;

use gmonfix::heap::Heap;
use gmonfix::process::Process;
use gmonfix::text::{counted, printable};
use serde::Serialize;

use crate::wildcards;

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
pub(crate) struct Subject {
    /// An ELF core file, plain or compressed
    core: Option<PathBuf>,
    /// A running process, which is stopped while its memory is copied (Linux)
    #[arg(long, value_name = "N")]
    pid: Option<u32>,
}

impl Subject {
    pub(crate) fn open(&self) -> anyhow::Result<Process> {
        Ok(match self.pid {
            Some(pid) => Process::attach(pid)?,
            None => Process::open(wildcards::one(&self.core.clone().unwrap_or_default())?)?,
        })
    }
}

/// What both commands say first.
#[derive(Serialize)]
pub(crate) struct Heading<'a> {
    source: &'a str,
    machine: &'static str,
    threads: usize,
    allocator: &'static str,
    /// `requested` or `usable`.
    sizes: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pause_seconds: Option<f64>,
}

impl<'a> Heading<'a> {
    pub(crate) fn new(process: &'a Process, heap: &Heap<'_>) -> Self {
        Self {
            source: process.name(),
            machine: process.machine(),
            threads: process.thread_count(),
            allocator: heap.allocator(),
            sizes: if heap.has_requested_sizes() {
                "requested"
            } else {
                "usable"
            },
            pause_seconds: process.pause().map(|pause| pause.as_secs_f64()),
        }
    }

    pub(crate) fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Self {
            machine, allocator, ..
        } = self;
        let threads = counted(self.threads as u64, "thread");
        write!(
            out,
            "{}: {machine}, {threads}, {allocator}",
            printable(self.source)
        )?;
        if self.sizes == "usable" {
            write!(
                out,
                " (sizes are usable sizes, a little over what was asked for)"
            )?;
        }
        match self.pause_seconds {
            Some(seconds) => writeln!(out, "\npaused for {:.1} ms", seconds * 1e3),
            None => writeln!(out),
        }
    }
}
