//! Views of profiles: totals by function and by site, the call graph, source lines, groups, series
//! and differences.
//!
//! [`Report::new`] settles what is shown. Its methods give each view as data, and
//! [`export`](crate::export) writes them.

// The way from profiles to a report: `runs` reads them, `preparation` makes them comparable and
// filters them, and each view adds them up through `sums`.
mod align;
mod bounds;
mod call_bounds;
mod calls;
mod caveats;
mod chance;
mod clones;
mod comparison;
pub(crate) mod completeness;
mod cycle;
pub(crate) mod estimate;
mod filter;
mod forks;
mod functions;
mod gate;
#[cfg(test)]
mod gate_rates;
pub(crate) mod graph;
#[cfg_attr(not(feature = "policy"), path = "no_grouping.rs")]
mod grouping;
pub(crate) mod groups;
mod hide;
mod kept_dumps;
mod last_dumps;
mod lines;
mod matches;
mod modules;
mod nameless;
mod namesakes;
mod options;
mod order;
#[cfg(feature = "exports")]
pub(crate) mod parts;
mod pattern;
mod preparation;
mod program;
mod runs;
mod selection;
mod series;
mod site_finder;
mod sites;
mod source;
mod spelling;
mod sums;
#[cfg(test)]
mod tests;
mod threads;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::OnceLock;

pub use bounds::Bounds;
pub(crate) use call_bounds::Estimates;
use call_bounds::SideBounds;
pub(crate) use cycle::Cycle;
use functions::{FunctionSums, FunctionTable};
pub use functions::{Row, Sort};
pub(crate) use gate::worded_limit;
pub use gate::{Gate, GateResult, Regression};
use graph::{Edge, Graph};
pub use groups::Group;
use groups::Groups;
pub use lines::LineCost;
#[cfg(feature = "exports")]
pub(crate) use modules::is_profiling_itself;
pub use modules::{ModuleCost, TimeByModule};
pub(crate) use namesakes::distinct_names;
pub use options::Options;
use pattern::FunctionPatterns;
use runs::{Remarks, Runs};
pub use series::{Point, Series, Track};
pub(crate) use site_finder::located;
pub use sites::Site;
pub use source::{ListedLine, Listing};
pub use sums::Change;
use sums::{SideSample, Sides, Sums, sum_all};
pub use threads::ThreadCost;
use threads::ThreadKey;

use crate::format::recording::WALL;
use crate::profile::{CALLS, Frame, FunctionId, Metric, Profile};
use crate::{Error, Hint, Result, Warning};

/// Profiles added up, filtered and compared, ready to be read as data or written in any format.
#[derive(Debug)]
pub struct Report {
    pub(crate) options: Options,
    runs: Runs,
    /// The sums of all samples, in row 0.
    whole: Sums,
    /// These and the graphs are made on first use, since many formats need only some of them.
    functions: OnceLock<FunctionSums>,
    /// The call graph of each side.
    graphs: [OnceLock<Graph>; 2],
    graph_of_changes: OnceLock<Graph>,
    /// The bounds of each side. There are none where stacks were recorded.
    bounds: OnceLock<Vec<SideBounds>>,
    sites: OnceLock<Vec<Site>>,
    gate: Option<Gate>,
    listings: Vec<Listing>,
    warnings: Vec<Warning>,
    /// Those that are not about the metric that is shown. A page can switch to another.
    warnings_of_other_metrics: Vec<Warning>,
    notes: Vec<String>,
    inputs: Vec<PathBuf>,
}

/// All calls from one function to another.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CallEdge<'a> {
    /// The function that made the calls.
    pub caller: Row<'a>,
    /// The function that was called.
    pub callee: Row<'a>,
    /// How many calls there were, if the profile counted them.
    pub calls: Option<i128>,
    /// What the callee and its callees cost in these calls, for each of [`Report::metrics`]. Call
    /// counts cannot tell that inside a cycle, and give zero there.
    pub total: &'a [f64],
    /// Whether the callee is only a copy inside the caller, in a profile that counted real calls.
    pub is_inlined: bool,
}

impl Report {
    /// Adds up `profiles` and, unless there are none, subtracts the sum of `baselines`, scaled to as
    /// many runs. Of the numbered dumps of one process, only the last counts.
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
        let (mut profiles, mut baselines) = (profiles.into_iter(), baselines.into_iter());
        let mut remarks = Remarks::default();
        let runs = Runs::read(&mut profiles, &mut baselines, &options, &mut remarks)?;
        let mut report = Self {
            warnings: remarks.warnings.abridged(),
            notes: remarks.notes.into_iter().collect(),
            inputs: remarks.inputs.into_iter().collect(),
            ..Self::of_runs(runs, options)
        };
        report.bound_groups();
        report.judge()?;
        report.add_caveats();
        report.list_source()?;
        Ok(report)
    }

    /// The report of `runs`, with no remarks, gate or listings.
    fn of_runs(runs: Runs, options: Options) -> Self {
        Self {
            options,
            whole: sum_all(runs.sides()),
            runs,
            functions: OnceLock::new(),
            graphs: Default::default(),
            graph_of_changes: OnceLock::new(),
            bounds: OnceLock::new(),
            sites: OnceLock::new(),
            gate: None,
            listings: Vec::new(),
            warnings: Vec::new(),
            warnings_of_other_metrics: Vec::new(),
            notes: Vec::new(),
            inputs: Vec::new(),
        }
    }

    /// Gives the groups of a policy their bounds, if their costs are estimates.
    fn bound_groups(&mut self) {
        let bounds = self.bounds_of_groups(self.metric());
        let groups = self.runs.groups.iter_mut().flat_map(|it| &mut it.groups);
        for (group, bounds) in groups.zip(bounds.unwrap_or_default()) {
            group.bounds = Some(bounds);
        }
    }

    /// The bounds of each group of a policy in `metric`, if their costs are estimates.
    pub(crate) fn bounds_of_groups(&self, metric: usize) -> Option<Vec<Bounds>> {
        let Groups {
            groups, members, ..
        } = self.by_policy()?;
        let group_of = |sample: SideSample<'_>| members[sample.side].get(sample.index).copied();
        self.estimates_in(metric)
            .parts(self.sides(), groups.len(), group_of)
    }

    /// Decides whether the comparison passes, if the options set a limit. A limit with no baseline is
    /// an error.
    fn judge(&mut self) -> Result<()> {
        let Some(tolerated) = self.options.tolerated_growth else {
            return Ok(());
        };
        let total = self.total_change().ok_or_else(|| {
            Error::usage("only a comparison can show a regression").with_hint(Hint::GiveBaseline)
        })?;
        self.gate = Some(gate::judge(self, total, tolerated));
        Ok(())
    }

    /// Warns if the figures are mostly chance, and says why if there are none. It also notes a leak
    /// check that found nothing, and sets aside the warnings that are about another metric.
    fn add_caveats(&mut self) {
        let (sides, is_gate) = (self.runs.sides(), self.options.tolerated_growth.is_some());
        self.warnings_of_other_metrics =
            caveats::add(&mut self.warnings, sides, &self.whole, is_gate);
        self.notes.extend(caveats::note_on_clean_run(sides.profile));
    }

    /// Makes the source listings of the functions that the options ask for, if any, and adds their
    /// warnings and files to the report's. It fails on an invalid pattern.
    fn list_source(&mut self) -> Result<()> {
        let mut listed = FunctionPatterns::new(&self.options.source, Hint::CorrectSource);
        if listed.is_empty() {
            return Ok(());
        }
        listed.recognize_names(self.profile());
        listed.check_syntax()?;
        let sources = source::list(
            self.function_table(),
            self.estimates(),
            &listed,
            &self.options.source_dirs,
        );
        self.listings = sources.listings;
        self.warnings.extend(sources.warnings);
        self.inputs.extend(sources.files);
        Ok(())
    }

    /// What the values measure.
    pub fn metrics(&self) -> &[Metric] {
        self.profile().metrics()
    }

    /// The position in [`metrics`](Self::metrics) of the one that tables and pictures show.
    pub fn metric(&self) -> usize {
        self.sides().metric
    }

    /// Whether the values are differences from a baseline.
    pub fn is_difference(&self) -> bool {
        self.sides().baseline.is_some()
    }

    /// The sum of all functions' own values, for each metric.
    pub fn total(&self) -> &[f64] {
        self.whole.own(0)
    }

    /// How the total changed, if there is a baseline.
    pub fn total_change(&self) -> Option<Change> {
        self.whole.change(0)
    }

    /// Every function, in the order that the options ask for.
    pub fn functions(&self) -> Vec<Row<'_>> {
        let table = self.function_table();
        table.first_rows(table.ids(), self.options.sort, usize::MAX)
    }

    /// The least and the most that the total of `row` can be, in the metric that is shown. `None` if
    /// the profile has stacks, which measure every total.
    pub fn bounds(&self, row: &Row<'_>) -> Option<Bounds> {
        self.estimates().total(row.id)
    }

    /// As [`bounds`](Self::bounds), for the own cost of `row`. That is an estimate only where a filter
    /// or a hidden function has split the cost of a function that has several callers.
    pub fn own_bounds(&self, row: &Row<'_>) -> Option<Bounds> {
        self.estimates().own(row.id)
    }

    /// Every edge of the call graph, those of one caller together.
    pub fn edges(&self) -> impl Iterator<Item = CallEdge<'_>> {
        self.graph().edges().map(|edge| CallEdge {
            caller: self.row(edge.caller),
            callee: self.row(edge.callee),
            calls: self.has_calls().then_some(edge.calls),
            total: edge.cost,
            is_inlined: edge.is_inlined,
        })
    }

    /// The number, from 1, of the cycle of calls that the function of `row` is in. Only a profile
    /// that counted calls has cycles, since only there do they shape the totals.
    pub fn cycle(&self, row: &Row<'_>) -> Option<usize> {
        self.cycle_of(row.id)
    }

    /// The sites, the costliest first. They add up to the total. Code of the C, C++ and Rust
    /// standard libraries, of allocators and of hidden functions counts for its caller.
    ///
    /// A gmon.out has no stacks, and so no sites.
    pub fn sites(&self) -> Vec<Site> {
        if self.lacks_stacks() {
            return Vec::new();
        }
        let add_up = || sites::sites(self.sides(), &self.runs.hidden);
        self.sites.get_or_init(add_up).clone()
    }

    /// Each thread, the costliest first, if the profile says which one a sample is of. In a comparison,
    /// those of one name are added up.
    pub fn threads(&self) -> Vec<ThreadCost> {
        threads::threads(self.sides(), ThreadKey::NameAndId)
    }

    /// As [`threads`](Self::threads), with those of one name added up.
    pub fn threads_by_name(&self) -> Vec<ThreadCost> {
        threads::threads(self.sides(), ThreadKey::Name)
    }

    /// As [`threads_by_name`](Self::threads_by_name), but none unless there are two threads to tell apart.
    pub(crate) fn threads_to_show(&self) -> Vec<ThreadCost> {
        let threads = self.threads_by_name();
        // The time of threads that were never seen is the row `(not sampled)` already.
        let count = |it: &ThreadCost| it.ids.len().max(usize::from(!it.name.starts_with('(')));
        if threads.iter().map(count).sum::<usize>() < 2 {
            return Vec::new();
        }
        threads
    }

    /// The seconds from the start of a recording to its end, or their sum for several. A comparison has none.
    pub fn elapsed(&self) -> Option<f64> {
        let span = self
            .profile()
            .span
            .as_ref()
            .filter(|_| !self.is_difference())?;
        Some(span.end - span.start)
    }

    /// Every line that is in a stack, by its own cost and then by its total. The profiles must have
    /// been read with [`Detail::Lines`](crate::import::Detail::Lines).
    pub fn lines(&self) -> Vec<LineCost<'_>> {
        lines::lines(self.sides())
    }

    /// The time in each module and in the profiler, if the report is of gmon.out files or of a recording.
    pub fn time_by_module(&self) -> Option<TimeByModule<'_>> {
        self.has_calls().then(|| self.cost_by_module(self.metric()))
    }

    /// The self cost of each module of any profile, with bounds in `metric`.
    pub(crate) fn cost_by_module(&self, metric: usize) -> TimeByModule<'_> {
        modules::time_by_module(self.function_table(), self.estimates_in(metric))
    }

    /// The groups of the first policy, in its order. They add up to the total. With no policy
    /// there are none.
    pub fn groups(&self) -> &[Group] {
        self.by_policy().map_or(&[], |groups| &groups.groups)
    }

    /// Each group, site or function over time, if the profiles were taken as a series.
    pub fn series(&self) -> Option<&Series> {
        self.runs.series.as_ref()
    }

    /// The source of the functions that [`Options::source`] matches, the costliest first.
    pub fn listings(&self) -> &[Listing] {
        &self.listings
    }

    /// Whether the comparison passed, if the options set a limit to growth.
    pub fn gate(&self) -> Option<&Gate> {
        self.gate.as_ref()
    }

    /// What made the [`gate`](Self::gate) fail. There is nothing if it passed, and also if it could
    /// not decide.
    pub fn regressions(&self) -> Vec<Regression> {
        self.gate()
            .map_or_else(Vec::new, |gate| gate.regressions.clone())
    }

    /// What was dropped, guessed or left nameless, and how far the figures can be trusted.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// How the addresses were located, a sentence each.
    pub fn notes(&self) -> &[String] {
        &self.notes
    }

    /// Every file that was read to make it, none of which an output may replace.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

    /// The profile, and its baseline if it has one.
    pub(crate) fn sides(&self) -> Sides<'_> {
        self.runs.sides()
    }

    /// The sum of the runs. Its modules and functions include those of the baseline.
    pub(crate) fn profile(&self) -> &Profile {
        &self.runs.profile
    }

    /// The metrics that the samples measured, without that which was made from call counts.
    pub(crate) fn measured_metrics(&self) -> &[Metric] {
        match self.metrics() {
            [measured @ .., last] if self.has_calls() && last.name == CALLS => measured,
            all => all,
        }
    }

    /// The metric that tables and pictures show.
    pub(crate) fn shown_metric(&self) -> &Metric {
        &self.metrics()[self.metric()]
    }

    /// Whether the profile is our recorder's, which has wall time beside processor time.
    pub(crate) fn is_recording(&self) -> bool {
        [WALL, "seconds"]
            .iter()
            .all(|name| self.profile().metric(Some(name)).is_ok())
    }

    /// Whether the profile has call counts in place of stacks.
    pub(crate) fn lacks_stacks(&self) -> bool {
        self.profile().lacks_stacks()
    }

    /// Whether the profile counted calls, or would have counted those of code that was compiled for it.
    pub(crate) fn has_calls(&self) -> bool {
        self.profile().arcs().is_some()
    }

    /// Whether call counts are shown beside the metrics, and are not one of them.
    pub(crate) fn has_calls_column(&self) -> bool {
        self.has_calls() && self.measured_metrics().len() == self.metrics().len()
    }

    /// Whether there are calls to show. A recording of code without `-pg` has none.
    pub(crate) fn has_calls_to_show(&self) -> bool {
        let has_any = |side: &Profile| side.arcs().is_some_and(|arcs| !arcs.is_empty());
        self.lacks_stacks() || self.sides().profiles().any(has_any)
    }

    /// What the profiles are called: `new.out`, or `new.out minus old.out`.
    pub(crate) fn title(&self) -> String {
        self.sides().title()
    }

    /// What shares are shares of: the total or, in a difference, the baseline's.
    pub(crate) fn whole(&self) -> f64 {
        self.whole_in(self.metric())
    }

    pub(crate) fn whole_in(&self, metric: usize) -> f64 {
        self.whole.old_own(0).unwrap_or(self.total())[metric]
    }

    /// How the total changed in each metric. It is empty if there is no baseline.
    pub(crate) fn total_changes(&self) -> Vec<Change> {
        self.whole.changes(0)
    }

    /// How the own cost of `function` changed in each metric. It is empty if there is no baseline.
    #[cfg(feature = "exports")]
    pub(crate) fn changes_of(&self, function: FunctionId) -> Vec<Change> {
        self.function_table()
            .functions
            .sums
            .changes(function.index())
    }

    /// What the policies made of the profiles, if there are policies.
    pub(crate) fn by_policy(&self) -> Option<&Groups> {
        self.runs.groups.as_ref()
    }

    /// The start of each basic block and its count less any baseline's, the largest count or change
    /// first.
    pub(crate) fn basic_blocks(&self) -> Vec<(&Frame, i128)> {
        lines::basic_blocks(self.sides())
    }

    /// The table of functions, which is added up when it is first asked for.
    pub(crate) fn function_table(&self) -> FunctionTable<'_> {
        let sides = self.sides();
        let functions = self.functions.get_or_init(|| {
            // Stacks give totals without a graph.
            let graphs = self.has_calls().then(|| Vec::from_iter(self.side_graphs()));
            FunctionSums::new(sides, &graphs.unwrap_or_default(), self.bounds_of_costs())
        });
        FunctionTable { sides, functions }
    }

    /// The bounds of the figures in the metric that is shown.
    pub(crate) fn estimates(&self) -> Estimates<'_> {
        self.estimates_in(self.metric())
    }

    pub(crate) fn estimates_in(&self, metric: usize) -> Estimates<'_> {
        let sides = self.bounds_of_costs();
        Estimates { sides, metric }
    }

    /// The bounds of how often `function` was entered, which a filter makes an estimate.
    pub(crate) fn bounds_of_calls(&self, function: FunctionId) -> Option<Bounds> {
        let (sides, metric) = (self.side_bounds(), self.metric());
        Estimates { sides, metric }.calls(function)
    }

    /// The bounds of each side, unless stacks have measured its costs and they are only of its calls.
    fn bounds_of_costs(&self) -> &[SideBounds] {
        if self.profile().has_stacks_beside_arcs {
            &[]
        } else {
            self.side_bounds()
        }
    }

    /// The bounds of the profile, and then those of its baseline.
    fn side_bounds(&self) -> &[SideBounds] {
        self.bounds.get_or_init(|| {
            let (sides, unabridged) = (self.sides(), &self.runs.unabridged);
            if !unabridged.is_empty() {
                let scaled = unabridged.iter().zip(sides.with_scales());
                scaled
                    .map(|(whole, (_, scale))| SideBounds::of_abridged(whole, scale))
                    .collect()
            } else if self.lacks_stacks() {
                let graphs = sides.profiles().zip(self.side_graphs());
                graphs
                    .map(|(side, graph)| SideBounds::of_measured(side, graph))
                    .collect()
            } else if sides.profiles().any(|side| side.has_estimated_stacks) {
                sides
                    .profiles()
                    .map(SideBounds::of_estimated_stacks)
                    .collect()
            } else {
                Vec::new()
            }
        })
    }

    /// The bounds of the cost of `edge`, in the metric that is shown.
    pub(crate) fn bounds_of_edge(&self, edge: &Edge<'_>) -> Option<Bounds> {
        self.estimates().edge(edge, self.side_graphs())
    }

    /// For each function, whether it may have several boxes in a flame graph whose stacks are
    /// estimated, so that each has an unknown part of its total. It is empty if they were recorded.
    pub(crate) fn has_several_boxes(&self) -> Vec<bool> {
        if self.bounds_of_costs().is_empty() {
            return Vec::new();
        }
        // Groups split the boxes of all callers.
        let is_split = self.by_policy().is_some() || !self.lacks_stacks();
        let mut has_several = vec![is_split; self.profile().functions.len()];
        for graph in self.side_graphs() {
            for (known, found) in has_several.iter_mut().zip(graph.has_several_paths()) {
                *known |= found;
            }
        }
        has_several
    }

    pub(crate) fn row(&self, id: FunctionId) -> Row<'_> {
        self.function_table().row(id)
    }

    /// The profile and then its baseline, with stacks: estimated ones where none were recorded.
    pub(crate) fn stacks(&self) -> Vec<Cow<'_, Profile>> {
        if !self.lacks_stacks() {
            return self.sides().profiles().map(Cow::Borrowed).collect();
        }
        let mut stacks: Vec<Cow<'_, Profile>> = Vec::new();
        for (profile, graph) in self.sides().profiles().zip(self.side_graphs()) {
            // An estimate adds functions, which must not take the ids of those in an earlier one.
            let mut profile = profile.clone();
            if let Some(earlier) = stacks.last() {
                profile.functions.clone_from(&earlier.functions);
            }
            stacks.push(Cow::Owned(estimate::stacks(profile, graph, self.metric())));
        }
        stacks
    }

    /// The call graph or, with a baseline, how it changed.
    pub(crate) fn graph(&self) -> &Graph {
        match self.side_graphs().nth(1) {
            Some(old) => self
                .graph_of_changes
                .get_or_init(|| self.profile_graph().minus(old)),
            None => self.profile_graph(),
        }
    }

    /// The call graph of the profile, apart from any baseline.
    fn profile_graph(&self) -> &Graph {
        self.graphs[0].get_or_init(|| Graph::of(self.profile()))
    }

    /// The call graph of the profile, and then that of its baseline.
    pub(crate) fn side_graphs(&self) -> impl Iterator<Item = &Graph> {
        let sides = self.sides().profiles().zip(&self.graphs);
        sides.map(|(profile, graph)| graph.get_or_init(|| Graph::of(profile)))
    }

    /// The cycles of the profile, apart from any baseline.
    pub(crate) fn cycles(&self) -> Vec<Cycle<'_>> {
        cycle::cycles(self.profile_graph(), &self.function_table().functions.sums)
    }

    /// The number of the cycle that `function` is in, where that shapes its total.
    pub(crate) fn cycle_of(&self, function: FunctionId) -> Option<usize> {
        let graph = self.lacks_stacks().then(|| self.profile_graph())?;
        graph.cycles().number_of(function)
    }

    /// Whether `edge` is recursion in a profile of calls, which cannot tell what that cost.
    pub(crate) fn is_untimed(&self, edge: &Edge<'_>) -> bool {
        let unit = |function| self.profile_graph().cycles().unit_of(function);
        self.lacks_stacks() && !edge.is_inlined && unit(edge.caller) == unit(edge.callee)
    }
}
