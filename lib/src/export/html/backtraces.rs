//! The page of a process's backtraces. `script/backtraces.js` draws it.

use std::io::{self, Write};

use serde::Serialize;

use super::{STYLE, write_page};
use crate::Advisor;
use crate::export::stacks::{MAX_LISTED_THREADS, Row, ThreadGroup};
use crate::stacks::{Backtraces, Crash, MissingBinary, StackFrame};

const PAGE: &str = concat!(include_str!("head.html"), include_str!("backtraces.html"));
const STYLES: &[&str] = &[STYLE, include_str!("backtraces.css")];
const SCRIPTS: &[&str] = &[
    include_str!("script/elements.js"),
    include_str!("script/theme.js"),
    include_str!("script/search.js"),
    include_str!("script/backtraces.js"),
];

/// Once the page has this many lines of stacks, it takes no further stack.
const MOST_ROWS: usize = 50_000;

#[derive(Serialize)]
struct BacktraceData<'a> {
    source: &'a str,
    program: Option<&'a str>,
    conclusion: String,
    crash: Option<&'a Crash>,
    missing: &'a [MissingBinary],
    warnings: Vec<String>,
    stacks: Vec<StackEntry<'a>>,
    /// The number of stacks that there is no room for.
    omitted_stacks: usize,
}

/// One stack, and the threads that have it.
#[derive(Serialize)]
struct StackEntry<'a> {
    heading: String,
    has_crashed: bool,
    /// The id and any name of every thread.
    threads: Vec<String>,
    /// Whether the heading has only the first few of them.
    has_unlisted_threads: bool,
    rows: Vec<RowEntry<'a>>,
    stopped: Option<&'a str>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum RowEntry<'a> {
    Frame {
        depth: usize,
        #[serde(flatten)]
        frame: &'a StackFrame,
    },
    Gap(String),
}

impl<'a> StackEntry<'a> {
    fn new(group: &ThreadGroup<'a>) -> Self {
        let thread = group.threads[0];
        let rows = group.rows().into_iter().map(|row| match row {
            Row::Frame(depth) => RowEntry::Frame {
                depth,
                frame: &thread.frames[depth],
            },
            Row::Gap(words) => RowEntry::Gap(words),
        });
        Self {
            heading: group.heading(),
            has_crashed: group.has_crashed,
            threads: group.labels().collect(),
            has_unlisted_threads: group.labels().count() > MAX_LISTED_THREADS,
            rows: rows.collect(),
            stopped: thread.stopped.as_deref(),
        }
    }
}

impl Backtraces {
    /// Writes what the text has, and the warnings, as one page that works offline. `advisor` words their hints.
    pub fn write_html(&self, out: &mut dyn Write, advisor: Advisor) -> io::Result<()> {
        let groups = self.thread_groups();
        let (mut stacks, mut row_count) = (Vec::new(), 0);
        for group in &groups {
            if row_count >= MOST_ROWS {
                break;
            }
            let stack = StackEntry::new(group);
            row_count += stack.rows.len();
            stacks.push(stack);
        }
        let warnings = self.warnings.iter();
        let data = BacktraceData {
            source: &self.source,
            program: self.program.as_deref(),
            conclusion: self.conclusion(),
            crash: self.crash.as_ref(),
            missing: &self.missing,
            warnings: warnings.map(|it| it.advised(advisor).to_string()).collect(),
            omitted_stacks: groups.len() - stacks.len(),
            stacks,
        };
        write_page(PAGE, STYLES, SCRIPTS, &data, out)
    }
}
