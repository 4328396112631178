//! Finds the few patterns that can match a stack, without reading the stack's text.
//!
//! A profile has thousands of names in millions of frames. Each name is searched once for the
//! required literals of every pattern, and a stack then costs a few bitwise operations a frame.
//! `docs/benchmarks.md` compares this with running a `RegexSet` over each stack.

use rayon::prelude::*;
use regex::RegexSet;

use super::literals::MAX_LITERALS;
use super::pattern::Pattern;

/// A set of the patterns of one prefilter. Bit `n` stands for pattern `n`.
pub(super) type PatternSet = u64;

/// How many patterns one prefilter holds.
pub(super) const MAX_PATTERNS: usize = PatternSet::BITS as usize;

/// A set of required literals. Entry `k` has the patterns whose literal number `k` is in the set.
type LiteralSet = [PatternSet; MAX_LITERALS];

/// Which required literals of up to [`MAX_PATTERNS`] patterns each name of a profile contains.
pub(super) struct Prefilter {
    /// The literals that patterns with fewer than the maximum lack, which count as always found.
    unused: LiteralSet,
    /// The literals that must be adjacent to the one before.
    adjacent: LiteralSet,
    /// The literals that each name contains. This is empty if no pattern has a literal.
    by_name: Vec<LiteralSet>,
}

impl Prefilter {
    /// Searches each of `padded_names`, which have a space on either side, for the literals of at
    /// most [`MAX_PATTERNS`] patterns. A pattern that is `None` matches anything. If the literals
    /// are too large to compile together, every pattern passes.
    pub(super) fn new<'a>(
        patterns: impl Iterator<Item = Option<&'a Pattern>>,
        padded_names: &[String],
    ) -> Self {
        // Each literal, with its number in its pattern and that pattern's bit.
        let mut literals = Vec::new();
        for (position, pattern) in patterns.enumerate() {
            let own = pattern.iter().flat_map(|pattern| &pattern.literals);
            for (number, literal) in own.enumerate() {
                literals.push((literal, number, 1 << position));
            }
        }
        let mut prefilter = Self {
            unused: [PatternSet::MAX; MAX_LITERALS],
            adjacent: LiteralSet::default(),
            by_name: Vec::new(),
        };
        let regexes = literals.iter().map(|(literal, ..)| &literal.regex);
        let set = match RegexSet::new(regexes) {
            Ok(set) if !set.is_empty() => set,
            // Literals that are too large to compile together only cost time: every pattern passes.
            _ => return prefilter,
        };
        for &(literal, number, pattern) in &literals {
            prefilter.unused[number] &= !pattern;
            if literal.is_adjacent {
                prefilter.adjacent[number] |= pattern;
            }
        }
        let by_name = padded_names.par_iter().map(|name| {
            let mut found = LiteralSet::default();
            for index in set.matches(name) {
                let (_, number, pattern) = literals[index];
                found[number] |= pattern;
            }
            found
        });
        prefilter.by_name = by_name.collect();
        prefilter
    }

    /// The patterns that may match a stack, given as the position of each frame's name: those whose
    /// required literals are all in it, and adjacent where they must be.
    pub(super) fn candidates(&self, names: impl Iterator<Item = usize>) -> PatternSet {
        if self.by_name.is_empty() {
            return PatternSet::MAX;
        }
        let mut found = self.unused;
        let mut in_previous_frame = LiteralSet::default();
        for (depth, name) in names.enumerate() {
            // The patterns whose preceding literal is in this frame or in the previous one. The
            // start of the stack precedes every first literal.
            let mut preceded = if depth == 0 { PatternSet::MAX } else { 0 };
            for (number, contained) in self.by_name[name].into_iter().enumerate() {
                let in_this_frame = contained & (preceded | !self.adjacent[number]);
                found[number] |= in_this_frame;
                preceded = in_this_frame | in_previous_frame[number];
                in_previous_frame[number] = in_this_frame;
            }
        }
        found
            .into_iter()
            .fold(PatternSet::MAX, |all, with_literal| all & with_literal)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn literals_in_the_wrong_frames_do_not_pass() {
        let padded = [" a ", " b ", " c "].map(String::from);
        let patterns = ["a b.*", ".*a b.*", ".*a.*b.*"].map(|at| Pattern::new(at).unwrap());
        let prefilter = Prefilter::new(patterns.iter().map(Some), &padded);
        for (stack, expected) in [([0, 1, 2], 0b111), ([2, 0, 1], 0b110), ([0, 2, 1], 0b100)] {
            assert_eq!(prefilter.candidates(stack.into_iter()) & 0b111, expected);
        }
    }

    proptest! {
        #![proptest_config(crate::format::gmon::tests::seeded())]

        #[test]
        fn a_pattern_that_matches_always_passes(
            pattern in r"(\.\*)?(a|b|a b| |\^|\\b|\.\*|\.|\||\[\^a\]|\\w[+*]|\(a\|b a\)[?+]?|\(a b\)|\(\?[=!]ab\)){1,7}(\.\*)?",
            names in prop::collection::vec("[ab][ab ]{0,2}", 1..7),
        ) {
            let pattern = Pattern::new(&pattern).unwrap();
            let padded: Vec<_> = names.iter().map(|name| format!(" {name} ")).collect();
            let passes = Prefilter::new([Some(&pattern)].into_iter(), &padded).candidates(0..padded.len()) & 1;
            prop_assert!(passes == 1 || pattern.matches(&names.join(" ")) == Some(false));
        }
    }
}
