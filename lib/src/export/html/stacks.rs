//! The stacks of a view, from which the page's script draws any graph. No table depends on them.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use super::columns::{MetricColumns, heaviest_first, push_row};
use super::names::Names;
use crate::export::stack_namer::StackNamer;
use crate::export::svg::DEEPEST_DRAWN;
use crate::profile::add;
use crate::report::estimate::CALLERS_OMITTED;
use crate::report::{Report, Row};

const CALLEES_OMITTED: &str = "(callees omitted)";

/// Stacks, each outermost first, to their values: the profile's for each metric and, in a comparison,
/// then the baseline's, and then the variances that sampling gives their differences.
type Stacks = IndexMap<Vec<u32>, Vec<f64>, RandomState>;

/// Stacks, outermost frame first. Each has only the frames that differ from the one before.
///
/// The whole stacks come first. Those that had no room follow twice: their outer ends, for the graph
/// from the top down, and then their innermost functions, for the inverted graph.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StackTable {
    /// For each stack, how many frames it shares with the one before, and how many it has in all.
    shared: Vec<usize>,
    depth: Vec<usize>,
    frames: Vec<u32>,
    /// A column for each of the values of [`Stacks`].
    columns: MetricColumns,
    first_outer_end: usize,
    first_inner_end: usize,
    /// Whether the stacks were made up from call counts.
    is_estimated: bool,
}

impl StackTable {
    /// The stacks of the profile and of its baseline, with equal ones added up. A very deep stack loses
    /// its middle and, past `room` frames in all, the lightest stacks are cut. `rows` are all those of
    /// `report`, and `positions` has the position of each function's name.
    pub(super) fn new(
        report: &Report,
        rows: &[Row<'_>],
        room: usize,
        positions: &[u32],
        names: &mut Names,
    ) -> Self {
        let mut namer = StackNamer::new(report, rows);
        let metrics = report.metrics().len();
        let (costs, width) = match report.is_difference() {
            true => (2 * metrics, 3 * metrics),
            false => (metrics, metrics),
        };
        let stacks = added_up(report, &mut namer, width);
        let markers = [CALLEES_OMITTED, CALLERS_OMITTED].map(|name| namer.marker(name));
        let [whole, outer_ends, inner_ends] = with_lightest_cut(stacks, costs, markers, room);
        let functions = rows.iter().map(|row| positions[row.id.index()]);
        let names = names.of_stacks(namer, functions.collect());
        let mut table = Self {
            shared: Vec::new(),
            depth: Vec::new(),
            frames: Vec::new(),
            columns: vec![Vec::new(); width],
            first_outer_end: whole.len(),
            first_inner_end: whole.len() + outer_ends.len(),
            is_estimated: report.lacks_stacks() || report.profile().has_estimated_stacks,
        };
        let mut previous: &[u32] = &[];
        for (stack, values) in whole.iter().chain(&outer_ends).chain(&inner_ends) {
            let shared = shared_frames(previous, stack);
            table.shared.push(shared);
            table.depth.push(stack.len());
            let differing = stack[shared..].iter();
            table
                .frames
                .extend(differing.map(|&name| names[name as usize]));
            push_row(&mut table.columns, values);
            previous = stack;
        }
        table
    }
}

/// The stacks of `report` that have a cost, each with `width` values, sorted.
fn added_up(report: &Report, namer: &mut StackNamer<'_>, width: usize) -> Stacks {
    let (metrics, noises) = (report.metrics().len(), report.sides().noises());
    let mut stacks = Stacks::default();
    for (side, profile) in report.stacks().iter().enumerate() {
        namer.start_profile(profile);
        for sample in profile.samples() {
            let mut stack = namer.stack_of(profile, sample);
            namer.shorten(&mut stack, DEEPEST_DRAWN);
            let sums = stacks.entry(stack).or_insert_with(|| vec![0.0; width]);
            add(&mut sums[side * metrics..], sample.values);
            for (metric, noise) in noises.get(side).into_iter().flatten().enumerate() {
                sums[2 * metrics + metric] += noise.variance(sample.values);
            }
        }
    }
    stacks.retain(|_, values| values.iter().any(|&value| value != 0.0));
    stacks.sort_unstable_keys();
    stacks
}

/// Keeps whole the heaviest of the sorted `stacks`, by their first `costs` values, until they have
/// `room` frames. Returns those, the outer ends of the others, and their inner ends, each sorted.
///
/// An outer end is as much of a stack as a whole one shares, so every box from the top down keeps all
/// of its cost. An inner end is the innermost function, which so keeps all of its self cost.
fn with_lightest_cut(
    mut stacks: Stacks,
    costs: usize,
    [no_callees, no_callers]: [u32; 2],
    mut room: usize,
) -> [Stacks; 3] {
    let (mut outer_ends, mut inner_ends) = (Stacks::default(), Stacks::default());
    if stacks.keys().map(Vec::len).sum::<usize>() <= room {
        return [stacks, outer_ends, inner_ends];
    }
    let mut is_whole = vec![false; stacks.len()];
    for position in heaviest_first(&Vec::from_iter(stacks.values().map(|it| &it[..costs]))) {
        let depth = stacks.get_index(position).map_or(0, |(it, _)| it.len());
        is_whole[position] = depth <= room;
        room = room.saturating_sub(depth);
    }
    let whole = stacks
        .keys()
        .zip(&is_whole)
        .filter(|&(_, &is_whole)| is_whole);
    let whole = Vec::from_iter(whole.map(|(stack, _)| stack));
    let mut passed = 0;
    for ((stack, values), &is_whole) in stacks.iter().zip(&is_whole) {
        if is_whole {
            passed += 1;
            continue;
        }
        // In sorted order, the nearest whole stack on either side shares the most.
        let nearest = &whole[usize::max(passed, 1) - 1..whole.len().min(passed + 1)];
        let shared = nearest.iter().map(|other| shared_frames(other, stack));
        let (outer, callees) = stack.split_at(shared.fold(1, usize::max));
        let (callers, inner) = stack.split_at(stack.len() - 1);
        let outer = outer
            .iter()
            .copied()
            .chain(callees.first().map(|_| no_callees));
        let inner = callers
            .first()
            .map(|_| no_callers)
            .into_iter()
            .chain([inner[0]]);
        for (ends, end) in [
            (&mut outer_ends, outer.collect()),
            (&mut inner_ends, inner.collect()),
        ] {
            add(
                ends.entry(end).or_insert_with(|| vec![0.0; values.len()]),
                values,
            );
        }
    }
    let mut is_whole = is_whole.into_iter();
    stacks.retain(|_, _| is_whole.next() == Some(true));
    outer_ends.sort_unstable_keys();
    inner_ends.sort_unstable_keys();
    [stacks, outer_ends, inner_ends]
}

/// How many of their outermost frames two stacks have in common.
fn shared_frames(one: &[u32], other: &[u32]) -> usize {
    let pairs = one.iter().zip(other);
    pairs.take_while(|(one, other)| one == other).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_heavy_in_any_metric_stays_whole_and_the_rest_keeps_both_ends() {
        const NO_CALLEES: u32 = 98;
        const NO_CALLERS: u32 = 99;
        let stacks = Stacks::from_iter([
            (vec![7, 1, 2, 3], vec![100.0, 0.0]),
            (vec![7, 1, 4, 5], vec![800.0, 0.0]),
            (vec![7, 6, 3], vec![200.0, 0.0]),
            (vec![7, 8], vec![0.0, 1.0]),
        ]);
        let cut = with_lightest_cut(stacks, 2, [NO_CALLEES, NO_CALLERS], 6);
        let expected = [
            vec![
                (vec![7, 1, 4, 5], vec![800.0, 0.0]),
                (vec![7, 8], vec![0.0, 1.0]),
            ],
            vec![
                (vec![7, 1, NO_CALLEES], vec![100.0, 0.0]),
                (vec![7, NO_CALLEES], vec![200.0, 0.0]),
            ],
            vec![(vec![NO_CALLERS, 3], vec![300.0, 0.0])],
        ];
        assert_eq!(cut.map(Vec::from_iter), expected);
    }
}
