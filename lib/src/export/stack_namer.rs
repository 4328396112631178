//! Stacks as positions in one list of names, for the formats that draw them.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::profile::{Labels, Profile, Sample};
use crate::report::{Report, Row, distinct_names};

/// The names are those of a report's rows, and then markers: frames such as `[group]` or
/// `(frames omitted)`, which stand for no function.
pub(super) struct StackNamer<'a> {
    /// The names of functions. None may be added once there is a marker.
    function_names: Vec<Cow<'a, str>>,
    markers: IndexSet<String, RandomState>,
    /// The position of each function's name.
    positions: Vec<u32>,
}

impl<'a> StackNamer<'a> {
    /// Starts with a distinct name for each of `rows`, which are all those of `report`, and no markers.
    pub(super) fn new(report: &Report, rows: &[Row<'a>]) -> Self {
        Self {
            function_names: distinct_names(rows),
            markers: IndexSet::default(),
            positions: report.function_table().positions(rows),
        }
    }

    /// Prepares for the samples of `profile`, one of [`Report::stacks`]. The functions that it has
    /// beyond the report's own become markers.
    pub(super) fn start_profile(&mut self, profile: &Profile) {
        for function in profile.functions.iter().skip(self.positions.len()) {
            let marker = self.marker(&function.name);
            self.positions.push(marker);
        }
    }

    /// The stack of `sample` as positions of names, outermost first. It starts with a marker for
    /// its group and one for its verdict if it has them, which are added if they are new.
    pub(super) fn stack_of(&mut self, profile: &Profile, sample: Sample<'_>) -> Vec<u32> {
        let labels = shown_labels(sample.labels);
        let mut stack: Vec<u32> = labels.map(|label| self.label(label)).collect();
        let functions = profile.functions_of(sample.stack).rev();
        stack.extend(functions.map(|function| self.positions[function.index()]));
        stack
    }

    /// Replaces the middle of a stack that is deeper than `most_depth` with a marker, and returns it.
    pub(super) fn shorten(&mut self, stack: &mut Vec<u32>, most_depth: usize) -> Vec<u32> {
        if stack.len() <= most_depth {
            return Vec::new();
        }
        let middle = most_depth / 2..stack.len() - most_depth / 2;
        let marker = self.marker("(frames omitted)");
        stack.splice(middle, [marker]).collect()
    }

    /// The position of the marker `[label]` for a group or a verdict, which is added if it is new.
    fn label(&mut self, label: &str) -> u32 {
        self.marker(&format!("[{label}]"))
    }

    /// The position of the marker called `name`, which is added if it is new.
    pub(super) fn marker(&mut self, name: &str) -> u32 {
        let known = self.markers.get_index_of(name);
        let index = known.unwrap_or_else(|| self.markers.insert_full(name.into()).0);
        (self.function_names.len() + index) as u32
    }

    /// The names that positions refer to: those of functions, and then those of markers.
    pub(super) fn into_names(mut self) -> Vec<Cow<'a, str>> {
        self.function_names
            .extend(self.markers.into_iter().map(Cow::Owned));
        self.function_names
    }
}

/// Those of a sample's `labels` that its stack starts with: its group and its verdict.
pub(super) fn shown_labels(labels: &Labels) -> impl Iterator<Item = &str> {
    let keys = [Labels::GROUP, Labels::VERDICT].into_iter();
    keys.filter_map(|key| labels.get(key))
}
