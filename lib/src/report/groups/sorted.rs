//! One policy applied to all the profiles of a report.

use indexmap::IndexSet;

use super::{Cross, Group};
use crate::diagnostic::ReportWarning;
use crate::policy::{Classified, Policy, RegionType, RuleMatch};
use crate::profile::{Labels, Metric, Profile, Sample};
use crate::report::Number;
use crate::{Result, Warning};

const UNMATCHED: &str = "(unmatched)";

/// The samples of a report, each with the group that one policy puts it in.
pub(super) struct SortedSamples<'a> {
    pub policy: &'a Policy,
    /// The profile to show, and its baseline if it has one.
    pub dumps: Vec<Dump<'a>>,
    /// When the first dump of the profile's series was taken, or else the profile itself.
    pub start_time: Option<f64>,
    pub usage: RuleUsage,
    /// The groups, in order.
    pub names: IndexSet<&'a str>,
    /// For each rule, the position in `names` of its group.
    groups_of_rules: Vec<usize>,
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

    fn record(&mut self, dump: &Dump<'_>) {
        for (sample, matched) in dump.samples() {
            self.has_mappings |= RegionType::of(sample.labels) != Some(RegionType::Malloc);
            match matched {
                RuleMatch::Rule(rule) => self.is_used[rule] = true,
                RuleMatch::NoBucket => self.has_no_bucket = true,
                RuleMatch::Unmatched => self.has_unmatched = true,
            }
        }
    }
}

pub(super) struct Dump<'a> {
    pub profile: &'a Profile,
    pub classified: Classified,
}

impl Dump<'_> {
    pub(super) fn samples(&self) -> impl Iterator<Item = (Sample<'_>, RuleMatch)> {
        let matches = self.classified.matches.iter().copied();
        self.profile.samples().zip(matches)
    }

    /// Where this dump's samples hold `metric`, which all dumps of a report have.
    pub(super) fn column(&self, metric: &Metric) -> usize {
        self.profile.metric(Some(&metric.name)).unwrap_or_default()
    }
}

impl<'a> SortedSamples<'a> {
    /// `earlier` is what the policy matched in the other dumps of a series.
    pub(super) fn new(
        policy: &'a Policy,
        profiles: &[&'a Profile],
        earlier: Option<RuleUsage>,
    ) -> Result<Self> {
        let classify = |&profile| {
            let classified = policy.classify(profile)?;
            Ok(Dump {
                profile,
                classified,
            })
        };
        let dumps: Vec<_> = profiles.iter().map(classify).collect::<Result<_>>()?;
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
        let groups_of_rules = policy
            .rules
            .iter()
            .map(|rule| names.insert_full(&policy.columns[rule.column]).0)
            .collect();
        let mut usage = earlier.unwrap_or_else(|| RuleUsage::new(policy));
        dumps.iter().for_each(|dump| usage.record(dump));
        names.extend(usage.has_no_bucket.then_some(Labels::NO_BUCKET));
        names.extend(usage.has_unmatched.then_some(UNMATCHED));
        Ok(Self {
            policy,
            dumps,
            start_time: profiles[0].time(),
            usage,
            names,
            groups_of_rules,
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().copied()
    }

    pub(super) fn group(&self, matched: RuleMatch) -> usize {
        let position = |name| self.names.get_index_of(name).unwrap_or_default();
        match matched {
            RuleMatch::Rule(rule) => self.groups_of_rules[rule],
            RuleMatch::NoBucket => position(Labels::NO_BUCKET),
            RuleMatch::Unmatched => position(UNMATCHED),
        }
    }

    /// The profile, to be added, and its baseline, to be subtracted.
    pub(super) fn signed(&self) -> impl Iterator<Item = (&Dump<'a>, f64)> {
        self.dumps.iter().zip([1.0, -1.0])
    }

    /// Each group's sum of one column of `dump`.
    pub(super) fn sums(&self, dump: &Dump<'_>, column: usize) -> Vec<f64> {
        let mut sums = vec![0.0; self.names.len()];
        for (sample, matched) in dump.samples() {
            sums[self.group(matched)] += sample.values[column];
        }
        sums
    }

    pub(super) fn groups(&self, metrics: &[Metric]) -> Vec<Group> {
        let mut groups: Vec<Group> = self
            .names()
            .map(|name| Group {
                name: name.into(),
                total: vec![0.0; metrics.len()],
            })
            .collect();
        for (dump, sign) in self.signed() {
            for (index, metric) in metrics.iter().enumerate() {
                for (group, sum) in groups.iter_mut().zip(self.sums(dump, dump.column(metric))) {
                    group.total[index] += sign * sum;
                }
            }
        }
        groups
    }

    pub(super) fn cross(&self, other: &Self, metric: &Metric) -> Cross {
        let mut values = vec![vec![Number(0.0); other.names.len()]; self.names.len()];
        for ((dump, sign), again) in self.signed().zip(&other.dumps) {
            let column = dump.column(metric);
            for ((sample, row), &across) in dump.samples().zip(&again.classified.matches) {
                values[self.group(row)][other.group(across)].0 += sign * sample.values[column];
            }
        }
        Cross {
            rows: self.names().map(String::from).collect(),
            columns: other.names().map(String::from).collect(),
            values,
        }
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
