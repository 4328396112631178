//! The patterns of LeakSanitizer's suppressions, which heaptrack uses too.

/// Whether a pattern of LeakSanitizer's suppressions matches some part of `name`, or the part that
/// its `^` and `$` ask for.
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
