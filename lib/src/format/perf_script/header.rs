//! The line that starts a sample.

use std::borrow::Cow;

use crate::files::text::Line;
use crate::format::scan::Scanner;

/// The first line of a sample: `COMMAND PID[/TID] [CPU] TIME: PERIOD EVENT: FRAME`. `perf script`
/// can be told to leave out most of these, and has the frame here only if there is no call chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct SampleHeader<'a> {
    pub command: &'a str,
    pub period: Option<u64>,
    pub event: &'a str,
    pub rest: &'a str,
}

impl<'a> SampleHeader<'a> {
    /// Reads the line that starts a sample, for its command, event and period. Returns `None` for
    /// any other line.
    pub(super) fn parse(line: &Line<'a>) -> Option<Self> {
        let mut rest = Scanner(line.text);
        rest.word();
        // The name of a command may have spaces, so it ends where the numbers begin.
        let mut numbers: Vec<&str> = Vec::new();
        let text_before = |rest: Scanner<'a>| &line.text[..line.text.len() - rest.0.len()];
        let mut command = text_before(rest);
        // A name may end in a number too, as `Worker 2` does. Before a time, the last is the thread's id.
        let mut before_thread = command;
        let label = loop {
            let before_word = text_before(rest);
            let word = rest.word();
            if word.is_empty() {
                return None;
            }
            if let Some(label) = word.strip_suffix(':')
                && (!numbers.is_empty() || is_time(label))
            {
                break label;
            }
            if is_thread_or_processor(word) {
                numbers.push(word);
                if !word.starts_with('[') {
                    before_thread = before_word;
                }
            } else {
                numbers.clear();
                command = text_before(rest);
                before_thread = command;
            }
        };
        let mut header = Self {
            command,
            ..Self::default()
        };
        if is_time(label) {
            header.command = before_thread;
            header.read_after_time(&mut rest);
        } else if line.indent == 0 {
            header.event = label;
            header.period = numbers[1..].last().and_then(|word| word.parse().ok());
        } else {
            return None;
        }
        header.rest = rest.rest();
        Some(header)
    }

    /// Takes `PERIOD EVENT:`, `EVENT:` or, at the end of the line, `PERIOD`, and stores the period and the
    /// event. If anything else comes next, nothing changes.
    fn read_after_time(&mut self, rest: &mut Scanner<'a>) {
        let mut ahead = *rest;
        let mut word = ahead.word();
        let period = word.parse().ok();
        if period.is_some() {
            word = ahead.word();
        }
        if word.is_empty() || word.ends_with(':') {
            self.period = period;
            self.event = word.strip_suffix(':').unwrap_or(word);
            *rest = ahead;
        }
    }
}

/// The name of `event` without the kind of core that counted it: `cycles:P` for `cpu_atom/cycles/P`. A hybrid
/// processor records one event once for each kind.
pub(super) fn event_of_any_core(event: &str) -> Cow<'_, str> {
    const CORES: [&str; 6] = [
        "cpu_core",
        "cpu_atom",
        "cpu_lowpower",
        "armv8_",
        "armv9_",
        "apple_",
    ];
    let parts = event
        .split_once('/')
        .and_then(|(core, rest)| Some((core, rest.rsplit_once('/')?)));
    match parts.filter(|(core, _)| CORES.iter().any(|start| core.starts_with(start))) {
        Some((_, (name, ""))) => name.into(),
        Some((_, (name, modifiers))) => {
            format!("{name}:{}", modifiers.trim_start_matches(':')).into()
        }
        None => event.into(),
    }
}

/// Whether `word` is seconds and their fraction.
fn is_time(word: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit());
    word.split_once('.')
        .is_some_and(|(whole, fraction)| is_number(whole) && is_number(fraction))
}

/// Whether `word` is like `412`, `412/415`, `-1` or `[003]`.
fn is_thread_or_processor(word: &str) -> bool {
    word.contains(|it: char| it.is_ascii_digit())
        && word
            .bytes()
            .all(|it| it.is_ascii_digit() || b"/-[]".contains(&it))
}
