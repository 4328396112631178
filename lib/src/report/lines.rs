//! Cost by source line.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Report;
use crate::profile::FunctionId;

/// A line, as the code of one function has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place<'a> {
    pub function: FunctionId,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    /// The function that holds this copy of `function`.
    pub inlined_in: Option<FunctionId>,
}

/// The lines that cost something themselves, the costliest first.
pub(crate) fn lines(report: &Report) -> Vec<(Place<'_>, Vec<f64>)> {
    let mut lines = IndexMap::<_, Vec<f64>, RandomState>::default();
    for (profile, sign) in report.signed() {
        for sample in profile.samples() {
            let mut frames = sample.stack.iter().map(|&frame| &profile[frame]);
            let Some(frame) = frames.next() else { continue };
            let host = frames.find(|outer| !frame.inlined || !outer.inlined);
            let place = Place {
                function: frame.function,
                file: frame.file.as_deref(),
                line: frame.line,
                inlined_in: host.filter(|_| frame.inlined).map(|host| host.function),
            };
            let sums = (lines.entry(place)).or_insert_with(|| vec![0.0; sample.values.len()]);
            for (sum, value) in sums.iter_mut().zip(sample.values) {
                *sum += sign * value;
            }
        }
    }
    let size = |values: &[f64]| values[report.metric].abs();
    (lines.sorted_by(|_, one, _, other| size(other).total_cmp(&size(one)))).collect()
}
