//! From the profiles that are read to the one or two that a report shows.

#[cfg(feature = "policy")]
use super::groups::{GroupSeries, Groups};
use super::options::Options;
use super::pattern::FunctionPatterns;
use super::preparation::Preparation;
use super::remarks::Remarks;
use super::series::{Series, SeriesBuilder};
use super::site_finder::{NO_FUNCTION, SiteFinder};
use crate::diagnostic::ReportWarning;
use crate::profile::{Function, Profile, Repeats};
use crate::{Error, Hint, Result, Warning};

type Profiles<'a> = &'a mut dyn Iterator<Item = Result<Profile>>;

/// The runs of a report, added up.
pub(super) struct Runs {
    pub profile: Profile,
    /// The baseline, which is aligned with `profile`.
    pub baseline: Option<Profile>,
    /// What the baseline has been multiplied by, to stand for as many runs as `profile`.
    pub baseline_scale: f64,
    pub metric: usize,
    pub series: Option<Series>,
    #[cfg(feature = "policy")]
    pub groups: Option<Groups>,
    pub remarks: Remarks,
}

/// Adds up profiles or makes a series of them.
struct Collector<'a> {
    options: &'a Options,
    hidden: &'a FunctionPatterns,
    preparation: Preparation<'a>,
    #[cfg(feature = "policy")]
    group_series: Option<GroupSeries<'a>>,
    /// What the dumps of a series say about themselves.
    series_remarks: Remarks,
}

impl Runs {
    pub(super) fn new(
        profiles: Profiles<'_>,
        baselines: Profiles<'_>,
        options: &Options,
        hidden: &FunctionPatterns,
    ) -> Result<Self> {
        let mut collector = Collector::new(options, hidden)?;
        let mut remarks = Remarks::default();
        let (mut profile, series) = collector.collect(profiles, &mut remarks)?;
        let mut baseline = Profile::sum(baselines, Repeats::Combine)?;
        let preparation = &mut collector.preparation;
        let mut baseline_scale = 1.0;
        match &mut baseline {
            Some(baseline) => baseline_scale = preparation.apply_to_both(&mut profile, baseline)?,
            None => preparation.apply(&mut profile),
        }

        remarks.add_profile(&profile);
        if let Some(baseline) = &baseline {
            remarks.add_profile(baseline);
        }
        remarks.append(std::mem::take(&mut collector.series_remarks));
        if let Some(warning) = preparation.warning_of_nothing_hidden() {
            remarks.warn(warning);
        }
        let mut runs = Self {
            metric: profile.metric(options.metric.as_deref())?,
            profile,
            baseline,
            baseline_scale,
            series,
            #[cfg(feature = "policy")]
            groups: None,
            remarks,
        };
        #[cfg(feature = "policy")]
        runs.classify(options, collector.group_series)?;
        runs.name_empty_stacks();
        Ok(runs)
    }

    /// Sorts the samples into the groups of the policies, if there are any.
    #[cfg(feature = "policy")]
    fn classify(&mut self, options: &Options, earlier: Option<GroupSeries<'_>>) -> Result<()> {
        if options.policies.is_empty() {
            if options.explain.is_some() {
                let error = Error::usage("only a policy has groups to explain");
                return Err(error.with_hint(Hint::GivePolicy));
            }
            return Ok(());
        }
        let groups = Groups::new(
            &options.policies,
            earlier.zip(self.series.as_mut()),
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
        for warning in groups.warnings() {
            self.remarks.warn(warning.clone());
        }
        let policies = options.policies.iter();
        self.remarks
            .inputs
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
        if !profiles.iter().any(|profile| profile.has_empty_stack()) {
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

impl<'a> Collector<'a> {
    fn new(options: &'a Options, hidden: &'a FunctionPatterns) -> Result<Self> {
        Ok(Self {
            options,
            hidden,
            preparation: Preparation::new(options, hidden)?,
            #[cfg(feature = "policy")]
            group_series: None,
            series_remarks: Remarks::default(),
        })
    }

    /// The sum of `profiles` or, if they are a series, the last of them and the series. That
    /// profile has yet to be prepared.
    fn collect(
        &mut self,
        profiles: Profiles<'_>,
        remarks: &mut Remarks,
    ) -> Result<(Profile, Option<Series>)> {
        let mut profiles = profiles.peekable();
        let first = profiles.next().transpose()?;
        let are_snapshots = first.as_ref().is_some_and(is_snapshot) && profiles.peek().is_some();
        let profiles = &mut first.map(Ok).into_iter().chain(profiles);
        let collected = if self.options.series || are_snapshots && self.options.has_policy() {
            self.series(profiles)?
                .map(|(series, last)| (last, Some(series)))
        } else {
            if are_snapshots {
                remarks.warn(Warning::new(ReportWarning::DumpsAdded));
            }
            Profile::sum(profiles, Repeats::Combine)?.map(|sum| (sum, None))
        };
        collected.ok_or_else(|| Error::usage("there is no profile to read"))
    }

    /// Reduces each of `profiles` to one point as it comes. Also returns the last of them in time.
    fn series(&mut self, profiles: Profiles<'_>) -> Result<Option<(Series, Profile)>> {
        let mut builder = SeriesBuilder::default();
        let mut metric_name = self.options.metric.clone();
        for profile in profiles {
            let profile = profile?;
            // What a filter leaves out is said once, of the last dump.
            self.series_remarks.add_profile(&profile);
            // The last dump is kept as it was read, since it may be compared with a baseline.
            let prepared = self.preparation.applied(&profile);
            let metric = prepared.metric(metric_name.as_deref())?;
            metric_name = Some(prepared.metrics[metric].name.clone());
            self.add_point(&prepared, metric, &mut builder)?;
            builder.end_dump(profile);
        }
        let Some((mut series, last)) = builder.finish() else {
            return Ok(None);
        };
        if !self.options.has_policy() {
            series.groups.sort_by(|one, other| {
                let by_growth = other.growth().total_cmp(&one.growth());
                by_growth.then_with(|| other.values[0].total_cmp(&one.values[0]))
            });
        }
        Ok(Some((series, last)))
    }

    /// Gives `builder` the values of one dump by group, or else by site, or else by function.
    fn add_point(
        &mut self,
        dump: &Profile,
        metric: usize,
        builder: &mut SeriesBuilder,
    ) -> Result<()> {
        #[cfg(feature = "policy")]
        if let Some(policy) = self.options.policies.first() {
            let groups = self
                .group_series
                .get_or_insert_with(|| GroupSeries::new(policy));
            return groups.add(dump, metric, self.options.series_stacks, builder);
        }
        if self.options.series_stacks {
            builder.stacks.add(dump, metric, &[]);
        }
        let mut finder = SiteFinder::new(self.hidden);
        let sites = finder.sites_of_samples(dump);
        let mut sums = vec![0.0; finder.places().len()];
        for (sample, site) in dump.samples().zip(sites) {
            sums[site] += sample.values[metric];
        }
        for (place, sum) in finder.places().zip(sums).filter(|&(_, sum)| sum != 0.0) {
            builder.add_to_group(&place.to_string(), sum);
        }
        Ok(())
    }
}

/// Whether `profile` is a picture of one moment, which does not add up with others of its process.
fn is_snapshot(profile: &Profile) -> bool {
    profile.metric(Some("inuse_space")).is_ok()
}
