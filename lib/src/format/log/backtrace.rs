//! The frames that glibc's `backtrace_symbols` and `backtrace_symbols_fd` print.

use super::frame::{
    FrameName, LogFrame, LogStyle, ModuleOffset, prefixed_hex, split_last_parentheses, split_offset,
};
use crate::address::RuntimeAddress;
use crate::text::{file_name, is_module_name};

/// No code is in the first page, so a lower number in brackets is an index or a set of flags.
const LOWEST_CODE_ADDRESS: u64 = 4096;

/// Reads `MODULE(SYMBOL+OFFSET)[ADDRESS]`, `MODULE(+OFFSET)[ADDRESS]`, `MODULE()[ADDRESS]`,
/// `MODULE[ADDRESS]` or `[ADDRESS]`. A space may come before the bracket. A number below 4096 is not
/// taken for an address.
pub(super) fn parse(line: &str) -> Option<LogFrame<'_>> {
    let line = line.trim_ascii_end();
    let (before_bracket, address) = line.strip_suffix(']')?.rsplit_once('[')?;
    let address = prefixed_hex(address).filter(|&address| address >= LOWEST_CODE_ADDRESS)?;
    let (before, inside) =
        split_last_parentheses(before_bracket.trim_ascii_end()).unwrap_or((before_bracket, ""));
    let mut frame = LogFrame::new(LogStyle::Backtrace, before.len()..line.len());
    frame.address = Some(RuntimeAddress(address));
    let module = last_path(before);
    if module.is_empty() {
        return Some(frame);
    }
    frame.module = Some(module);
    frame.offset = Some(match split_offset(inside) {
        Some(("", offset)) => ModuleOffset::InModule(offset),
        Some((symbol, offset)) => {
            frame.function = Some(symbol);
            ModuleOffset::FromSymbol(symbol, offset)
        }
        // glibc prints no offset for a module that was not moved.
        None if inside.is_empty() => ModuleOffset::InModule(address),
        None => return None,
    });
    Some(frame)
}

/// The program that `frame` of `line` is in, if the line has the title of its process. glibc prints that for
/// the program, and a server may have changed it, as in `redis-server *:6379` or `postgres: me db idle`.
pub(crate) fn program_in_title<'a>(
    line: &'a str,
    frame: &LogFrame<'a>,
    is_at_hand: &mut dyn FnMut(&str) -> bool,
) -> Option<&'a str> {
    /// Longer titles are rare, and each word costs a search.
    const MAX_WORDS: usize = 12;
    let module = frame
        .module
        .filter(|_| frame.style == LogStyle::Backtrace)?;
    let is_path = module.starts_with(['/', '.']) && !module.contains(' ');
    if is_path || is_module_name(file_name(module)) {
        return None;
    }
    let words = line[..frame.description.start]
        .split_whitespace()
        .rev()
        .take(MAX_WORDS);
    let words = words.map(|word| word.trim_end_matches(':'));
    let mut names = [module]
        .into_iter()
        .chain(words.filter(|it| it.contains(char::is_alphabetic)));
    names.find(|name| is_at_hand(name))
}

/// The path that `text` ends with. It starts at the last word that starts as a path does, since
/// it may have spaces; failing that it is the last word.
fn last_path(text: &str) -> &str {
    let mut words = text.rsplit([' ', '\t']);
    let last_word = words.clone().next().unwrap_or_default();
    if !last_word.contains('/') {
        return last_word;
    }
    let mut start = text.len() + 1;
    let path = words.find_map(|word| {
        start -= word.len() + 1;
        word.starts_with(['/', '.']).then(|| &text[start..])
    });
    path.unwrap_or(last_word)
}

/// The text of a named frame in glibc's style: `(FUNCTION+OFFSET)[ADDRESS]`, after the module if the
/// line had none. That style has no place for a source line, so ` at FILE:LINE` follows as it does in
/// gdb.
pub(super) fn describe(frame: &LogFrame<'_>, name: &FrameName) -> String {
    let mut text = String::new();
    if frame.module.is_none() {
        text += &name.module;
    }
    text += &match name.function_offset {
        Some(offset) => format!("({}+{offset:#x})", name.function),
        None => format!("({})", name.function),
    };
    text += &format!("[{}]", frame.address.unwrap_or_default());
    if let Some((file, line)) = &name.source {
        text += &format!(" at {file}:{line}");
    }
    text
}
