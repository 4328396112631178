//! The stacks of a view, from which the page's script draws any graph. No table depends on them.

use std::collections::BTreeSet;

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
/// Costs that callers share have 17 digits, which would be most of a large page.
const SIGNIFICANT_DIGITS: i32 = 7;
const MOST_DECIMALS: i32 = 18;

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
    /// The names that were in the middle of a very deep stack, and are missing there.
    in_cut_middles: Vec<u32>,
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
        let (stacks, in_cut_middles) = added_up(report, &mut namer, width);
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
            in_cut_middles: Vec::from_iter(in_cut_middles.iter().map(|&it| names[it as usize])),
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
            let values = values.iter().copied().map(with_fewer_decimals);
            push_row(&mut table.columns, values);
            previous = stack;
        }
        table
    }
}

/// The stacks of `report` that have a cost, each with `width` values, sorted, and the names that
/// were in the middles which deep ones have lost.
fn added_up(report: &Report, namer: &mut StackNamer<'_>, width: usize) -> (Stacks, BTreeSet<u32>) {
    let (metrics, noises) = (report.metrics().len(), report.sides().noises());
    let (mut stacks, mut in_cut_middles) = (Stacks::default(), BTreeSet::new());
    for (side, profile) in report.stacks().iter().enumerate() {
        namer.start_profile(profile);
        for sample in profile.samples() {
            let mut stack = namer.stack_of(profile, sample);
            in_cut_middles.extend(namer.shorten(&mut stack, DEEPEST_DRAWN));
            let sums = stacks.entry(stack).or_insert_with(|| vec![0.0; width]);
            add(&mut sums[side * metrics..], sample.values);
            for (metric, noise) in noises.get(side).into_iter().flatten().enumerate() {
                sums[2 * metrics + metric] += noise.variance(sample.values);
            }
        }
    }
    stacks.retain(|_, values| values.iter().any(|&value| value != 0.0));
    stacks.sort_unstable_keys();
    (stacks, in_cut_middles)
}

/// Keeps whole the heaviest of the sorted `stacks`, by their first `costs` values. Returns those, the
/// outer ends of the others, and their inner ends, each sorted. The first two have `room` frames in all.
fn with_lightest_cut(
    mut stacks: Stacks,
    costs: usize,
    markers: [u32; 2],
    room: usize,
) -> [Stacks; 3] {
    let frames_of = |stacks: &Stacks| stacks.keys().map(Vec::len).sum::<usize>();
    if frames_of(&stacks) <= room {
        return [stacks, Stacks::default(), Stacks::default()];
    }
    let order = heaviest_first(&Vec::from_iter(stacks.values().map(|it| &it[..costs])));
    let mut room_for_whole = room;
    // How much the outer ends take depends on which stacks are whole.
    loop {
        room_for_whole = room_for_whole * 3 / 4;
        let (mut is_whole, mut frames) = (vec![false; stacks.len()], 0);
        for &position in &order {
            let depth = stacks.get_index(position).map_or(0, |(it, _)| it.len());
            if frames + depth > room_for_whole {
                break;
            }
            is_whole[position] = true;
            frames += depth;
        }
        let [outer_ends, inner_ends] = ends_of(&stacks, &is_whole, markers);
        if frames + frames_of(&outer_ends) <= room || frames == 0 {
            let mut is_whole = is_whole.into_iter();
            stacks.retain(|_, _| is_whole.next() == Some(true));
            return [stacks, outer_ends, inner_ends];
        }
    }
}

/// The outer and the inner ends of those of the sorted `stacks` that are not whole, each sorted.
///
/// An outer end is as much of a stack as a whole one shares, so every box from the top down keeps all
/// of its cost. An inner end is the innermost function, which so keeps all of its self cost.
fn ends_of(stacks: &Stacks, is_whole: &[bool], [no_callees, no_callers]: [u32; 2]) -> [Stacks; 2] {
    let (mut outer_ends, mut inner_ends) = (Stacks::default(), Stacks::default());
    let whole = stacks
        .keys()
        .zip(is_whole)
        .filter(|&(_, &is_whole)| is_whole);
    let whole = Vec::from_iter(whole.map(|(stack, _)| stack));
    let mut passed = 0;
    for ((stack, values), &is_whole) in stacks.iter().zip(is_whole) {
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
    outer_ends.sort_unstable_keys();
    inner_ends.sort_unstable_keys();
    [outer_ends, inner_ends]
}

/// How many of their outermost frames two stacks have in common.
fn shared_frames(one: &[u32], other: &[u32]) -> usize {
    let pairs = one.iter().zip(other);
    pairs.take_while(|(one, other)| one == other).count()
}

/// Rounds away the decimals that are past the significant digits. Whole numbers stay exact.
fn with_fewer_decimals(value: f64) -> f64 {
    if value.fract() == 0.0 || !value.is_normal() {
        return value;
    }
    let whole_digits = value.abs().log10().floor() as i32 + 1;
    let decimals = (SIGNIFICANT_DIGITS - whole_digits).clamp(0, MOST_DECIMALS);
    let scale = 10_f64.powi(decimals);
    (value * scale).round() / scale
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
        let cut = with_lightest_cut(stacks, 2, [NO_CALLEES, NO_CALLERS], 11);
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

    #[test]
    fn the_outer_ends_count_toward_the_room() {
        // A light stack branches off at each frame of a deep one.
        let branch = |depth: u32| {
            (
                Vec::from_iter((0..depth).chain([500])),
                vec![f64::from(depth)],
            )
        };
        let mut stacks = Stacks::from_iter((1..200).map(branch));
        stacks.sort_unstable_keys();
        let [whole, outer_ends, _] = with_lightest_cut(stacks, 1, [501, 502], 1000);
        let drawn = || whole.iter().chain(&outer_ends);
        assert!(drawn().map(|it| it.0.len()).sum::<usize>() <= 1000);
        assert_eq!(drawn().map(|it| it.1[0]).sum::<f64>(), 19_900.0);
    }
}
