//! Cost by source line.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::costs::Costs;
use super::data::Report;
use crate::profile::{Frame, Function, FunctionId};

/// What one line cost, as the code of one function has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LineCost<'a> {
    pub(crate) id: FunctionId,
    /// The function that the line is in.
    pub function: &'a Function,
    /// The source file, unless DWARF does not cover the code.
    pub file: Option<&'a str>,
    /// The number of the line.
    pub line: Option<u32>,
    /// The function that holds this copy of `function`, if it was inlined.
    pub inlined_in: Option<&'a Function>,
    /// The cost of the samples that were in the line itself, for each of [`Report::metrics`].
    pub own: Vec<f64>,
    /// The cost of the samples that have the line anywhere in their stack.
    pub total: Vec<f64>,
}

/// What tells one row of lines from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct LineKey<'a> {
    function: FunctionId,
    file: Option<&'a str>,
    line: Option<u32>,
    inlined_in: Option<FunctionId>,
}

impl Report {
    /// Every line that is in a stack, by its own cost and then by its total. The profiles must have
    /// been read with [`Detail::Lines`](crate::import::Detail::Lines).
    pub fn lines(&self) -> Vec<LineCost<'_>> {
        let sums = LineSums::new(self, |frame, host| {
            // An export gives a frame without a line its function's file, and a dump gives it none.
            let has_file = frame.line.is_some() || !self.is_difference();
            Some(LineKey {
                function: frame.function,
                file: frame.file.as_deref().filter(|_| has_file),
                line: frame.line,
                inlined_in: host,
            })
        });
        let profile = self.profile();
        let lines = sums.keys.iter().enumerate().map(|(row, key)| LineCost {
            id: key.function,
            function: &profile[key.function],
            file: key.file,
            line: key.line,
            inlined_in: key.inlined_in.map(|host| &profile[host]),
            own: sums.own[row].to_vec(),
            total: sums.total[row].to_vec(),
        });
        let mut lines: Vec<_> = lines.collect();
        // The bits of a number that is not negative order as the number does.
        let size = |values: &[f64]| values[self.metric].abs().to_bits();
        lines.sort_by_key(|line| std::cmp::Reverse([size(&line.own), size(&line.total)]));
        lines
    }
}

/// The own and the total cost of frames, added up by some key.
pub(super) struct LineSums<Key> {
    pub keys: IndexSet<Key, RandomState>,
    /// A row for each key.
    pub own: Costs,
    pub total: Costs,
}

impl<Key: std::hash::Hash + Eq> LineSums<Key> {
    /// `key_of` is given a frame and the function that it was inlined into, if it was. A frame for
    /// which it returns `None` is left out.
    pub(super) fn new<'a>(
        report: &'a Report,
        key_of: impl Fn(&'a Frame, Option<FunctionId>) -> Option<Key>,
    ) -> Self {
        let no_rows = Costs::zeros(0, report.metrics().len());
        let mut sums = Self {
            keys: IndexSet::default(),
            own: no_rows.clone(),
            total: no_rows,
        };
        // A line counts once for a sample, however often recursion puts it in the stack.
        let mut last_sample = Vec::new();
        let mut number = 0_usize;
        for (profile, sign) in report.signed() {
            // The row of each frame, and the host that it was found under.
            let mut known = vec![None; profile.frames.len()];
            for sample in profile.samples() {
                number += 1;
                let mut host = None;
                for (depth, &id) in sample.stack.iter().enumerate().rev() {
                    let frame = &profile[id];
                    let inlined_in = host.filter(|_| frame.inlined);
                    if !frame.inlined {
                        host = Some(frame.function);
                    }
                    let row = match known[id.index()] {
                        Some((row, under)) if under == inlined_in => row,
                        _ => key_of(frame, inlined_in).map(|key| sums.keys.insert_full(key).0),
                    };
                    known[id.index()] = Some((row, inlined_in));
                    let Some(row) = row else { continue };
                    last_sample.resize(sums.keys.len(), 0);
                    sums.own
                        .add(row, sample.values, if depth == 0 { sign } else { 0.0 });
                    if std::mem::replace(&mut last_sample[row], number) != number {
                        sums.total.add(row, sample.values, sign);
                    }
                }
            }
        }
        sums
    }
}
