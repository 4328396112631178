//! The patterns of LeakSanitizer's suppressions, which heaptrack uses too.

use crate::files::text;
use crate::{Error, ErrorKind, Result};

const MAX_PATTERNS: usize = 100_000;

/// Adds to `patterns` those of a file of `leak:pattern` lines and `#` comments. Any other line is an
/// error, and so is a pattern past the 100,000th.
pub(crate) fn parse_suppressions(text: &str, patterns: &mut Vec<String>) -> Result<()> {
    for line in text::lines(text) {
        let line = line?;
        if line.text.starts_with('#') {
            continue;
        }
        if patterns.len() == MAX_PATTERNS {
            let cause = "there are more suppressions than the limit of 100,000";
            return Err(Error::new(ErrorKind::Limit, cause).at_line(line.number));
        }
        let pattern =
            pattern_of_rule(line.text).ok_or_else(|| line.expected("`leak:` and a pattern"))?;
        patterns.push(pattern.to_owned());
    }
    Ok(())
}

/// The pattern of a line that is `leak:pattern`.
fn pattern_of_rule(line: &str) -> Option<&str> {
    let (kind, pattern) = line.split_once(':')?;
    let pattern = pattern.trim_start();
    (kind.trim_end().eq_ignore_ascii_case("leak") && !pattern.is_empty()).then_some(pattern)
}

/// Whether a pattern of LeakSanitizer's suppressions matches some part of `name`, or the part that its
/// `^` and `$` ask for. A `*` stands for any text.
pub(crate) fn matches_suppression(pattern: &str, name: &str) -> bool {
    let is_at_start = pattern.starts_with('^');
    let pattern = pattern.strip_prefix('^').unwrap_or(pattern);
    let is_at_end = pattern.ends_with('$');
    let pattern = pattern.strip_suffix('$').unwrap_or(pattern);
    if is_at_start && is_at_end && !pattern.contains('*') {
        return name == pattern;
    }
    let mut literals = pattern.split('*');
    let mut rest = Some(name);
    if is_at_start && let Some(first) = literals.next() {
        rest = name.strip_prefix(first);
    }
    if is_at_end && let Some(last) = literals.next_back() {
        rest = rest.and_then(|rest| rest.strip_suffix(last));
    }
    for literal in literals {
        rest = rest
            .and_then(|rest| rest.split_once(literal))
            .map(|(_, after)| after);
    }
    rest.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_anywhere_unless_anchored() {
        for pattern in [
            "Cache",
            "^app::",
            "::fill$",
            "app*fill",
            "^app::Cache::fill$",
            "^*Cache*$",
            "*",
        ] {
            assert!(
                matches_suppression(pattern, "app::Cache::fill"),
                "{pattern}"
            );
        }
        for pattern in [
            "cache",
            "^Cache",
            "Cache$",
            "fill*app",
            "^app$",
            "^app::Cache::f*:fill$",
        ] {
            assert!(
                !matches_suppression(pattern, "app::Cache::fill"),
                "{pattern}"
            );
        }
    }
}
