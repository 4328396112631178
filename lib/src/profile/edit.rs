//! Changes to a finished profile.

use foldhash::HashMap;

use super::{
    Frame, FrameId, Function, FunctionId, Labels, LabelsId, Metric, Profile, Samples, Unit,
};
use crate::diagnostic::ReportWarning;

/// A sample that can be changed.
#[derive(Debug)]
pub(crate) struct Draft {
    pub stack: Vec<FrameId>,
    pub values: Vec<f64>,
    labels: LabelsId,
}

impl Profile {
    /// A new frame of `function`, at its start.
    pub(crate) fn add_frame(&mut self, function: FunctionId) -> FrameId {
        self.frames.push(Frame {
            address: self[function].address,
            ..Frame::of(function)
        });
        FrameId::new(self.frames.len() - 1)
    }

    /// Adds a function that is known to be new.
    pub(crate) fn add_function(&mut self, function: Function) -> FunctionId {
        self.functions.push(function);
        FunctionId::new(self.functions.len() - 1)
    }

    /// Adds a sample. `stack` is innermost first, and `values` has one entry for each metric.
    pub(crate) fn add_sample(&mut self, stack: &[FrameId], values: &[f64], labels: LabelsId) {
        assert_eq!(
            values.len(),
            self.metrics.len(),
            "one value for each metric"
        );
        self.samples.push(stack, values, labels);
    }

    /// Replaces each sample by those that `replace` passes to its last argument.
    pub(crate) fn replace_samples(
        &mut self,
        mut replace: impl FnMut(usize, &mut Draft, &mut dyn FnMut(&Draft)),
    ) {
        let mut samples = Samples::default();
        let mut draft = Draft {
            stack: Vec::new(),
            values: Vec::new(),
            labels: LabelsId::NONE,
        };
        for (index, sample) in self.samples().enumerate() {
            sample.stack.clone_into(&mut draft.stack);
            sample.values.clone_into(&mut draft.values);
            draft.labels = self.samples.labels[index];
            replace(index, &mut draft, &mut |kept| {
                samples.push(&kept.stack, &kept.values, kept.labels);
            });
        }
        self.samples = samples;
    }

    /// Makes room for so many more samples, with so many frames in all.
    pub(crate) fn reserve_samples(&mut self, samples: usize, frames: usize) {
        self.samples.stacks.reserve_exact(frames);
        self.samples.stack_ends.reserve_exact(samples);
        self.samples
            .values
            .reserve_exact(samples * self.metrics.len());
        self.samples.labels.reserve_exact(samples);
    }

    /// Multiplies every value and every count by `factor`.
    pub(crate) fn scale(&mut self, factor: f64) {
        let scaled = |count: u64| (count as f64 * factor).round() as u64;
        self.samples
            .values
            .iter_mut()
            .for_each(|value| *value *= factor);
        for arc in self.arcs.iter_mut().flatten() {
            arc.calls = scaled(arc.calls);
        }
        for block in &mut self.block_counts {
            block.count = scaled(block.count);
        }
    }

    /// Turns pprof's `cpu` in nanoseconds, if the profile has it, into our own `seconds`.
    pub(crate) fn convert_cpu_to_seconds(&mut self) {
        let cpu = Metric::new("cpu", Unit::Nanoseconds);
        let Some(column) = self.metrics.iter().position(|metric| *metric == cpu) else {
            return;
        };
        for values in self.samples.values.chunks_mut(self.metrics.len()) {
            values[column] /= Unit::NANOSECONDS_PER_SECOND;
        }
        self.metrics[column] = Metric::new("seconds", Unit::Seconds);
    }

    /// Keeps only `metrics`, all of which it has, in their order.
    pub(crate) fn keep_metrics(&mut self, metrics: &[Metric], default: usize) {
        if self.metrics != metrics {
            let columns = self.columns_of(metrics);
            let rows = self.samples.values.chunks(self.metrics.len());
            self.samples.values = rows
                .flat_map(|row| columns.iter().map(|&column| row[column]))
                .collect();
            self.metrics = metrics.to_vec();
        }
        self.default_metric = default;
    }

    /// Where the samples hold `metrics`. Each metric that is not among them gets a warning.
    fn columns_of(&mut self, metrics: &[Metric]) -> Vec<usize> {
        for metric in self.metrics.iter().filter(|own| !metrics.contains(own)) {
            let metric = metric.name.clone();
            let warning = crate::Warning::new(ReportWarning::MetricDropped { metric });
            self.warnings.push(warning.about(&self.name));
        }
        let column = |metric| self.metrics.iter().position(|own| own == metric);
        metrics.iter().filter_map(column).collect()
    }

    /// Gives each sample the label `key`, with the entry of `values` that `choices` has for it.
    pub(crate) fn label_samples(&mut self, key: &str, values: &[&str], choices: &[usize]) {
        let mut known = HashMap::default();
        for (id, &choice) in self.samples.labels.iter_mut().zip(choices) {
            *id = *known.entry((*id, choice)).or_insert_with(|| {
                let others = self.labels[id.index()].iter().filter(|at| at.0 != key);
                let labels = (others.chain([(key, values[choice])]))
                    .fold(Labels::default(), |all, (key, value)| all.with(key, value));
                self.labels.push(labels);
                LabelsId::new(self.labels.len() - 1)
            });
        }
    }
}
