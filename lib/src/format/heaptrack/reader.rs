//! Reads the records of a heaptrack file, a line at a time.

use std::sync::Arc;

use super::events::{Event, EventPlayer, Events};
use super::fields::RecordFields;
use super::raw::RawState;
use super::replay::{BlockKind, Replay};
use super::traces::{Traces, undefined};
use crate::address::{AddressKind, CodeAddress, RuntimeAddress};
use crate::files::Input;
use crate::files::text::{self, Line};
use crate::format::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use crate::format::limit::check_limit;
use crate::format::skipped::SkippedLines;
use crate::format::stacks::RawStacks;
use crate::{Error, ErrorKind, Result};

/// The newest `HEAPTRACK_FILE_FORMAT_VERSION`, which is also the first whose strings have lengths.
const NEWEST_FORMAT: u64 = 3;
/// From version 1.3.0 on, heaptrack subtracts one from each return address.
const FIRST_VERSION_WITH_CALL_ADDRESSES: u64 = 0x1_0300;
/// The most strings, and the most kinds of allocation.
const MAX_RECORDS: usize = 1 << 27;
const MAX_SUPPRESSIONS: usize = 10_000;

/// What a heaptrack file says about a run.
#[derive(Debug)]
pub(crate) struct Recording {
    pub facts: RunFacts,
    /// The stacks that allocated.
    pub stacks: RawStacks,
    /// What each of them allocated.
    pub replay: Replay,
}

/// What is known about a run besides its heap.
#[derive(Debug, Default)]
pub(crate) struct RunFacts {
    pub command: Option<Arc<str>>,
    /// Whether heaptrack attached to a process that was running already.
    pub is_attached: bool,
    pub peak_resident_bytes: u64,
    /// The patterns of the program's own `__lsan_default_suppressions`.
    pub suppressions: Vec<Arc<str>>,
    /// How many frees were of a block that was not live.
    pub unmatched_frees: u64,
    pub skipped: SkippedLines,
    /// The number of the last line, if the file ends in the middle of it.
    pub cut_at: Option<usize>,
    /// Whether the file ends as heaptrack ends one.
    pub has_end: bool,
}

/// Reads a heaptrack file, raw or interpreted, and replays its events into sums for each stack. With
/// `keeps_moments`, it also keeps the live heap at some times of the run.
pub(crate) fn read(file: &Input, keeps_moments: bool) -> Result<Recording> {
    let (mut reader, mut player) = (RecordReader::new(), EventPlayer::new(keeps_moments));
    let bytes = text::decode_if_marked(file.bytes());
    let (mut rest, mut earlier_events) = (&bytes[..], Events::new());
    while !rest.is_empty() {
        let piece;
        (piece, rest) = text::split_first_piece(rest);
        // Replaying a piece takes about as long as reading the next, so another thread does it.
        let mut played = Ok(());
        let read = rayon::in_place_scope(|scope| {
            if !earlier_events.is_empty() {
                scope.spawn(|_| played = player.play_all(&earlier_events));
            }
            reader.read_lines(piece)
        });
        played.and(read)?;
        earlier_events.clear();
        std::mem::swap(&mut earlier_events, &mut reader.events);
        file.release_before(bytes.len() - rest.len());
    }
    player.play_all(&earlier_events)?;
    player.replay.finish(reader.traces.stacks.len());
    Ok(Recording {
        facts: RunFacts {
            unmatched_frees: player.unmatched_frees,
            has_end: has_end(&bytes, reader.raw.is_some()),
            ..reader.facts
        },
        stacks: reader.traces.stacks,
        replay: player.replay,
    })
}

/// Whether the last line is the resident size, which ends a raw file, or else one of the two counts that
/// `heaptrack_interpret` adds.
fn has_end(bytes: &[u8], is_raw: bool) -> bool {
    let mut lines = bytes
        .rsplit(|byte| matches!(byte, b'\n' | b'\r'))
        .map(<[u8]>::trim_ascii);
    let is_count = |line: &[u8]| line.starts_with(b"# strings:") || line.starts_with(b"# ips:");
    let last = lines.find(|line| is_count(line) || !line.is_empty() && !line.starts_with(b"#"));
    last.is_some_and(|line| is_count(line) || is_raw && line.starts_with(b"R "))
}

struct RecordReader {
    facts: RunFacts,
    /// The number of the line that is being read.
    line: usize,
    /// The events that have been read, and are yet to be replayed.
    events: Events,
    traces: Traces,
    has_sized_strings: bool,
    /// Whether the file's addresses are return addresses, or lie inside the call instruction.
    address_kind: AddressKind,
    page_size: u64,
    /// The tables of an interpreted file. Strings are numbered from 1, and kinds from 0.
    strings: Vec<Arc<str>>,
    kinds: Vec<BlockKind>,
    /// The state of a raw file, once a record has shown that it is one.
    raw: Option<RawState>,
}

/// Why a record could not be read.
enum RecordError {
    /// It lacks fields, which are shown as they should be.
    Expected(&'static str),
    Invalid(Error),
}

impl From<Error> for RecordError {
    fn from(error: Error) -> Self {
        Self::Invalid(error)
    }
}

type RecordResult<T = ()> = Result<T, RecordError>;

impl RecordReader {
    fn new() -> Self {
        Self {
            facts: RunFacts::default(),
            line: 1,
            events: Events::new(),
            traces: Traces::new(),
            has_sized_strings: false,
            address_kind: AddressKind::InCall,
            page_size: 0,
            strings: Vec::new(),
            kinds: Vec::new(),
            raw: None,
        }
    }

    /// Reads the record on each line. A last one with no line ending is left out, and noted as cut.
    fn read_lines(&mut self, bytes: &[u8]) -> Result<()> {
        let mut start = 0;
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            self.read_line(&bytes[start..end])?;
            start = end + 1;
            // CRLF ends one line, not two.
            self.line += usize::from(!bytes[end..].starts_with(b"\r\n"));
        }
        // Half a number would be taken for another, so a record with no line ending is left out.
        let last = bytes[start..].trim_ascii();
        let has_fields = last.len() > 1 && !last.starts_with(b"#");
        if has_fields || matches!(last, b"+" | b"-") {
            self.facts.cut_at = Some(self.line);
        }
        Ok(())
    }

    /// Reads the record on `line`, by its first letter. Blank lines and comments are skipped.
    fn read_line(&mut self, line: &[u8]) -> Result<()> {
        let Some((&letter, rest)) = line.trim_ascii_start().split_first() else {
            return Ok(());
        };
        let fields = &mut RecordFields(rest);
        let read = match letter {
            b'+' => self.read_allocation(fields),
            b'-' => self.read_free(fields),
            _ if line.len() > text::MAX_LINE => Err(text::line_too_long().into()),
            b'#' => Ok(()),
            _ if rest.first().is_some_and(|next| !next.is_ascii_whitespace()) => {
                Err(RecordError::Expected("a letter and then its fields"))
            }
            b'a' => self.read_block_kind(fields),
            b't' => self.read_trace(fields),
            b'i' => self.read_instruction(fields),
            b's' => self.read_string(fields),
            b'm' => self.read_module(fields),
            _ => self.read_fact(letter, fields),
        };
        read.map_err(|error| error.into_error(line, self.line))
    }

    /// Reads an allocation: `+ KIND`, or in a raw file `+ SIZE TRACE ADDRESS`.
    fn read_allocation(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let event = if self.raw.is_some() {
            let expected = || RecordError::Expected("`+ SIZE TRACE ADDRESS`");
            let (size, trace) = fields.two_numbers().ok_or_else(expected)?;
            let address = fields.number().ok_or_else(expected)?;
            let stack = self.traces.stack_of(trace)?;
            let kind = BlockKind { stack, size };
            Event::AllocateAt { kind, address }
        } else {
            Event::Allocate(self.kind_of_event(fields)?)
        };
        self.events.push((self.line, event));
        Ok(())
    }

    /// Reads a free: `- KIND`, or in a raw file `- ADDRESS`.
    fn read_free(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let event = if self.raw.is_some() {
            let address = fields
                .number()
                .ok_or(RecordError::Expected("`- ADDRESS`"))?;
            Event::FreeAt { address }
        } else {
            Event::Free(self.kind_of_event(fields)?)
        };
        self.events.push((self.line, event));
        Ok(())
    }

    /// Reads the number in a `+` or `-` record, and returns the kind of allocation that an earlier
    /// `a` record defined for it.
    fn kind_of_event(&self, fields: &mut RecordFields<'_>) -> RecordResult<BlockKind> {
        let number = fields.number().filter(|_| fields.is_empty());
        let number = number.ok_or(RecordError::Expected("`+ KIND` or `- KIND`"))?;
        let kind = usize::try_from(number)
            .ok()
            .and_then(|it| self.kinds.get(it));
        Ok(*kind.ok_or_else(|| undefined("kind of allocation", number))?)
    }

    /// Reads `a SIZE TRACE`, which defines the next kind of allocation: a size and a stack.
    fn read_block_kind(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let numbers = fields.two_numbers();
        let (size, trace) = numbers.ok_or(RecordError::Expected("`a SIZE TRACE`"))?;
        let stack = self.traces.stack_of(trace)?;
        self.kinds.push(BlockKind { stack, size });
        Ok(check_limit(
            self.kinds.len(),
            MAX_RECORDS,
            "kinds of allocation",
        )?)
    }

    /// Adds a node to the tree of stacks, from `t INSTRUCTION PARENT` or in a raw file `t ADDRESS PARENT`.
    fn read_trace(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let numbers = fields.two_numbers();
        let (mut instruction, parent) =
            numbers.ok_or(RecordError::Expected("`t INSTRUCTION PARENT`"))?;
        if let Some(raw) = &mut self.raw {
            let code = CodeAddress::new(instruction, self.address_kind);
            instruction = raw.instruction_at(code, &mut self.traces)?;
        }
        Ok(self.traces.add_node(instruction, parent)?)
    }

    /// Adds an instruction with its frames, from `i ADDRESS MODULE [FUNCTION [FILE LINE]]...`,
    /// where all but the last function are inlined.
    fn read_instruction(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        const SHAPE: &str = "`i ADDRESS MODULE FUNCTION FILE LINE`";
        let numbers = fields.two_numbers();
        let (address, module) = numbers.ok_or(RecordError::Expected(SHAPE))?;
        let path = self.string_at(Some(module))?;
        let place = RawFrame {
            module: path.map(|path| RawModule::new(path, ModulePosition::Unknown).into()),
            ..RawFrame::at(address, self.address_kind)
        };
        let mut frames = Vec::new();
        while let Some(function) = fields.number() {
            let (file, line) = (fields.number(), fields.number());
            let frame = RawFrame {
                function: self.string_at(Some(function))?.map(RawFunction::named),
                file: self.string_at(file)?,
                line: line.and_then(|line| u32::try_from(line).ok()),
                inlined: !fields.is_empty(),
                ..place.clone()
            };
            // An inlined function with no name would only repeat the address.
            if frame.function.is_some() || !frame.inlined {
                frames.push(frame);
            }
        }
        if !fields.is_empty() {
            return Err(RecordError::Expected(SHAPE));
        }
        if frames.is_empty() {
            frames.push(place);
        }
        self.traces.add_instruction(frames)?;
        Ok(())
    }

    /// The string with this number, counted from 1. There is none for 0, or if it is empty. A number that no
    /// earlier line defines is an error.
    fn string_at(&self, number: Option<u64>) -> Result<Option<Arc<str>>> {
        let Some(number @ 1..) = number else {
            return Ok(None);
        };
        let string = usize::try_from(number - 1)
            .ok()
            .and_then(|it| self.strings.get(it));
        let string = string.ok_or_else(|| undefined("string", number))?;
        Ok(Some(Arc::clone(string)).filter(|string| !string.is_empty()))
    }

    /// Adds the text of `s LENGTH TEXT` to the table of strings.
    fn read_string(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        // The text runs to the end of the line, so its length adds nothing.
        if self.has_sized_strings && fields.number().is_none() {
            return Err(RecordError::Expected("`s LENGTH TEXT`"));
        }
        self.strings.push(fields.rest());
        Ok(check_limit(self.strings.len(), MAX_RECORDS, "strings")?)
    }

    /// Records where a module's segments were loaded, from `m PATH BASE [START SIZE]...`. The path `x`
    /// is the executable's, and `-` starts a new list. Any such record marks the file as raw.
    fn read_module(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let expected = || RecordError::Expected("`m LENGTH PATH BASE` and then its segments");
        let mut path = self.read_path(fields).ok_or_else(expected)?;
        let raw = self.raw.get_or_insert_default();
        if &*path == "-" {
            raw.forget_modules();
            return Ok(());
        }
        if &*path == "x" {
            path = raw.executable.clone().unwrap_or(path);
        }
        let base = fields.number().ok_or_else(expected)?;
        let module = Arc::new(RawModule::new(
            path,
            ModulePosition::Base(RuntimeAddress(base)),
        ));
        while let Some((start, size)) = fields.two_numbers() {
            let start = base.wrapping_add(start);
            raw.add_segment(start..start.saturating_add(size), &module)?;
        }
        Ok(())
    }

    /// Reads a path: a string with its length before it if the file has those, or else one word.
    fn read_path(&self, fields: &mut RecordFields<'_>) -> Option<Arc<str>> {
        if self.has_sized_strings {
            fields.sized_string()
        } else {
            Some(fields.word())
        }
    }

    /// Reads a record that describes the run, such as its version, clock, command or resident size.
    /// An unknown letter is noted as skipped, and the start of a second run is an error.
    fn read_fact(&mut self, letter: u8, fields: &mut RecordFields<'_>) -> RecordResult {
        let expected = || RecordError::Expected("a hex number after the letter");
        match letter {
            b'v' => self.read_version(fields)?,
            b'c' => {
                let milliseconds = fields.number().ok_or_else(expected)?;
                self.events.push((self.line, Event::Clock { milliseconds }));
            }
            b'I' => self.page_size = fields.number().ok_or_else(expected)?,
            b'R' => {
                let pages = fields.number().ok_or_else(expected)?;
                let peak = &mut self.facts.peak_resident_bytes;
                *peak = pages.saturating_mul(self.page_size).max(*peak);
            }
            b'x' => self.raw.get_or_insert_default().executable = self.read_path(fields),
            b'X' if self.facts.command.is_some() => {
                let cause = "a second run starts here; each run needs a file of its own";
                return Err(Error::malformed(cause).into());
            }
            b'X' => self.facts.command = Some(fields.rest()),
            b'A' => self.facts.is_attached = true,
            b'S' if self.facts.suppressions.len() < MAX_SUPPRESSIONS => {
                let rule = fields.rest();
                let pattern = rule.strip_prefix("leak:").filter(|it| !it.is_empty());
                self.facts.suppressions.extend(pattern.map(Arc::from));
            }
            _ => self.facts.skipped.add(self.line),
        }
        Ok(())
    }

    /// Reads `v VERSION FORMAT`, which says how strings and addresses are written. Refuses a format
    /// that is too new.
    fn read_version(&mut self, fields: &mut RecordFields<'_>) -> RecordResult {
        let version = fields.number();
        let version = version.ok_or(RecordError::Expected("`v VERSION FORMAT`"))?;
        let format = fields.number().unwrap_or(1);
        if format > NEWEST_FORMAT {
            let cause = format!(
                "it has version {format} of heaptrack's format, and the newest that is known is {NEWEST_FORMAT}"
            );
            return Err(Error::new(ErrorKind::Unsupported, cause).into());
        }
        self.has_sized_strings = format == NEWEST_FORMAT;
        if version < FIRST_VERSION_WITH_CALL_ADDRESSES {
            self.address_kind = AddressKind::Return;
        }
        Ok(())
    }
}

impl RecordError {
    /// Makes this an error of line `number`. If the line has the wrong shape, the error says what
    /// was expected.
    #[cold]
    fn into_error(self, line: &[u8], number: usize) -> Error {
        match self {
            Self::Invalid(error) => error.at_line(number),
            Self::Expected(shape) => {
                let line = Line {
                    number,
                    text: &String::from_utf8_lossy(line),
                    indent: 0,
                    ended: true,
                };
                line.expected(shape)
            }
        }
    }
}
