//! Cost by thread, and the choice of threads.

use std::sync::Arc;

use regex::Regex;

use super::sums::{Change, SideSample, Sides, largest_first, sum_by};
use crate::profile::{Labels, Profile, weigh_gaps};
use crate::{Error, ErrorKind, Hint, Result};

/// The name for the time that belongs to no known thread, such as that of processes which were too short to see.
const UNSEEN: &str = "(no known thread)";

/// What one thread cost, or all threads of one name.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ThreadCost {
    /// The name that it had last.
    pub name: Arc<str>,
    /// The IDs of the threads, where the file has them.
    pub ids: Vec<u32>,
    /// The cost, for each of [`Report::metrics`](super::Report::metrics).
    pub total: Vec<f64>,
    /// How the cost changed, if there is a baseline.
    pub change: Option<Change>,
    /// How its cost changed in each metric. It is empty if there is no baseline.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) changes: Vec<Change>,
}

/// What tells the rows of threads apart.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ThreadKey {
    Name,
    NameAndId,
}

/// Adds up the samples by thread, the costliest first. There are none if no sample says its thread.
/// Two runs have other IDs, so a comparison goes by name alone.
pub(super) fn threads(sides: Sides<'_>, key: ThreadKey) -> Vec<ThreadCost> {
    if !sides.profiles().all(has_threads) {
        return Vec::new();
    }
    let by_id = key == ThreadKey::NameAndId && sides.baseline.is_none();
    let key_of = |labels| (name_in(labels), id_in(labels).filter(|_| by_id));
    let (keys, sums) = sum_by(sides, |sample: SideSample<'_>| {
        Some(key_of(sample.profile.sample(sample.index).labels))
    });
    let costs = keys.iter().enumerate().map(|(row, &(name, _))| ThreadCost {
        name: name.into(),
        ids: Vec::new(),
        total: sums.own(row).to_vec(),
        change: sums.change(row),
        changes: sums.changes(row),
    });
    let mut costs = Vec::from_iter(costs);
    if sides.baseline.is_none() {
        for labels in sides.profile.samples().map(|sample| sample.labels) {
            if let Some(row) = keys.get_index_of(&key_of(labels)) {
                costs[row].ids.extend(id_in(labels));
            }
        }
    }
    for cost in &mut costs {
        cost.ids.sort_unstable();
        cost.ids.dedup();
    }
    costs.sort_by_key(|cost| largest_first(cost.total[sides.metric]));
    costs
}

/// Keeps the samples of the threads that `pattern` stands for. Calls are not counted by thread, so they
/// go. It fails if there is no such thread.
pub(super) fn keep_threads(profile: &mut Profile, pattern: &str) -> Result<()> {
    let is_kept = match_each_sample(profile, pattern);
    if !is_kept.contains(&true) {
        return Err(no_such_thread(profile, pattern).in_file(profile.name()));
    }
    keep_samples(profile, &is_kept);
    Ok(())
}

/// As [`keep_threads`], for a dump of a series, which may be from before those threads started.
pub(super) fn keep_any_threads(dump: &mut Profile, pattern: &str) {
    let is_kept = match_each_sample(dump, pattern);
    keep_samples(dump, &is_kept);
}

/// For each sample, whether `pattern` stands for its thread: by its ID, its whole name, or a regular
/// expression for a part of that.
fn match_each_sample(profile: &Profile, pattern: &str) -> Vec<bool> {
    let regex = Regex::new(pattern);
    let is_named = |labels: &Labels| {
        [Labels::THREAD, Labels::THREAD_ID]
            .iter()
            .any(|key| labels.get(key) == Some(pattern))
    };
    let is_any_named = profile.label_sets().iter().any(is_named);
    let is_wanted = |labels: &Labels| match (&regex, labels.get(Labels::THREAD)) {
        (Ok(regex), Some(name)) if !is_any_named => regex.is_match(name),
        _ => is_named(labels),
    };
    Vec::from_iter(profile.samples().map(|sample| is_wanted(sample.labels)))
}

fn keep_samples(profile: &mut Profile, is_kept: &[bool]) {
    profile.replace_samples(|index, sample, keep| {
        if is_kept[index] {
            keep(sample);
        }
    });
    profile.arcs.iter_mut().for_each(Vec::clear);
    weigh_gaps(profile);
}

fn no_such_thread(profile: &Profile, pattern: &str) -> Error {
    if !has_threads(profile) {
        return Error::new(
            ErrorKind::NotFound,
            "it does not say which thread a sample is of",
        );
    }
    let known = threads(
        Sides::single(profile, profile.default_metric),
        ThreadKey::Name,
    );
    let names = known
        .iter()
        .filter(|it| &*it.name != UNSEEN)
        .map(|it| it.name.to_string());
    Error::new(
        ErrorKind::NotFound,
        format!("it has no thread like `{pattern}`"),
    )
    .with_hint(Hint::ChooseThread(names.collect()))
}

fn has_threads(profile: &Profile) -> bool {
    (profile.label_sets().iter()).any(|labels| labels.get(Labels::THREAD).is_some())
}

pub(super) fn name_in(labels: &Labels) -> &str {
    labels.get(Labels::THREAD).unwrap_or(UNSEEN)
}

fn id_in(labels: &Labels) -> Option<u32> {
    labels.get(Labels::THREAD_ID)?.parse().ok()
}
