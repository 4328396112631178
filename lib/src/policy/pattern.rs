//! A rule's pattern, compiled to mean what `re.match(pattern + r"\Z", text)` means in Python.

use fancy_regex::{Regex, RegexBuilder};

use super::literals::{self, RequiredLiteral};
use super::python::{self, SyntaxError};
use super::syntax::{Branches, to_rust};

const MAX_COMPILED_SIZE: usize = 4 << 20;
pub(super) const MAX_BACKTRACKS: usize = 1_000_000;

#[derive(Clone, Debug)]
pub(super) struct Pattern {
    regex: Regex,
    /// What every text that matches must contain, for the prefilter.
    pub literals: Vec<RequiredLiteral>,
}

impl Pattern {
    /// Compiles a pattern that is in Python's syntax.
    pub(super) fn new(python: &str) -> Result<Self, SyntaxError> {
        let branches = python::parse(python)?;
        let regex = RegexBuilder::new(&to_unanchored_search(&branches))
            .dot_matches_new_line(true)
            .delegate_size_limit(MAX_COMPILED_SIZE)
            .backtrack_limit(MAX_BACKTRACKS)
            .build()
            .map_err(|error| SyntaxError {
                offset: 0,
                cause: format!("the pattern is too large or too unusual to compile: {error}"),
            })?;
        let literals = literals::longest_required(&branches);
        Ok(Self { regex, literals })
    }

    /// Whether the pattern matches `text`, or `None` if deciding takes more than [`MAX_BACKTRACKS`].
    pub(super) fn matches(&self, text: &str) -> Option<bool> {
        self.regex.is_match(text).ok()
    }
}

/// A Rust regular expression that is found in exactly the texts that the pattern matches.
///
/// Nearly every pattern is `.*text.*`, and a search for `text` is many times faster, so `.*` at
/// either end takes the place of an anchor. Only the last branch must reach the end of the text,
/// since dmprof appends `\Z` without parentheses.
fn to_unanchored_search(branches: &Branches) -> String {
    let mut searches = Vec::new();
    for (index, branch) in branches.iter().enumerate() {
        let mut nodes = &branch[..];
        let mut start = r"\A";
        let mut end = if index + 1 == branches.len() {
            r"\z"
        } else {
            ""
        };
        if let [rest @ .., last] = nodes
            && last.is_dot_star()
        {
            (nodes, end) = (rest, "");
        }
        if let [first, rest @ ..] = nodes
            && first.is_dot_star()
        {
            (start, nodes) = ("", rest);
        }
        searches.push(format!("{start}{}{end}", to_rust(nodes)));
    }
    searches.join("|")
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
