//! What every answer about a heap says first.

use std::io::{self, Write};

use serde::Serialize;

use crate::heap::Heap;
use crate::stacks::Crash;
use crate::text::{counted, printable};

/// The process and the allocator that an answer is about.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Heading<'a> {
    /// The path of the core, or `process N`.
    pub source: &'a str,
    /// The processor that the process ran on.
    pub machine: &'static str,
    /// The number of threads.
    pub threads: usize,
    /// The name of the allocator that has the most live bytes.
    pub allocator: &'static str,
    /// The names of all allocators that were walked, in that order.
    pub allocators: Vec<&'static str>,
    /// What the sizes of blocks mean.
    pub sizes: Sizes,
    /// What ended the process, if it crashed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub crash: Option<Crash>,
    /// How long a running process was stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pause_seconds: Option<f64>,
}

/// What an allocator knows of the size of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Sizes {
    /// It knows the size that the program asked for.
    Requested,
    /// It knows how much the program may use, which is a little more.
    Usable,
}

impl<'a> Heading<'a> {
    /// Gathers the facts about the process of `heap`, its allocators and what their block sizes
    /// mean.
    pub(super) fn new(heap: &Heap<'a>) -> Self {
        let process = heap.process;
        Self {
            source: process.name(),
            machine: process.machine(),
            threads: process.thread_count(),
            allocator: heap.allocator(),
            allocators: heap.allocators().to_vec(),
            sizes: if heap.has_requested_sizes() {
                Sizes::Requested
            } else {
                Sizes::Usable
            },
            crash: Crash::of(process, heap.modules.space().binaries())
                .ok()
                .flatten(),
            pause_seconds: process.pause().map(|pause| pause.as_secs_f64()),
        }
    }

    /// Writes a line about the process and its allocator, and one about any crash or pause. The
    /// first also says so if block sizes are usable sizes, and not those requested.
    pub(super) fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (source, threads) = (
            printable(self.source),
            counted(self.threads as u64, "thread"),
        );
        write!(
            out,
            "{source}: {}, {threads}, {}",
            self.machine,
            self.allocators.join(" and ")
        )?;
        if self.sizes == Sizes::Usable {
            write!(
                out,
                " (sizes are usable sizes, a little over what was asked for)"
            )?;
        }
        writeln!(out)?;
        if let Some(crash) = &self.crash {
            writeln!(out, "it crashed with {}", printable(&crash.to_string()))?;
        }
        if let Some(seconds) = self.pause_seconds {
            writeln!(out, "paused for {:.1} ms", seconds * 1e3)?;
        }
        Ok(())
    }
}
