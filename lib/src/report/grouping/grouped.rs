//! One policy applied to the profile of a report and to its baseline.

use indexmap::IndexSet;

use crate::diagnostic::ReportWarning;
use crate::policy::{Classified, Policy, RegionType, RuleMatch};
use crate::profile::{Labels, Number, Profile};
use crate::report::groups::{Cross, Explanation, Group, QuotedRule, Stack};
use crate::report::sums::{SideSample, Sides, largest_first, sum_by, sum_by_rows};
use crate::{Result, Warning};

const UNMATCHED: &str = "(unmatched)";
/// How many stacks an explanation has.
const MOST_STACKS: usize = 10;

/// The samples of a report, each with the group that one policy puts it in.
pub(super) struct GroupedSamples<'a> {
    pub policy: &'a Policy,
    pub sides: Sides<'a>,
    pub usage: RuleUsage,
    /// The groups, in order.
    pub names: IndexSet<&'a str>,
    /// For each side, the position in `names` of each sample's group.
    pub members: Vec<Vec<usize>>,
    /// For each side, the rule that caught each sample.
    classified: Vec<Classified>,
}

/// What a policy has matched in some dumps.
#[derive(Clone)]
pub(super) struct RuleUsage {
    /// For each rule, whether it caught a sample.
    is_used: Vec<bool>,
    /// Whether some sample is of another region type than `malloc`.
    has_mappings: bool,
    has_no_bucket: bool,
    has_unmatched: bool,
}

impl RuleUsage {
    pub(super) fn new(policy: &Policy) -> Self {
        Self {
            is_used: vec![false; policy.rules.len()],
            has_mappings: false,
            has_no_bucket: false,
            has_unmatched: false,
        }
    }

    /// Notes what the samples of `profile` were matched by.
    fn record(&mut self, profile: &Profile, matches: &[RuleMatch]) {
        for (sample, &matched) in profile.samples().zip(matches) {
            self.has_mappings |= RegionType::of(sample.labels) != Some(RegionType::Malloc);
            match matched {
                RuleMatch::Rule(rule) => self.is_used[rule] = true,
                RuleMatch::NoBucket => self.has_no_bucket = true,
                RuleMatch::Unmatched => self.has_unmatched = true,
            }
        }
    }
}

impl<'a> GroupedSamples<'a> {
    /// Puts each sample in the group of the first rule of `policy` that matches it. `usage` is what
    /// the policy matched in the other dumps of a series, and gains this one's matches. The groups
    /// `no-bucket` and `(unmatched)` are added if any dump needs them.
    pub(super) fn new(policy: &'a Policy, sides: Sides<'a>, mut usage: RuleUsage) -> Result<Self> {
        let classified = sides.profiles().map(|profile| policy.classify(profile));
        let classified: Vec<Classified> = classified.collect::<Result<_>>()?;
        for (profile, classified) in sides.profiles().zip(&classified) {
            usage.record(profile, &classified.matches);
        }
        let mut is_group: Vec<bool> = policy
            .columns
            .iter()
            .map(|name| name == Labels::NO_BUCKET)
            .collect();
        for rule in &policy.rules {
            is_group[rule.column] = true;
        }
        let mut names: IndexSet<&str> = policy
            .columns
            .iter()
            .zip(is_group)
            .filter_map(|(name, is_group)| is_group.then_some(name.as_str()))
            .collect();
        let groups_of_rules: Vec<usize> = policy
            .rules
            .iter()
            .map(|rule| names.insert_full(&policy.columns[rule.column]).0)
            .collect();
        names.extend(usage.has_no_bucket.then_some(Labels::NO_BUCKET));
        names.extend(usage.has_unmatched.then_some(UNMATCHED));
        let position = |name| names.get_index_of(name).unwrap_or_default();
        let group_of = |matched: &RuleMatch| match *matched {
            RuleMatch::Rule(rule) => groups_of_rules[rule],
            RuleMatch::NoBucket => position(Labels::NO_BUCKET),
            RuleMatch::Unmatched => position(UNMATCHED),
        };
        let members = classified
            .iter()
            .map(|side| side.matches.iter().map(group_of).collect());
        Ok(Self {
            policy,
            sides,
            usage,
            members: members.collect(),
            names,
            classified,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().copied()
    }

    fn group_of(&self, sample: SideSample<'_>) -> usize {
        self.members[sample.side][sample.index]
    }

    /// Every group with its cost, in order.
    pub(super) fn groups(&self) -> Vec<Group> {
        let sums = sum_by_rows(self.sides, self.names.len(), |sample, rows| {
            rows.push(Some(self.group_of(sample)));
        });
        let groups = self.names().enumerate().map(|(row, name)| Group {
            bounds: None,
            name: name.into(),
            total: sums.own(row).to_vec(),
            change: sums.change(row),
            changes: sums.changes(row),
        });
        groups.collect()
    }

    /// The cost of each of these groups within each group of `other`.
    pub(super) fn cross(&self, other: &Self) -> Cross {
        let (cells, sums) = sum_by(self.sides, |sample| {
            Some((self.group_of(sample), other.group_of(sample)))
        });
        let zeros = vec![vec![Number(0.0); other.names.len()]; self.names.len()];
        let mut by_metric = vec![zeros; self.sides.profile.metrics.len()];
        for (cell, (row, column)) in cells.into_iter().enumerate() {
            for (values, &value) in by_metric.iter_mut().zip(sums.own(cell)) {
                values[row][column] = Number(value);
            }
        }
        Cross {
            rows: self.names().map(String::from).collect(),
            columns: other.names().map(String::from).collect(),
            values: by_metric[self.sides.metric].clone(),
            by_metric,
        }
    }

    /// The `MOST_STACKS` largest stacks of the group called `name` or `(name)`, each with the rule
    /// that caught it, and the count of all. `None` if there is no such group.
    pub(super) fn explain(&self, name: &str) -> Option<Explanation> {
        // A shell makes the parentheses of `(unmatched)` awkward.
        let group = self
            .names
            .get_index_of(name)
            .or_else(|| self.names.get_index_of(&*format!("({name})")))?;
        let (keys, sums) = sum_by(self.sides, |sample| {
            if self.group_of(sample) != group {
                return None;
            }
            let classified = &self.classified[sample.side];
            let frames: Vec<&str> = classified.names(sample.stack).collect();
            let labels = sample.profile.sample(sample.index).labels;
            let label = labels.get(Labels::TYPE).or(labels.get(Labels::MAPPED_PATH));
            Some((classified.matches[sample.index], frames, label))
        });
        let mut rows = Vec::from_iter(0..keys.len());
        rows.sort_by_key(|&row| largest_first(sums.own(row)[self.sides.metric]));
        let stacks = rows.into_iter().take(MOST_STACKS).map(|row| {
            let (matched, frames, label) = &keys[row];
            Stack {
                total: sums.own(row).to_vec(),
                rule: self.quote(*matched),
                frames: frames.iter().copied().map(String::from).collect(),
                label: label.map(String::from),
            }
        });
        Some(Explanation {
            group: self.names[group].into(),
            count: keys.len(),
            stacks: stacks.collect(),
        })
    }

    /// The rule that `matched` stands for, if it stands for one.
    fn quote(&self, matched: RuleMatch) -> Option<QuotedRule> {
        let RuleMatch::Rule(rule) = matched else {
            return None;
        };
        let rule = &self.policy.rules[rule];
        Some(QuotedRule {
            line: rule.line,
            text: rule.text.clone(),
        })
    }

    /// The policy's own warnings, and one for the rules that matched nothing.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let rules = self
            .policy
            .rules
            .iter()
            .zip(self.usage.is_used.iter().copied());
        let idle: Vec<_> = rules
            .filter(|(_, used)| !used)
            .map(|(rule, _)| rule)
            .collect();
        let mut warnings = self.policy.warnings.clone();
        if !idle.is_empty() {
            let rules = idle
                .iter()
                .map(|rule| (self.policy.columns[rule.column].to_string(), rule.line));
            let facts = ReportWarning::UnusedRules {
                rules: rules.collect(),
                needs_mappings: !self.usage.has_mappings
                    && idle.iter().any(|rule| rule.region != RegionType::Malloc),
            };
            warnings.push(Warning::new(facts).about(self.policy.path().display()));
        }
        warnings
    }
}
