//! `gmonfix allocator`

use gmonfix::export::leaks::AllocatorDocument;
use gmonfix::heap::Heap;

use crate::Outcome;
use crate::advice::ADVISOR;
use crate::arguments::{BinaryFlags, Subject};
use crate::console::{self, AnswerFormat, ignore_closed_pipe};

/// Show a heap's used and free memory, and check it for damage
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gmonfix allocator core --verify")]
pub(crate) struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Check headers, free lists, redzones and free patterns; exit with 3 if any is damaged, and with 1 if
    /// part of the heap is missing
    #[arg(long)]
    verify: bool,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: AnswerFormat,
    #[command(flatten)]
    binaries: BinaryFlags,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let (binaries, process) = (arguments.binaries.open()?, arguments.subject.open()?);
    let walk = if arguments.verify {
        Heap::verify
    } else {
        Heap::walk
    };
    let heap = walk(&process, &binaries)?;
    let document = AllocatorDocument::new(&heap);
    if arguments.format == AnswerFormat::Text {
        console::warnings(document.warnings);
    }
    ignore_closed_pipe(console::print(|out| match arguments.format {
        AnswerFormat::Json => document.write_json(out, ADVISOR),
        AnswerFormat::Text => document.write_text(out),
    }))?;
    Ok(Outcome::of_check(arguments.verify && heap.is_damaged()?))
}
