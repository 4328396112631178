//! What one line of a log says of a frame, whichever tool wrote it.

use std::ops::Range;
use std::sync::Arc;

use crate::address::{AddressKind, CodeAddress, RuntimeAddress, parse_hex};
use crate::format::frame::{ModulePosition, RawFrame, RawFunction, RawModule};
use crate::text::{file_name, is_libc};

/// The way in which a tool prints a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

impl LogStyle {
    /// What the tool prints for a frame that is making a call.
    pub(crate) fn kind_of_callers(self) -> AddressKind {
        match self {
            Self::Backtrace | Self::DrMemory => AddressKind::Return,
            Self::Sanitizer | Self::ThreadSanitizer | Self::SanitizerSummary | Self::Valgrind => {
                AddressKind::InCall
            }
        }
    }
}

/// Where in its module a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ModuleOffset<'a> {
    /// So many bytes after the module's base, or at this static address. Sanitizers on Windows have
    /// printed both.
    InModule(u64),
    /// So many bytes after this symbol, which is not demangled.
    FromSymbol(&'a str, u64),
}

/// One frame of a log.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct LogFrame<'a> {
    pub style: LogStyle,
    /// Whether the line says that this is the innermost frame of its stack.
    pub is_innermost: bool,
    /// The address as it is printed.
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
    pub(in crate::format) fn new(style: LogStyle, description: Range<usize>) -> Self {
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

    /// What this frame's address points at, if `callees` are the frames before it in its stack. That is an
    /// instruction for the innermost frame and perhaps around a signal handler, and otherwise what the
    /// tool prints for a call.
    pub(crate) fn address_kind(&self, callees: &[&Self]) -> AddressKind {
        let is_near_signal = || {
            self.may_be_signal_return()
                || callees.last().is_some_and(|it| it.may_be_signal_return())
        };
        // A crash handler may drop its own frames, and may put the faulting address in their place.
        let is_first = callees.len() < 2 && callees.iter().all(|it| it.address == self.address);
        match self.style {
            _ if self.is_innermost => AddressKind::Instruction,
            LogStyle::Backtrace if is_first || is_near_signal() => AddressKind::ReturnOrInstruction,
            LogStyle::Valgrind if is_near_signal() => AddressKind::Instruction,
            style => style.kind_of_callers(),
        }
    }

    /// Whether this may be the frame between a signal handler and the code that was interrupted: it is
    /// in the C library or the vDSO, and has no name or that of `sigreturn`. Neither that frame nor the
    /// next is at a return address.
    fn may_be_signal_return(&self) -> bool {
        let is_of_system = |module| {
            is_libc(module)
                || ["libpthread", "linux-"]
                    .iter()
                    .any(|it| module.starts_with(it))
        };
        self.module.map(file_name).is_some_and(is_of_system)
            && self.function.is_none_or(|name| name.contains("sigreturn"))
    }

    /// The frame in the form that all formats share, with an address of `kind`.
    pub(crate) fn to_raw(&self, kind: AddressKind) -> RawFrame {
        let (address, position) = self.address_and_position();
        let module = self.module.map(|path| RawModule {
            build_id: self.build_id.clone(),
            ..RawModule::new(path, position)
        });
        RawFrame {
            code: address.map(|address| CodeAddress { address, kind }),
            module: module.map(Arc::new),
            function: self.function.map(RawFunction::named),
            file: self.file.map(Arc::from),
            line: self.line,
            ..RawFrame::default()
        }
    }

    /// The frame's address, and where its offset puts its module. An offset with no address
    /// takes the address's place.
    fn address_and_position(&self) -> (Option<RuntimeAddress>, ModulePosition) {
        let position = match (self.address, self.offset) {
            (Some(address), Some(ModuleOffset::InModule(offset))) if offset <= address.0 => {
                ModulePosition::Base(RuntimeAddress(address.0 - offset))
            }
            (_, Some(ModuleOffset::InModule(offset))) => {
                let position = ModulePosition::Base(RuntimeAddress(0));
                return (Some(RuntimeAddress(offset)), position);
            }
            (Some(address), Some(ModuleOffset::FromSymbol(symbol, offset))) => {
                let start = RuntimeAddress(address.0.wrapping_sub(offset));
                ModulePosition::Symbol(symbol.into(), start)
            }
            _ => ModulePosition::Unknown,
        };
        (self.address, position)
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

/// Splits `file:line` or `file:line:column` into the file and the line.
pub(in crate::format) fn split_source(text: &str) -> Option<(&str, u32)> {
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
pub(in crate::format) fn split_offset(text: &str) -> Option<(&str, u64)> {
    let (name, offset) = text.rsplit_once('+')?;
    Some((name, prefixed_hex(offset)?))
}

/// Removes any `+0xoffset` from the end of a function's name.
pub(in crate::format) fn without_offset(name: &str) -> &str {
    split_offset(name).map_or(name, |(name, _)| name)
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

/// Finds up to four of `#` with a number and a space after it, the last first, since the prefix of a
/// build server's line may have one too. Gives the number, and the position after its digits.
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
