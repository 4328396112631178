//! The backtraces of a process as text for a person.

use std::io::{self, Write};
use std::sync::Arc;

use indexmap::IndexMap;

use crate::stacks::{Backtraces, StackFrame, ThreadBacktrace};
use crate::text::{counted, file_name, grouped, listed, printable};

/// The longest cycle of frames that is shown only once.
const MAX_CYCLE: usize = 64;
/// A cycle is shown in full if its repeats have fewer frames than this.
const MIN_REPEATED_FRAMES: usize = 8;
/// How many frames are shown at each end of a stack that is still deep without its cycles.
const FRAMES_AT_EACH_END: usize = 200;
const MAX_LISTED_THREADS: usize = 8;

/// One line of a stack.
enum Row {
    Frame(usize),
    /// The last so many frames come so many more times.
    Repeat {
        cycle: usize,
        times: usize,
    },
}

impl Backtraces {
    /// Writes the conclusion, and then each distinct stack with the threads that have it.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        let (source, threads) = (
            printable(&self.source),
            counted(self.threads.len() as u64, "thread"),
        );
        match &self.crash {
            Some(crash) => {
                writeln!(
                    out,
                    "{source} crashed with {}",
                    printable(&crash.to_string())
                )?;
                for line in crash.message.iter().flat_map(|it| it.lines()) {
                    writeln!(out, "its last message: {}", printable(line))?;
                }
            }
            None => writeln!(out, "{source} shows no crash, and has {threads}")?,
        }
        for binary in &self.missing {
            write!(out, "no binary fits {}", printable(&binary.path))?;
            match &binary.build_id {
                Some(id) => writeln!(out, ", whose build ID is {id}")?,
                None => writeln!(out)?,
            }
        }
        let crashed = self.crash.as_ref().map(|crash| crash.thread);
        let mut groups = IndexMap::<_, Vec<&ThreadBacktrace>>::new();
        for thread in &self.threads {
            let stack = (Arc::as_ptr(&thread.frames).addr(), &thread.stopped);
            groups
                .entry((Some(thread.id) == crashed, stack))
                .or_default()
                .push(thread);
        }
        for ((has_crashed, _), threads) in groups {
            let suffix = if has_crashed { ", which crashed" } else { "" };
            writeln!(out, "\n{}{suffix}:", printable(&heading(&threads)))?;
            write_stack(out, threads[0])?;
        }
        Ok(())
    }
}

/// The number of `threads` that have one stack, with their ids and names.
fn heading(threads: &[&ThreadBacktrace]) -> String {
    let each = threads.iter().map(|thread| match &thread.name {
        Some(name) => format!("{} ({name})", thread.id),
        None => thread.id.to_string(),
    });
    let list = listed(each, MAX_LISTED_THREADS);
    match threads.len() {
        1 => format!("thread {list}"),
        count => format!("{} threads, {list}", grouped(count as u64)),
    }
}

fn write_stack(out: &mut dyn Write, thread: &ThreadBacktrace) -> io::Result<()> {
    let rows = rows_of(&thread.frames);
    let left_out = FRAMES_AT_EACH_END..rows.len().saturating_sub(FRAMES_AT_EACH_END);
    for (position, row) in rows.iter().enumerate() {
        match *row {
            _ if left_out.contains(&position) => {
                if position == left_out.start {
                    writeln!(out, "        … JSON has the frames between")?;
                }
            }
            Row::Frame(depth) => write_frame(out, depth, &thread.frames[depth])?,
            Row::Repeat { cycle, times } => {
                let frames = if cycle == 1 {
                    "frame".to_owned()
                } else {
                    counted(cycle as u64, "frame")
                };
                let times = counted(times as u64, "more time");
                writeln!(out, "        … the {frames} above, {times}")?;
            }
        }
    }
    match &thread.stopped {
        Some(reason) => writeln!(out, "        {}", printable(reason)),
        None => Ok(()),
    }
}

fn write_frame(out: &mut dyn Write, depth: usize, frame: &StackFrame) -> io::Result<()> {
    write!(out, "  #{depth:<4} {}", printable(&frame.name))?;
    let module = frame.module.as_deref().map(file_name);
    match (frame.file.as_ref().zip(frame.line), module) {
        (Some((file, line)), _) => write!(out, " at {}:{line}", printable(file))?,
        (None, Some(module)) if !frame.name.starts_with(module) => {
            write!(out, " in {}", printable(module))?
        }
        _ => {}
    }
    let inlined = if frame.inlined { " (inlined)" } else { "" };
    let guessed = if frame.guessed { " (guessed)" } else { "" };
    writeln!(out, "{inlined}{guessed}")
}

/// The rows for `frames`, in which a recursion is shown once.
fn rows_of(frames: &[StackFrame]) -> Vec<Row> {
    let (mut rows, mut depth) = (Vec::new(), 0);
    while depth < frames.len() {
        let rest = &frames[depth..];
        let mut repeats = (1..=MAX_CYCLE.min(rest.len() / 2)).map(|cycle| {
            let later = rest[cycle..].chunks_exact(cycle);
            (cycle, later.take_while(|it| **it == rest[..cycle]).count())
        });
        let (cycle, times) = repeats
            .find(|(cycle, times)| cycle * times >= MIN_REPEATED_FRAMES)
            .unwrap_or((1, 0));
        rows.extend((depth..depth + cycle).map(Row::Frame));
        if times > 0 {
            rows.push(Row::Repeat { cycle, times });
        }
        depth += cycle * (times + 1);
    }
    rows
}
