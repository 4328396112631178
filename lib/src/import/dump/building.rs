//! The steps that the importers of dumps and logs share.

use crate::Warning;
use crate::diagnostic::{DumpWarning, GapCause, PartOfFile, Tool};

use crate::format::heap::{Counts, Mappings};
use crate::format::maps::Mapping;
use crate::import::job::Job;
use crate::profile::{Builder, Figure, FrameId, Gap, GapKind, LabelsId, Metric, Unit};

impl Job<'_> {
    /// An empty profile that is named after the file.
    pub(super) fn builder(self, metrics: Vec<Metric>, default_metric: usize) -> Builder {
        Builder::new(
            self.file.path().display().to_string(),
            metrics,
            default_metric,
        )
    }

    /// A profile of live memory and, if the file tells, of all that was ever allocated.
    pub(super) fn heap_builder(self, has_allocated: bool) -> Builder {
        let mut metrics = vec![
            Metric::new("inuse_space", Unit::Bytes),
            Metric::new("inuse_objects", Unit::Count),
        ];
        if has_allocated {
            metrics.push(Metric::new("alloc_space", Unit::Bytes));
            metrics.push(Metric::new("alloc_objects", Unit::Count));
        }
        self.builder(metrics, 0)
    }
}

impl Builder {
    /// Adds a sample to a [`Job::heap_builder`].
    pub(super) fn heap_sample(&mut self, stack: &[FrameId], Counts { live, allocated }: Counts) {
        let values = [live.bytes, live.objects, allocated.bytes, allocated.objects];
        let count = self.metrics.len();
        self.sample(
            stack,
            &values.map(|value| value as f64)[..count],
            LabelsId::NONE,
        );
    }

    /// Adds a warning, after the name of the file.
    pub(super) fn warn(&mut self, facts: DumpWarning) {
        self.push_optional_warning(Some(Warning::new(facts)));
    }

    /// Adds a note. It does not name the file, so that a series says it once.
    pub(super) fn note(&mut self, text: String) {
        self.notes.push(text);
    }

    /// Adds a number about the whole run.
    pub(super) fn figure(&mut self, name: &str, value: u64) {
        self.figures.push(Figure {
            name: name.to_owned(),
            value: value as f64,
        });
    }

    /// The mappings that a profile ends with, once the lines that were none have been reported.
    pub(super) fn take_mappings(&mut self, mappings: Option<Mappings>) -> Vec<Mapping> {
        let Mappings { list, skipped } = mappings.unwrap_or_default();
        self.push_optional_warning(skipped.warning(PartOfFile::Mappings));
        list
    }

    /// Adds a `warning` that is already made, if there is one, after the name of the file.
    pub(super) fn push_optional_warning(&mut self, warning: Option<Warning>) {
        let named = warning.map(|warning| warning.about(&self.name));
        self.warnings.extend(named);
    }

    /// Notes that `tool` left some samples without frames, if any has none. All samples must have been
    /// added.
    pub(super) fn explain_empty_stacks(&mut self, tool: Tool) {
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

    /// The frame of the blocks whose caller the log of `tool` does not give.
    pub(super) fn unknown_caller(&mut self, tool: Tool) -> FrameId {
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
}
