//! LeakSanitizer's suppression files.

use std::collections::HashSet;

use rayon::prelude::*;

use super::graph::Graph;
use super::groups::census;
use super::marks::Marks;
use super::names::{Description, Namer, Signature};
use crate::files::{Input, text};
use crate::heap::blocks::BlockSet;
use crate::process::Modules;
use crate::text::listed;
use crate::{Error, ErrorKind, Result, Warning};

const MAX_PATTERNS: usize = 100_000;

/// Patterns for leaks that are known and accepted.
#[derive(Clone, Debug, Default)]
pub struct Suppressions(Vec<String>);

impl Suppressions {
    /// Adds a file of `leak:pattern` lines and `#` comments.
    ///
    /// A pattern matches any part of a function, source file, module or C++ type. `*` stands for any
    /// text, `^` for the start of the name and `$` for its end.
    pub fn add(&mut self, file: &Input) -> Result<()> {
        self.add_text(&text::decode(file.bytes()))
            .map_err(|error| error.in_file(file.path()))
    }

    fn add_text(&mut self, text: &str) -> Result<()> {
        for line in text::lines(text) {
            let line = line?;
            let rule = line
                .text
                .split_once(':')
                .map(|(kind, pattern)| (kind.trim_end(), pattern.trim_start()));
            match rule {
                _ if line.text.starts_with('#') => {}
                _ if self.0.len() == MAX_PATTERNS => {
                    let cause = "there are more suppressions than the limit of 100,000";
                    return Err(Error::new(ErrorKind::Limit, cause).at_line(line.number));
                }
                Some((kind, pattern))
                    if kind.eq_ignore_ascii_case("leak") && !pattern.is_empty() =>
                {
                    self.0.push(pattern.to_owned())
                }
                _ => return Err(line.expected("`leak:` and a pattern")),
            }
        }
        Ok(())
    }

    /// Takes the blocks that match out of the leaks. Warns of the patterns that match none.
    pub(super) fn apply(
        &self,
        graph: &Graph<'_>,
        modules: &Modules<'_>,
        marks: &mut Marks,
    ) -> Option<Warning> {
        if self.0.is_empty() {
            return None;
        }
        let mut namer = Namer::new(graph, modules);
        let mut is_used = vec![false; self.0.len()];
        let mut signatures = HashSet::new();
        for ((_, signature), _) in census(graph, marks, false) {
            let description = namer.describe(signature);
            let mut names = names(&namer, &description);
            names.extend(signature.modules(graph));
            for (pattern, is_used) in self.0.iter().zip(&mut is_used) {
                if names.iter().any(|name| matches(pattern, name)) {
                    signatures.insert(signature);
                    *is_used = true;
                }
            }
        }
        let matched = BlockSet::new(graph.blocks.len());
        let leaks = graph
            .blocks
            .runs()
            .par_iter()
            .flat_map_iter(|run| run.outside(&marks.reachable));
        leaks
            .filter(|&block| signatures.contains(&Signature::of(graph, block)))
            .for_each(|block| {
                matched.insert(block.id);
            });
        marks.suppress(graph, matched);

        let unused = self.0.iter().zip(is_used).filter(|&(_, is_used)| !is_used);
        let unused = listed(unused.map(|(pattern, _)| format!("`leak:{pattern}`")), 5);
        let reason = if graph.heap.has_stacks() {
            ""
        } else {
            "; this heap has no allocation stacks, so only types and their modules can match"
        };
        (!unused.is_empty()).then(|| {
            Warning::new(
                "unused-suppressions",
                format!("no leak matches {unused}{reason}"),
            )
        })
    }
}

/// A block's functions, source files and type.
fn names<'a>(namer: &'a Namer<'_>, description: &'a Description) -> Vec<&'a str> {
    let builder = &namer.builder;
    let of_frames = description.stack.iter().flat_map(|&frame| {
        let frame = &builder[frame];
        [Some(&builder[frame.function].name), frame.file.as_ref()]
    });
    let of_class = description
        .class
        .iter()
        .flat_map(|class| [&class.name, &class.module]);
    of_frames
        .flatten()
        .chain(of_class)
        .map(|name| &**name)
        .collect()
}

fn matches(pattern: &str, name: &str) -> bool {
    let (is_at_start, pattern) = pattern
        .strip_prefix('^')
        .map_or((false, pattern), |rest| (true, rest));
    let (is_at_end, pattern) = pattern
        .strip_suffix('$')
        .map_or((false, pattern), |rest| (true, rest));
    if is_at_start && is_at_end && !pattern.contains('*') {
        return name == pattern;
    }
    let mut parts = pattern.split('*');
    let first = if is_at_start { parts.next() } else { None };
    let last = if is_at_end { parts.next_back() } else { None };
    let middle = name
        .strip_prefix(first.unwrap_or(""))
        .and_then(|rest| rest.strip_suffix(last.unwrap_or("")));
    middle
        .and_then(|middle| parts.try_fold(middle, |rest, part| Some(rest.split_once(part)?.1)))
        .is_some()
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
            assert!(matches(pattern, "app::Cache::fill"), "{pattern}");
        }
        for pattern in [
            "cache",
            "^Cache",
            "Cache$",
            "fill*app",
            "^app$",
            "^app::Cache::f*:fill$",
        ] {
            assert!(!matches(pattern, "app::Cache::fill"), "{pattern}");
        }
    }

    #[test]
    fn a_line_of_another_kind_is_named() {
        let error = Suppressions::default()
            .add_text("# known\nleak:a::b\n\nrace:c\n")
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "line 4: expected `leak:` and a pattern, found `race:c`"
        );
    }
}
