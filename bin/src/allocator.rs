//! `gmonfix allocator`

use std::io::{self, Write};

use gmonfix::heap::{Heap, Pool, Problem, SizeClass, Tally};
use gmonfix::text::{counted, grouped};
use serde::Serialize;

use crate::Outcome;
use crate::arguments::BinaryFlags;
use crate::console::{self, Plain};
use crate::leaks::columns;
use crate::leaks::subject::{Heading, Subject};

/// Show a heap's used and free memory, and check it for damage
#[derive(clap::Args)]
#[command(after_help = "Example:\n  gmonfix allocator core --verify")]
pub(crate) struct Arguments {
    #[command(flatten)]
    subject: Subject,
    /// Check headers, free lists, redzones and free patterns; exit with 3 if any is damaged
    #[arg(long)]
    verify: bool,
    /// How to print the answer
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    format: Plain,
    #[command(flatten)]
    binaries: BinaryFlags,
}

#[derive(Serialize)]
struct Answer<'a> {
    #[serde(flatten)]
    heading: Heading<'a>,
    used: Tally,
    free: Tally,
    pools: &'a [Pool],
    histogram: Vec<SizeClass>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problems: Option<&'a [Problem]>,
}

pub(crate) fn run(arguments: Arguments) -> anyhow::Result<Outcome> {
    let binaries = arguments.binaries.open()?;
    let process = arguments.subject.open()?;
    let walk = if arguments.verify {
        Heap::verify
    } else {
        Heap::walk
    };
    let heap = walk(&process, &binaries)?;
    let answer = Answer {
        heading: Heading::new(&process, &heap),
        used: heap.pools().iter().map(|pool| pool.used).sum(),
        free: heap.pools().iter().map(|pool| pool.free).sum(),
        pools: heap.pools(),
        histogram: heap.histogram(),
        problems: arguments.verify.then_some(heap.problems()),
    };
    console::print(|out| match arguments.format {
        Plain::Json => console::json(out, &answer, heap.warnings()),
        Plain::Text => write(out, &answer),
    })?;
    if arguments.format == Plain::Text {
        console::warnings(heap.warnings());
    }
    let is_damaged = answer.problems.is_some_and(|problems| !problems.is_empty());
    Ok(if is_damaged {
        Outcome::Found
    } else {
        Outcome::Done
    })
}

fn write(out: &mut dyn Write, answer: &Answer<'_>) -> io::Result<()> {
    answer.heading.write(out)?;
    let row = |used: Tally, free: Tally, reserved: u64, name: &str| {
        let numbers = [used.blocks, used.bytes, free.blocks, free.bytes, reserved].map(grouped);
        numbers.into_iter().chain([name.to_owned()]).collect()
    };
    let reserved = answer
        .pools
        .iter()
        .fold(0, |sum: u64, pool| sum.saturating_add(pool.reserved));
    let pools = answer
        .pools
        .iter()
        .map(|pool| row(pool.used, pool.free, pool.reserved, &pool.name));
    let titles = [
        "used blocks",
        "bytes",
        "free blocks",
        "bytes",
        "reserved",
        "arena or cache",
    ];
    columns::write(
        out,
        &titles,
        pools.chain([row(answer.used, answer.free, reserved, "total")]),
    )?;

    let classes = answer
        .histogram
        .iter()
        .map(|SizeClass { up_to, tally, .. }| {
            let bar = "#".repeat(
                (40.0 * tally.bytes as f64 / answer.used.bytes.max(1) as f64).ceil() as usize,
            );
            vec![
                grouped(*up_to),
                grouped(tally.blocks),
                grouped(tally.bytes),
                bar,
            ]
        });
    columns::write(
        out,
        &["size up to", "blocks", "bytes", "share of the bytes"],
        classes,
    )?;

    match answer.problems {
        None => Ok(()),
        Some([]) => writeln!(out, "\nno damage found"),
        Some(problems) => {
            let rows = problems
                .iter()
                .map(|problem| vec![problem.address.to_string(), problem.message.clone()]);
            columns::write(
                out,
                &["address", &counted(problems.len() as u64, "problem")],
                rows,
            )
        }
    }
}
