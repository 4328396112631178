//! LeakSanitizer's suppression files.

use std::collections::HashSet;
use std::path::PathBuf;

use rayon::prelude::*;

use super::census::{Population, count_blocks};
use super::classify::{Classification, Classifier};
use super::graph::HeapGraph;
use super::names::{BlockDescription, BlockNamer, BlockSignature};
use crate::diagnostic::LeakWarning;
use crate::files::{Input, text};
use crate::format::suppression::{matches_suppression, parse_suppressions};
use crate::heap::blocks::BlockSet;
use crate::process::Modules;
use crate::{Result, Warning};

/// Patterns for leaks that are known and accepted.
#[derive(Clone, Debug, Default)]
pub struct Suppressions {
    patterns: Vec<String>,
    paths: Vec<PathBuf>,
    warnings: Vec<Warning>,
}

impl Suppressions {
    /// Adds a file of `leak:pattern` lines and `#` comments.
    ///
    /// A pattern matches any part of a function, source file, module or C++ type. `*` stands for any
    /// text, `^` for the start of the name and `$` for its end. A pattern such as `104-byte blocks`
    /// matches the blocks of just that size that have neither an allocation stack nor a type.
    pub fn add(&mut self, file: &Input) -> Result<()> {
        let mut warnings = Vec::new();
        text::parse(file, &mut warnings, |text| self.add_text(text))?;
        self.warnings.extend(warnings);
        self.paths.push(file.path().to_owned());
        Ok(())
    }

    /// Parses `text` as a suppression file, and adds its patterns.
    fn add_text(&mut self, text: &str) -> Result<()> {
        parse_suppressions(text, &mut self.patterns)
    }

    /// The paths of the files that were added.
    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The warnings about the files that were added.
    pub(super) fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Takes the unreachable blocks that a pattern matches, and the lost ones that they lead to,
    /// out of the leaks. Returns a warning of the patterns that match none.
    pub(super) fn suppress_matches(
        &self,
        classifier: &Classifier<'_>,
        modules: &Modules<'_>,
        classification: &mut Classification,
    ) -> Option<Warning> {
        if self.patterns.is_empty() {
            return None;
        }
        let graph = classifier.graph;
        let mut namer = BlockNamer::new(graph, modules);
        let mut is_used = vec![false; self.patterns.len()];
        let mut signatures = HashSet::new();
        let counted = count_blocks(graph, classification, Population::Unreachable).into_iter();
        let all = Vec::from_iter(counted.map(|((_, signature), _)| signature));
        for (&signature, description) in all.iter().zip(namer.describe_all(&all)) {
            let mut names = names_to_match(&namer, &description);
            names.extend(signature.module_paths(graph));
            let size = signature.size().filter(|_| description.class.is_none());
            for (pattern, is_used) in self.patterns.iter().zip(&mut is_used) {
                let has_size = size.is_some() && size == size_in_pattern(pattern);
                if has_size || names.iter().any(|name| matches_suppression(pattern, name)) {
                    signatures.insert(signature);
                    *is_used = true;
                }
            }
        }
        let matched = BlockSet::new(graph.blocks.len());
        graph
            .blocks
            .par_outside(&classification.reachable)
            .for_each(|block| {
                if signatures.contains(&BlockSignature::of(graph, block)) {
                    matched.insert(block.id);
                }
            });
        classifier.suppress(classification, matched);
        self.unused_patterns_warning(graph, &is_used)
    }

    /// Warns of the patterns that matched no block, if there are any, and notes whether the heap
    /// has allocation stacks to match.
    fn unused_patterns_warning(&self, graph: &HeapGraph<'_>, is_used: &[bool]) -> Option<Warning> {
        let unused = self
            .patterns
            .iter()
            .zip(is_used)
            .filter(|&(_, is_used)| !is_used);
        let patterns = Vec::from_iter(unused.map(|(pattern, _)| pattern.to_string()));
        let has_stacks = graph.findings.has_stacks();
        (!patterns.is_empty()).then(|| {
            Warning::new(LeakWarning::UnusedSuppressions {
                patterns,
                has_stacks,
            })
        })
    }
}

/// The size in a `pattern` that is the name of a group of blocks, such as `1,024-byte blocks`.
fn size_in_pattern(pattern: &str) -> Option<u64> {
    let name = pattern.trim_start_matches('^').trim_end_matches('$');
    let (size, noun) = name.split_once("-byte")?;
    if !matches!(noun, " blocks" | " block" | "") {
        return None;
    }
    size.replace(',', "").parse().ok()
}

/// The functions and source files of a block's stack, and its type and that type's module.
fn names_to_match<'a>(
    namer: &'a BlockNamer<'_>,
    description: &'a BlockDescription,
) -> Vec<&'a str> {
    let mut names: Vec<&str> = Vec::new();
    for &frame in &description.frames {
        names.extend(namer.builder[namer.builder[frame].function].all_names());
        names.extend(namer.builder[frame].file.as_deref());
    }
    if let Some(class) = &description.class {
        names.extend([&*class.name, &*class.module]);
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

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
