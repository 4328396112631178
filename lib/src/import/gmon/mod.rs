//! A gmon.out to a profile with arcs. Its samples are one function deep, unless the recorder has left
//! their stacks beside it.

mod image_frames;
mod nameless;
mod run_reader;

use run_reader::RunReader;

use super::job::Job;
use crate::diagnostic::{BinaryWarning, WhyNoLines};
use crate::format::gmon::Histogram;
use crate::gmon::Run;
use crate::profile::{Builder, Metric, Profile, Recording, Unit, weigh_gaps};
use crate::symbolize::Detail;
use crate::{Result, Warning};

/// Makes one profile of a gmon.out: locates its modules, names its bins, arcs and blocks, and adds the
/// notes and warnings about the run and about code with no names.
pub(super) fn read(job: Job<'_>) -> Result<Vec<Profile>> {
    let mut batch = job.gmon_batch.borrow_mut();
    let mut run = Run::read(job.file, job.locator)?;
    run.locate(&mut batch)?;

    let mut builder = match &run.stacks {
        #[cfg(feature = "pprof")]
        Some(stacks) => {
            let mut builder = super::dump::pprof::read_recorded(job, stacks)?;
            builder.has_stacks_beside_arcs = true;
            builder
        }
        _ => start_histogram_profile(job, &run),
    };
    builder.is_forked = batch.is_forked(job.file.path());
    builder.notes.extend(run.notes(&batch));
    builder.warnings.extend(run.warnings());
    builder
        .warnings
        .extend(run.reasons_for_empty_report(&batch));
    builder.inputs.extend(run.maps.clone());

    let perf_map = job.locator.binaries.perf_map()?;
    let mut reader = RunReader::new(&mut builder, &run, job.detail, perf_map);
    reader.read();
    let (gaps, lacks_lines) = (reader.nameless.gaps(&run), reader.lacks_lines());
    let lacks_lines = lacks_lines && builder.frames.iter().all(|frame| frame.line.is_none());
    if job.detail == Detail::Lines && lacks_lines {
        builder.warnings.push(no_lines(&run));
    }
    builder.gaps.extend(gaps);
    weigh_gaps(&mut builder);
    Ok(vec![builder.finish()])
}

/// An empty profile with the metrics of the histograms of `run`.
fn start_histogram_profile(job: Job<'_>, run: &Run<'_, '_>) -> Builder {
    let first = run.file.gmon.histograms.first();
    let metrics = vec![Metric::new("samples", Unit::Count), cost_metric(first)];
    let mut builder = Builder::new(job.file.path().display().to_string(), metrics, 1);
    builder.bin_size = first.map(Histogram::bin_width);
    builder.recording = recording_of(run);
    builder
}

/// The recording that `run` is a process of, for one without stacks. A recording that has no number had
/// its own copy of the call counter, in a folder with `gmonfix-recorder` in its name.
fn recording_of(run: &Run<'_, '_>) -> Option<Recording> {
    if let Some(number) = run.recording_number {
        return Some(Recording::Named(number.to_string()));
    }
    let recorder = run.space.modules()[run.recorder?].path();
    let file = std::path::absolute(run.file.path).ok()?;
    recorder
        .contains("gmonfix-recorder")
        .then_some(Recording::InFolder {
            folder: file.parent()?.to_owned(),
            counter: recorder.into(),
        })
}

/// The metric of samples divided by their rate, named after the histogram's unit, which is nearly
/// always seconds. A unit of `samples` or `calls` is named `units`, since those names are taken.
fn cost_metric(histogram: Option<&Histogram<'_>>) -> Metric {
    let unit = histogram.map_or("seconds".into(), Histogram::unit);
    let is_taken = unit == "samples" || unit == "calls";
    Metric::new(if is_taken { "units" } else { &unit }, Unit::named(&unit))
}

/// The warning that there are no source lines, which names the binary if the run has only one.
fn no_lines(run: &Run<'_, '_>) -> Warning {
    let why = match run.only_image() {
        Some(image) => WhyNoLines::NoDwarfIn(image.name().to_string()),
        None => WhyNoLines::NoDwarfAnywhere,
    };
    Warning::new(BinaryWarning::NoLines(why))
}

#[cfg(test)]
mod tests;
