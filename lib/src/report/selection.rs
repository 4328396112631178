//! Chooses leaks by their verdict, and leaves out those that are known.

use std::path::PathBuf;

use super::completeness::has_verdicts;
use super::options::Options;
use crate::diagnostic::{DumpWarning, Facts, NOT_LISTED};
use crate::files::{Input, text};
use crate::format::suppression::{matches_suppression, parse_suppressions};
use crate::profile::{Frame, Labels, Profile, Sample};
use crate::{Error, Result, Warning};

/// The verdicts to keep, and the patterns of the stacks to drop.
pub(super) struct LeakSelection<'a> {
    verdicts: &'a [String],
    suppressions: Vec<String>,
    /// The files of the suppressions.
    pub files: &'a [PathBuf],
    /// The warnings about those files.
    pub warnings: Vec<Warning>,
}

impl<'a> LeakSelection<'a> {
    /// Reads the suppression files of `options`.
    pub(super) fn new(options: &'a Options) -> Result<Self> {
        let (mut suppressions, mut warnings) = (Vec::new(), Vec::new());
        for path in &options.suppression_files {
            text::parse(&Input::open(path)?, &mut warnings, |text| {
                parse_suppressions(text, &mut suppressions)
            })?;
        }
        Ok(Self {
            verdicts: &options.verdicts,
            suppressions,
            files: &options.suppression_files,
            warnings,
        })
    }

    /// Whether it keeps everything.
    pub(super) fn is_empty(&self) -> bool {
        self.verdicts.is_empty() && self.suppressions.is_empty()
    }

    /// Refuses a profile that has samples but no verdicts if verdicts are chosen, or that has no
    /// stacks if there are suppression files.
    pub(super) fn check(&self, profile: &Profile) -> Result<()> {
        let has_samples = profile.samples().len() > 0;
        let cause = if !self.verdicts.is_empty() && has_samples && !has_verdicts(profile) {
            "it has no verdicts to choose by; only the report of a leak checker has those"
        } else if !self.files.is_empty() && profile.lacks_stacks() {
            "it has no stacks for suppressions to match"
        } else {
            return Ok(());
        };
        Err(Error::usage(cause).in_file(profile.name()))
    }

    /// Drops the samples of `profile` that have another verdict, or that are suppressed. The warning
    /// about unlisted leaks goes too, if none of those is left.
    pub(super) fn select(&self, profile: &mut Profile) {
        if self.is_empty() {
            return;
        }
        let frames = profile.frames.iter();
        let is_suppressed = Vec::from_iter(frames.map(|frame| self.suppresses(profile, frame)));
        let is_kept = Vec::from_iter(profile.samples().map(|sample| {
            self.keeps_verdict_of(sample)
                && !sample.stack.iter().any(|id| is_suppressed[id.index()])
        }));
        profile.replace_samples(|index, sample, keep| {
            if is_kept[index] {
                keep(sample);
            }
        });
        if !has_unlisted_leaks(profile) {
            profile.warnings.retain(|warning| {
                !matches!(
                    warning.facts(),
                    Facts::Dump(DumpWarning::UnlistedLeaks { .. })
                )
            });
        }
    }

    /// Whether `sample` has one of the verdicts. Leaks that have none may be of any.
    fn keeps_verdict_of(&self, sample: Sample<'_>) -> bool {
        let is_chosen = |verdict| self.verdicts.iter().any(|chosen| chosen == verdict);
        self.verdicts.is_empty() || sample.labels.get(Labels::VERDICT).is_none_or(is_chosen)
    }

    /// Whether a suppression matches a function, a source file or the module of `frame`. Inlined
    /// functions and lines that have not been read are looked up for this.
    fn suppresses(&self, profile: &Profile, frame: &Frame) -> bool {
        if self.suppressions.is_empty() {
            return false;
        }
        let (function, lines) = (&profile[frame.function], profile.unread_lines(frame));
        let mut names = Vec::from_iter(function.all_names());
        names.extend(function.module.map(|module| &*profile[module].path));
        names.extend(frame.file.as_deref());
        for line in lines.iter() {
            names.extend(line.inlined.as_ref().map(|inlined| &*inlined.name));
            names.extend(line.file.as_deref());
        }
        let mut patterns = self.suppressions.iter();
        patterns.any(|pattern| names.iter().any(|name| matches_suppression(pattern, name)))
    }
}

/// Whether `profile` has leaked bytes that only the summary of its log counts.
fn has_unlisted_leaks(profile: &Profile) -> bool {
    profile.samples().any(|sample| {
        let mut functions = profile.functions_of(sample.stack);
        sample.values[0] != 0.0 && functions.any(|id| &*profile[id].name == NOT_LISTED)
    })
}
