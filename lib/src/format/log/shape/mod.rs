//! Reads any line by the shape of its numbers, whichever program wrote it.
//!
//! A number may be an offset in a module that is named beside it, the base of a module, or perhaps
//! an address. The text cannot say which numbers are frames: that is left to the binaries' code.

mod module_row;
mod words;

pub(crate) use self::module_row::ModuleRow;
use self::module_row::module_row;
use self::words::{
    HexWord, MAX_MODULE_SIZE, MAX_PATH, first_word, has_module_extension, hex_words, is_in_path,
    is_page_bound, last_word, module_in,
};
use crate::address::PAGE_SIZE;
use crate::text::bytes_of_hex;

const PUNCTUATION: [char; 16] = [
    ' ', '\t', '(', ')', '[', ']', '<', '>', '"', '\'', ':', '!', '@', ',', '=', '|',
];
/// A larger number after a module's name may be an address of a 32-bit process, and not an offset.
const MAX_PLAIN_OFFSET: u64 = 1 << 28;

/// A number in a line, which may be a frame.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct LogNumber<'a> {
    /// Its value as hex.
    pub value: u64,
    /// Its value as decimal, if it has neither `0x` nor a letter nor a leading zero.
    pub decimal: Option<u64>,
    pub meaning: Meaning<'a>,
    /// The function that an offset counts from, if it does not count from the start of its module.
    pub function: Option<&'a str>,
    /// Whether the line speaks of a fault or a program counter, or has the frame number 0.
    pub may_be_innermost: bool,
    /// Whether it is bare and its line has one offset. It may then repeat that frame, or the next.
    pub may_be_repeat: bool,
    /// The position in the line at which its name belongs.
    pub end: usize,
}

impl LogNumber<'_> {
    pub(crate) fn is_offset(&self) -> bool {
        matches!(self.meaning, Meaning::Offset(..))
    }

    /// Whether it has the place in a page that `address` has, or is one step beside that.
    pub(crate) fn may_be(&self, address: u64) -> bool {
        let is_near = |value: u64| value.wrapping_sub(address).wrapping_add(1) % PAGE_SIZE <= 2;
        is_near(self.value) || self.decimal.is_some_and(is_near)
    }
}

/// What the text around a number says that it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Meaning<'a> {
    /// An offset in this module, which has this build ID.
    Offset(&'a str, Option<Vec<u8>>),
    /// It stands next to this module, and may be an offset in it or a bare address.
    Beside(&'a str),
    #[default]
    Bare,
}

/// All that one line may say of frames and modules.
#[derive(Debug, Default)]
pub(crate) struct LineShapes<'a> {
    pub numbers: Vec<LogNumber<'a>>,
    pub row: Option<ModuleRow>,
    /// The number that the line gives its frame.
    pub frame_number: Option<u32>,
    /// Whether it calls a number the program counter, as some layouts do with every frame.
    pub has_program_counter: bool,
    /// Whether it speaks of a fault.
    pub has_fault: bool,
    /// The module that it names after the word "module", whose offset may be on a later line.
    pub module: Option<&'a str>,
}

/// Reads `line`. `earlier_module` is the [module](LineShapes::module) of a line shortly before.
/// `is_at_hand` says whether there is a binary with some name, for the words that do not show by
/// themselves that they are modules.
pub(crate) fn read_shapes<'a>(
    line: &'a str,
    earlier_module: Option<&'a str>,
    is_at_hand: &mut dyn FnMut(&str) -> bool,
) -> LineShapes<'a> {
    let mut is_module = |name: &str| {
        let is_name = name.contains(char::is_alphabetic) && !name.starts_with("0x");
        is_name && (has_module_extension(name) || is_at_hand(name))
    };
    let mut words = hex_words(line);
    words.retain(|word| !is_file_offset_of_fault(line, word));
    let before_addresses = words.iter().take_while(|word| !word.has_prefix_or(4));
    let numbered = before_addresses.filter_map(|word| frame_number(line, word));
    let mut shapes = LineShapes {
        // A time stamp or the number of a build step comes first.
        frame_number: numbered.last(),
        module: introduced_module(line, &mut is_module),
        ..LineShapes::default()
    };
    let follows_plus = |word: &HexWord| text_before(line, word).ends_with('+');
    if !(words.iter()).any(|word| word.has_prefix_or(3) || follows_plus(word)) {
        return shapes;
    }
    shapes.has_fault = speaks_of_fault(line);
    let context = Context {
        line,
        build_id: build_id_in(line),
        module: shapes.module.or(earlier_module),
        has_fault: shapes.has_fault,
    };
    for word in &words {
        let is_counter = is_program_counter(line, word);
        // The counters after the first are those of callers.
        let may_be_innermost = match is_counter {
            true => !shapes.has_program_counter,
            false => shapes.has_fault || shapes.frame_number == Some(0),
        };
        shapes.has_program_counter |= is_counter;
        let number = context.read(word, &mut is_module);
        shapes.numbers.extend(number.map(|number| LogNumber {
            may_be_innermost,
            ..number
        }));
    }
    if shapes.numbers.iter().any(LogNumber::is_offset) {
        drop_repeats_of_offsets(&mut shapes.numbers);
    } else if let Some(row) = module_row(line, &words, &mut is_module) {
        shapes.numbers.retain(|number| !is_page_bound(number.value));
        shapes.row = Some(row);
    }
    shapes
}

/// Drops the `numbers` of a line that are the base or the address of an offset next to them.
fn drop_repeats_of_offsets(numbers: &mut Vec<LogNumber<'_>>) {
    numbers.retain(|number| number.is_offset() || !is_page_bound(number.value));
    let has_one_offset = numbers.iter().filter(|it| it.is_offset()).count() == 1;
    let all = std::mem::take(numbers);
    for (position, number) in all.iter().enumerate() {
        let mut neighbours = all[position.saturating_sub(1)..].iter().take(3);
        if number.is_offset() {
            numbers.push(number.clone());
        } else if !neighbours
            .any(|it| it.is_offset() && it.function.is_none() && it.may_be(number.value))
        {
            numbers.push(LogNumber {
                may_be_repeat: has_one_offset,
                ..number.clone()
            });
        }
    }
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

/// What a whole line says about each of its numbers.
struct Context<'a> {
    line: &'a str,
    build_id: Option<Vec<u8>>,
    /// The module that the line has introduced, or one shortly before.
    module: Option<&'a str>,
    has_fault: bool,
}

impl<'a> Context<'a> {
    /// What `word` may be. `None` if it can be no frame.
    fn read(
        &self,
        word: &HexWord,
        is_module: &mut impl FnMut(&str) -> bool,
    ) -> Option<LogNumber<'a>> {
        let text = &self.line[word.span.clone()];
        let mut number = LogNumber {
            value: word.value,
            decimal: text.parse().ok().filter(|_| !text.starts_with('0')),
            end: word.span.end,
            ..LogNumber::default()
        };
        if let Some(before) = text_before(self.line, word).strip_suffix('+') {
            let module;
            (module, number.function) = origin_of_offset(before, word, is_module)?;
            number.meaning = self.offset_in(module);
        } else if word.value < PAGE_SIZE / 4 || !word.has_prefix_or(4) {
            return None;
        } else if let Some(beside) = self.beside_module(word, is_module) {
            (number.meaning, number.end) = beside;
        } else if !word.has_prefix_or(8) {
            return None;
        }
        Some(number)
    }

    fn offset_in(&self, module: &'a str) -> Meaning<'a> {
        Meaning::Offset(module, self.build_id.clone())
    }

    /// What `word` is if a module goes with it but no plus sign, and where its name belongs.
    fn beside_module(
        &self,
        word: &HexWord,
        is_module: &mut impl FnMut(&str) -> bool,
    ) -> Option<(Meaning<'a>, usize)> {
        if word.value >= MAX_MODULE_SIZE {
            return None;
        }
        let (line, end) = (self.line, word.span.end);
        let before = text_before(line, word);
        let after = line[end..].trim_start_matches(PUNCTUATION);
        let after = ["in ", "from "]
            .iter()
            .find_map(|it| after.strip_prefix(it))
            .unwrap_or(after);
        let next = first_word(after);
        // Android's tombstones have `pc OFFSET PATH`.
        if last_word(before).eq_ignore_ascii_case("pc") && next.starts_with('/') {
            let end = line.len() - after.len() + next.len();
            return Some((self.offset_in(module_in(next)), end));
        }
        // These are `MODULE!OFFSET` and `MODULE:0xOFFSET`. A round number there is more likely a base.
        let may_follow_colon = word.has_prefix && word.value < MAX_PLAIN_OFFSET;
        let joins = |it| matches!(it, '!' | '@') || it == ':' && may_follow_colon;
        if let Some(before) = line[..word.span.start].strip_suffix(joins)
            && !word.value.is_multiple_of(PAGE_SIZE)
            && is_module(last_word(before))
        {
            return Some((self.offset_in(last_word(before)), end));
        }
        if !word.has_prefix_or(8) && !line[word.span.clone()].contains(char::is_numeric) {
            return None;
        }
        let before = before.trim_end_matches(PUNCTUATION);
        let label = last_word(before);
        let previous = match is_among(label, &["offset", "at", "rva"]) {
            true => last_word(before[..before.len() - label.len()].trim_end_matches(PUNCTUATION)),
            false => label,
        };
        let mut neighbours = [previous, next].into_iter().map(module_in);
        let meaning = match (neighbours.find(|it| is_module(it)), self.module) {
            (Some(module), _) => Meaning::Beside(module),
            _ if !is_among(label, &["offset", "rva"]) => return None,
            // Windows logs `Faulting module name: MODULE`, and some lines later `Fault offset: OFFSET`.
            (None, Some(module)) if self.has_fault => self.offset_in(module),
            (None, module) => Meaning::Beside(module?),
        };
        Some((meaning, end))
    }
}

/// The module of the offset `word`, and the function that it counts from if there is one. `before` is the
/// text before its plus sign.
fn origin_of_offset<'a>(
    before: &'a str,
    word: &HexWord,
    is_module: &mut impl FnMut(&str) -> bool,
) -> Option<(&'a str, Option<&'a str>)> {
    let trimmed = before.trim_end_matches(PUNCTUATION);
    let mut module = last_word(trimmed);
    // The module's base may stand between them.
    if module.starts_with("0x") && module.ends_with("000") {
        module = last_word(trimmed[..trimmed.len() - module.len()].trim_end_matches(PUNCTUATION));
    }
    if word.has_prefix && module.contains('/') || word.has_prefix_or(3) && is_module(module) {
        return Some((module, None));
    }
    // These are `MODULE!FUNCTION`, ``MODULE`FUNCTION`` and `MODULE(FUNCTION`.
    let near = before.char_indices().rev().take(MAX_PATH);
    // An earlier plus sign is that of another frame.
    let near = near.take_while(|&(at, it)| {
        it != '+' || before[..at].trim_end_matches('+').ends_with("operator")
    });
    near.filter(|(_, it)| matches!(it, '!' | '`' | '('))
        .find_map(|(at, _)| {
            let (module, function) = (last_word(&before[..at]), before[at + 1..].trim_ascii());
            (!function.is_empty() && is_module(module)).then_some((module, Some(function)))
        })
}

/// The module that `line` names within a few words after the word "module".
fn introduced_module<'a>(
    line: &'a str,
    is_module: &mut impl FnMut(&str) -> bool,
) -> Option<&'a str> {
    let mut keys = ["module", "Module", "MODULE"].into_iter();
    let (_, after) = keys.find_map(|key| line.split_once(key))?;
    let words = after
        .split(|it| !is_in_path(it))
        .filter(|it| !it.is_empty());
    words.take(3).map(module_in).find(|it| is_module(it))
}

fn text_before<'a>(line: &'a str, word: &HexWord) -> &'a str {
    line[..word.span.start].trim_ascii_end()
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|it| word.eq_ignore_ascii_case(it))
}

fn build_id_in(line: &str) -> Option<Vec<u8>> {
    let (_, after) = line.split_once("BuildId:")?;
    bytes_of_hex(first_word(after.trim_ascii_start()))
}

/// The value of `word` if it is a short decimal number that stands alone, and not in a time or a version.
fn frame_number(line: &str, word: &HexWord) -> Option<u32> {
    let mut after = line[word.span.end..].chars();
    let is_continued = after.next().is_some_and(|it| it != ' ')
        && after.next().is_some_and(|it| it.is_ascii_digit());
    let before = text_before(line, word);
    let is_set_off =
        before.is_empty() || before.ends_with(['#', '[', '>', ']']) || before.ends_with("frame");
    let number = line[word.span.clone()].parse().ok();
    number.filter(|_| is_set_off && !is_continued)
}

/// Whether the label of `word` calls it a program counter.
fn is_program_counter(line: &str, word: &HexWord) -> bool {
    let before = line[..word.span.start].trim_end_matches(PUNCTUATION);
    let label = before.rsplit(|it: char| !it.is_ascii_alphanumeric()).next();
    word.has_prefix_or(4) && label.is_some_and(|it| is_among(it, &["pc", "ip", "rip", "eip"]))
}

/// Whether `line` has a word for a fault. A part of a function's name, as in `handle_fault`, is none.
fn speaks_of_fault(line: &str) -> bool {
    const WORDS: [&str; 6] = [
        "fault",
        "faulting",
        "segfault",
        "exception",
        "violation",
        "crashed",
    ];
    let mut words = line.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
    words.any(|word| is_among(word, &WORDS) || word.starts_with("EXCEPTION_"))
}
