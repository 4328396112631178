//! The backtraces of a process as text for a person. Their page has the same groups and rows.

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
pub(super) const MAX_LISTED_THREADS: usize = 8;

/// One line of a stack.
pub(super) enum Row {
    /// The frame at this depth.
    Frame(usize),
    /// The words for some frames that are not shown.
    Gap(String),
}

/// Threads that have the same stack. The one that crashed is alone.
pub(super) struct ThreadGroup<'a> {
    pub has_crashed: bool,
    pub threads: Vec<&'a ThreadBacktrace>,
}

impl Backtraces {
    /// Writes the conclusion, and then each distinct stack with the threads that have it.
    pub fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{}", printable(&self.conclusion()))?;
        let message = self.crash.as_ref().and_then(|crash| crash.message.as_ref());
        for line in message.iter().flat_map(|it| it.lines()) {
            writeln!(out, "its last message: {}", printable(line))?;
        }
        for binary in &self.missing {
            write!(out, "no binary fits {}", printable(&binary.path))?;
            match &binary.build_id {
                Some(id) => writeln!(out, ", whose build ID is {id}")?,
                None => writeln!(out)?,
            }
        }
        for group in self.thread_groups() {
            writeln!(out, "\n{}:", printable(&group.heading()))?;
            write_stack(out, &group)?;
        }
        Ok(())
    }

    /// Says how and where the process crashed, or that it did not.
    pub(super) fn conclusion(&self) -> String {
        let source = &self.source;
        match &self.crash {
            Some(crash) => format!("{source} crashed with {crash}"),
            None => {
                let threads = counted(self.threads.len() as u64, "thread");
                format!("{source} shows no crash, and has {threads}")
            }
        }
    }

    /// The threads by their stacks, in the order of the first of each.
    pub(super) fn thread_groups(&self) -> Vec<ThreadGroup<'_>> {
        let crashed = self.crash.as_ref().map(|crash| crash.thread);
        let mut groups = IndexMap::<_, Vec<&ThreadBacktrace>>::new();
        for thread in &self.threads {
            let stack = (Arc::as_ptr(&thread.frames).addr(), &thread.stopped);
            groups
                .entry((Some(thread.id) == crashed, stack))
                .or_default()
                .push(thread);
        }
        let groups = groups.into_iter();
        Vec::from_iter(groups.map(|((has_crashed, _), threads)| ThreadGroup {
            has_crashed,
            threads,
        }))
    }
}

impl ThreadGroup<'_> {
    /// The id of each thread, with its name if it has one.
    pub(super) fn labels(&self) -> impl ExactSizeIterator<Item = String> {
        self.threads.iter().map(|thread| match &thread.name {
            Some(name) => format!("{} ({name})", thread.id),
            None => thread.id.to_string(),
        })
    }

    /// The number of the threads, with the ids and names of the first few.
    pub(super) fn heading(&self) -> String {
        let list = listed(self.labels(), MAX_LISTED_THREADS);
        let suffix = if self.has_crashed {
            ", which crashed"
        } else {
            ""
        };
        match self.threads.len() {
            1 => format!("thread {list}{suffix}"),
            count => format!("{} threads, {list}{suffix}", grouped(count as u64)),
        }
    }

    /// The lines of the stack, without the middle of one that is very deep.
    pub(super) fn rows(&self) -> Vec<Row> {
        let mut rows = rows_of(&self.threads[0].frames);
        let left_out = FRAMES_AT_EACH_END..rows.len().saturating_sub(FRAMES_AT_EACH_END);
        if !left_out.is_empty() {
            rows.splice(left_out, [Row::Gap("JSON has the frames between".into())]);
        }
        rows
    }
}

fn write_stack(out: &mut dyn Write, group: &ThreadGroup<'_>) -> io::Result<()> {
    let thread = group.threads[0];
    for row in group.rows() {
        match row {
            Row::Frame(depth) => write_frame(out, depth, &thread.frames[depth])?,
            Row::Gap(words) => writeln!(out, "        … {words}")?,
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
            let frames = match cycle {
                1 => "frame".to_owned(),
                _ => counted(cycle as u64, "frame"),
            };
            let times = counted(times as u64, "more time");
            rows.push(Row::Gap(format!("the {frames} above, {times}")));
        }
        depth += cycle * (times + 1);
    }
    rows
}
