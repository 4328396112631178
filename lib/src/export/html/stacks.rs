//! Every stack of a report, from which the page's script draws any graph.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use super::columns::{MetricColumns, by_metric};
use crate::export::stack_namer::{StackNamer, shown_labels};
use crate::export::svg::DEEPEST_DRAWN;
use crate::profile::add;
use crate::report::dump_stacks::{CALLERS_OMITTED, DumpStacks, NO_FUNCTION};
use crate::report::{Report, Row};

/// With more frames than this in all stacks, a page would take seconds to open.
const MOST_FRAMES: usize = 5_000_000;

/// Stacks, each outermost first, to their values: the profile's for each metric, and then the
/// baseline's.
type Stacks = IndexMap<Vec<u32>, Vec<f64>, RandomState>;

/// Sorted stacks, outermost frame first. Each has only the frames that differ from the one before.
#[derive(Serialize)]
pub(super) struct StackTable {
    /// For each stack, how many frames it shares with the one before, and how many it has in all.
    shared: Vec<usize>,
    depth: Vec<usize>,
    frames: Vec<u32>,
    values: MetricColumns,
    /// The values in the baseline. There are no columns without one.
    old: MetricColumns,
}

impl StackTable {
    /// The stacks of the profile and of its baseline, with equal ones added up. A very deep stack loses
    /// its middle and, past `MOST_FRAMES` in all, the lightest stacks lose their callers.
    pub(super) fn of_report(report: &Report, namer: &mut StackNamer<'_>) -> Self {
        let (profiles, metrics) = (report.stacks(), report.metrics().len());
        let mut stacks = Stacks::default();
        for (side, profile) in profiles.iter().enumerate() {
            namer.start_profile(profile);
            for sample in profile.samples() {
                let mut stack = namer.stack_of(profile, sample);
                namer.shorten(&mut stack, DEEPEST_DRAWN);
                let sums = stacks
                    .entry(stack)
                    .or_insert_with(|| vec![0.0; profiles.len() * metrics]);
                add(&mut sums[side * metrics..], sample.values);
            }
        }
        if stacks.keys().map(Vec::len).sum::<usize>() > MOST_FRAMES {
            let samples = profiles.iter().flat_map(|profile| profile.samples());
            let label_counts = samples.map(|sample| shown_labels(sample.labels).count());
            let labels = label_counts.max().unwrap_or(0);
            let marker = namer.marker(CALLERS_OMITTED);
            let weight = |values: &[f64]| weight_of(values, report.metric(), metrics);
            stacks = with_lightest_cut(stacks, weight, labels, marker, MOST_FRAMES);
        }
        Self::new(stacks, metrics)
    }

    /// A table for each dump of a series, with the one metric of the series. Past a dump's share of
    /// `MOST_FRAMES`, its lightest stacks lose their callers. The functions that the last dump lacks
    /// are added to `namer`, which must have no markers yet.
    pub(super) fn of_dumps(
        kept: &DumpStacks,
        rows: &[Row<'_>],
        namer: &mut StackNamer<'_>,
    ) -> Vec<Self> {
        // Of several functions with one name, the costliest stands for all.
        let names = rows.iter().map(|row| &*row.function.name);
        let mut positions: HashMap<&str, u32> = names.zip(0..rows.len() as u32).rev().collect();
        let functions = kept.stacks.iter().flat_map(|named| &named.functions);
        for name in functions.filter(|name| ![NO_FUNCTION, CALLERS_OMITTED].contains(&&***name)) {
            positions.entry(name).or_insert_with(|| {
                namer.function_names.push(name.to_string().into());
                namer.function_names.len() as u32 - 1
            });
        }
        let mut stacks = Vec::new();
        for named in &kept.stacks {
            let mut stack = Vec::from_iter(named.group.as_ref().map(|group| namer.label(group)));
            for name in named.functions.iter().rev() {
                let function = positions.get(&**name).copied();
                stack.push(function.unwrap_or_else(|| namer.marker(name)));
            }
            namer.shorten(&mut stack, DEEPEST_DRAWN);
            stacks.push(stack);
        }
        let labels = usize::from(kept.stacks.iter().any(|stack| stack.group.is_some()));
        let marker = namer.marker(CALLERS_OMITTED);
        let tables = kept.dumps.iter().map(|dump| {
            let mut sums = Stacks::default();
            for &(stack, value) in dump {
                let sum = sums.entry(stacks[stack].clone());
                add(sum.or_insert_with(|| vec![0.0]), &[value]);
            }
            let room = MOST_FRAMES / kept.dumps.len();
            let weight = |values: &[f64]| values[0];
            Self::new(with_lightest_cut(sums, weight, labels, marker, room), 1)
        });
        tables.collect()
    }

    /// Sorts the stacks, drops those with no cost, and keeps of each only the frames that it does
    /// not share with the one before. Values are rounded to seven digits, and those after the first
    /// `metrics` are the baseline's.
    fn new(mut stacks: Stacks, metrics: usize) -> Self {
        stacks.retain(|_, values| values.iter().any(|&value| value != 0.0));
        stacks.sort_unstable_keys();
        let old_metrics = stacks
            .first()
            .map_or(0, |(_, values)| values.len() - metrics);
        let mut table = Self {
            shared: Vec::new(),
            depth: stacks.keys().map(Vec::len).collect(),
            frames: Vec::new(),
            values: by_metric(stacks.values().map(|values| &values[..metrics]), metrics),
            old: by_metric(
                stacks.values().map(|values| &values[metrics..]),
                old_metrics,
            ),
        };
        let mut previous: &[u32] = &[];
        for stack in stacks.keys() {
            let shared = previous
                .iter()
                .zip(stack)
                .take_while(|(one, other)| one == other)
                .count();
            table.shared.push(shared);
            table.frames.extend(&stack[shared..]);
            previous = stack;
        }
        table
    }
}

/// The larger of a stack's values of `metric` in the profile and in the baseline. `values` has
/// `metrics` for each of the two.
fn weight_of(values: &[f64], metric: usize, metrics: usize) -> f64 {
    let sides = values.chunks(metrics);
    sides.map(|side| side[metric].abs()).fold(0.0, f64::max)
}

/// Keeps whole the stacks that have the most `weight`, until they have `room` frames. The others
/// keep their first `labels` frames and their innermost, with `marker` between, and those that
/// become equal are added up. No function's own cost changes.
fn with_lightest_cut(
    mut stacks: Stacks,
    weight: impl Fn(&[f64]) -> f64,
    labels: usize,
    marker: u32,
    mut room: usize,
) -> Stacks {
    stacks.sort_by(|_, one, _, other| weight(other).total_cmp(&weight(one)));
    let mut cut = Stacks::default();
    for (mut stack, values) in stacks {
        if stack.len() > room && stack.len() > labels + 1 {
            let innermost = stack.len() - 1;
            stack.splice(labels..innermost, [marker]);
        }
        room = room.saturating_sub(stack.len());
        add(
            cut.entry(stack).or_insert_with(|| vec![0.0; values.len()]),
            &values,
        );
    }
    cut
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_with_no_room_keeps_its_group_and_the_function_that_has_its_cost() {
        const MARKER: u32 = 99;
        let stacks = [
            (vec![7, 1, 2, 3], 1.0),
            (vec![7, 1, 4, 5], 8.0),
            (vec![7, 6, 3], 2.0),
        ];
        let stacks = stacks
            .into_iter()
            .map(|(stack, value)| (stack, vec![value]));
        let cut = with_lightest_cut(stacks.collect(), |values| values[0], 1, MARKER, 4);
        let expected = [
            (vec![7, 1, 4, 5], vec![8.0]),
            (vec![7, MARKER, 3], vec![3.0]),
        ];
        assert_eq!(Vec::from_iter(cut), expected);
    }

    #[test]
    fn a_stack_that_has_vanished_weighs_what_it_did_in_the_baseline() {
        assert_eq!(weight_of(&[9.0, 0.0, 9.0, 5.0], 1, 2), 5.0);
        assert_eq!(weight_of(&[9.0, 3.0], 1, 2), 3.0);
    }
}
