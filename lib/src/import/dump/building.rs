//! The steps that the importers of dumps and logs share.

use crate::Warning;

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

    /// Makes a warning of `code` and `text`, and adds it after the name of the file.
    pub(super) fn warn_with_file_name(&mut self, code: &'static str, text: impl std::fmt::Display) {
        self.warn(code, format!("{}: {text}", self.name));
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
        self.push_optional_warning(skipped.warning("among the mappings"));
        list
    }

    /// Adds a `warning` that is already made, if there is one, after the name of the file.
    pub(super) fn push_optional_warning(&mut self, warning: Option<Warning>) {
        let named = warning.map(|warning| warning.about(&self.name));
        self.warnings.extend(named);
    }

    /// Gives `cause` as the reason why some samples have no frames, if any has none. All samples must
    /// have been added.
    pub(super) fn explain_empty_stacks(&mut self, cause: &str) {
        /// Start-up code and the allocator itself may allocate a little with no frame to show.
        const TOLERATED: f64 = 0.01;
        if self.has_empty_stack() {
            self.gaps.push(Gap {
                kind: GapKind::Frameless {
                    tolerated: TOLERATED,
                },
                subject: "has no frame of the program, so no function is charged with it"
                    .to_owned(),
                frames: Vec::new(),
                cause: cause.to_owned(),
                hint: None,
            });
        }
    }

    /// The frame of the blocks whose caller a log does not give. `cause` says why it may not.
    pub(super) fn unknown_caller(&mut self, cause: &str) -> FrameId {
        /// The C library's own blocks have no caller in a healthy log, and may be most of a small heap.
        const TOLERATED: f64 = 0.9;
        let frame = self.named_frame("unknown");
        self.gaps.push(Gap {
            kind: GapKind::Frameless {
                tolerated: TOLERATED,
            },
            subject: "is from `unknown`".to_owned(),
            frames: vec![frame],
            cause: cause.to_owned(),
            hint: None,
        });
        frame
    }
}
