//! Finds the few patterns that can match a stack without reading the stack's text.
//!
//! A profile has thousands of names in millions of frames. Each name is searched once for the clues
//! of every pattern, and a stack then costs a few bitwise operations a frame.

use rayon::prelude::*;
use regex::RegexSet;

use super::pattern::Pattern;

/// The patterns that one sieve holds: a bit each.
pub(super) const WIDTH: usize = u64::BITS as usize;
/// The clues that are used of each pattern.
const CLUES: usize = 3;

/// Bit `n` of entry `k` stands for clue `k` of pattern `n`.
type Found = [u64; CLUES];

pub(super) struct Sieve {
    /// The clues that patterns do not have, which every stack counts as holding.
    given: Found,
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
            .flat_map(|(bit, clues)| (0..CLUES).zip(clues).map(move |(k, clue)| ((k, bit), clue)))
            .unzip();
        let mut sieve = Self {
            given: [u64::MAX; CLUES],
            words: Vec::new(),
        };
        // Clues that are too large to compile together only cost time: everything passes.
        let Some(clues) = RegexSet::new(clues).ok().filter(|set| !set.is_empty()) else {
            return sieve;
        };
        for &(k, bit) in &places {
            sieve.given[k] &= !(1 << bit);
        }
        let search = |word: &String| {
            let mut found = Found::default();
            for (k, bit) in clues.matches(word).iter().map(|clue| places[clue]) {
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
            for word in words {
                for (all, one) in found.iter_mut().zip(self.words[word]) {
                    *all |= one;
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

    proptest! {
        #[test]
        fn a_pattern_that_matches_always_passes(
            pattern in r"(\.\*)?(a|b| |\.\*|\.|\||\[\^a\]|\\w\+|\(a\|b a\)[?+]?|\(\?[=!]ab\)){1,5}(\.\*)?",
            names in prop::collection::vec("[ab][ab ]{0,2}", 1..4),
        ) {
            let pattern = Pattern::new(&pattern).unwrap();
            let words: Vec<_> = names.iter().map(|name| format!(" {name} ")).collect();
            let passes = Sieve::new([Some(&pattern)].into_iter(), &words).candidates(0..words.len()) & 1;
            prop_assert!(passes == 1 || pattern.matches(&names.join(" ")) == Some(false));
        }
    }
}
