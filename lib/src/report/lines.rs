//! Cost by source line, and how often each basic block ran.

use super::sums::{Change, Sides, largest_first, sum_by_frame};
use crate::profile::{Frame, Function, FunctionId, Profile, pair_by};

/// What one line cost, as the code of one function has it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LineCost<'a> {
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) id: FunctionId,
    /// The function that the line is in.
    pub function: &'a Function,
    /// The source file, unless DWARF does not cover the code.
    pub file: Option<&'a str>,
    /// The number of the line.
    pub line: Option<u32>,
    /// The function that holds this copy of `function`, if it was inlined.
    pub inlined_in: Option<&'a Function>,
    /// The cost of the samples that were in the line itself, for each of [`Report::metrics`](super::Report::metrics).
    pub own: Vec<f64>,
    /// The cost of the samples that have the line anywhere in their stack.
    pub total: Vec<f64>,
    /// How its own cost changed, if there is a baseline.
    pub change: Option<Change>,
}

/// Every line that is in a stack, by its own cost and then by its total.
pub(super) fn lines(sides: Sides<'_>) -> Vec<LineCost<'_>> {
    let (keys, sums) = sum_by_frame(sides, |frame, inlined_in| {
        // An export gives a frame without a line its function's file, and a dump gives it none.
        let has_file = frame.line.is_some() || sides.baseline.is_none();
        let file = frame.file.as_deref().filter(|_| has_file);
        Some((frame.function, file, frame.line, inlined_in))
    });
    let mut lines = Vec::new();
    for (row, (id, file, line, inlined_in)) in keys.into_iter().enumerate() {
        lines.push(LineCost {
            id,
            function: &sides.profile[id],
            file,
            line,
            inlined_in: inlined_in.map(|host| &sides.profile[host]),
            own: sums.own(row).to_vec(),
            total: sums.total(row).to_vec(),
            change: sums.change(row),
        });
    }
    lines.sort_by_key(|line| [line.own[sides.metric], line.total[sides.metric]].map(largest_first));
    lines
}

/// The start of each basic block and its count less the baseline's, the most frequent first.
pub(super) fn basic_blocks<'a>(sides: Sides<'a>) -> Vec<(&'a Frame, i128)> {
    let counts = |side: &'a Profile| {
        let blocks = side.block_counts().iter();
        blocks.map(move |block| (&side[block.frame], block.count))
    };
    let old = sides.baseline.into_iter().flat_map(counts);
    let pairs = pair_by(counts(sides.profile), old, |&(start, _)| start);
    let blocks = pairs
        .iter()
        .map(|(&start, pair)| (start, pair.growth(|&(_, count)| count)));
    let mut blocks = Vec::from_iter(blocks);
    blocks.sort_by_key(|&(_, count)| -count.abs());
    blocks
}
