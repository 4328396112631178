//! Adds up profiles, one at a time.

use super::gaps::{forget_gap_warnings, weigh_gaps};
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::PathBuf;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use indexmap::{IndexMap, IndexSet};

use super::gaps::Gap;
use super::{
    BlockCount, Builder, CallArc, Frame, FrameId, Function, LabelsId, Metric, Profile, Recording,
    add,
};
use crate::text::listed;
use crate::{Error, ErrorKind, Result};

/// Adds up `profiles` as they come, and returns `None` if there are none. They must be of one kind:
/// with stacks or with arcs, and with a metric in common. Figures do not add up, so a merge of
/// several profiles has none.
pub(crate) fn merge(
    mut profiles: impl Iterator<Item = Result<Profile>>,
    repeats: Repeats,
) -> Result<Option<Profile>> {
    let Some(first) = profiles.next().transpose()? else {
        return Ok(None);
    };
    let Some(second) = profiles.next() else {
        return Ok(Some(first));
    };
    let mut sum = Sum::new(&first, repeats);
    for profile in [Ok(first), second].into_iter().chain(profiles) {
        sum.add(profile?)?;
    }
    Ok(Some(sum.finish()))
}

/// The metrics that all of `profiles` have, and which of them is the default. It fails if they have
/// none in common, or if only some of them have stacks.
pub(crate) fn shared_metrics(profiles: &[&Profile]) -> Result<(Vec<Metric>, usize)> {
    let first = profiles[0];
    let mut metrics = first.metrics.clone();
    for other in &profiles[1..] {
        metrics.retain(|metric| other.metrics.contains(metric));
        if metrics.is_empty() || first.lacks_stacks() != other.lacks_stacks() {
            let cause = format!(
                "it holds {}, but {} holds {}; report them apart",
                contents(other),
                first.name,
                contents(first)
            );
            return Err(Error::new(ErrorKind::Mismatch, cause).in_file(&other.name));
        }
    }
    let default = metrics
        .iter()
        .position(|metric| *metric == first.metrics[first.default_metric]);
    Ok((metrics, default.unwrap_or(0)))
}

/// Makes a recording like the other of two profiles, if that has only call counts or only stacks.
pub(crate) fn match_shapes(one: &mut Profile, other: &mut Profile) {
    let (lacks_stacks, lacks_arcs) = (
        one.lacks_stacks() || other.lacks_stacks(),
        one.arcs.is_none() || other.arcs.is_none(),
    );
    for recording in [one, other]
        .into_iter()
        .filter(|it| it.has_stacks_beside_arcs)
    {
        if lacks_stacks {
            recording.forget_stacks();
        } else if lacks_arcs {
            (recording.arcs, recording.has_stacks_beside_arcs) = (None, false);
        }
    }
}

/// What `profile` holds, for a message: `stacks with samples, seconds`.
fn contents(profile: &Profile) -> String {
    let shape = if profile.lacks_stacks() {
        "call counts"
    } else {
        "stacks"
    };
    format!(
        "{shape} with {}",
        listed(profile.metrics.iter().map(|metric| &metric.name), 4)
    )
}

/// What a sum does with a stack or an arc that it has already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repeats {
    /// It lists it again.
    Keep,
    /// It adds to its values, so that the sum of a thousand like profiles is no larger than one.
    Combine,
}

/// The sum of the profiles so far.
struct Sum {
    builder: Builder,
    repeats: Repeats,
    names: Vec<String>,
    /// When each recording began and ended, as far as that is known.
    recordings: HashMap<Recording, Option<Range<f64>>>,
    hasher: RandomState,
    /// The hash of each sample's stack and labels, and the sample's position.
    samples: HashTable<(u64, usize)>,
    /// The position of the arc with each caller and callee.
    arcs: HashMap<(Option<FrameId>, FrameId), usize>,
    /// Each gap by its subject, with the set of its frames.
    gaps: IndexMap<String, (Gap, HashSet<FrameId>), RandomState>,
    notes: IndexSet<String, RandomState>,
    inputs: IndexSet<PathBuf, RandomState>,
}

impl Sum {
    /// An empty sum of profiles that are like `first`.
    fn new(first: &Profile, repeats: Repeats) -> Self {
        let mut builder = Builder::new(&first.name, first.metrics.clone(), first.default_metric);
        builder.arcs = first.arcs.as_ref().map(|_| Vec::new());
        builder.has_stacks_beside_arcs = first.has_stacks_beside_arcs;
        builder.runs = 0;
        Self {
            builder,
            repeats,
            names: Vec::new(),
            recordings: HashMap::default(),
            hasher: RandomState::default(),
            samples: HashTable::new(),
            arcs: HashMap::default(),
            gaps: IndexMap::default(),
            notes: IndexSet::default(),
            inputs: IndexSet::default(),
        }
    }

    /// Adds the samples, arcs, gaps and remarks of `profile` to the sum, which keeps only the metrics
    /// that both have. The processes of one recording count as one run. It fails if the two are not of
    /// one kind.
    fn add(&mut self, mut profile: Profile) -> Result<()> {
        let had_stacks = self.builder.has_stacks_beside_arcs;
        match_shapes(&mut self.builder, &mut profile);
        if had_stacks && self.builder.lacks_stacks() {
            // The samples so far have other stacks and positions now.
            self.samples.clear();
        }
        let (metrics, default) = shared_metrics(&[&self.builder, &profile])?;
        self.builder.keep_metrics(&metrics, default);
        profile.keep_metrics(&metrics, default);
        let frames = self.adopt_frames(&profile);
        self.add_samples(&profile, &frames);
        self.add_arcs(&profile, &frames);

        forget_gap_warnings(&mut profile);
        for gap in profile.gaps {
            let adopted: Vec<_> = gap
                .frames
                .iter()
                .map(|frame| frames[frame.index()])
                .collect();
            let entry = self.gaps.entry(gap.subject.clone());
            entry.or_insert((gap, HashSet::default())).1.extend(adopted);
        }
        let total = &mut *self.builder;
        let blocks = profile.block_counts.into_iter();
        total.block_counts.extend(blocks.map(|block| BlockCount {
            frame: frames[block.frame.index()],
            ..block
        }));
        let mut is_new_run = true;
        if let Some(recording) = profile.recording {
            is_new_run = !self.recordings.contains_key(&recording);
            let span = self.recordings.entry(recording).or_default();
            let both = span.take().into_iter().chain(profile.span);
            *span = both.reduce(|one, other| one.start.min(other.start)..one.end.max(other.end));
        }
        if is_new_run {
            total.runs = total.runs.saturating_add(profile.runs);
        }
        total.time = total.time.or(profile.time);
        total.bin_size = total.bin_size.or(profile.bin_size);
        // The sparser sampling overstates the noise of the other, which is the safe side.
        let samplings = total.heap_sampling.into_iter().chain(profile.heap_sampling);
        total.heap_sampling =
            samplings.max_by(|one, other| one.interval.total_cmp(&other.interval));
        total.has_estimated_stacks |= profile.has_estimated_stacks;
        total.is_clean_leak_check =
            profile.is_clean_leak_check && (total.is_clean_leak_check || self.names.is_empty());
        total.warnings.extend(profile.warnings);
        total.file_notes = if self.names.is_empty() {
            profile.file_notes
        } else {
            Vec::new()
        };
        self.names.push(profile.name);
        self.notes.extend(profile.notes);
        self.inputs.extend(profile.inputs);
        Ok(())
    }

    /// Copies the frames of `profile` into the sum, with its functions, modules and binaries, and
    /// returns the frames' new ids in the old order.
    fn adopt_frames(&mut self, profile: &Profile) -> Vec<FrameId> {
        let builder = &mut self.builder;
        let modules = profile.modules.iter();
        let modules: Vec<_> = modules
            .map(|module| builder.module(module.clone()))
            .collect();
        for (module, image) in &profile.images {
            builder
                .images
                .insert(modules[module.index()], image.clone());
        }
        let functions = profile.functions.iter().map(|function| {
            builder.function(Function {
                module: function.module.map(|module| modules[module.index()]),
                ..function.clone()
            })
        });
        let functions: Vec<_> = functions.collect();
        let frames = profile.frames.iter().map(|frame| {
            builder.frame(Frame {
                function: functions[frame.function.index()],
                lines_in: frame.lines_in.map(|module| modules[module.index()]),
                ..frame.clone()
            })
        });
        frames.collect()
    }

    /// Adds the samples of `profile`. `frames` gives the id in the sum of each of its frames.
    fn add_samples(&mut self, profile: &Profile, frames: &[FrameId]) {
        let labels = profile.labels.iter();
        let labels: Vec<_> = labels.map(|set| self.builder.labels(set.clone())).collect();
        let mut stack = Vec::new();
        for (sample, label) in profile.samples().zip(&profile.samples.labels) {
            stack.clear();
            stack.extend(sample.stack.iter().map(|frame| frames[frame.index()]));
            self.add_sample(&stack, sample.values, labels[label.index()]);
        }
    }

    /// Adds one sample, or adds its values to those of an equal one if repeats are combined.
    fn add_sample(&mut self, stack: &[FrameId], values: &[f64], labels: LabelsId) {
        if self.repeats == Repeats::Combine {
            let hash = self.hasher.hash_one((stack, labels));
            let total = &mut *self.builder;
            let is_same = |&(_, index): &(u64, usize)| {
                total.sample(index).stack == stack && total.samples.labels[index] == labels
            };
            if let Some(&(_, index)) = self.samples.find(hash, is_same) {
                return add(&mut total.samples.values[index * values.len()..], values);
            }
            let entry = (hash, total.samples().len());
            self.samples.insert_unique(hash, entry, |&(hash, _)| hash);
        }
        self.builder.sample(stack, values, labels);
    }

    /// Adds the arcs of `profile`. `frames` gives the id in the sum of each of its frames. If
    /// repeats are combined, an arc that the sum has already gains the calls, unless that would
    /// overflow.
    fn add_arcs(&mut self, profile: &Profile, frames: &[FrameId]) {
        let Some(sums) = &mut self.builder.arcs else {
            return;
        };
        for arc in profile.arcs().unwrap_or_default() {
            let caller = arc.caller.map(|caller| frames[caller.index()]);
            let callee = frames[arc.callee.index()];
            if self.repeats == Repeats::Combine
                && let Some(&known) = self.arcs.get(&(caller, callee))
                && let Some(calls) = sums[known].calls.checked_add(arc.calls)
            {
                sums[known].calls = calls;
                continue;
            }
            if self.repeats == Repeats::Combine {
                self.arcs.insert((caller, callee), sums.len());
            }
            sums.push(CallArc {
                caller,
                callee,
                ..*arc
            });
        }
    }

    /// The sum as a profile that is named after its first few parts, with their notes and inputs,
    /// and with warnings that give each gap's share of all of it.
    fn finish(mut self) -> Profile {
        let spans = self.recordings.into_values().flatten();
        self.builder.span = spans.reduce(|one, next| one.start..one.end + next.end - next.start);
        let mut total = self.builder.finish();
        total.name = listed(self.names, 3);
        total.notes = self.notes.into_iter().collect();
        total.inputs = self.inputs.into_iter().collect();
        for (gap, frames) in self.gaps.into_values() {
            let frames = frames.into_iter().collect();
            total.gaps.push(Gap { frames, ..gap });
        }
        weigh_gaps(&mut total);
        total
    }
}
