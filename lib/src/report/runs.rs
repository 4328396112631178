//! From the profiles that were read to the one or two that a report shows.

use std::path::PathBuf;

use super::Options;
#[cfg(feature = "policy")]
use super::{filter::Filter, groups::Groups};
use crate::profile::{Function, Profile};
use crate::{Hint, Result, Warning};

/// Where cost with no stack goes.
const NO_FUNCTION: &str = "(no function)";

pub(super) struct Runs {
    pub profile: Profile,
    /// Aligned with `profile`.
    pub baseline: Option<Profile>,
    pub metric: usize,
    #[cfg(feature = "policy")]
    pub groups: Option<Groups>,
    pub warnings: Vec<Warning>,
    pub notes: Vec<String>,
    pub inputs: Vec<PathBuf>,
}

impl Runs {
    #[cfg_attr(not(feature = "policy"), expect(unused_mut))]
    pub(super) fn new(
        mut profiles: Vec<Profile>,
        mut baselines: Vec<Profile>,
        options: &Options,
    ) -> Result<Self> {
        let mut warnings = Vec::new();
        #[cfg(feature = "policy")]
        if let Some(filter) = Filter::new(options)? {
            for profile in profiles.iter_mut().chain(&mut baselines) {
                filter.apply(profile, options.metric.as_deref())?;
            }
        }
        #[cfg(feature = "policy")]
        let series = split_series(&mut profiles, options);
        #[cfg(not(feature = "policy"))]
        let series: Vec<Profile> = Vec::new();
        if profiles.len() > 1 && profiles.iter().all(is_snapshot) {
            let message = "these dumps are added up, as runs of their own";
            warnings.push(Warning::new("dumps-added", message).with_hint(Hint::CompareDumps));
        }

        let mut profile = Profile::sum(
            profiles.into_iter().map(Ok),
            crate::profile::Repeats::Combine,
        )?
        .ok_or_else(|| crate::Error::usage("there is no profile to read"))?;
        let mut baseline = (!baselines.is_empty())
            .then(|| Profile::merge(baselines))
            .transpose()?;
        if let Some(baseline) = &mut baseline {
            profile.align(baseline)?;
        }
        let mut runs = Self {
            metric: profile.metric(options.metric.as_deref())?,
            profile,
            baseline,
            #[cfg(feature = "policy")]
            groups: None,
            warnings,
            notes: Vec::new(),
            inputs: Vec::new(),
        };
        runs.gather(&series);
        #[cfg(feature = "policy")]
        runs.classify(&series, options)?;
        runs.name_empty_stacks();
        Ok(runs)
    }

    /// Collects what the profiles say of themselves.
    fn gather(&mut self, series: &[Profile]) {
        let mut seen = foldhash::HashSet::default();
        for profile in [&self.profile]
            .into_iter()
            .chain(&self.baseline)
            .chain(series)
        {
            let warnings = profile.warnings.iter();
            (self.warnings).extend(warnings.filter(|at| seen.insert(subject(at))).cloned());
            let notes = profile.notes.iter();
            self.notes
                .extend(notes.filter(|note| seen.insert(note)).cloned());
            self.inputs.extend_from_slice(&profile.inputs);
        }
    }

    #[cfg(feature = "policy")]
    fn classify(&mut self, series: &[Profile], options: &Options) -> Result<()> {
        if options.policies.is_empty() {
            return match options.explain {
                Some(_) => Err(crate::Error::usage("only a policy has groups to explain")
                    .with_hint(Hint::GivePolicy)),
                None => Ok(()),
            };
        }
        let groups = Groups::new(
            &options.policies,
            series,
            &self.profile,
            self.baseline.as_ref(),
            &self.profile.metrics[self.metric].name,
            options.explain.as_deref(),
        )?;
        let names: Vec<&str> = groups.groups.iter().map(|group| &*group.name).collect();
        let profiles = [&mut self.profile].into_iter().chain(&mut self.baseline);
        for (profile, members) in profiles.zip(&groups.members) {
            profile.label_samples(crate::profile::Labels::GROUP, &names, members);
        }
        self.warnings.extend_from_slice(groups.warnings());
        let policies = options.policies.iter();
        self.inputs
            .extend(policies.map(|policy| policy.path().to_owned()));
        self.groups = Some(groups);
        Ok(())
    }

    /// Gives cost that belongs to no function a row of its own.
    fn name_empty_stacks(&mut self) {
        let mut profiles: Vec<_> = [&mut self.profile]
            .into_iter()
            .chain(&mut self.baseline)
            .collect();
        let has_one = |at: &&mut Profile| at.samples().any(|sample| sample.stack.is_empty());
        if !profiles.iter().any(has_one) {
            return;
        }
        for profile in &mut profiles {
            let nowhere = profile.add_function(Function::named(NO_FUNCTION));
            let nowhere = profile.add_frame(nowhere);
            profile.replace_samples(|_, sample, keep| {
                if sample.stack.is_empty() {
                    sample.stack.push(nowhere);
                }
                keep(sample);
            });
        }
    }
}

/// What makes a warning a repeat. A nameless module has another share in every dump.
fn subject(warning: &Warning) -> &str {
    match warning.message.split_once(": ") {
        Some((module, _)) if warning.code == "nameless-module" => module,
        _ => &warning.message,
    }
}

/// Whether it is a picture of one moment, which does not add up with others of its process.
fn is_snapshot(profile: &Profile) -> bool {
    profile.metric(Some("inuse_space")).is_ok()
}

/// Takes all but the last dump out of `profiles`, if they are to be shown as a series.
#[cfg(feature = "policy")]
fn split_series(profiles: &mut Vec<Profile>, options: &Options) -> Vec<Profile> {
    if options.policies.is_empty() || !profiles.iter().all(is_snapshot) {
        return Vec::new();
    }
    super::groups::sort_series(profiles);
    profiles.drain(..profiles.len().saturating_sub(1)).collect()
}
