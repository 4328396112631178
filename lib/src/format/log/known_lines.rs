//! Remembers what the lines of a log have meant. Most frames of a long log are repeats, and a look-up is
//! several times as fast as a parse.

use foldhash::HashMap;

/// No line repeats if each has a time in it, so only so many are kept.
const MAX_LINES: usize = 400_000;

pub(crate) struct KnownLines<'a, T>(HashMap<&'a str, T>);

impl<T> Default for KnownLines<'_, T> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<'a, T: Copy> KnownLines<'a, T> {
    pub(crate) fn get(&self, line: &str) -> Option<T> {
        self.0.get(line).copied()
    }

    pub(crate) fn insert(&mut self, line: &'a str, meaning: T) {
        if self.0.len() == MAX_LINES {
            self.0.clear();
        }
        self.0.insert(line, meaning);
    }
}
