//! `perf-PID.map`, in which a JIT compiler names the code that it makes: `START SIZE NAME` in hex.

use std::collections::BTreeMap;

use super::scan::{self, Scanner};
use crate::Result;
use crate::address::RuntimeAddress;

/// Ranges that do not overlap, by their starts.
#[derive(Debug, Default)]
pub(crate) struct PerfMap(BTreeMap<RuntimeAddress, (RuntimeAddress, String)>);

impl PerfMap {
    /// Adds the lines of a file. Code is replaced as a program runs, so a later line wins. A malformed
    /// line is an error, unless it is an unfinished last one after some entry.
    pub(crate) fn read(&mut self, text: &str) -> Result<()> {
        for line in scan::content(text) {
            let line = line?;
            let mut rest = Scanner(line.text);
            match (rest.hex(), rest.hex()) {
                (Some(start), Some(size)) if rest.0.starts_with([' ', '\t']) => {
                    let end = RuntimeAddress(start.saturating_add(size));
                    self.insert(RuntimeAddress(start), end, rest.rest());
                }
                // The process may still be writing.
                _ if !line.ended && !self.0.is_empty() => {}
                _ => return Err(line.expected("a line of a perf map: `START SIZE NAME`")),
            }
        }
        Ok(())
    }

    /// Names the code from `start` to `end`, and removes every earlier entry that overlaps it. An empty range
    /// changes nothing.
    fn insert(&mut self, start: RuntimeAddress, end: RuntimeAddress, name: &str) {
        if start == end {
            return;
        }
        while let Some((&replaced, &(its_end, _))) = self.0.range(..end).next_back()
            && its_end > start
        {
            self.0.remove(&replaced);
        }
        self.0.insert(start, (end, name.to_owned()));
    }

    pub(crate) fn name_at(&self, address: RuntimeAddress) -> Option<&str> {
        let (_, (end, name)) = self.0.range(..=address).next_back()?;
        (address < *end).then_some(name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_code_replaces_what_it_overlaps() {
        let mut map = PerfMap::default();
        map.read("100 40 old\n200 10 kept\n0x120 0x40 JS:~new a.js:1\n")
            .unwrap();
        let names = [0x100, 0x120, 0x160, 0x20f].map(|at| map.name_at(RuntimeAddress(at)));
        assert_eq!(names, [None, Some("JS:~new a.js:1"), None, Some("kept")]);
    }
}
