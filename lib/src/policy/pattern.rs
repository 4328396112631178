//! A rule's pattern: compiled to mean what `re.match(pattern + r"\Z", text)` means, and reduced to
//! the clues that let a [`Sieve`](super::sieve::Sieve) pass over most texts.

use std::fmt;

use fancy_regex::{Regex, RegexBuilder};

use super::clues::{self, Clue};
use super::python::{self, Mistake};

const MAX_COMPILED_SIZE: usize = 4 << 20;
pub(super) const MAX_BACKTRACKS: usize = 1_000_000;

/// Alternatives, each a sequence.
pub(super) type Branches = Vec<Vec<Node>>;

/// A piece of a pattern. It displays in Rust's syntax.
#[derive(Debug)]
pub(super) enum Node {
    Any,
    Space,
    /// One character, from a literal or a class.
    Set {
        regex: String,
        has_space: bool,
    },
    Assertion(&'static str),
    Backreference(String),
    Group(Group, Branches),
    Repeat {
        node: Box<Node>,
        min: u32,
        max: Option<u32>,
        lazy: bool,
    },
}

#[derive(Debug)]
pub(super) enum Group {
    Plain,
    Capture,
    Atomic,
    /// With what follows `(?`: `=`, `!`, `<=` or `<!`.
    Look(&'static str),
    /// On whether the group of this number has matched.
    Conditional(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    regex: Regex,
    pub clues: Vec<Clue>,
}

impl Pattern {
    pub(super) fn new(python: &str) -> Result<Self, Mistake> {
        let branches = python::parse(python)?;
        let regex = RegexBuilder::new(&as_search(&branches))
            .dot_matches_new_line(true)
            .delegate_size_limit(MAX_COMPILED_SIZE)
            .backtrack_limit(MAX_BACKTRACKS)
            .build()
            .map_err(|error| Mistake {
                offset: 0,
                cause: format!("the pattern is too large or too unusual to compile: {error}"),
            })?;
        let clues = clues::best(&branches);
        Ok(Self { regex, clues })
    }

    /// `None` if deciding takes more than [`MAX_BACKTRACKS`].
    pub(super) fn matches(&self, text: &str) -> Option<bool> {
        self.regex.is_match(text).ok()
    }
}

/// Nearly every pattern is `.*text.*`, and a search for `text` is many times faster. Only the last
/// branch must reach the end, since dmprof appends `\Z` without parentheses.
fn as_search(branches: &Branches) -> String {
    let mut search = Vec::new();
    for (index, branch) in branches.iter().enumerate() {
        let (start, nodes) = match branch.split_first() {
            Some((first, rest)) if first.is_anything() => ("", rest),
            _ => (r"\A", &branch[..]),
        };
        let (nodes, end) = match nodes.split_last() {
            Some((last, rest)) if last.is_anything() => (rest, ""),
            None if start.is_empty() => (nodes, ""),
            _ if index + 1 < branches.len() => (nodes, ""),
            _ => (nodes, r"\z"),
        };
        search.push(format!("{start}{}{end}", spelled(nodes)));
    }
    search.join("|")
}

fn spelled(nodes: &[Node]) -> String {
    nodes.iter().map(Node::to_string).collect()
}

impl Node {
    fn is_anything(&self) -> bool {
        matches!(self, Self::Repeat { node, min: 0, max: None, .. } if matches!(**node, Self::Any))
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("."),
            Self::Space => f.write_str(" "),
            Self::Set { regex, .. } | Self::Backreference(regex) => f.write_str(regex),
            Self::Assertion(regex) => f.write_str(regex),
            Self::Group(group, branches) => {
                match group {
                    Group::Plain => f.write_str("(?:"),
                    Group::Capture => f.write_str("("),
                    Group::Atomic => f.write_str("(?>"),
                    Group::Look(look) => write!(f, "(?{look}"),
                    Group::Conditional(number) => write!(f, "(?({number})"),
                }?;
                let branches: Vec<_> = branches.iter().map(|nodes| spelled(nodes)).collect();
                write!(f, "{})", branches.join("|"))
            }
            Self::Repeat {
                node,
                min,
                max,
                lazy,
            } => {
                let max = max.map_or_else(String::new, |max| max.to_string());
                write!(f, "{node}{{{min},{max}}}{}", if *lazy { "?" } else { "" })
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pattern has a text that Python matches and one that it does not.
    #[test]
    fn patterns_mean_what_they_mean_to_python() {
        for (pattern, yes, no) in [
            ("a b", "a b", "a b c"),
            ("b.*", "b c", "a b"),
            (".*b", "a b", "b c"),
            ("a|b", "a c", "b c"),
            ("(a|b)", "a", "a c"),
            ("^$", "", "a"),
            (r"v\<int\>", "v<int>", "vint"),
            ("{lambda}a{,2}b{}", "{lambda}aab{}", "{lambda}aaab{}"),
            ("[][a&&b]+", "[&]", "c"),
            (r"[^\W\d-]\S\x41\101", "ö:AA", "1:AA"),
            ("font(?i)", "FONT", "fonts"),
            ("(?i:a)b", "Ab", "AB"),
            ("(?x) a \\  b # note", "a b", "ab"),
            ("(?!.*test).*run.*", "run main", "run test"),
            (".*(?<!::)new.*", "x new", "x::new"),
            (r".*\b(\w+) \1\b.*", "a walk walk b", "a walk talk"),
            ("(?P<f>a|b) (?P=f)(?#same)", "b b", "a b"),
            ("(<)?a(?(1)>|!)", "<a>", "<a!"),
            ("(?!b)+(?=c)?.", "a", "b"),
            ("a*+b|a++a", "aab", "aaa"),
        ] {
            let compiled = Pattern::new(pattern).unwrap();
            assert_eq!(compiled.matches(yes), Some(true), "{pattern} on {yes}");
            assert_eq!(compiled.matches(no), Some(false), "{pattern} on {no}");
        }
    }

    #[test]
    fn mistakes_are_found_where_they_are() {
        for (pattern, offset) in [
            ("*a", 0),
            ("ab(c", 2),
            ("ab)c", 2),
            ("a[bc", 1),
            ("a[z-a]", 2),
            ("a**", 2),
            (r"ab\q", 2),
            (r"(a)\2", 3),
            ("a{3,2}", 1),
            ("a(?<n>b)", 1),
        ] {
            assert_eq!(
                Pattern::new(pattern).unwrap_err().offset,
                offset,
                "{pattern}"
            );
        }
    }
}
