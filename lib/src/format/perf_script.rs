//! The text that `perf script` prints: a line for each sample, and then one for each of its frames.

use std::collections::BTreeMap;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use super::limit::check_limit;
use super::maps::without_deleted_suffix;
use super::sampled::SampledStacks;
use super::scan::{Scanner, is_spaced_comment};
use super::skipped::SkippedLines;
use super::stacks::check_depth;
use crate::Result;
use crate::address::parse_hex;
use crate::files::text::{self, Line};

const MAX_EVENTS: usize = 64;
/// What perf prints for a function or a module that it does not know.
const UNKNOWN: &str = "[unknown]";
/// What perf prints in a record that is no sample, with `--show-mmap-events` and its relatives.
const OTHER_RECORD: &str = "PERF_RECORD_";
/// How much of a file is looked at to recognize it. `--header` may describe hundreds of processors.
const BYTES_TO_RECOGNIZE: usize = 256 << 10;
/// How many lines after the header are looked at. The first samples may have no frame at all.
const LINES_TO_RECOGNIZE: usize = 20;
/// The hex digits of a 64-bit address. perf pads each address to as many columns with spaces.
const ADDRESS_DIGITS: usize = 16;

/// What to say of a file that [lacks fields](lacks_fields).
pub(crate) const FIELDS_TO_KEEP: &str = "this looks like the text of `perf script` with too few \
    fields; leave out -F, or keep at least `-F comm,tid,time,event,ip,sym,dso`";

#[derive(Debug, Default)]
pub(crate) struct PerfScript<'a> {
    /// The names of the events, in the order in which they first occur.
    pub events: IndexSet<&'a str, RandomState>,
    /// The sums of each stack, by its event's position and its thread's name.
    pub samples: SampledStacks<BTreeMap<(usize, &'a str), EventSum>>,
    /// Whether any sample says how many events it stands for.
    pub has_periods: bool,
    pub skipped: SkippedLines,
    /// The number of the last line, if the file ends in the middle of it.
    pub cut_at: Option<usize>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EventSum {
    pub samples: u64,
    /// How many events the samples stand for.
    pub period: u64,
}

/// The first line of a sample: `COMMAND PID[/TID] [CPU] TIME: PERIOD EVENT: FRAME`. `perf script`
/// can be told to leave out most of these, and has the frame here only if there is no call chain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct SampleHeader<'a> {
    command: &'a str,
    period: Option<u64>,
    event: &'a str,
    rest: &'a str,
}

/// Whether `bytes` start with the line of a sample, and a frame is on it or follows soon.
pub(super) fn is_perf_script(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head).flatten();
    let mut lines = lines.filter(|line| !line.text.contains(OTHER_RECORD));
    let Some(header) = lines.next().and_then(|line| SampleHeader::parse(&line)) else {
        return false;
    };
    let is_frame = |text: &str| text.ends_with(')') && parse_frame(text, true).is_some();
    is_frame(header.rest)
        || lines
            .take(LINES_TO_RECOGNIZE)
            .any(|it| it.indent > 0 && is_frame(it.text))
}

/// Whether a file that is not recognized as perf's text is laid out like it all the same: at least half of
/// its first 20 lines have perf's column of addresses, and some address has a hex letter.
pub(crate) fn lacks_fields(bytes: &[u8]) -> bool {
    let head = text::decode(&bytes[..bytes.len().min(BYTES_TO_RECOGNIZE)]);
    let lines = lines_after_header(&head).flatten().take(LINES_TO_RECOGNIZE);
    let addresses = Vec::from_iter(lines.map(|line| padded_address(&line)));
    let found = Vec::from_iter(addresses.iter().flatten());
    // A table of decimal numbers has such columns too.
    let is_hex = found.iter().any(|word| word.contains(char::is_alphabetic));
    is_hex && found.len() * 2 >= addresses.len()
}

/// The first word of `line` that is a hex number, padded with spaces as perf pads an address.
fn padded_address<'a>(line: &Line<'a>) -> Option<&'a str> {
    let mut blanks = line.indent;
    for word in line.text.split(' ') {
        let is_padded = blanks + word.len() > ADDRESS_DIGITS && !word.starts_with('0');
        if is_padded && parse_hex(word).is_some() {
            return Some(word);
        }
        blanks = if word.is_empty() { blanks + 1 } else { 1 };
    }
    None
}

/// The lines of `text` but for comments and for what `--header` prints between two rules. That has
/// the recorded command, which may take several lines.
fn lines_after_header(text: &str) -> impl Iterator<Item = Result<Line<'_>>> {
    let mut is_in_header = false;
    text::lines(text).filter(move |line| {
        let Ok(line) = line else { return true };
        is_in_header ^= line.text == "# ========";
        !is_in_header && !is_spaced_comment(line.text)
    })
}

impl<'a> SampleHeader<'a> {
    /// Reads the line that starts a sample, for its command, event and period. Returns `None` for
    /// any other line.
    fn parse(line: &Line<'a>) -> Option<Self> {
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

/// Reads `ADDRESS FUNCTION+OFFSET (MODULE)`, and drops the offset and any `[unknown]`. The module is
/// `inlined` for a function that is. An address below 4 GiB is marked as perhaps an offset in its
/// module.
fn parse_frame(text: &str, is_innermost: bool) -> Option<RawFrame> {
    /// No binary is this large, and no library of a 64-bit process is loaded this low.
    const LOWEST_RUNTIME_ADDRESS: u64 = 1 << 32;
    let mut rest = Scanner(text);
    let address = u64::from_str_radix(rest.word(), 16).ok()?;
    let (function, module) = split_module(rest.rest());
    let function = match function.rsplit_once("+0x") {
        Some((name, offset)) if u64::from_str_radix(offset, 16).is_ok() => name,
        _ => function,
    };
    let mut frame = RawFrame::of_sample(address, is_innermost);
    if !function.is_empty() && function != UNKNOWN {
        frame.function = Some(RawFunction::named(function));
    }
    match module {
        "inlined" => frame.inlined = true,
        "" | UNKNOWN => {}
        // Some versions print an offset into the module's file, and others the runtime address.
        path => {
            let position = match address {
                ..LOWEST_RUNTIME_ADDRESS => ModulePosition::Unsure,
                _ => ModulePosition::Unknown,
            };
            frame.module = Some(RawModule::new(path, position).into());
        }
    }
    Some(frame)
}

/// Whether the frame in `text` is the kernel's, by its module or by a 64-bit address in the top half.
fn is_kernel_frame(text: &str) -> bool {
    let address = Scanner(text).word();
    let is_in_top_half = address.len() == ADDRESS_DIGITS && address.starts_with("ffff");
    is_in_top_half || text.ends_with("([kernel.kallsyms])")
}

/// Splits `FUNCTION (MODULE)`. The module is empty if there is none, and loses any ` (deleted)`.
fn split_module(text: &str) -> (&str, &str) {
    match super::log::split_last_parentheses(text) {
        Some((function, module)) if function.is_empty() || function.ends_with([' ', '\t']) => {
            (function.trim_end(), without_deleted_suffix(module))
        }
        _ => (text, ""),
    }
}

/// Gathers the frames of one sample at a time.
#[derive(Default)]
struct SampleReader<'a> {
    script: PerfScript<'a>,
    /// The position of each frame, by its text and whether it is at an instruction that was interrupted.
    positions: HashMap<(&'a str, bool), u32>,
    header: Option<SampleHeader<'a>>,
    stack: Vec<u32>,
    /// Whether the last frame of `stack` is the kernel's.
    is_in_kernel: bool,
}

/// Reads the samples, and sums them by stack, event and command.
pub(crate) fn parse(text: &str) -> Result<PerfScript<'_>> {
    let mut reader = SampleReader::default();
    for line in lines_after_header(text) {
        let line = line?;
        let read = reader.read_line(&line);
        read.map_err(|error| error.at_line(line.number))?;
    }
    reader.end_sample()?;
    Ok(reader.script)
}

impl<'a> SampleReader<'a> {
    /// Takes a line as a frame of the current sample, or as a header, which ends that sample and starts the
    /// next unless it is a `PERF_RECORD_`. Any other is noted as skipped, or as cut short.
    fn read_line(&mut self, line: &Line<'a>) -> Result<()> {
        // Nearly every line is a frame that has been seen before.
        if self.header.is_some()
            && let Some(&known) = self
                .positions
                .get(&(line.text, self.is_interrupted(line.text)))
        {
            return self.push_known(known, line.text);
        }
        if !line.ended && !line.text.ends_with(')') {
            self.script.cut_at = Some(line.number);
        } else if let Some(header) = SampleHeader::parse(line) {
            self.end_sample()?;
            let is_sample = !line.text.contains(OTHER_RECORD);
            self.header = is_sample.then_some(header);
        } else if self.header.is_none() || !self.push_frame(line.text)? {
            self.script.skipped.add(line.number);
        }
        Ok(())
    }

    /// Whether the next frame, which is in `text`, is at an instruction and not after a call. That
    /// holds where the sample was taken and where the kernel was entered, each with its inlined frames.
    fn is_interrupted(&self, text: &str) -> bool {
        if self.is_in_kernel && !is_kernel_frame(text) {
            return true;
        }
        let last = self.stack.last();
        last.is_none_or(|&last| {
            let frame = self.script.samples.stacks.frame(last);
            frame.inlined && frame.code.is_some_and(|code| !code.kind.is_at_call())
        })
    }

    /// Adds the frame in `text` to the sample. Returns false if it is none.
    fn push_frame(&mut self, text: &'a str) -> Result<bool> {
        let is_interrupted = self.is_interrupted(text);
        let key = (text, is_interrupted);
        let position = if let Some(&known) = self.positions.get(&key) {
            known
        } else if let Some(frame) = parse_frame(text, is_interrupted) {
            self.script.samples.stacks.intern(frame)?
        } else {
            return Ok(false);
        };
        self.positions.insert(key, position);
        self.push_known(position, text)?;
        Ok(true)
    }

    /// Adds the frame at `position`, which was read from `text`, to the sample, and notes whether the
    /// stack is still in the kernel. Fails if the stack gets too deep.
    fn push_known(&mut self, position: u32, text: &str) -> Result<()> {
        // Once a stack has left the kernel, it does not go back.
        self.is_in_kernel = (self.is_in_kernel || self.stack.is_empty()) && is_kernel_frame(text);
        self.stack.push(position);
        check_depth(self.stack.len())
    }

    /// Adds the sample that was being read, if any, to the sums of its stack, event and command. A
    /// sample with no call chain takes the frame on its first line. Fails past 64 kinds of event.
    fn end_sample(&mut self) -> Result<()> {
        let Some(header) = self.header.take() else {
            return Ok(());
        };
        // A tracepoint prints its arguments where other events have their frame.
        if self.stack.is_empty() && header.rest.ends_with(')') {
            self.push_frame(header.rest)?;
        }
        let script = &mut self.script;
        let (event, _) = script.events.insert_full(header.event);
        check_limit(script.events.len(), MAX_EVENTS, "kinds of event")?;
        let sums = script.samples.sums_of(&self.stack)?;
        let sum = sums.entry((event, header.command)).or_default();
        sum.samples += 1;
        sum.period = sum.period.saturating_add(header.period.unwrap_or(1));
        script.has_periods |= header.period.is_some();
        self.stack.clear();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_of_a_sample_reads_with_any_choice_of_fields() {
        #[rustfmt::skip]
        let cases = [
            ("app 12 5.25:  250000 cpu-clock:ppp: ", "app|Some(250000)|cpu-clock:ppp|"),
            ("Web Content 12/14 [003] 5.25: cycles:u:", "Web Content|None|cycles:u|"),
            ("   cc1 12 5.25: 7 cycles:  401a0 f+0x1 (/a)", "cc1|Some(7)|cycles|401a0 f+0x1 (/a)"),
            ("Worker 2 12/14 [003] 5.25: cycles:", "Worker 2|None|cycles|"),
            ("sshd: me 12 cycles:", "sshd: me|None|cycles|"),
            ("java 12 100 cycles:", "java|Some(100)|cycles|"),
            ("app 12 5.25: 4011 f (/a)", "app|None||4011 f (/a)"),
            (":-1 -1 [000] 5.25: sched:sched_switch: a=b", ":-1|None|sched:sched_switch|a=b"),
        ];
        for (text, expected) in cases {
            let line = text::lines(text).next().unwrap().unwrap();
            let SampleHeader {
                command,
                period,
                event,
                rest,
            } = SampleHeader::parse(&line).unwrap();
            assert_eq!(format!("{command}|{period:?}|{event}|{rest}"), expected);
        }
    }

    #[test]
    fn the_frame_that_entered_the_kernel_is_at_its_own_instruction() {
        let text = "app 7 1.5: cycles:
            ffffffff81000cb0 handle_fault ([kernel.kallsyms])
            ffffffff81000cc0 asm_exc_page_fault ([kernel.kallsyms])
            6110 [unknown] (/app)
            7000 main (/app)\n";
        let stacks = parse(text).unwrap().samples.stacks;
        let codes = stacks.frames().iter().map(|frame| frame.code.unwrap());
        let addresses = Vec::from_iter(codes.map(|code| code.instruction().0 & 0xffff));
        assert_eq!(addresses, [0xcb0, 0xcbf, 0x6110, 0x6fff]);
    }

    #[test]
    fn a_command_of_several_lines_in_the_header_is_passed_over() {
        let text = "# ========\n# cmdline : python3 -c import json\nprint(1)\n# ========\n#\napp 7 1.5: cycles:\n\t10 f (/app)\n";
        assert!(is_perf_script(text.as_bytes()));
        assert!(parse(text).unwrap().skipped.count == 0);
    }

    #[test]
    fn a_thread_whose_name_starts_with_a_hash_is_no_comment() {
        let text = "app 7 1.5: cycles:\n\t10 f (/app)\n\n#3 io 8 1.6: cycles:\n\t20 g (/app)\n";
        let script = parse(text).unwrap();
        let sums = script.samples.sums.iter().flat_map(|sums| sums.keys());
        assert_eq!(Vec::from_iter(sums), [&(0, "app"), &(0, "#3 io")]);
    }

    #[test]
    fn a_frame_keeps_the_parentheses_of_its_name_and_of_its_path() {
        let frame =
            parse_frame("11a0 a::f(int) const+0x1c (/my (old)/app (deleted))", false).unwrap();
        assert_eq!(frame.function_name(), Some("a::f(int) const"));
        assert_eq!(&*frame.module.unwrap().path, "/my (old)/app");
    }
}
