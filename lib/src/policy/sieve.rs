//! Finds the few patterns that can match a stack without reading the stack's text.
//!
//! A profile has thousands of names in millions of frames. Each name is searched once for the clues
//! of every pattern, and a stack then costs a few bitwise operations a frame.

use rayon::prelude::*;
use regex::RegexSet;

use super::clues::MOST_CLUES;
use super::pattern::Pattern;

/// The patterns that one sieve holds: a bit each.
pub(super) const WIDTH: usize = u64::BITS as usize;

/// Bit `n` of entry `k` stands for clue `k` of pattern `n`.
type Found = [u64; MOST_CLUES];

pub(super) struct Sieve {
    /// The clues that patterns do not have, which every stack counts as holding.
    given: Found,
    /// The clues that must closely follow the one before.
    tied: Found,
    /// For each word; empty if no pattern has a clue.
    words: Vec<Found>,
}

impl Sieve {
    /// Takes at most [`WIDTH`] patterns, of which `None` matches anything. Each of `words` has a
    /// space on either side.
    pub(super) fn new<'a>(
        patterns: impl Iterator<Item = Option<&'a Pattern>>,
        words: &[String],
    ) -> Self {
        let (places, clues): (Vec<_>, Vec<_>) = (patterns.enumerate())
            .filter_map(|(bit, pattern)| Some((bit, &pattern?.clues)))
            .flat_map(|(bit, clues)| {
                (0..MOST_CLUES)
                    .zip(clues)
                    .map(move |(k, clue)| ((k, bit), clue))
            })
            .unzip();
        let mut sieve = Self {
            given: [u64::MAX; MOST_CLUES],
            tied: Found::default(),
            words: Vec::new(),
        };
        // Clues that are too large to compile together only cost time: everything passes.
        let set = RegexSet::new(clues.iter().map(|clue| &clue.regex));
        let Some(set) = set.ok().filter(|set| !set.is_empty()) else {
            return sieve;
        };
        for (&(k, bit), clue) in places.iter().zip(clues) {
            sieve.given[k] &= !(1 << bit);
            sieve.tied[k] |= u64::from(clue.is_tied) << bit;
        }
        let search = |word: &String| {
            let mut found = Found::default();
            for (k, bit) in set.matches(word).iter().map(|clue| places[clue]) {
                found[k] |= 1 << bit;
            }
            found
        };
        sieve.words = words.par_iter().map(search).collect();
        sieve
    }

    /// A bit for each pattern that may match these words, joined by spaces.
    pub(super) fn candidates(&self, words: impl Iterator<Item = usize>) -> u64 {
        let mut found = self.given;
        if !self.words.is_empty() {
            let (mut previous, mut is_first) = (Found::default(), u64::MAX);
            for word in words {
                // The clues before these that hold in this word or in the previous one.
                let mut near = std::mem::take(&mut is_first);
                for (k, clues) in self.words[word].into_iter().enumerate() {
                    let holding = clues & (near | !self.tied[k]);
                    found[k] |= holding;
                    near = holding | std::mem::replace(&mut previous[k], holding);
                }
            }
        }
        found.into_iter().fold(u64::MAX, |every, clue| every & clue)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn clues_in_the_wrong_frames_do_not_pass() {
        let words = [" a ", " b ", " c "].map(String::from);
        let patterns = ["a b.*", ".*a b.*", ".*a.*b.*"].map(|at| Pattern::new(at).unwrap());
        let sieve = Sieve::new(patterns.iter().map(Some), &words);
        for (stack, expected) in [([0, 1, 2], 0b111), ([2, 0, 1], 0b110), ([0, 2, 1], 0b100)] {
            assert_eq!(sieve.candidates(stack.into_iter()) & 0b111, expected);
        }
    }

    proptest! {
        #[test]
        fn a_pattern_that_matches_always_passes(
            pattern in r"(\.\*)?(a|b|a b| |\^|\\b|\.\*|\.|\||\[\^a\]|\\w[+*]|\(a\|b a\)[?+]?|\(a b\)|\(\?[=!]ab\)){1,7}(\.\*)?",
            names in prop::collection::vec("[ab][ab ]{0,2}", 1..7),
        ) {
            let pattern = Pattern::new(&pattern).unwrap();
            let words: Vec<_> = names.iter().map(|name| format!(" {name} ")).collect();
            let passes = Sieve::new([Some(&pattern)].into_iter(), &words).candidates(0..words.len()) & 1;
            prop_assert!(passes == 1 || pattern.matches(&names.join(" ")) == Some(false));
        }
    }
}
