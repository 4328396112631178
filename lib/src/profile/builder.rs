use std::hash::{BuildHasher, Hash};
use std::ops::{Deref, DerefMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::{
    Figure, Frame, FrameId, Function, FunctionId, Gap, GapKind, Labels, LabelsId, Metric, Module,
    ModuleId, Profile, StackId, Unit,
};
use crate::Warning;
use crate::diagnostic::{DumpWarning, GapCause, Tool};
use crate::format::heap::Counts;
use crate::stack_list::StackList;

/// A [`Profile`] under construction. Equal modules, functions, frames and labels get one id.
///
/// It dereferences to the profile as it is so far.
#[derive(Clone, Debug)]
pub(crate) struct Builder {
    profile: Profile,
    module_index: Interner,
    function_index: Interner,
    frame_index: Interner,
    label_index: Interner,
}

impl LabelsId {
    /// The empty set of labels.
    pub(crate) const NONE: Self = Self(0);
}

impl Builder {
    /// Starts an empty profile. Reports show the metric at position `default_metric` unless they are
    /// asked for another.
    pub(crate) fn new(
        name: impl Into<String>,
        metrics: Vec<Metric>,
        default_metric: usize,
    ) -> Self {
        assert!(
            default_metric < metrics.len(),
            "a profile has a default metric"
        );
        let mut builder = Self {
            profile: Profile {
                name: name.into(),
                metrics,
                default_metric,
                runs: 1,
                ..Profile::default()
            },
            module_index: Interner::default(),
            function_index: Interner::default(),
            frame_index: Interner::default(),
            label_index: Interner::default(),
        };
        builder.labels(Labels::default());
        builder
    }

    /// Starts a builder for frames that are wanted for their names, and get no samples.
    pub(crate) fn of_frames() -> Self {
        Self::new("", vec![Metric::new("samples", Unit::Count)], 0)
    }

    /// The ID of `module`, which is added if it is new.
    pub(crate) fn module(&mut self, module: Module) -> ModuleId {
        ModuleId::new(self.module_index.intern(&mut self.profile.modules, module))
    }

    /// The ID of `function`, which is added if it is new.
    pub(crate) fn function(&mut self, function: Function) -> FunctionId {
        FunctionId::new(
            self.function_index
                .intern(&mut self.profile.functions, function),
        )
    }

    /// The ID of `frame`, which is added if it is new.
    pub(crate) fn frame(&mut self, frame: Frame) -> FrameId {
        FrameId::new(self.frame_index.intern(&mut self.profile.frames, frame))
    }

    /// A frame that is only a name, such as `main.c:14` or a C++ type.
    pub(crate) fn named_frame(&mut self, name: &str) -> FrameId {
        let function = self.function(Function::named(name));
        self.frame(Frame::of(function))
    }

    /// The ID of a set of `labels`, which is added if it is new.
    pub(crate) fn labels(&mut self, labels: Labels) -> LabelsId {
        LabelsId::new(self.label_index.intern(&mut self.profile.labels, labels))
    }

    /// Adds a stack, innermost frame first, that samples can then be given.
    pub(crate) fn stack(&mut self, frames: &[FrameId]) -> StackId {
        self.profile.samples.add_stack(frames)
    }

    /// Adds all of `stacks`, and returns their IDs in order.
    pub(crate) fn stacks(&mut self, stacks: StackList<FrameId>) -> Vec<StackId> {
        self.profile.samples.add_stacks(stacks)
    }

    /// Removes from each stack as many of its innermost frames as `unwanted` gives for it.
    #[cfg(feature = "pprof")]
    pub(crate) fn trim_stacks(&mut self, unwanted: impl Fn(&[FrameId]) -> usize) {
        let stacks = self.profile.samples.stacks_mut();
        stacks.remove_from_each(|stack| 0..unwanted(stack));
    }

    /// Adds a sample. `stack` is innermost first, and `values` has one entry for each metric.
    pub(crate) fn sample(&mut self, stack: &[FrameId], values: &[f64], labels: LabelsId) {
        self.profile.add_sample(stack, values, labels);
    }

    /// Adds a sample with no labels, whose values are the live bytes and objects and, if the
    /// profile has metrics for them, the allocated bytes and objects.
    pub(crate) fn heap_sample(&mut self, stack: StackId, Counts { live, allocated }: Counts) {
        let values = [live.bytes, live.objects, allocated.bytes, allocated.objects];
        let count = self.metrics.len();
        self.add_sample_of(
            stack,
            &values.map(|value| value as f64)[..count],
            LabelsId::NONE,
        );
    }

    /// Adds a warning, after the name of the file.
    pub(crate) fn warn(&mut self, facts: DumpWarning) {
        self.push_warning(Warning::new(facts));
    }

    /// Adds a note. It does not name the file, so that a series says it once.
    pub(crate) fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// Adds a note with figures of this file, which only a report of it alone shows.
    pub(crate) fn file_note(&mut self, text: String) {
        self.file_notes.push(text);
    }

    /// Adds a number about the whole run.
    pub(crate) fn figure(&mut self, name: &str, value: u64) {
        self.figures.push(Figure {
            name: name.to_owned(),
            value: value as f64,
        });
    }

    /// Adds a `warning` that is already made, after the name of the file.
    pub(crate) fn push_warning(&mut self, warning: Warning) {
        let named = warning.about(&self.name);
        self.warnings.push(named);
    }

    /// As [`push_warning`](Self::push_warning), if there is one.
    pub(crate) fn push_optional_warning(&mut self, warning: Option<Warning>) {
        if let Some(warning) = warning {
            self.push_warning(warning);
        }
    }

    /// Adds a gap for the samples that `tool` left without frames, if there are any. It becomes a
    /// warning if they hold over 1% of the profile. All samples must have been added.
    pub(crate) fn explain_empty_stacks(&mut self, tool: Tool) {
        /// Start-up code and the allocator itself may allocate a little with no frame to show.
        const TOLERATED: f64 = 0.01;
        if self.has_empty_stack() {
            self.gaps.push(Gap {
                kind: GapKind::Frameless {
                    tolerated: TOLERATED,
                },
                subject: "empty stacks".to_owned(),
                frames: Vec::new(),
                cause: GapCause::EmptyStack(tool),
            });
        }
    }

    /// The frame `unknown`, for the blocks whose caller the log of `tool` does not give. It also adds a
    /// gap, which becomes a warning if those hold over 90% of the profile.
    pub(crate) fn unknown_caller(&mut self, tool: Tool) -> FrameId {
        /// The C library's own blocks have no caller in a healthy log, and may be most of a small heap.
        const TOLERATED: f64 = 0.9;
        let frame = self.named_frame("unknown");
        self.gaps.push(Gap {
            kind: GapKind::Frameless {
                tolerated: TOLERATED,
            },
            subject: "unknown callers".to_owned(),
            frames: vec![frame],
            cause: GapCause::UnknownCaller(tool),
        });
        frame
    }

    pub(crate) fn finish(self) -> Profile {
        self.profile
    }
}

impl Deref for Builder {
    type Target = Profile;

    fn deref(&self) -> &Profile {
        &self.profile
    }
}

impl DerefMut for Builder {
    fn deref_mut(&mut self) -> &mut Profile {
        &mut self.profile
    }
}

/// Finds items in a list that it does not own.
#[derive(Clone, Debug, Default)]
struct Interner {
    /// Hashes are kept, so that growing reads no item.
    entries: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Interner {
    /// The position of `item`, which is added if it is new.
    fn intern<T: Hash + Eq>(&mut self, items: &mut Vec<T>, item: T) -> usize {
        let hash = self.hasher.hash_one(&item) as u32;
        // The table reads both ends of a hash.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let is_it = |&(known, at): &(u32, u32)| known == hash && items[at as usize] == item;
        let entry = self.entries.entry(spread(hash), is_it, |at| spread(at.0));
        let entry = entry.or_insert_with(|| {
            items.push(item);
            (hash, items.len() as u32 - 1)
        });
        entry.get().1 as usize
    }
}
