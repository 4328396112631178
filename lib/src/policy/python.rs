//! Python's regular expression syntax, which differs from Rust's in small ways that change the
//! meaning: `\<` and a stray `{` are literals, `\Z` is the end, and classes do not nest.

use std::ops::RangeInclusive;

use super::pattern::{Branches, Group, Node};

const MAX_DEPTH: usize = 50;

/// What is wrong with a pattern, and at which of its bytes.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mistake {
    pub offset: usize,
    pub cause: String,
}

type Result<T> = std::result::Result<T, Mistake>;

pub(super) fn parse(pattern: &str) -> Result<Branches> {
    let mut flags = Flags::default();
    loop {
        let mut parser = Parser {
            pattern,
            rest: pattern,
            flags,
            global_flags: flags,
            captures: Vec::new(),
        };
        let branches = parser.branches(0)?;
        if !parser.rest.is_empty() {
            return mistake(parser.offset(), "this `)` closes nothing");
        }
        // In Python 2, `(?i)` applies to the whole pattern wherever it stands.
        if parser.global_flags == flags {
            return Ok(branches);
        }
        flags = parser.global_flags;
    }
}

fn mistake<T>(offset: usize, cause: impl Into<String>) -> Result<T> {
    let cause = cause.into();
    Err(Mistake { offset, cause })
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Flags {
    ignore_case: bool,
    verbose: bool,
}

/// A member of a character class.
#[derive(Clone, Copy)]
enum Member {
    Character(char),
    /// Such as `\d`: its Rust spelling, and whether it holds the space.
    Category(&'static str, bool),
}

impl Member {
    fn has_space(self) -> bool {
        matches!(self, Self::Character(' ') | Self::Category(_, true))
    }

    fn spelled(self) -> String {
        match self {
            Self::Character(plain) if plain.is_ascii_alphanumeric() => plain.into(),
            Self::Character(other) => format!(r"\x{{{:x}}}", u32::from(other)),
            Self::Category(class, _) => class.into(),
        }
    }
}

struct Parser<'a> {
    pattern: &'a str,
    rest: &'a str,
    flags: Flags,
    global_flags: Flags,
    /// The name of each capturing group so far; empty for none.
    captures: Vec<&'a str>,
}

impl<'a> Parser<'a> {
    fn offset(&self) -> usize {
        self.pattern.len() - self.rest.len()
    }

    fn next(&mut self) -> Option<char> {
        let mut characters = self.rest.chars();
        let next = characters.next();
        self.rest = characters.as_str();
        next
    }

    fn eat(&mut self, prefix: &str) -> bool {
        let rest = self.rest.strip_prefix(prefix);
        self.rest = rest.unwrap_or(self.rest);
        rest.is_some()
    }

    fn digits(&mut self, radix: u32, most: usize) -> &'a str {
        let digits = self.rest.chars().take(most);
        let count = digits.take_while(|digit| digit.is_digit(radix)).count();
        let (digits, rest) = self.rest.split_at(count);
        self.rest = rest;
        digits
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let Some((text, rest)) = self.rest.split_once(end) else {
            return mistake(self.offset(), format!("a `{end}` is missing after this"));
        };
        self.rest = rest;
        Ok(text)
    }

    fn branches(&mut self, depth: usize) -> Result<Branches> {
        let (mut branches, mut nodes) = (Vec::new(), Vec::new());
        while !self.rest.starts_with(')') {
            let start = self.offset();
            if let Some((min, max)) = self.quantifier() {
                let repeat = self.repeat(nodes.pop(), min, max, start)?;
                nodes.push(repeat);
                continue;
            }
            match self.next() {
                None => break,
                Some('|') => branches.push(std::mem::take(&mut nodes)),
                Some('(') => nodes.extend(self.group(start, depth + 1)?),
                Some('[') => nodes.push(self.class(start)?),
                Some('\\') => nodes.push(self.escape(start)?),
                Some('.') => nodes.push(Node::Any),
                Some('^') => nodes.push(Node::Assertion(r"\A")),
                Some('$') => nodes.push(Node::Assertion(r"\z")),
                Some('#') if self.flags.verbose => {
                    self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
                }
                Some(blank) if self.flags.verbose && blank.is_ascii_whitespace() => {}
                Some(character) => nodes.push(self.single(Member::Character(character))),
            }
        }
        branches.push(nodes);
        Ok(branches)
    }

    fn quantifier(&mut self) -> Option<(u32, Option<u32>)> {
        let before = self.rest;
        let number =
            |digits: &str| (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX));
        let bounds = match self.next() {
            Some('*') => Some((0, None)),
            Some('+') => Some((1, None)),
            Some('?') => Some((0, Some(1))),
            Some('{') if !self.rest.starts_with('}') => {
                let min = number(self.digits(10, usize::MAX));
                let is_range = self.eat(",");
                let max = number(self.digits(10, usize::MAX));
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

    fn repeat(
        &mut self,
        node: Option<Node>,
        min: u32,
        max: Option<u32>,
        at: usize,
    ) -> Result<Node> {
        let node = match node {
            None | Some(Node::Assertion(_)) => {
                return mistake(at, "nothing to repeat; `.*` stands for any text");
            }
            Some(Node::Repeat { .. }) => return mistake(at, "this repeats a repeat"),
            Some(_) if max.is_some_and(|max| max < min) => {
                return mistake(at, "the least count is above the greatest");
            }
            Some(node) => Box::new(node),
        };
        let lazy = self.eat("?");
        let possessive = !lazy && self.eat("+");
        // Rust will not repeat a look-around, which holds as well once as many times.
        if let Node::Group(Group::Look(_), _) = *node {
            let branches = [vec![*node]].into_iter().chain((min == 0).then(Vec::new));
            return Ok(Node::Group(Group::Plain, branches.collect()));
        }
        let repeat = Node::Repeat {
            node,
            min,
            max,
            lazy,
        };
        Ok(match possessive {
            true => Node::Group(Group::Atomic, vec![vec![repeat]]),
            false => repeat,
        })
    }

    /// Comments and `(?i)` make no node.
    fn group(&mut self, start: usize, depth: usize) -> Result<Option<Node>> {
        if depth > MAX_DEPTH {
            return mistake(start, "groups nest deeper than the limit of 50");
        }
        let outer_flags = self.flags;
        let group = if !self.eat("?") {
            self.captures.push("");
            Group::Capture
        } else if self.eat("P<") {
            let name = self.until('>')?;
            self.captures.push(name);
            Group::Capture
        } else if self.eat("P=") {
            let name = self.until(')')?;
            return self.backreference(name, start).map(Some);
        } else if self.eat("#") {
            return self.until(')').map(|_| None);
        } else if self.eat("(") {
            let name = self.until(')')?;
            Group::Conditional(self.capture(name, start)?)
        } else if self.eat(">") {
            Group::Atomic
        } else if let Some(look) = ["=", "!", "<=", "<!"].into_iter().find(|at| self.eat(at)) {
            Group::Look(look)
        } else if self.scoped_flags(start)? {
            Group::Plain
        } else {
            return Ok(None);
        };
        let branches = self.branches(depth)?;
        self.flags = outer_flags;
        if !self.eat(")") {
            return mistake(start, r"this `(` is never closed; `\(` is a parenthesis");
        }
        Ok(Some(Node::Group(group, branches)))
    }

    /// Reads the `i:` of `(?i:…)` and returns true, or the `i)` of `(?i)` and returns false.
    fn scoped_flags(&mut self, start: usize) -> Result<bool> {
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
                _ => return mistake(start, "Python has no group that starts like this"),
            }
        }
    }

    /// The number of the capturing group with this name or number.
    fn capture(&self, name: &str, at: usize) -> Result<usize> {
        let named = || Some(self.captures.iter().position(|known| *known == name)? + 1);
        match name.parse().ok().or_else(named) {
            Some(number) if (1..=self.captures.len()).contains(&number) => Ok(number),
            _ => mistake(at, format!("no group `{name}` comes before this")),
        }
    }

    fn backreference(&self, name: &str, at: usize) -> Result<Node> {
        let number = self.capture(name, at)?;
        Ok(Node::Backreference(self.cased(format!(r"\k<{number}>"))))
    }

    fn escape(&mut self, start: usize) -> Result<Node> {
        let assertions = [("A", r"\A"), ("Z", r"\z"), ("b", r"\b"), ("B", r"\B")];
        if let Some((_, rust)) = assertions.into_iter().find(|(python, _)| self.eat(python)) {
            return Ok(Node::Assertion(rust));
        }
        match self.rest.as_bytes() {
            [b'0'..=b'7', b'0'..=b'7', b'0'..=b'7', ..] => {}
            [b'1'..=b'9', ..] => {
                let number = self.digits(10, 2);
                return self.backreference(number, start);
            }
            _ => {}
        }
        self.escaped_member(start).map(|member| self.single(member))
    }

    fn escaped_member(&mut self, start: usize) -> Result<Member> {
        if self.rest.starts_with(|digit: char| digit.is_digit(8)) {
            return self.coded(8, 1..=3, start);
        }
        Ok(match self.next() {
            Some('x') => return self.coded(16, 2..=2, start),
            Some('u') => return self.coded(16, 4..=4, start),
            Some('U') => return self.coded(16, 8..=8, start),
            Some('d') => Member::Category("[0-9]", false),
            Some('D') => Member::Category("[^0-9]", true),
            Some('s') => Member::Category(r"[\t-\r ]", true),
            Some('S') => Member::Category(r"[^\t-\r ]", false),
            // Whatever a name holds outside ASCII is a letter. Unicode's tables compile slowly.
            Some('w') => Member::Category(r"[[:word:][:^ascii:]]", false),
            Some('W') => Member::Category(r"[^[:word:][:^ascii:]]", true),
            Some('a') => Member::Character('\x07'),
            Some('b') => Member::Character('\x08'),
            Some('t') => Member::Character('\t'),
            Some('n') => Member::Character('\n'),
            Some('v') => Member::Character('\x0b'),
            Some('f') => Member::Character('\x0c'),
            Some('r') => Member::Character('\r'),
            Some(other) if !other.is_ascii_alphanumeric() => Member::Character(other),
            Some(other) => return mistake(start, format!(r"Python has no escape `\{other}`")),
            None => return mistake(start, "the pattern ends in a backslash"),
        })
    }

    fn coded(&mut self, radix: u32, length: RangeInclusive<usize>, at: usize) -> Result<Member> {
        let digits = self.digits(radix, *length.end());
        let code = u32::from_str_radix(digits, radix).ok();
        match code.and_then(char::from_u32) {
            Some(character) if length.contains(&digits.len()) => Ok(Member::Character(character)),
            _ => mistake(at, "this escape is not the code of a character"),
        }
    }

    fn class(&mut self, start: usize) -> Result<Node> {
        let negated = self.eat("^");
        let (mut members, mut has_space) = (String::new(), false);
        // A `]` that comes first is a member.
        while members.is_empty() || !self.eat("]") {
            let at = self.offset();
            let low = self.member(start)?;
            if self.rest.starts_with("-]") || !self.eat("-") {
                has_space |= low.has_space();
                members += &low.spelled();
                continue;
            }
            match (low, self.member(start)?) {
                (low @ Member::Character(first), high @ Member::Character(last))
                    if first <= last =>
                {
                    has_space |= (first..=last).contains(&' ');
                    members += &format!("{}-{}", low.spelled(), high.spelled());
                }
                _ => return mistake(at, "this is not a range of characters, lowest first"),
            }
        }
        Ok(Node::Set {
            regex: self.cased(format!("[{}{members}]", if negated { "^" } else { "" })),
            has_space: has_space != negated,
        })
    }

    fn member(&mut self, class: usize) -> Result<Member> {
        match self.next() {
            Some('\\') => self.escaped_member(self.offset() - 1),
            Some(character) => Ok(Member::Character(character)),
            None => mistake(class, r"this `[` is never closed; `\[` is a bracket"),
        }
    }

    fn single(&self, member: Member) -> Node {
        match member {
            Member::Character(' ') => Node::Space,
            _ => Node::Set {
                regex: self.cased(member.spelled()),
                has_space: member.has_space(),
            },
        }
    }

    fn cased(&self, regex: String) -> String {
        match self.flags.ignore_case {
            true => format!("(?i:{regex})"),
            false => regex,
        }
    }
}
