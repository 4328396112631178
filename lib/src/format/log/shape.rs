//! Reads any line by the shape of its numbers, whichever program wrote it.
//!
//! A number may be an offset in a module that is named beside it, the base of a module, or perhaps
//! an address. The text cannot say which numbers are frames: that is left to the binaries' code.

use std::ops::Range;

use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::text::{bytes_of_hex, file_name, is_module_name};

const PAGE_SIZE: u64 = 4096;
/// No loader puts a module lower.
const LOWEST_BASE: u64 = 0x10000;
/// No module is larger.
const MAX_MODULE_SIZE: u64 = 1 << 32;
/// The most bytes that are searched for a module's path, on either side of a number.
const MAX_PATH: usize = 512;

/// A number in a line, which may be a frame.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LogNumber<'a> {
    /// Its value as hex.
    pub value: u64,
    /// Its value as decimal, if it has neither `0x` nor a letter nor a leading zero.
    pub decimal: Option<u64>,
    pub meaning: Meaning<'a>,
    /// Whether the line speaks of a fault or a program counter, or has the frame number 0.
    pub may_be_innermost: bool,
    /// The position in the line at which its name belongs.
    pub end: usize,
}

/// What the text around a number says that it is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Meaning<'a> {
    /// An offset in this module, which has this build ID.
    Offset(&'a str, Option<Vec<u8>>),
    /// It stands next to this module, and may be an offset in it or a bare address.
    Beside(&'a str),
    Bare,
}

/// A row of a table of modules.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ModuleRow {
    /// It has permissions only if it is a mapping of code, and not the whole module. Its range is empty
    /// if the row gives no end.
    pub mapping: Mapping,
    /// Whether the line surely gives a location, and does not just have a name and a round number.
    pub is_clear: bool,
}

/// All that one line may say of frames and modules.
#[derive(Debug, Default)]
pub(crate) struct LineShapes<'a> {
    pub numbers: Vec<LogNumber<'a>>,
    pub row: Option<ModuleRow>,
    /// Whether the line has the frame number 0.
    pub starts_stack: bool,
}

/// A word that consists of hex digits.
struct HexWord {
    span: Range<usize>,
    value: u64,
    digits: usize,
    has_prefix: bool,
}

impl HexWord {
    /// Whether it has `0x`, or else at least so many `digits`. A shorter word is more likely a count or
    /// a name.
    fn has_prefix_or(&self, digits: usize) -> bool {
        self.has_prefix || self.digits >= digits
    }
}

/// Whether `address` is the first or the last of a page.
fn is_page_bound(address: u64) -> bool {
    matches!(address % PAGE_SIZE, 0 | 0xfff)
}

/// Reads `line`. `is_at_hand` says whether there is a binary with some name, for the words that do not
/// show by themselves that they are modules.
pub(crate) fn read_shapes<'a>(
    line: &'a str,
    is_at_hand: &mut dyn FnMut(&str) -> bool,
) -> LineShapes<'a> {
    let mut words = hex_words(line);
    words.retain(|word| !is_file_offset_of_fault(line, word));
    if !words.iter().any(|word| word.has_prefix_or(3)) {
        return LineShapes::default();
    }
    let mut is_module = |name: &str| {
        let is_name = name.contains(char::is_alphabetic) && !name.starts_with("0x");
        is_name && (has_module_extension(name) || is_at_hand(name))
    };
    let mut shapes = LineShapes::default();
    let build_id = build_id_in(line);
    for word in &words {
        shapes.starts_stack |= shapes.numbers.is_empty() && is_frame_number_zero(line, word);
        let Some((meaning, end)) = meaning_of(line, word, &build_id, &mut is_module) else {
            continue;
        };
        let text = &line[word.span.clone()];
        shapes.numbers.push(LogNumber {
            value: word.value,
            decimal: text.parse().ok().filter(|_| !text.starts_with('0')),
            meaning,
            may_be_innermost: false,
            end,
        });
    }
    let is_offset = |number: &LogNumber<'_>| matches!(number.meaning, Meaning::Offset(..));
    if shapes.numbers.iter().any(is_offset) {
        // The other numbers of such a line are the same frame again, its caller, or its arguments.
        shapes.numbers.retain(is_offset);
    } else if let Some(row) = module_row(line, &words, &mut is_module) {
        shapes.numbers.retain(|number| !is_page_bound(number.value));
        shapes.row = Some(row);
    }
    let may_be_innermost = shapes.starts_stack || speaks_of_fault(line);
    for number in &mut shapes.numbers {
        number.may_be_innermost = may_be_innermost;
    }
    shapes
}

/// The words of `line` that are hex numbers. WinDbg puts a backquote between the halves of one.
fn hex_words(line: &str) -> Vec<HexWord> {
    let (mut words, mut start) = (Vec::<HexWord>::new(), 0);
    for word in (line.as_bytes()).split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_') {
        let span = start..start + word.len();
        start = span.end + 1;
        let has_prefix = matches!(word, [b'0', b'x' | b'X', ..]);
        let digits = &word[if has_prefix { 2 } else { 0 }..];
        let text = str::from_utf8(digits).unwrap_or_default();
        let Ok(value) = u64::from_str_radix(text, 16) else {
            continue;
        };
        match words.last_mut() {
            Some(high)
                if (high.digits, digits.len()) == (8, 8)
                    && &line[high.span.end..span.start] == "`" =>
            {
                (high.value, high.digits) = (high.value << 32 | value, 16);
                high.span.end = span.end;
            }
            _ => words.push(HexWord {
                span,
                value,
                digits: digits.len(),
                has_prefix,
            }),
        }
    }
    words
}

/// Whether `word` is the offset in Linux's `in NAME[OFFSET,START+SIZE]`. It repeats the faulting address,
/// as a position in the file.
fn is_file_offset_of_fault(line: &str, word: &HexWord) -> bool {
    let is_mapping = |text| first_word(text).contains('+');
    line[..word.span.start].ends_with('[')
        && line[word.span.end..]
            .strip_prefix(',')
            .is_some_and(is_mapping)
}

/// What `word` may be, and where its name belongs. `None` if it can be no frame.
fn meaning_of<'a>(
    line: &'a str,
    word: &HexWord,
    build_id: &Option<Vec<u8>>,
    is_module: &mut impl FnMut(&str) -> bool,
) -> Option<(Meaning<'a>, usize)> {
    const PUNCTUATION: [char; 16] = [
        ' ', '\t', '(', ')', '[', ']', '<', '>', '"', '\'', ':', '!', '@', ',', '=', '|',
    ];
    let (before, end) = (line[..word.span.start].trim_ascii_end(), word.span.end);
    if let Some(before) = before.strip_suffix('+') {
        let before = before.trim_end_matches(PUNCTUATION);
        let mut module = last_word(before);
        // The module's base may stand between them.
        if module.starts_with("0x") && module.ends_with("000") {
            module = last_word(before[..before.len() - module.len()].trim_end_matches(PUNCTUATION));
        }
        let is_offset =
            word.has_prefix && module.contains('/') || word.has_prefix_or(3) && is_module(module);
        return is_offset.then(|| (Meaning::Offset(module, build_id.clone()), end));
    }
    if word.value < PAGE_SIZE / 4 || !word.has_prefix_or(4) {
        return None;
    }
    if word.value < MAX_MODULE_SIZE {
        let after = line[end..].trim_start_matches(PUNCTUATION);
        let after = ["in ", "from "]
            .iter()
            .find_map(|it| after.strip_prefix(it))
            .unwrap_or(after);
        let next = first_word(after);
        // Android's tombstones have `pc OFFSET PATH`.
        if last_word(before).eq_ignore_ascii_case("pc") && next.starts_with('/') {
            let end = line.len() - after.len() + next.len();
            return Some((Meaning::Offset(module_in(next), build_id.clone()), end));
        }
        // Dr. MinGW has `MODULE!OFFSET`. A round number in that place is more likely a base.
        if let Some(before) = line[..word.span.start].strip_suffix(['!', '@'])
            && !word.value.is_multiple_of(PAGE_SIZE)
            && is_module(last_word(before))
        {
            return Some((Meaning::Offset(last_word(before), build_id.clone()), end));
        }
        let before = before.trim_end_matches(PUNCTUATION);
        let mut previous = last_word(before);
        if ["offset", "at", "rva"]
            .iter()
            .any(|it| previous.eq_ignore_ascii_case(it))
        {
            let before = &before[..before.len() - previous.len()];
            previous = last_word(before.trim_end_matches(PUNCTUATION));
        }
        let mut neighbours = [previous, next].into_iter().map(module_in);
        if word.has_prefix_or(8) || line[word.span.clone()].contains(char::is_numeric) {
            let module = neighbours.find(|it| is_module(it));
            if let Some(module) = module {
                return Some((Meaning::Beside(module), end));
            }
        }
    }
    word.has_prefix_or(8).then_some((Meaning::Bare, end))
}

/// The row that `line` is, if it has a module and an address at the start of a page.
fn module_row(
    line: &str,
    words: &[HexWord],
    is_module: &mut impl FnMut(&str) -> bool,
) -> Option<ModuleRow> {
    let is_base = |word: &&HexWord| {
        word.has_prefix_or(6) && word.value >= LOWEST_BASE && word.value.is_multiple_of(PAGE_SIZE)
    };
    let first = words.iter().find(is_base)?;
    let is_clear = true;
    if let Some(mapping) = Mapping::parse(line[first.span.start..].trim_ascii_end())
        && !mapping.permissions.is_empty()
    {
        return Some(ModuleRow { mapping, is_clear });
    }
    let row = |start: u64, end: u64, permissions: &str, path: &str, is_clear: bool| {
        let range = RuntimeAddress(start)..RuntimeAddress(end);
        let mapping = Mapping::new(range, permissions, 0, path);
        Some(ModuleRow { mapping, is_clear })
    };
    // Linux logs the mapping of the code that faulted as `in NAME[START+SIZE]`, perhaps with an offset first.
    for [start, size] in words.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        if &line[start.span.end..size.span.start] == "+"
            && line[..start.span.start].ends_with(['[', ','])
            && let Some((before, _)) = line[..start.span.start].rsplit_once('[')
        {
            let end = start.value.checked_add(size.value)?;
            return row(start.value, end, "r-xp", last_word(before), is_clear);
        }
    }
    let names = line.split(|it| !is_in_path(it)).map(module_in);
    let path = (names.clone().rfind(|it| has_module_extension(it)))
        .or_else(|| names.clone().find(|it| is_module(it)))?;
    for [start, end] in words.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        let size = end.value.saturating_sub(start.value);
        // The pair is a start and an end, unless it is a small size and then a base.
        if is_base(&start)
            && is_page_bound(end.value)
            && (1..start.value.min(MAX_MODULE_SIZE)).contains(&size)
        {
            return row(start.value, end.value, "", path, is_clear);
        }
    }
    let base = words.iter().filter(is_base).map(|it| it.value).max()?;
    let lower = line.to_ascii_lowercase();
    let is_clear = ["base", "load", " + "].iter().any(|it| lower.contains(it));
    row(base, base, "", path, is_clear)
}

/// Whether `character` is taken for part of a module's path. One with spaces is known by its last word.
fn is_in_path(character: char) -> bool {
    character.is_alphanumeric() || "_./\\-+~$!=".contains(character)
}

/// The word of a path's characters that `text` ends with.
fn last_word(text: &str) -> &str {
    let characters = text.chars().rev().take(MAX_PATH);
    let length: usize = characters
        .take_while(|&it| is_in_path(it))
        .map(char::len_utf8)
        .sum();
    module_in(&text[text.len() - length..])
}

/// The word of a path's characters that `text` starts with.
fn first_word(text: &str) -> &str {
    let characters = text.chars().take(MAX_PATH);
    &text[..characters
        .take_while(|&it| is_in_path(it))
        .map(char::len_utf8)
        .sum()]
}

/// The module in `word`, without a key or an Android package before it, as in `module=app` and
/// `base.apk!libcodec.so`. Android's folders have `=` in their names too.
fn module_in(word: &str) -> &str {
    let word = word.rsplit('!').next().unwrap_or(word);
    let value = word.split_once('=').filter(|(key, _)| !key.contains('/'));
    value
        .map_or(word, |(_, value)| value)
        .trim_start_matches(['+', '-', '='])
}

fn has_module_extension(path: &str) -> bool {
    is_module_name(file_name(path))
}

fn build_id_in(line: &str) -> Option<Vec<u8>> {
    let (_, after) = line.split_once("BuildId:")?;
    bytes_of_hex(first_word(after.trim_ascii_start()))
}

/// Whether `word` is a short zero that stands alone, and not in a time or a version.
fn is_frame_number_zero(line: &str, word: &HexWord) -> bool {
    let mut after = line[word.span.end..].chars();
    let is_continued = after.next().is_some_and(|it| it != ' ')
        && after.next().is_some_and(|it| it.is_ascii_digit());
    let before = &line[..word.span.start];
    let is_set_off = before.trim_ascii().is_empty()
        || before.trim_ascii_end().ends_with(['#', '[', '>', ']'])
        || before.ends_with("frame ");
    word.value == 0 && !word.has_prefix_or(4) && is_set_off && !is_continued
}

fn speaks_of_fault(line: &str) -> bool {
    const WORDS: [&str; 10] = [
        "pc",
        "ip",
        "rip",
        "eip",
        "fault",
        "faulting",
        "segfault",
        "exception",
        "violation",
        "crashed",
    ];
    let mut words = line.split(|it: char| !it.is_ascii_alphanumeric());
    words.any(|word| WORDS.iter().any(|it| word.eq_ignore_ascii_case(it)))
}
