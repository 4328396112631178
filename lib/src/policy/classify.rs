//! Finds the first rule that matches each sample.

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::file::Policy;
use super::prefilter::{MAX_PATTERNS, PatternSet, Prefilter};
use super::rule::{Patterns, RegionType, Rule};
use super::stack_text::{FrameNames, Spelling};
use crate::Result;
use crate::profile::{FrameId, Labels, Profile};

/// Where a policy puts a sample. An earlier rule orders before a later one, and before none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum RuleMatch {
    /// The rule at this position of the policy was the first to match.
    Rule(usize),
    /// The sample's dump refers to a stack that no file holds.
    NoBucket,
    /// No rule matched.
    Unmatched,
}

/// What a policy made of a profile.
pub(crate) struct Classified {
    /// Where each sample belongs.
    pub matches: Vec<RuleMatch>,
    functions: FrameNames,
}

impl Classified {
    /// The names of `stack` as patterns saw them.
    pub(crate) fn names(&self, stack: &[FrameId]) -> impl Iterator<Item = &str> {
        self.functions.names(stack)
    }
}

impl Policy {
    /// Gives each sample of `profile` the first rule that matches it in any spelling of its names.
    pub(crate) fn classify(&self, profile: &Profile) -> Result<Classified> {
        let mut classified = self.classify_in_spelling(profile, Spelling::Typedef)?;
        let has_mangled_name = profile
            .functions
            .iter()
            .any(|function| function.mangled_name().is_some());
        let other_spellings = [
            has_abbreviated_class(profile).then_some(Spelling::Template),
            has_mangled_name.then_some(Spelling::Mangled),
        ];
        for spelling in other_spellings.into_iter().flatten() {
            let respelled = self.classify_in_spelling(profile, spelling)?;
            for (matched, other) in classified.matches.iter_mut().zip(respelled.matches) {
                *matched = other.min(*matched);
            }
        }
        Ok(classified)
    }

    /// Gives each sample of `profile` the first rule that matches its names in `spelling`.
    fn classify_in_spelling(&self, profile: &Profile, spelling: Spelling) -> Result<Classified> {
        let matcher = RuleMatcher::new(&self.rules, profile, spelling)
            .map_err(|error| error.in_file(self.path()))?;
        let matches = (0..profile.samples().len())
            .into_par_iter()
            .map_init(JoinedStack::default, |joined, sample| {
                matcher.first_match(sample, joined)
            })
            .collect::<Result<_>>()
            .map_err(|error| error.in_file(self.path()))?;
        Ok(Classified {
            matches,
            functions: matcher.functions,
        })
    }
}

/// Whether a function or a type in `profile` has two spellings.
fn has_abbreviated_class(profile: &Profile) -> bool {
    let functions = profile.functions.iter().map(|function| &*function.name);
    let types = profile
        .label_sets()
        .iter()
        .filter_map(|labels| labels.get(Labels::TYPE));
    functions
        .chain(types)
        .any(|name| Spelling::Template.apply(name) != name)
}

/// A policy's rules, prepared for the names and labels of one profile.
struct RuleMatcher<'a> {
    profile: &'a Profile,
    functions: FrameNames,
    files: FrameNames,
    /// For each sample, the position of its labels among the profile's distinct sets of labels.
    label_set_of_sample: Vec<usize>,
    batches: Vec<RuleBatch<'a>>,
}

/// As many consecutive rules as one prefilter holds.
struct RuleBatch<'a> {
    rules: &'a [Rule],
    /// For each distinct set of labels, the rules that accept it.
    accepting_labels: Vec<PatternSet>,
    function_prefilter: Prefilter,
    file_prefilter: Prefilter,
}

/// Buffers for the text of the stack in hand, which is joined only if a pattern needs it.
#[derive(Default)]
struct JoinedStack {
    functions: String,
    files: String,
}

impl<'a> RuleMatcher<'a> {
    /// Does all the matching that depends on a name or a label, and not on a whole stack.
    fn new(rules: &'a [Rule], profile: &'a Profile, spelling: Spelling) -> Result<Self> {
        let functions = FrameNames::of_functions(profile, spelling);
        let files = FrameNames::of_files(profile);
        let mut label_sets = IndexSet::<_, RandomState>::default();
        let label_set_of_sample = profile
            .samples()
            .map(|sample| label_sets.insert_full(sample.labels).0)
            .collect();
        let batches = rules.par_chunks(MAX_PATTERNS).map(|rules| {
            let accepting = label_sets
                .iter()
                .map(|labels| rules_accepting(rules, labels, spelling));
            let function_patterns = rules.iter().map(|rule| rule.patterns.functions.as_ref());
            let file_patterns = rules.iter().map(|rule| rule.patterns.files.as_ref());
            Ok(RuleBatch {
                rules,
                accepting_labels: accepting.collect::<Result<_>>()?,
                function_prefilter: Prefilter::new(function_patterns, &functions.padded),
                file_prefilter: Prefilter::new(file_patterns, &files.padded),
            })
        });
        let batches = batches.collect::<Result<_>>()?;
        Ok(Self {
            profile,
            functions,
            files,
            label_set_of_sample,
            batches,
        })
    }

    /// Finds the first rule that matches the sample at position `index`. A sample whose stack no
    /// file holds is `NoBucket`, and is tried against no rule.
    fn first_match(&self, index: usize, joined: &mut JoinedStack) -> Result<RuleMatch> {
        let sample = self.profile.sample(index);
        if RegionType::of(sample.labels).is_none() {
            return Ok(RuleMatch::NoBucket);
        }
        joined.functions.clear();
        joined.files.clear();
        let stack = sample.stack;
        for (number, batch) in self.batches.iter().enumerate() {
            let mut candidates = batch.accepting_labels[self.label_set_of_sample[index]]
                & batch
                    .function_prefilter
                    .candidates(self.functions.positions(stack))
                & batch.file_prefilter.candidates(self.files.positions(stack));
            while candidates != 0 {
                let first = candidates.trailing_zeros() as usize;
                if self.matches_stack(&batch.rules[first], stack, joined)? {
                    return Ok(RuleMatch::Rule(number * MAX_PATTERNS + first));
                }
                candidates &= !(1 << first);
            }
        }
        Ok(RuleMatch::Unmatched)
    }

    /// Whether the rule's patterns for functions and for source files both match `stack`.
    fn matches_stack(
        &self,
        rule: &Rule,
        stack: &[FrameId],
        joined: &mut JoinedStack,
    ) -> Result<bool> {
        let Patterns {
            functions, files, ..
        } = &rule.patterns;
        let buffer = &mut joined.functions;
        if !rule.pattern_matches(functions, || self.functions.join(stack, buffer))? {
            return Ok(false);
        }
        rule.pattern_matches(files, || self.files.join(stack, &mut joined.files))
    }
}

/// Those of `rules` whose region type, and patterns for a type or a mapping, match `labels`. A
/// sample with no type is matched as `no typeinfo`, and one with no mapping as empty text.
fn rules_accepting(rules: &[Rule], labels: &Labels, spelling: Spelling) -> Result<PatternSet> {
    let type_name = spelling.apply(labels.get(Labels::TYPE).unwrap_or("no typeinfo"));
    let path = labels.get(Labels::MAPPED_PATH).unwrap_or("");
    let permissions = labels.get(Labels::MAPPED_PERMISSIONS).unwrap_or("");
    let mut accepting = 0;
    for (position, rule) in rules.iter().enumerate() {
        if RegionType::of(labels) == Some(rule.region)
            && rule.pattern_matches(&rule.patterns.type_name, || &type_name)?
            && rule.pattern_matches(&rule.patterns.mapped_path, || path)?
            && rule.pattern_matches(&rule.patterns.mapped_permissions, || permissions)?
        {
            accepting |= 1 << position;
        }
    }
    Ok(accepting)
}
