//! From the profiles that are read to the one or two that a report shows.

use std::path::PathBuf;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::call_bounds::Unabridged;
use super::calls::{restore_arcs, take_exported_baseline};
use super::completeness::Unfiltered;
use super::forks::add_up;
use super::grouping::Grouper;
use super::groups::Groups;
use super::kept_dumps::PreparedDump;
use super::options::Options;
use super::pattern::FunctionPatterns;
use super::preparation::Preparation;
use super::series::{Series, SeriesBuilder};
use super::site_finder::located;
use super::sites::sites;
use super::sums::Sides;
use super::threads::keep_threads;
use crate::diagnostic::{ReportWarning, Warnings};
use crate::profile::{Function, Labels, Profile};
use crate::symbolize::NO_FUNCTION;
use crate::{Error, Hint, Result, Warning};

type Profiles<'a> = &'a mut dyn Iterator<Item = Result<Profile>>;

/// The runs of a report: added up, filtered, and put in the groups of its policies.
#[derive(Debug)]
pub(super) struct Runs {
    /// The sum of the runs, or the last dump of a series.
    pub profile: Profile,
    /// The sum of the baseline's runs, which is aligned with `profile`.
    baseline: Option<Profile>,
    baseline_scale: f64,
    metric: usize,
    pub series: Option<Series>,
    pub groups: Option<Groups>,
    /// The functions that are no site, though they may have been inlined into one.
    pub hidden: FunctionPatterns,
    /// What the two sides of a comparison were like before the filter.
    pub unfiltered: [Unfiltered; 2],
    /// Each side as it was measured, if it is a profile of calls that was filtered or has hidden functions.
    pub unabridged: Vec<Unabridged>,
}

impl Runs {
    /// Adds up the profiles or makes a series of them, aligns any baseline with them, filters both, and
    /// applies the policies. Their warnings, notes and inputs go to `remarks`.
    pub(super) fn read(
        profiles: Profiles<'_>,
        baselines: Profiles<'_>,
        options: &Options,
        remarks: &mut Remarks,
    ) -> Result<Self> {
        let mut reader = RunReader {
            options,
            preparation: Preparation::new(options)?,
            grouper: Grouper::new(&options.policies)?,
            series_remarks: Remarks::default(),
        };
        let (mut profile, mut series) = reader.read_sum_or_series(profiles, remarks)?;
        let mut baseline = add_up(baselines)?.or_else(|| take_exported_baseline(&mut profile));
        if let (Some(series), Some(_)) = (&mut series, &baseline) {
            // A comparison is of the last dump alone.
            series.dumps.clear();
        }
        let mut preparation = reader.preparation;
        for side in [&profile].into_iter().chain(&baseline) {
            preparation.leaks.check(side)?;
        }
        if let Some(pattern) = &options.thread {
            for side in [&mut profile].into_iter().chain(&mut baseline) {
                restore_arcs(side);
                keep_threads(side, pattern)?;
            }
        }
        let mut baseline_scale = 1.0;
        match &mut baseline {
            Some(baseline) => {
                baseline_scale = preparation.prepare_comparison(&mut profile, baseline)?
            }
            None => preparation.prepare_profile(&mut profile),
        }
        preparation.check_syntax()?;

        if baseline.is_none() {
            remarks.notes.extend(profile.file_notes.iter().cloned());
        }
        remarks.add_profile(&profile);
        if let Some(baseline) = &baseline {
            remarks.add_profile(baseline);
        }
        remarks.append(reader.series_remarks);
        remarks
            .inputs
            .extend(preparation.leaks.files.iter().cloned());
        remarks
            .warnings
            .extend(preparation.leaks.warnings.drain(..));
        if let Some(warning) = preparation.warning_of_nothing_hidden() {
            remarks.warnings.push(warning);
        }
        let mut runs = Self {
            metric: profile.metric(options.metric.as_deref())?,
            profile,
            baseline,
            baseline_scale,
            series,
            groups: None,
            hidden: preparation.hidden,
            unfiltered: preparation.unfiltered,
            unabridged: preparation.unabridged,
        };
        if let Some(grouper) = reader.grouper {
            runs.put_in_groups(grouper, options, remarks)?;
        } else if options.explain.is_some() {
            let error = Error::usage("only a policy has groups to explain");
            return Err(error.with_hint(Hint::GivePolicy));
        }
        runs.name_empty_stacks();
        Ok(runs)
    }

    /// The runs of one earlier `dump` of the series, in the groups of any policies of `options`.
    #[cfg(feature = "exports")]
    pub(super) fn of_dump(&self, dump: PreparedDump, options: &Options) -> Result<Self> {
        let shown = &self.profile.metrics[self.metric].name;
        let mut runs = Self {
            metric: dump.profile.metric(Some(shown))?,
            unabridged: dump.unabridged,
            ..self.part(dump.profile, None)
        };
        if let Some(grouper) = Grouper::new(&options.policies)? {
            // Whether a rule is unused has been judged by the whole series.
            runs.put_in_groups(grouper, options, &mut Remarks::default())?;
        }
        runs.name_empty_stacks();
        Ok(runs)
    }

    /// The runs that have only some samples of these, which `profile` and `baseline` hold.
    #[cfg(feature = "exports")]
    pub(super) fn part(&self, profile: Profile, baseline: Option<Profile>) -> Self {
        Self {
            profile,
            baseline,
            baseline_scale: self.baseline_scale,
            metric: self.metric,
            series: None,
            groups: None,
            hidden: self.hidden.clone(),
            unfiltered: Default::default(),
            unabridged: Vec::new(),
        }
    }

    pub(super) fn sides(&self) -> Sides<'_> {
        Sides {
            profile: &self.profile,
            baseline: self.baseline.as_ref(),
            baseline_scale: self.baseline_scale,
            metric: self.metric,
        }
    }

    /// Adds up the groups of the policies, and labels each sample with its group. It also completes any
    /// series, and adds the policies' warnings and paths to `remarks`.
    fn put_in_groups(
        &mut self,
        grouper: Grouper<'_>,
        options: &Options,
        remarks: &mut Remarks,
    ) -> Result<()> {
        let mut series = self.series.take();
        let groups = grouper.finish(self.sides(), options.explain.as_deref(), series.as_mut())?;
        let names: Vec<&str> = groups.groups.iter().map(|group| &*group.name).collect();
        let profiles = [&mut self.profile].into_iter().chain(&mut self.baseline);
        for (profile, members) in profiles.zip(&groups.members) {
            profile.label_samples(Labels::GROUP, &names, members);
        }
        for warning in &groups.warnings {
            remarks.warnings.push(warning.clone());
        }
        let policies = options.policies.iter();
        remarks
            .inputs
            .extend(policies.map(|policy| policy.path().to_owned()));
        (self.series, self.groups) = (series, Some(groups));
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

/// Adds up profiles, or makes a series of them.
struct RunReader<'a> {
    options: &'a Options,
    preparation: Preparation<'a>,
    grouper: Option<Grouper<'a>>,
    /// What the dumps of a series say about themselves.
    series_remarks: Remarks,
}

impl RunReader<'_> {
    /// The sum of `profiles` or, if they are a series, the last of them and the series. Several dumps
    /// of memory are a series if there is a policy, and otherwise adding them up gets a warning. The
    /// profile has yet to be prepared, and having none is an error.
    fn read_sum_or_series(
        &mut self,
        profiles: Profiles<'_>,
        remarks: &mut Remarks,
    ) -> Result<(Profile, Option<Series>)> {
        let mut profiles = profiles.peekable();
        let first = profiles.next().transpose()?;
        let are_snapshots =
            first.as_ref().is_some_and(Profile::is_of_memory) && profiles.peek().is_some();
        let profiles = &mut first.map(Ok).into_iter().chain(profiles);
        let collected = if self.options.series || are_snapshots && self.options.has_policy() {
            self.read_series(profiles)?
                .map(|(series, last)| (last, Some(series)))
        } else {
            let sum = add_up(profiles)?;
            if are_snapshots && sum.as_ref().is_some_and(|sum| sum.runs > 1) {
                remarks
                    .warnings
                    .push(Warning::new(ReportWarning::DumpsAdded));
            }
            sum.map(|sum| (sum, None))
        };
        collected.ok_or_else(|| Error::usage("there is no profile to read"))
    }

    /// Filters each of `profiles` and reduces it to one point as it comes. Returns the series, sorted
    /// by growth if there is no policy, and the last dump in time as it was read. `None` if there are
    /// no profiles.
    fn read_series(&mut self, profiles: Profiles<'_>) -> Result<Option<(Series, Profile)>> {
        let mut builder = SeriesBuilder::new(self.options);
        let mut metric_name = self.options.metric.clone();
        for profile in profiles {
            let profile = profile?;
            // The last dump is kept as it was read, since it may be compared with a baseline.
            let prepared = self.preparation.prepared_copy(&profile);
            self.series_remarks.add_dump(&profile, &prepared);
            let metric = prepared.metric(metric_name.as_deref())?;
            metric_name = Some(prepared.metrics[metric].name.clone());
            self.add_point(Sides::single(&prepared, metric), &mut builder)?;
            let kept = self.options.series_stacks.then(|| PreparedDump {
                profile: prepared.into_owned(),
                unabridged: std::mem::take(&mut self.preparation.unabridged),
            });
            builder.end_dump(profile, kept);
        }
        let Some((mut series, last)) = builder.finish() else {
            return Ok(None);
        };
        if !self.options.has_policy() {
            for tracks in series.tracks_of_each_metric() {
                tracks.sort_by(|one, other| {
                    let by_growth = other.growth().total_cmp(&one.growth());
                    by_growth.then_with(|| other.values[0].total_cmp(&one.values[0]))
                });
            }
        }
        Ok(Some((series, last)))
    }

    /// Gives `builder` the values of one dump by group, or else by site, or else by function.
    fn add_point(&mut self, dump: Sides<'_>, builder: &mut SeriesBuilder) -> Result<()> {
        builder.start_dump(dump);
        if let Some(grouper) = &mut self.grouper {
            return grouper.add_dump(dump, builder);
        }
        for site in sites(dump, &self.preparation.hidden) {
            let name = located(&site.name, site.file.as_deref(), site.line);
            builder.add_to_group(dump, &name, &site.total);
        }
        Ok(())
    }
}

/// What the profiles of a report say about themselves, each thing once.
#[derive(Default)]
pub(super) struct Remarks {
    pub warnings: Warnings,
    pub notes: IndexSet<String, RandomState>,
    pub inputs: IndexSet<PathBuf, RandomState>,
}

impl Remarks {
    /// Adds the warnings, notes and inputs of `profile` that are new.
    fn add_profile(&mut self, profile: &Profile) {
        self.warnings.extend(profile.warnings.iter().cloned());
        self.notes.extend(profile.notes.iter().cloned());
        self.inputs.extend(profile.inputs.iter().cloned());
    }

    /// Adds those of one `dump` of a series, but with the gaps that are left once it is `prepared`. What
    /// a filter leaves out is said once, of the last dump.
    fn add_dump(&mut self, dump: &Profile, prepared: &Profile) {
        let is_gap = |warning: &&Warning| warning.gap_subject().is_some();
        let others = dump.warnings.iter().filter(|it| !is_gap(it));
        let gaps = prepared.warnings.iter().filter(is_gap);
        self.warnings.extend(others.chain(gaps).cloned());
        self.notes.extend(dump.notes.iter().cloned());
        self.inputs.extend(dump.inputs.iter().cloned());
    }

    /// Adds those of `other` that are new.
    fn append(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
        self.inputs.extend(other.inputs);
    }
}
