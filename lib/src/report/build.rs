//! Makes a report of profiles.

use std::sync::OnceLock;

use super::data::Report;
use super::options::Options;
use super::pattern::FunctionPatterns;
use super::runs::Runs;
use super::side::Side;
use super::{caveats, costs, source};
use crate::profile::Profile;
use crate::{Error, Hint, Result};

impl Report {
    /// Adds up `profiles` and, unless there are none, subtracts the sum of `baselines`, scaled to as
    /// many runs.
    ///
    /// With [`Options::series`], and for dumps of live memory with a policy, the profiles are a
    /// series instead, and the rest of the report is of the last.
    pub fn new(profiles: Vec<Profile>, baselines: Vec<Profile>, options: Options) -> Result<Self> {
        Self::from_runs(
            profiles.into_iter().map(Ok),
            baselines.into_iter().map(Ok),
            options,
        )
    }

    /// As [`new`](Self::new), for profiles that are read as they are needed, such as those of
    /// [`Symbolizer::read_each`](crate::import::Symbolizer::read_each). A thousand of them then
    /// take little more memory than one.
    pub fn from_runs(
        profiles: impl IntoIterator<Item = Result<Profile>>,
        baselines: impl IntoIterator<Item = Result<Profile>>,
        options: Options,
    ) -> Result<Self> {
        let hidden = FunctionPatterns::hidden(&options)?;
        let listed = FunctionPatterns::listed(&options)?;
        let (mut profiles, mut baselines) = (profiles.into_iter(), baselines.into_iter());
        let runs = Runs::new(&mut profiles, &mut baselines, &options, &hidden)?;
        if options.tolerated_growth.is_some() && runs.baseline.is_none() {
            let error = Error::usage("only a comparison can show a regression");
            return Err(error.with_hint(Hint::GiveBaseline));
        }
        let side = Side::new(runs.profile, 1.0);
        let baseline = runs.baseline.map(|old| Side::new(old, runs.baseline_scale));
        let difference = baseline
            .as_ref()
            .map(|old| (side.totals().minus(old.totals()), OnceLock::new()));
        let mut total = side.sum.clone();
        if let Some(old) = &baseline {
            for (value, &old) in total.iter_mut().zip(&old.sum) {
                *value = costs::difference(*value, old);
            }
        }
        let mut report = Self {
            options,
            metric: runs.metric,
            total,
            side,
            baseline,
            difference,
            hidden,
            #[cfg(feature = "policy")]
            groups: runs.groups,
            series: runs.series,
            listings: Vec::new(),
            warnings: runs.remarks.warnings(),
            notes: runs.remarks.notes.into_iter().collect(),
            inputs: runs.remarks.inputs.into_iter().collect(),
        };
        report.warnings.extend(caveats::of(&report));
        report.notes.extend(caveats::note_on_clean_run(&report));
        if !listed.is_empty() {
            let sources = source::list(&report, &listed);
            report.listings = sources.listings;
            report.warnings.extend(sources.warnings);
            report.inputs.extend(sources.files);
        }
        Ok(report)
    }
}
