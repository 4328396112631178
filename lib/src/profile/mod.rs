//! The one model that every report reads, whatever file it came from.
//!
//! A [`Profile`] is a list of [`Sample`]s. Each has one value for each [`Metric`] and a stack of
//! [`Frame`]s, innermost first. A gmon.out has no stacks: its samples are one function deep, and
//! who called whom is in [`Profile::arcs`]. A recording has both.
//!
//! [`import`](crate::import) reads profiles from files, and a [`ProfileBuilder`] makes one from your
//! own measurements.

mod builder;
mod excerpt;
mod function;
mod gaps;
mod merge;
mod metric;
pub(crate) mod names;
mod noise;
mod own;
mod pairs;
mod period;
mod place;
mod samples;

use std::ops::{Index, Range};
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

pub(crate) use builder::Builder;
pub(crate) use excerpt::excerpt;
pub use function::Function;
pub(crate) use function::OtherNames;
pub(crate) use gaps::{Gap, GapKind, weigh_gaps, weigh_gaps_of_series};
pub(crate) use merge::{Repeats, match_shapes, merge, shared_metrics};
pub use metric::{Metric, Unit};
pub(crate) use metric::{Number, Values};
pub(crate) use noise::{HeapSampling, Noise};
pub use own::ProfileBuilder;
pub(crate) use pairs::{Pair, pair_by};
pub(crate) use period::find_periods;
pub use place::SourcePlace;
pub(crate) use samples::StackId;
use samples::{Draft, Samples};
pub use samples::{Labels, Sample};

use crate::address::{RuntimeAddress, StaticAddress};
use crate::diagnostic::Warnings;
use crate::format::recording::WALL;
use crate::image::{Image, SourceLine};
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// The name of the metric that counts calls.
pub(crate) const CALLS: &str = "calls";

/// Located and named samples, with what is known about the whole run.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub(crate) name: String,
    pub(crate) metrics: Vec<Metric>,
    pub(crate) default_metric: usize,
    pub(crate) modules: Vec<Module>,
    pub(crate) functions: Vec<Function>,
    pub(crate) frames: Vec<Frame>,
    labels: Vec<Labels>,
    samples: Samples,
    pub(crate) arcs: Option<Vec<CallArc>>,
    /// Whether it has both `arcs` and whole stacks, as a recording does.
    pub(crate) has_stacks_beside_arcs: bool,
    pub(crate) block_counts: Vec<BlockCount>,
    pub(crate) figures: Vec<Figure>,
    pub(crate) time: Option<f64>,
    /// Bytes of code in one histogram bin, for a profile that was a histogram.
    pub(crate) bin_size: Option<f64>,
    /// How many runs have been added up in it.
    pub(crate) runs: u32,
    /// The recording that it is one process of. All processes of a recording are one run.
    pub(crate) recording: Option<Recording>,
    /// When its process or its recording began and ended, in seconds since 1970. Several runs are laid end to end.
    pub(crate) span: Option<Range<f64>>,
    /// Where the loader put the C library of its process, if it chose that at random.
    pub(crate) random_libc_address: Option<RuntimeAddress>,
    /// Whether it and an earlier gmon.out of its job are of a process and its forked child, or of two such
    /// children.
    pub(crate) is_forked: bool,
    /// What one sample weighs, if the only metric is a sum of such weights.
    pub(crate) period: Option<f64>,
    /// How blocks were sampled, for a heap profile that did not record them all.
    pub(crate) heap_sampling: Option<HeapSampling>,
    /// Whether its stacks were made up from call counts.
    pub(crate) has_estimated_stacks: bool,
    /// Whether it is a leak checker's report of a whole check that found no leak.
    pub(crate) is_clean_leak_check: bool,
    /// The binaries in which the lines of frames can still be looked up.
    pub(crate) images: HashMap<ModuleId, Arc<Image>>,
    pub(crate) gaps: Vec<Gap>,
    pub(crate) warnings: Warnings,
    /// What the reader should know and need not act on, such as how the addresses were located.
    pub(crate) notes: Vec<String>,
    /// Notes with the figures of its one file. They say nothing of a sum or a comparison.
    pub(crate) file_notes: Vec<String>,
    pub(crate) inputs: Vec<PathBuf>,
}

/// What tells one recording from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Recording {
    /// The name that is in each of its files of stacks.
    Named(String),
    /// For a recording without stacks: its folder, and the copy of the call counter that was made for it.
    InFolder { folder: PathBuf, counter: PathBuf },
}

macro_rules! id {
    ($(#[$doc:meta])* $vis:vis $id:ident => $table:ident: $item:ty) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        $vis struct $id(u32);

        impl $id {
            pub(crate) fn new(index: usize) -> Self {
                Self(u32::try_from(index).expect("memory runs out before four billion entries"))
            }

            pub(crate) fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Index<$id> for Profile {
            type Output = $item;

            fn index(&self, id: $id) -> &$item {
                &self.$table[id.index()]
            }
        }
    };
}

id! {
    /// Names a [`Module`]: `profile[id]`.
    pub ModuleId => modules: Module
}
id! {
    /// Names a [`Function`]: `profile[id]`.
    pub FunctionId => functions: Function
}
id! {
    /// Names a [`Frame`]: `profile[id]`.
    pub FrameId => frames: Frame
}
id! {
    pub(crate) LabelsId => labels: Labels
}

impl Index<StackId> for Profile {
    type Output = [FrameId];

    fn index(&self, id: StackId) -> &[FrameId] {
        self.samples.stack(id)
    }
}

/// An executable or a library that the process had loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Module {
    /// Where its binary was found or, failing that, the path that the dump gives.
    pub path: Arc<str>,
    /// Its build ID, if it has one.
    pub build_id: Option<Vec<u8>>,
}

impl Module {
    /// The last part of the path.
    pub fn name(&self) -> &str {
        crate::text::file_name(&self.path)
    }
}

/// A place in a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// An address inside the instruction.
    pub address: Option<StaticAddress>,
    /// The source file of the line.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
    /// Whether the function was inlined into that of the next frame.
    pub inlined: bool,
    /// The module whose binary has the lines of `address`, if they have not been looked up.
    pub(crate) lines_in: Option<ModuleId>,
}

impl Frame {
    /// The frame at `address` in `function`, with no line.
    pub(crate) fn at(function: FunctionId, address: StaticAddress) -> Self {
        Self {
            address: Some(address),
            ..Self::of(function)
        }
    }

    /// A frame about which only the function is known.
    pub(crate) fn of(function: FunctionId) -> Self {
        Self {
            function,
            address: None,
            file: None,
            line: None,
            inlined: false,
            lines_in: None,
        }
    }
}

/// How often one place called a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallArc {
    /// The call site; `None` if it is outside the profiled code.
    pub caller: Option<FrameId>,
    /// The entry of the function that was called.
    pub callee: FrameId,
    /// The number of calls.
    pub calls: u64,
}

/// How often a basic block ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BlockCount {
    /// The start of the block.
    pub frame: FrameId,
    /// The number of executions.
    pub count: u64,
}

/// A number about the whole run that does not add up with the samples, such as the size of the
/// address space.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Figure {
    /// Its name.
    pub name: String,
    /// Its value, in bytes unless the name says otherwise.
    pub value: f64,
}

impl Profile {
    /// What to call this profile: the path or paths that it was read from.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What the samples measure.
    pub fn metrics(&self) -> &[Metric] {
        &self.metrics
    }

    /// The position in [`metrics`](Self::metrics) of the one called `name`, or of the default. Case is
    /// ignored, and a name that it lacks is an error.
    pub fn metric(&self, name: Option<&str>) -> Result<usize> {
        let Some(name) = name else {
            return Ok(self.default_metric);
        };
        self.metrics
            .iter()
            .position(|metric| metric.name.eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                let known = self.metrics.iter().map(|metric| metric.name.clone());
                Error::new(ErrorKind::NotFound, format!("it has no metric `{name}`"))
                    .with_hint(Hint::ChooseMetric(known.collect()))
                    .in_file(&self.name)
            })
    }

    /// The samples, in the order of the file.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> + Clone {
        (0..self.samples.labels.len()).map(|index| self.sample(index))
    }

    /// The sample at position `index`.
    pub(crate) fn sample(&self, index: usize) -> Sample<'_> {
        let (samples, width) = (&self.samples, self.metrics.len());
        Sample {
            stack: &self[samples.stack_ids[index]],
            values: &samples.values[index * width..][..width],
            labels: &self[samples.labels[index]],
        }
    }

    /// Whether it is a picture of the memory that was live at one moment.
    pub(crate) fn is_of_memory(&self) -> bool {
        self.metric(Some("inuse_space")).is_ok()
    }

    /// Whether the cost of some sample belongs to no frame.
    pub(crate) fn has_empty_stack(&self) -> bool {
        self.samples().any(|sample| sample.stack.is_empty())
    }

    /// The lines of a frame that was read without them, innermost first. There are none if it has
    /// its line already, or if its binary has no DWARF.
    pub(crate) fn unread_lines(&self, frame: &Frame) -> Arc<[SourceLine]> {
        let image = frame.lines_in.and_then(|module| self.images.get(&module));
        match image.zip(frame.address) {
            Some((image, address)) => image.source_lines(address),
            None => Arc::default(),
        }
    }

    /// Every set of labels that a sample may have.
    pub fn label_sets(&self) -> &[Labels] {
        &self.labels
    }

    /// The function of each frame of `stack`.
    pub(crate) fn functions_of(
        &self,
        stack: &[FrameId],
    ) -> impl DoubleEndedIterator<Item = FunctionId> + ExactSizeIterator {
        stack.iter().map(|&frame| self[frame].function)
    }

    /// For each frame, whether its function passes `test`. `None` if none does, so that no stack need be searched.
    pub(crate) fn mark_frames(&self, test: impl Fn(&Function) -> bool) -> Option<Vec<bool>> {
        let passes = Vec::from_iter(self.functions.iter().map(test));
        let marks = self.frames.iter().map(|it| passes[it.function.index()]);
        passes.contains(&true).then(|| marks.collect())
    }

    /// The sum of all samples, for each metric.
    pub fn totals(&self) -> Vec<f64> {
        let mut totals = vec![0.0; self.metrics.len()];
        for sample in self.samples() {
            add(&mut totals, sample.values);
        }
        totals
    }

    /// Whether it has call counts in place of stacks, as a gmon.out does.
    pub(crate) fn lacks_stacks(&self) -> bool {
        self.arcs.is_some() && !self.has_stacks_beside_arcs
    }

    /// Makes a recording like a gmon.out: each sample keeps only the code that was running, and
    /// waiting counts for nothing.
    pub(crate) fn forget_stacks(&mut self) {
        if !std::mem::take(&mut self.has_stacks_beside_arcs) {
            return;
        }
        self.keep_innermost_functions();
        if let Ok(wall) = self.metric(Some(WALL)) {
            self.replace_samples(|_, sample, keep| {
                sample.values.remove(wall);
                if sample.values.iter().skip(1).any(|&value| value != 0.0) {
                    keep(sample);
                }
            });
            self.metrics.remove(wall);
            self.default_metric = self.default_metric.min(self.metrics.len() - 1);
        }
    }

    /// Cuts each stack to its innermost function, and what was inlined into that.
    pub(crate) fn keep_innermost_functions(&mut self) {
        let is_inlined = Vec::from_iter(self.frames.iter().map(|frame| frame.inlined));
        self.replace_samples(|_, sample, keep| {
            let inlined = sample.stack.iter().take_while(|it| is_inlined[it.index()]);
            sample.stack.truncate(inlined.count() + 1);
            keep(sample);
        });
    }

    /// Who called whom, for a profile that counted calls.
    pub fn arcs(&self) -> Option<&[CallArc]> {
        self.arcs.as_deref()
    }

    /// Basic-block counts, where the file has them.
    pub fn block_counts(&self) -> &[BlockCount] {
        &self.block_counts
    }

    /// Numbers about the whole run.
    pub fn figures(&self) -> &[Figure] {
        &self.figures
    }

    /// When it was recorded, if the file says: in seconds since 1970 or, for one moment of a
    /// recording, since that started.
    pub fn time(&self) -> Option<f64> {
        self.time
    }

    /// What was dropped, guessed or left nameless.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Every file that was read to make it, none of which an output may replace.
    pub fn inputs(&self) -> &[PathBuf] {
        &self.inputs
    }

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
        let stack = self.samples.add_stack(stack);
        self.add_sample_of(stack, values, labels);
    }

    /// Adds a sample of a stack that the profile has already.
    pub(crate) fn add_sample_of(&mut self, stack: StackId, values: &[f64], labels: LabelsId) {
        assert_eq!(
            values.len(),
            self.metrics.len(),
            "one value for each metric"
        );
        self.samples.push(stack, values, labels);
    }

    /// Rebuilds the samples. `replace` gets the position and a changeable copy of each, and a
    /// function to call for each sample that is to take its place: not at all to drop it, or
    /// several times to split it.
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
                let stack = samples.add_stack(&kept.stack);
                samples.push(stack, &kept.values, kept.labels);
            });
        }
        self.samples = samples;
    }

    /// For each of `parts`, a copy that has only the samples at those positions.
    #[cfg(feature = "exports")]
    pub(crate) fn split(&self, parts: Vec<Vec<usize>>) -> impl Iterator<Item = Self> {
        let mut without_samples = None;
        parts.into_iter().map(move |positions| {
            let empty = without_samples.get_or_insert_with(|| Self {
                samples: self.samples.only_stacks(),
                ..self.clone()
            });
            let mut part = empty.clone();
            for position in positions {
                let (stack, labels) = (
                    self.samples.stack_ids[position],
                    self.samples.labels[position],
                );
                part.add_sample_of(stack, self.sample(position).values, labels);
            }
            part
        })
    }

    /// Multiplies every value and every count by `factor`. Counts of calls and of basic blocks are
    /// rounded.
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

    /// Turns pprof's `cpu` in nanoseconds, if the profile has it, into our own `seconds`, and gives
    /// `wall` that unit too.
    pub(crate) fn convert_times_to_seconds(&mut self) {
        for (name, own_name) in [("cpu", "seconds"), (WALL, WALL)] {
            let in_pprof = Metric::new(name, Unit::Nanoseconds);
            let Some(column) = self.metrics.iter().position(|metric| *metric == in_pprof) else {
                continue;
            };
            for values in self.samples.values.chunks_mut(self.metrics.len()) {
                values[column] /= Unit::NANOSECONDS_PER_SECOND;
            }
            self.metrics[column] = Metric::new(own_name, Unit::Seconds);
            // Only a profile of one metric has a period, which is in that metric's unit.
            self.period = self.period.map(|it| it / Unit::NANOSECONDS_PER_SECOND);
        }
    }

    /// Keeps only `metrics`, all of which it has, in their order, and makes the one at `default` its
    /// default. Each metric that is dropped gets a note.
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

    /// Where the samples hold `metrics`. Each metric that is not among them gets a note.
    fn columns_of(&mut self, metrics: &[Metric]) -> Vec<usize> {
        for metric in self.metrics.iter().filter(|own| !metrics.contains(own)) {
            let name = &metric.name;
            self.notes.push(format!(
                "`{name}` is left out, since not every profile has it"
            ));
        }
        let column = |metric| self.metrics.iter().position(|own| own == metric);
        metrics.iter().filter_map(column).collect()
    }

    /// Gives each sample the label `key`, with the entry of `values` that `choices` has for it. It
    /// replaces any earlier value under that key.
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

/// Adds one row of values to another.
pub(crate) fn add(sums: &mut [f64], values: &[f64]) {
    for (sum, value) in sums.iter_mut().zip(values) {
        *sum += value;
    }
}
