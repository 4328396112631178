//! What one line of a log says of a frame, whichever tool wrote it.

use std::ops::Range;

use crate::address::{RuntimeAddress, parse_hex};

/// The way in which a tool prints a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LogStyle {
    /// `#1 0x55db7f263163 in main /src/app.c:12`
    Sanitizer,
    /// `#1 main /src/app.c:12 (app+0x1163)`
    ThreadSanitizer,
    /// `SUMMARY: AddressSanitizer: heap-use-after-free (/bin/app+0x1163)`
    SanitizerSummary,
    /// `by 0x109163: main (app.c:12)`
    Valgrind,
    /// `# 1 app.exe!main [app.c:12] (0x00401163 <app.exe+0x1163>)`
    DrMemory,
    /// `./app(main+0x20)[0x55db7f263163]`, from glibc's `backtrace_symbols`.
    Backtrace,
}

/// Where in its module a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ModuleOffset<'a> {
    /// The address that the module's binary has for it.
    Static(u64),
    /// So many bytes after the address that the module was loaded at.
    FromBase(u64),
    /// So many bytes after this symbol, which is not demangled.
    FromSymbol(&'a str, u64),
}

/// One frame of a log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct LogFrame<'a> {
    pub style: LogStyle,
    /// Whether the line says that this is the innermost frame of its stack.
    pub is_innermost: bool,
    /// The address as it is printed. Outside the innermost frame, the sanitizers and Valgrind print
    /// one inside the call instruction, and the others print the return address.
    pub address: Option<RuntimeAddress>,
    pub function: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// The path or the name of the module.
    pub module: Option<&'a str>,
    pub offset: Option<ModuleOffset<'a>>,
    pub build_id: Option<Vec<u8>>,
    /// The bytes of the line that a better description of the frame replaces.
    pub description: Range<usize>,
}

impl LogFrame<'_> {
    /// A frame of which nothing is known yet.
    pub(super) fn new(style: LogStyle, description: Range<usize>) -> Self {
        Self {
            style,
            is_innermost: false,
            address: None,
            function: None,
            file: None,
            line: None,
            module: None,
            offset: None,
            build_id: None,
            description,
        }
    }

    /// Where the frame's module was loaded, if the line has both an address and an offset.
    pub(crate) fn module_base(&self) -> Option<u64> {
        match self.offset? {
            ModuleOffset::Static(offset) => self.address?.0.checked_sub(offset),
            ModuleOffset::FromBase(_) | ModuleOffset::FromSymbol(..) => None,
        }
    }
}

/// What is to be written into a frame's line. Its texts are safe to print.
#[derive(Clone, Debug)]
pub(crate) struct FrameName {
    pub function: String,
    /// The source file and the line.
    pub source: Option<(String, u32)>,
    /// The path of the binary.
    pub module: String,
    /// The frame's address as the binary has it.
    pub static_address: u64,
    /// How far that is into the function, unless the function was inlined.
    pub function_offset: Option<u64>,
    /// Whether the line before this one has a function that was inlined into this one.
    pub continues_frame: bool,
}

/// Splits `file:line` or `file:line:column`.
pub(super) fn split_source(text: &str) -> Option<(&str, u32)> {
    let (before, last) = text.rsplit_once(':')?;
    let last = last.parse().ok()?;
    if let Some((file, line)) = before.rsplit_once(':')
        && let Ok(line) = line.parse()
    {
        return Some((file, line));
    }
    Some((before, last))
}

/// Splits `name+0xoffset`.
pub(super) fn split_offset(text: &str) -> Option<(&str, u64)> {
    let (name, offset) = text.rsplit_once('+')?;
    Some((name, prefixed_hex(offset)?))
}

/// Parses `0x` and hex digits, in either letter case.
pub(super) fn prefixed_hex(text: &str) -> Option<u64> {
    let has_prefix = text.starts_with("0x") || text.starts_with("0X");
    if has_prefix { parse_hex(text) } else { None }
}

/// Splits `before (inside)`. What is inside may have parentheses of its own, as a path may.
pub(in crate::format) fn split_last_parentheses(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_suffix(')')?;
    let mut depth = 0;
    for (position, byte) in text.bytes().enumerate().rev() {
        match byte {
            b')' => depth += 1,
            b'(' if depth > 0 => depth -= 1,
            b'(' => return Some((&text[..position], &text[position + 1..])),
            _ => {}
        }
    }
    None
}

/// Finds each `#` that a number follows, the last first, since the prefix of a build server's line
/// may have one too. Gives the number, and the position after its digits.
pub(super) fn frame_numbers(line: &str) -> impl Iterator<Item = (u32, usize)> {
    /// The rest of the line is read for each, so a long line may not have many.
    const MAX_TRIED: usize = 4;
    let numbers = line.rmatch_indices('#').filter_map(|(position, _)| {
        let rest = &line[position + 1..];
        // Dr. Memory pads the number to two columns.
        let rest = rest.strip_prefix(' ').unwrap_or(rest);
        let after = rest.trim_start_matches(|it: char| it.is_ascii_digit());
        let number = rest[..rest.len() - after.len()].parse().ok()?;
        after
            .starts_with(' ')
            .then_some((number, line.len() - after.len()))
    });
    numbers.take(MAX_TRIED)
}
