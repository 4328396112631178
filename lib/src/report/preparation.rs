//! What is done to a profile, and to its baseline, before a report adds up their costs.
//!
//! The order matters. Two sides are first made comparable, and only then filtered. A pattern would
//! otherwise pick other things on each side, and the report would show a change where there is none.

use std::borrow::Cow;

use super::call_bounds::Unabridged;
use super::calls::{add_calls_metric, has_exported_arcs, restore_arcs};
use super::comparison;
use super::completeness::{Unfiltered, is_measured};
use super::filter::{filter, find_matches, warn_if_unmatched};
use super::hide::hide_functions;
use super::options::Options;
use super::pattern::{FunctionPatterns, InlinedCode, Presence};
use super::program::check_same_program;
use super::selection::LeakSelection;
use super::threads::keep_any_threads;
use crate::diagnostic::ReportWarning;
use crate::import::Detail;
use crate::profile::{CALLS, Profile, find_periods, weigh_gaps};
use crate::symbolize::read_lines;
use crate::{Hint, Result, Warning};

/// Filters profiles, hides functions and makes a metric of calls, as the options ask.
pub(super) struct Preparation<'a> {
    options: &'a Options,
    focus: FunctionPatterns,
    ignore: FunctionPatterns,
    pub hidden: FunctionPatterns,
    has_hidden_any: bool,
    pub leaks: LeakSelection<'a>,
    /// What the profile and its baseline were like before the filter, once they have been compared.
    pub unfiltered: [Unfiltered; 2],
    /// The sides that were last prepared, as they were measured, if they are profiles of calls from which
    /// something was filtered out or hidden.
    pub unabridged: Vec<Unabridged>,
}

/// The part that call counts have among the metrics of a report.
#[derive(Clone, Copy, PartialEq, Eq)]
enum CallsMetric {
    /// They are not a metric.
    Absent,
    /// They are a metric, and another one is shown.
    Listed,
    /// They are the metric that is shown.
    Shown,
}

impl<'a> Preparation<'a> {
    /// Compiles the patterns of `options`, and reads its suppression files.
    pub(super) fn new(options: &'a Options) -> Result<Self> {
        Ok(Self {
            options,
            focus: FunctionPatterns::new(&options.focus, Hint::CorrectFocus).or_modules(),
            ignore: FunctionPatterns::new(&options.ignore, Hint::CorrectIgnore).or_modules(),
            hidden: options.patterns_to_hide(),
            has_hidden_any: false,
            leaks: LeakSelection::new(options)?,
            unfiltered: Default::default(),
            unabridged: Vec::new(),
        })
    }

    /// Prepares a profile that has no baseline: restores an export's arcs, infers the period, filters
    /// it, hides functions, and makes a metric of calls if one is wanted.
    pub(super) fn prepare_profile(&mut self, profile: &mut Profile) {
        let calls = CallsMetric::of(&[profile], self.options);
        self.unabridged.clear();
        restore_arcs(profile);
        find_periods(&mut [profile]);
        if self.filters_inlined_code(profile) {
            read_lines(profile);
        }
        self.look_up_patterns(profile, InlinedCode::AsRead);
        self.filter_and_hide(profile, calls);
        calls.add_to(profile);
    }

    /// Makes a profile and its baseline comparable in kind, functions and lines, notes what each held,
    /// then filters both, hides functions and adds any metric of calls. It refuses a baseline of another
    /// program unless that is allowed. It scales the baseline to as many runs, and returns that factor.
    pub(super) fn prepare_comparison(
        &mut self,
        profile: &mut Profile,
        baseline: &mut Profile,
    ) -> Result<f64> {
        let calls = CallsMetric::of(&[profile, baseline], self.options);
        if !self.options.allow_other_program {
            check_same_program(profile, baseline)?;
        }
        find_periods(&mut [profile, baseline]);
        comparison::match_kinds(profile, baseline);
        let needs_lines =
            |side: &Profile| comparison::has_read_lines(side) || self.filters_inlined_code(side);
        if needs_lines(profile) || needs_lines(baseline) {
            read_lines(profile);
            read_lines(baseline);
        }
        comparison::match_functions(profile, baseline)?;
        let inlined_code = if comparison::differs_in_lines(profile, baseline) {
            InlinedCode::CountsForHost
        } else {
            InlinedCode::AsRead
        };
        // Only the lines tell that a pattern matches inlined code, so this cannot wait.
        self.look_up_patterns(profile, inlined_code);
        self.look_up_patterns(baseline, inlined_code);
        if inlined_code == InlinedCode::CountsForHost {
            comparison::match_lines(profile, baseline, self.options.detail() == Detail::Lines);
        }
        self.unfiltered = [&*profile, &*baseline].map(|side| Unfiltered {
            is_measured: is_measured(side, self.metric_name(calls)),
            has_focus: self.focus.is_empty()
                || self.focus.presence(side, InlinedCode::AsRead) == Presence::InFrames,
        });
        self.unabridged.clear();
        for side in [&mut *profile, &mut *baseline] {
            self.filter_and_hide(side, calls);
            calls.add_to(side);
        }
        Ok(comparison::match_runs(profile, baseline))
    }

    /// A prepared copy of one `dump` of a series, with only the chosen threads. It is `dump` itself if
    /// there is nothing to do to it, and no copy is to be kept.
    pub(super) fn prepared_copy<'p>(&mut self, dump: &'p Profile) -> Cow<'p, Profile> {
        let options = self.options;
        let adds_calls = CallsMetric::of(&[dump], options) != CallsMetric::Absent;
        let has_patterns = self.has_filter() || !self.hidden.is_empty() || options.thread.is_some();
        if !has_patterns && !adds_calls && !options.series_stacks {
            return Cow::Borrowed(dump);
        }
        let mut copy = dump.clone();
        if let Some(pattern) = &options.thread {
            restore_arcs(&mut copy);
            keep_any_threads(&mut copy, pattern);
        }
        self.prepare_profile(&mut copy);
        Cow::Owned(copy)
    }

    /// A warning if there are functions to hide, and no profile so far had any of them.
    pub(super) fn warning_of_nothing_hidden(&self) -> Option<Warning> {
        if self.hidden.is_empty() || self.has_hidden_any {
            return None;
        }
        Some(Warning::new(ReportWarning::NoMatch {
            patterns: self.hidden.texts(),
            correction: Hint::CorrectHide,
        }))
    }

    /// Refuses a pattern that is no valid expression, and was in no name of the profiles so far.
    pub(super) fn check_syntax(&self) -> Result<()> {
        let all = [&self.focus, &self.ignore, &self.hidden];
        all.into_iter().try_for_each(FunctionPatterns::check_syntax)
    }

    /// Whether there is a focus, an ignore pattern, a chosen verdict or a suppression.
    fn has_filter(&self) -> bool {
        !self.focus.is_empty() || !self.ignore.is_empty() || !self.leaks.is_empty()
    }

    /// Whether the focus or the ignore pattern matches code that was inlined, and has no frames yet.
    fn filters_inlined_code(&self, profile: &Profile) -> bool {
        let patterns = [&self.focus, &self.ignore];
        !profile.lacks_stacks() && patterns.iter().any(|it| it.matches_unread_inlined(profile))
    }

    /// The name of the metric that is shown, unless that is the default one.
    fn metric_name(&self, calls: CallsMetric) -> Option<&str> {
        match calls {
            CallsMetric::Shown => Some(CALLS),
            CallsMetric::Absent | CallsMetric::Listed => self.options.metric.as_deref(),
        }
    }

    /// Looks for the patterns in `profile`, to tell which are names. It adds a warning to `profile`
    /// if the focus or the ignore pattern matches no frame, and remembers whether a function to
    /// hide was found.
    fn look_up_patterns(&mut self, profile: &mut Profile, inlined_code: InlinedCode) {
        for patterns in [&mut self.focus, &mut self.ignore, &mut self.hidden] {
            patterns.recognize_names(profile);
        }
        warn_if_unmatched(profile, &self.focus, inlined_code);
        warn_if_unmatched(profile, &self.ignore, inlined_code);
        if !self.hidden.is_empty() && !self.has_hidden_any {
            self.has_hidden_any = self.hidden.presence(profile, inlined_code) != Presence::Absent;
        }
    }

    /// Applies the filter, and then hides functions, which the filter can thus still name. After
    /// each step, the warnings about gaps get their new shares.
    fn filter_and_hide(&mut self, profile: &mut Profile, calls: CallsMetric) {
        if calls == CallsMetric::Shown {
            // Calls belong to no stack, so their totals come from the call graph.
            profile.forget_stacks();
        }
        let is_abridged = self.has_filter() || !self.hidden.is_empty();
        if is_abridged && profile.has_stacks_beside_arcs {
            // Stacks give the times exactly, but the calls can only be shared out as a gmon.out's are.
            let mut counted = profile.clone();
            counted.forget_stacks();
            self.filter_and_hide(&mut counted, CallsMetric::Absent);
            profile.arcs = counted.arcs;
        }
        if is_abridged && profile.lacks_stacks() {
            let mut whole = profile.clone();
            calls.add_to(&mut whole);
            self.unabridged.push(Unabridged {
                matches: find_matches(profile, &self.focus, &self.ignore),
                is_hidden: self.hidden.match_each_function(profile),
                profile: whole,
            });
        }
        if self.has_filter() {
            let metric = self.metric_name(calls);
            filter(profile, &self.focus, &self.ignore, &self.leaks, metric);
            weigh_gaps(profile);
        }
        if !self.hidden.is_empty() {
            hide_functions(profile, &self.hidden);
            weigh_gaps(profile);
        }
    }
}

impl CallsMetric {
    /// Whether calls are the metric that is shown, another metric, or none, for `sides`: a profile
    /// and perhaps its baseline, as they were read. They are shown if the options or an export's
    /// default say so, and are otherwise a metric only if all sides are exports of a gmon.out.
    fn of(sides: &[&Profile], options: &Options) -> Self {
        let are_exports = sides.iter().all(|side| has_exported_arcs(side));
        let is_shown = match &options.metric {
            Some(name) => name.eq_ignore_ascii_case(CALLS),
            None => are_exports && sides[0].metrics[sides[0].default_metric].name == CALLS,
        };
        if is_shown {
            Self::Shown
        } else if are_exports {
            Self::Listed
        } else {
            Self::Absent
        }
    }

    /// Makes a metric of the arcs of `profile` if the report has one, and makes it the default if it is
    /// the one shown.
    fn add_to(self, profile: &mut Profile) {
        if self == Self::Absent {
            return;
        }
        add_calls_metric(profile);
        if self == Self::Shown
            && let Ok(calls) = profile.metric(Some(CALLS))
        {
            profile.default_metric = calls;
        }
    }
}
