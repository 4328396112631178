//! pprof's protocol buffer. A location keeps the names that it has, and gets those that it lacks.

mod locations;
mod prune;
mod recorded;
mod strings;
mod text_limit;

use std::sync::Arc;

use locations::{Locations, add_locations};
use prune::prune;
pub(crate) use recorded::read_recorded;
use strings::{Strings, dangling};
use text_limit::TextLimit;

use crate::diagnostic::{DumpWarning, Tool};
use crate::format::pprof::{self, Comment};
use crate::format::stacks::{RawStacks, check_depth};
use crate::import::job::Job;
use crate::profile::{
    Builder, HeapSampling, Labels, LabelsId, Metric, Profile, Recording, StackId, Unit,
};
use crate::symbolize::StackStart;
use crate::text::shortened;
use crate::{Error, ErrorKind, Result};

const MAX_METRICS: usize = 256;
/// The most values in all samples. A report also has this many for the functions, twice over.
const MAX_VALUES: usize = 1 << 25;
/// The most labels in all distinct sets of them.
const MAX_LABELS: usize = 1 << 21;

/// The samples of a profile, without their stacks.
#[derive(Default)]
struct Samples {
    /// For each sample in turn, a value for each metric.
    values: Vec<f64>,
    labels: Vec<LabelsId>,
}

/// Makes one profile of a pprof file: names the locations that lack names, and cuts each stack by the
/// file's `drop_frames`. Refuses one that passes the limits on size.
pub(crate) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let builder = build(job, job.file.bytes(), |builder, stacks| {
        // The heap hook's stacks start at a call of `malloc`.
        let is_of_hook = builder.recording.is_some() && builder.is_of_memory();
        let start = if is_of_hook {
            StackStart::AtMalloc
        } else {
            StackStart::Anywhere
        };
        job.name_unmapped_stacks(builder, stacks, start)
    })?;
    Ok(vec![job.finish(builder)])
}

/// Starts the profile of `job` with the samples of the pprof file in `bytes`, whose stacks `name` names.
fn build(
    job: Job<'_>,
    bytes: &[u8],
    name: impl FnOnce(&mut Builder, RawStacks) -> Result<Vec<StackId>>,
) -> Result<Builder> {
    let message = pprof::parse(bytes)?;
    let strings = Strings::of(&message);
    let mut text_limit = TextLimit::new(&strings);
    text_limit.count_records(&message)?;
    let mut builder = start_profile(job, &message, &strings)?;

    let mut stacks = RawStacks::default();
    let locations = add_locations(&message, &strings, bytes, &mut stacks)?;
    let samples = read_samples(
        &mut builder,
        bytes,
        &strings,
        &locations,
        &mut stacks,
        text_limit,
    )?;
    let named = name(&mut builder, stacks)?;
    check_value_count(2 * builder.functions.len(), &builder)?;

    prune(&mut builder, &message, &strings)?;
    let values = samples.values.chunks(builder.metrics.len());
    for (stack, (values, labels)) in named.into_iter().zip(values.zip(samples.labels)) {
        builder.add_sample_of(stack, values, labels);
    }
    builder.explain_empty_stacks(Tool::Pprof);
    Ok(builder)
}

/// A profile with the file's metrics, time and heap sampling interval, and no samples yet. The comments of
/// our own exports set its flags and runs, or warn that it is incomplete. A repeated metric name gets a `'`.
/// Fails unless there are from 1 to 256 sample types.
fn start_profile(job: Job<'_>, message: &pprof::Profile, strings: &Strings) -> Result<Builder> {
    if !(1..=MAX_METRICS).contains(&message.sample_type.len()) {
        return Err(Error::malformed("it must have from 1 to 256 sample types"));
    }
    let mut metrics: Vec<Metric> = Vec::new();
    for kind in &message.sample_type {
        let mut name = strings.get(kind.r#type)?.to_string();
        while metrics
            .iter()
            .any(|known| known.name.eq_ignore_ascii_case(&name))
        {
            name.push('\'');
        }
        metrics.push(Metric::new(name, Unit::named(strings.get(kind.unit)?)));
    }
    let default = strings.get(message.default_sample_type)?;
    let default = metrics.iter().position(|metric| *metric.name == **default);
    let default = default.unwrap_or(metrics.len() - 1);
    let mut builder = job.builder(metrics, default);
    builder.time = (message.time_nanos > 0).then(|| message.time_nanos as f64 / 1e9);

    let period_unit = message
        .period_type
        .and_then(|kind| strings.get(kind.unit).ok());
    if message.period > 1 && period_unit.is_some_and(|unit| Unit::named(unit) == Unit::Bytes) {
        builder.heap_sampling = Some(HeapSampling {
            interval: message.period as f64,
            profiler: Tool::Pprof,
        });
    }
    let comments = message
        .comment
        .iter()
        .filter_map(|&index| strings.get(index).ok());
    for comment in comments.filter_map(|text| Comment::parse(text)) {
        match comment {
            Comment::EstimatedStacks => builder.has_estimated_stacks = true,
            Comment::NothingLeaked => builder.is_clean_leak_check = true,
            Comment::Incomplete => builder.warn(DumpWarning::ExportOfIncomplete),
            Comment::CountedCalls => builder.has_stacks_beside_arcs = true,
            Comment::Recording(name) => {
                builder.recording = Some(Recording::Named(name));
                let duration = message.duration_nanos as f64 / Unit::NANOSECONDS_PER_SECOND;
                builder.span = builder.time.map(|start| start..start + duration);
            }
            Comment::Unrecorded(words) => builder.warn(DumpWarning::Unrecorded(words)),
            Comment::Runs(runs) => builder.runs = runs.max(1),
        }
    }
    Ok(builder)
}

/// Reads the values of the samples in `bytes`, and adds their stacks to `stacks` and their labels to
/// `builder`. Fails on an unknown location, a wrong number of values, or a limit.
fn read_samples(
    builder: &mut Builder,
    bytes: &[u8],
    strings: &Strings,
    locations: &Locations,
    stacks: &mut RawStacks,
    mut text_limit: TextLimit<'_>,
) -> Result<Samples> {
    let (mut samples, mut stack) = (Samples::default(), Vec::new());
    let mut total_labels = 0;
    pprof::for_each_sample(bytes, |sample| {
        stack.clear();
        for id in &sample.location_id {
            stack.extend_from_slice(locations.get(id).ok_or_else(|| dangling("location", id))?);
            check_depth(stack.len())?;
        }
        stacks.push(&stack)?;
        check_value_count(stacks.len(), builder)?;
        if sample.value.len() != builder.metrics.len() {
            let (values, types) = (sample.value.len(), builder.metrics.len());
            let cause = format!("a sample has {values} values for {types} sample types");
            return Err(Error::malformed(cause));
        }
        text_limit.count_labels(sample)?;
        let known_sets = builder.label_sets().len();
        let labels = builder.labels(text_labels(sample, strings)?);
        if builder.label_sets().len() > known_sets {
            total_labels += sample.label.len();
        }
        if total_labels > MAX_LABELS {
            let cause = "its distinct sets of labels pass the limit of 2,097,152 labels";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        samples
            .values
            .extend(sample.value.iter().map(|&value| value as f64));
        samples.labels.push(labels);
        Ok(())
    })?;
    Ok(samples)
}

/// Refuses a profile that would need too many values for this many rows.
fn check_value_count(rows: usize, profile: &Profile) -> Result<()> {
    if rows * profile.metrics.len() > MAX_VALUES {
        let cause = "its samples or its functions pass the limit of 33,554,432 values";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}

/// The labels of `sample`, without numeric ones such as the size of the blocks. A key is shortened to 256
/// characters.
fn text_labels(sample: &pprof::Sample, strings: &Strings) -> Result<Labels> {
    const MAX_KEY_LENGTH: usize = 256;
    let mut labels = Labels::default();
    for label in sample.label.iter().filter(|label| label.str != 0) {
        let key = shortened(strings.get(label.key)?, MAX_KEY_LENGTH);
        labels = labels.with(&key, Arc::clone(strings.get(label.str)?));
    }
    Ok(labels)
}
