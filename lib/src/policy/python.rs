//! Python's regular expression syntax, which differs from Rust's in small ways that change the
//! meaning: `\<` and a stray `{` are literals, `\Z` is the end, and classes do not nest.

use std::ops::RangeInclusive;

use super::syntax::{Branches, GroupKind, Node};

const MAX_DEPTH: usize = 50;

/// What is wrong with a pattern, and at which of its bytes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct SyntaxError {
    pub offset: usize,
    pub cause: String,
}

type Result<T> = std::result::Result<T, SyntaxError>;

/// Parses a pattern as Python would.
pub(super) fn parse(pattern: &str) -> Result<Branches> {
    let mut flags = Flags::default();
    loop {
        let mut parser = PatternParser {
            pattern,
            rest: pattern,
            flags,
            global_flags: flags,
            captures: Vec::new(),
        };
        let branches = parser.parse_branches(0)?;
        if !parser.rest.is_empty() {
            return syntax_error(parser.offset(), "this `)` closes nothing");
        }
        // In Python 2, `(?i)` applies to the whole pattern wherever it stands.
        if parser.global_flags == flags {
            return Ok(branches);
        }
        flags = parser.global_flags;
    }
}

/// An error at byte `offset` of the pattern.
fn syntax_error<T>(offset: usize, cause: impl Into<String>) -> Result<T> {
    let cause = cause.into();
    Err(SyntaxError { offset, cause })
}

/// The inline flags that change what a pattern means.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Flags {
    ignore_case: bool,
    verbose: bool,
}

/// An item of a character class.
#[derive(Clone, Copy)]
enum ClassItem {
    Character(char),
    /// A category such as `\d`: its Rust spelling, and whether it matches the space.
    Category(&'static str, bool),
}

impl ClassItem {
    /// Whether the item matches the space, which separates frames.
    fn matches_space(self) -> bool {
        matches!(self, Self::Character(' ') | Self::Category(_, true))
    }

    /// The item in Rust's syntax, as it may stand inside or outside a class.
    fn to_rust(self) -> String {
        match self {
            Self::Character(plain) if plain.is_ascii_alphanumeric() => plain.into(),
            Self::Character(other) => format!(r"\x{{{:x}}}", u32::from(other)),
            Self::Category(class, _) => class.into(),
        }
    }
}

struct PatternParser<'a> {
    pattern: &'a str,
    /// The part of `pattern` that has not been read.
    rest: &'a str,
    /// The flags in force at this point.
    flags: Flags,
    /// The flags that `(?i)` and the like have set for the whole pattern.
    global_flags: Flags,
    /// The name of each capturing group so far; empty for none.
    captures: Vec<&'a str>,
}

impl<'a> PatternParser<'a> {
    /// The byte of the pattern that is read next.
    fn offset(&self) -> usize {
        self.pattern.len() - self.rest.len()
    }

    /// Takes the next character.
    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    /// Takes `prefix` if it comes next, and says whether it did.
    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    /// Takes the digits that come next, up to `most` of them.
    fn take_digits(&mut self, radix: u32, most: usize) -> &'a str {
        let digits = self.rest.chars().take(most);
        let count = digits.take_while(|digit| digit.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        digits
    }

    /// Takes everything up to and including `end`, and returns what came before it.
    fn take_until(&mut self, end: char) -> Result<&'a str> {
        let Some((text, rest)) = self.rest.split_once(end) else {
            return syntax_error(self.offset(), format!("a `{end}` is missing after this"));
        };
        self.rest = rest;
        Ok(text)
    }

    /// Parses alternatives, up to the `)` of their group or the end of the pattern.
    fn parse_branches(&mut self, depth: usize) -> Result<Branches> {
        let (mut branches, mut nodes) = (Vec::new(), Vec::new());
        while !self.rest.starts_with(')') {
            let start = self.offset();
            if let Some((min, max)) = self.parse_quantifier() {
                let repeat = self.parse_repeat(nodes.pop(), min, max, start)?;
                nodes.push(repeat);
                continue;
            }
            match self.next() {
                None => break,
                Some('|') => branches.push(std::mem::take(&mut nodes)),
                Some('(') => nodes.extend(self.parse_group(start, depth + 1)?),
                Some('[') => nodes.push(self.parse_class(start)?),
                Some('\\') => nodes.push(self.parse_escape(start)?),
                Some('.') => nodes.push(Node::Any),
                Some('^') => nodes.push(Node::Assertion(r"\A")),
                Some('$') => nodes.push(Node::Assertion(r"\z")),
                Some('#') if self.flags.verbose => {
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                }
                Some(blank) if self.flags.verbose && blank.is_ascii_whitespace() => {}
                Some(character) => nodes.push(self.character_node(ClassItem::Character(character))),
            }
        }
        branches.push(nodes);
        Ok(branches)
    }

    /// Takes `*`, `+`, `?` or `{m,n}` if one comes next, and returns its least and greatest count.
    fn parse_quantifier(&mut self) -> Option<(u32, Option<u32>)> {
        let before = self.rest;
        let number =
            |digits: &str| (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX));
        let bounds = match self.next() {
            Some('*') => Some((0, None)),
            Some('+') => Some((1, None)),
            Some('?') => Some((0, Some(1))),
            Some('{') if !self.rest.starts_with('}') => {
                let min = number(self.take_digits(10, usize::MAX));
                let is_range = self.eat(",");
                let max = number(self.take_digits(10, usize::MAX));
                self.eat("}")
                    .then_some((min.unwrap_or(0), if is_range { max } else { min }))
            }
            _ => None,
        };
        if bounds.is_none() {
            self.rest = before;
        }
        bounds
    }

    /// Applies the quantifier at byte `at` to `node`, and takes a lazy `?` or a possessive `+` that
    /// follows it. A look-around is tested once and not repeated. It is an error to repeat nothing,
    /// an assertion or a repeat, or for `max` to be below `min`.
    fn parse_repeat(
        &mut self,
        node: Option<Node>,
        min: u32,
        max: Option<u32>,
        at: usize,
    ) -> Result<Node> {
        let node = match node {
            None | Some(Node::Assertion(_)) => {
                return syntax_error(at, "nothing to repeat; `.*` stands for any text");
            }
            Some(Node::Repeat { .. }) => return syntax_error(at, "this repeats a repeat"),
            Some(_) if max.is_some_and(|max| max < min) => {
                return syntax_error(at, "the least count is above the greatest");
            }
            Some(node) => Box::new(node),
        };
        let lazy = self.eat("?");
        let possessive = !lazy && self.eat("+");
        // Rust will not repeat a look-around. Testing one once is the same as testing it often.
        if let Node::Group(GroupKind::LookAround(_), _) = *node {
            let mut branches = vec![vec![*node]];
            if min == 0 {
                branches.push(Vec::new());
            }
            return Ok(Node::Group(GroupKind::NonCapturing, branches));
        }
        let repeat = Node::Repeat {
            node,
            min,
            max,
            lazy,
        };
        if possessive {
            return Ok(Node::Group(GroupKind::Atomic, vec![vec![repeat]]));
        }
        Ok(repeat)
    }

    /// Parses a group of any kind whose `(` is at byte `start` and has been taken, and numbers it
    /// if it captures. `(?P=name)` gives a back-reference, and comments and `(?i)` make no node. It
    /// is an error to nest deeper than `MAX_DEPTH`.
    fn parse_group(&mut self, start: usize, depth: usize) -> Result<Option<Node>> {
        if depth > MAX_DEPTH {
            return syntax_error(start, "groups nest deeper than the limit of 50");
        }
        let outer_flags = self.flags;
        let group = if !self.eat("?") {
            self.captures.push("");
            GroupKind::Capturing
        } else if self.eat("P<") {
            let name = self.take_until('>')?;
            self.captures.push(name);
            GroupKind::Capturing
        } else if self.eat("P=") {
            let name = self.take_until(')')?;
            return self.backreference(name, start).map(Some);
        } else if self.eat("#") {
            return self.take_until(')').map(|_| None);
        } else if self.eat("(") {
            let name = self.take_until(')')?;
            GroupKind::Conditional(self.group_number(name, start)?)
        } else if self.eat(">") {
            GroupKind::Atomic
        } else if let Some(look) = ["=", "!", "<=", "<!"].into_iter().find(|at| self.eat(at)) {
            GroupKind::LookAround(look)
        } else if self.parse_flags(start)? {
            GroupKind::NonCapturing
        } else {
            return Ok(None);
        };
        let branches = self.parse_branches(depth)?;
        self.flags = outer_flags;
        if !self.eat(")") {
            return syntax_error(start, r"this `(` is never closed; `\(` is a parenthesis");
        }
        Ok(Some(Node::Group(group, branches)))
    }

    /// Reads the `i:` of `(?i:…)` and returns true, or the `i)` of `(?i)` and returns false. The
    /// flags `i` and `x` are put in force, in the second form for the whole pattern, and Python's
    /// others are ignored.
    fn parse_flags(&mut self, start: usize) -> Result<bool> {
        let mut on = true;
        loop {
            match self.next() {
                Some('i') => self.flags.ignore_case = on,
                Some('x') => self.flags.verbose = on,
                // These concern newlines, which no name holds, and locales.
                Some('a' | 'L' | 'm' | 's' | 'u') => {}
                Some('-') if on => on = false,
                Some(':') => return Ok(true),
                Some(')') if on => {
                    self.global_flags.ignore_case |= self.flags.ignore_case;
                    self.global_flags.verbose |= self.flags.verbose;
                    return Ok(false);
                }
                _ => return syntax_error(start, "Python has no group that starts like this"),
            }
        }
    }

    /// The number of the capturing group with this name or number.
    fn group_number(&self, name: &str, at: usize) -> Result<usize> {
        let named = || Some(self.captures.iter().position(|known| *known == name)? + 1);
        match name.parse().ok().or_else(named) {
            Some(number) if (1..=self.captures.len()).contains(&number) => Ok(number),
            _ => syntax_error(at, format!("no group `{name}` comes before this")),
        }
    }

    /// A reference to the capturing group with this name or number.
    fn backreference(&self, name: &str, at: usize) -> Result<Node> {
        let number = self.group_number(name, at)?;
        Ok(Node::Backreference(
            self.with_case_flag(format!(r"\k<{number}>")),
        ))
    }

    /// Parses what follows a backslash outside a class: an anchor or a word boundary, a
    /// back-reference by number, or a character or category.
    fn parse_escape(&mut self, start: usize) -> Result<Node> {
        let assertions = [("A", r"\A"), ("Z", r"\z"), ("b", r"\b"), ("B", r"\B")];
        if let Some((_, rust)) = assertions.into_iter().find(|(python, _)| self.eat(python)) {
            return Ok(Node::Assertion(rust));
        }
        match self.rest.as_bytes() {
            [b'0'..=b'7', b'0'..=b'7', b'0'..=b'7', ..] => {}
            [b'1'..=b'9', ..] => {
                let number = self.take_digits(10, 2);
                return self.backreference(number, start);
            }
            _ => {}
        }
        self.parse_escaped_item(start)
            .map(|item| self.character_node(item))
    }

    /// Parses an escape that stands for a character or a category of them.
    fn parse_escaped_item(&mut self, start: usize) -> Result<ClassItem> {
        if self.rest.starts_with(|digit: char| digit.is_digit(8)) {
            return self.parse_character_code(8, 1..=3, start);
        }
        Ok(match self.next() {
            Some('x') => return self.parse_character_code(16, 2..=2, start),
            Some('u') => return self.parse_character_code(16, 4..=4, start),
            Some('U') => return self.parse_character_code(16, 8..=8, start),
            Some('d') => ClassItem::Category("[0-9]", false),
            Some('D') => ClassItem::Category("[^0-9]", true),
            Some('s') => ClassItem::Category(r"[\t-\r ]", true),
            Some('S') => ClassItem::Category(r"[^\t-\r ]", false),
            // Whatever a name holds outside ASCII is a letter. Unicode's tables compile slowly.
            Some('w') => ClassItem::Category(r"[[:word:][:^ascii:]]", false),
            Some('W') => ClassItem::Category(r"[^[:word:][:^ascii:]]", true),
            Some('a') => ClassItem::Character('\x07'),
            Some('b') => ClassItem::Character('\x08'),
            Some('t') => ClassItem::Character('\t'),
            Some('n') => ClassItem::Character('\n'),
            Some('v') => ClassItem::Character('\x0b'),
            Some('f') => ClassItem::Character('\x0c'),
            Some('r') => ClassItem::Character('\r'),
            Some(other) if !other.is_ascii_alphanumeric() => ClassItem::Character(other),
            Some(other) => return syntax_error(start, format!(r"Python has no escape `\{other}`")),
            None => return syntax_error(start, "the pattern ends in a backslash"),
        })
    }

    /// Parses the digits of an escape that gives a character's code.
    fn parse_character_code(
        &mut self,
        radix: u32,
        length: RangeInclusive<usize>,
        at: usize,
    ) -> Result<ClassItem> {
        let digits = self.take_digits(radix, *length.end());
        let code = u32::from_str_radix(digits, radix).ok();
        match code.and_then(char::from_u32) {
            Some(character) if length.contains(&digits.len()) => {
                Ok(ClassItem::Character(character))
            }
            _ => syntax_error(at, "this escape is not the code of a character"),
        }
    }

    /// Parses a character class, whose `[` is at byte `start` and has been taken.
    fn parse_class(&mut self, start: usize) -> Result<Node> {
        let negated = self.eat("^");
        let (mut items, mut matches_space) = (String::new(), false);
        // A `]` that comes first is an item.
        while items.is_empty() || !self.eat("]") {
            let at = self.offset();
            let low = self.parse_class_item(start)?;
            if self.rest.starts_with("-]") || !self.eat("-") {
                matches_space |= low.matches_space();
                items += &low.to_rust();
                continue;
            }
            match (low, self.parse_class_item(start)?) {
                (low @ ClassItem::Character(first), high @ ClassItem::Character(last))
                    if first <= last =>
                {
                    matches_space |= (first..=last).contains(&' ');
                    items += &format!("{}-{}", low.to_rust(), high.to_rust());
                }
                _ => return syntax_error(at, "this is not a range of characters, lowest first"),
            }
        }
        Ok(Node::Character {
            regex: self.with_case_flag(format!("[{}{items}]", if negated { "^" } else { "" })),
            matches_space: matches_space != negated,
        })
    }

    /// Parses one character or escape of the class that starts at byte `class`.
    fn parse_class_item(&mut self, class: usize) -> Result<ClassItem> {
        match self.next() {
            Some('\\') => self.parse_escaped_item(self.offset() - 1),
            Some(character) => Ok(ClassItem::Character(character)),
            None => syntax_error(class, r"this `[` is never closed; `\[` is a bracket"),
        }
    }

    /// The node that matches `item` outside a class.
    fn character_node(&self, item: ClassItem) -> Node {
        match item {
            ClassItem::Character(' ') => Node::Space,
            _ => Node::Character {
                regex: self.with_case_flag(item.to_rust()),
                matches_space: item.matches_space(),
            },
        }
    }

    /// Makes `regex` ignore case if the flags in force say so.
    fn with_case_flag(&self, regex: String) -> String {
        if self.flags.ignore_case {
            format!("(?i:{regex})")
        } else {
            regex
        }
    }
}
