//! Adds up samples into rows, and subtracts those of a baseline.
//!
//! Every table of a report is made here, whether its rows are functions, calls, sites, lines,
//! modules or groups. The tables differ only in the rows that they give a sample.

use std::hash::Hash;
use std::ops::Index;
use std::sync::OnceLock;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use super::bounds::Bounds;
use super::chance::{SideNoise, Spread};
use crate::profile::{Frame, FrameId, FunctionId, Noise, Number, Profile};

/// The profile of a report, and the baseline that it is compared with. The two have the same
/// metrics and functions. The profile is side 0, and the baseline is side 1.
#[derive(Clone, Copy)]
pub(crate) struct Sides<'a> {
    pub profile: &'a Profile,
    pub baseline: Option<&'a Profile>,
    /// What the baseline has been multiplied by, to stand for as many runs as the profile.
    pub baseline_scale: f64,
    /// The position of the metric that is shown, and that a [`Change`] is in.
    pub metric: usize,
}

impl<'a> Sides<'a> {
    /// A profile that has no baseline.
    pub(super) fn single(profile: &'a Profile, metric: usize) -> Self {
        Self {
            profile,
            baseline: None,
            baseline_scale: 1.0,
            metric,
        }
    }

    /// The profile, and then its baseline if it has one.
    pub(crate) fn profiles(self) -> impl Iterator<Item = &'a Profile> {
        std::iter::once(self.profile).chain(self.baseline)
    }

    /// Each of the [`profiles`](Self::profiles), with what it has been multiplied by.
    pub(super) fn with_scales(self) -> impl Iterator<Item = (&'a Profile, f64)> {
        self.profiles().zip([1.0, self.baseline_scale])
    }

    /// For each side and then each metric, its sampling noise. There is none with no baseline.
    pub(crate) fn noises(self) -> Vec<Vec<Noise>> {
        let of_side = |(side, scale): (&Profile, f64)| {
            Vec::from_iter((0..side.metrics.len()).map(|metric| Noise::of(side, metric, scale)))
        };
        match self.baseline {
            Some(_) => self.with_scales().map(of_side).collect(),
            None => Vec::new(),
        }
    }

    /// What the profiles are called: `new.out`, or `new.out minus old.out`.
    pub(super) fn title(self) -> String {
        Vec::from_iter(self.profiles().map(Profile::name)).join(" minus ")
    }
}

/// A sample of one of the [`Sides`].
#[derive(Clone, Copy)]
pub(super) struct SideSample<'a> {
    pub side: usize,
    pub profile: &'a Profile,
    /// Its position among the samples of `profile`.
    pub index: usize,
    pub stack: &'a [FrameId],
}

impl SideSample<'_> {
    /// The innermost function, whose own cost the sample is.
    pub(super) fn function(self) -> Option<FunctionId> {
        self.profile.functions_of(self.stack).next()
    }
}

/// What the rows of a table stand for, in the order in which they were first met.
pub(super) type Keys<Key> = IndexSet<Key, RandomState>;

/// Adds up the samples that have the same `key`. A sample with no key is left out.
pub(super) fn sum_by<'a, Key: Hash + Eq>(
    sides: Sides<'a>,
    mut key: impl FnMut(SideSample<'a>) -> Option<Key>,
) -> (Keys<Key>, Sums) {
    let mut keys = Keys::default();
    let sums = sum_by_rows(sides, 0, |sample, rows| {
        rows.push(key(sample).map(|key| keys.insert_full(key).0));
    });
    (keys, sums)
}

/// Adds up the samples under the `key` of each of their frames. `key` is given a frame, and the
/// function that it was inlined into if it was.
pub(super) fn sum_by_frame<'a, Key: Hash + Eq>(
    sides: Sides<'a>,
    key: impl Fn(&'a Frame, Option<FunctionId>) -> Option<Key>,
) -> (Keys<Key>, Sums) {
    let mut keys = Keys::default();
    // For each side and frame, the function that it was last found inlined into, and its row there.
    let mut known = Vec::from_iter(sides.profiles().map(|side| vec![None; side.frames.len()]));
    let sums = sum_by_rows(sides, 0, |sample, rows| {
        let mut host = None;
        for &id in sample.stack.iter().rev() {
            let frame = &sample.profile[id];
            let inlined_in = host.filter(|_| frame.inlined);
            if !frame.inlined {
                host = Some(frame.function);
            }
            let known = &mut known[sample.side][id.index()];
            let row = match *known {
                Some((last_host, row)) if last_host == inlined_in => row,
                _ => key(frame, inlined_in).map(|key| keys.insert_full(key).0),
            };
            *known = Some((inlined_in, row));
            rows.push(row);
        }
        rows.reverse();
    });
    (keys, sums)
}

/// Adds up all samples in row 0.
pub(super) fn sum_all(sides: Sides<'_>) -> Sums {
    sum_by_rows(sides, 1, |_, rows| rows.push(Some(0)))
}

/// Adds up the samples into a table of at least `row_count` rows, with their sampling noise if there is
/// a baseline. `rows_of` lists the rows of a sample, innermost first, with `None` for a frame that has
/// no row. The sample is the own cost of the first, and counts once in the total of each.
pub(super) fn sum_by_rows<'a>(
    sides: Sides<'a>,
    row_count: usize,
    mut rows_of: impl FnMut(SideSample<'a>, &mut Vec<Option<usize>>),
) -> Sums {
    let mut sums = Sums::empty(sides);
    sums.grow_to(row_count);
    let (mut rows, mut distinct_rows, mut sample_number) = (Vec::new(), Vec::new(), 0);
    let noises = sides.noises();
    let side_noises = match &noises[..] {
        [new, old] => Some(SideNoise::of(new[sides.metric], old[sides.metric])),
        _ => None,
    };
    for (side, profile) in sides.profiles().enumerate() {
        for (index, sample) in profile.samples().enumerate() {
            let (stack, values) = (sample.stack, sample.values);
            sample_number += 1;
            rows.clear();
            rows_of(
                SideSample {
                    side,
                    profile,
                    index,
                    stack,
                },
                &mut rows,
            );
            sums.list_once(&rows, sample_number, &mut distinct_rows);
            sums.total[side].add_to_each(&distinct_rows, values);
            if let Some(&Some(row)) = rows.first() {
                sums.own[side].add(row, values, 1.0);
                if let Some(side_noises) = side_noises {
                    let variances = &mut sums.variances[row * values.len()..];
                    for (variance, noise) in variances.iter_mut().zip(&noises[side]) {
                        *variance += noise.variance(values);
                    }
                    sums.spreads[row].add(side_noises[side].spread(values));
                }
            }
        }
    }
    sums
}

/// The own and the total cost of each row of a table, in a profile and in its baseline.
#[derive(Debug)]
pub(super) struct Sums {
    metric: usize,
    /// The own costs of each side.
    own: Vec<Costs>,
    /// The total costs of each side.
    total: Vec<Costs>,
    /// For each row and then each metric, the variance that sampling gives its own cost, added up over both sides.
    variances: Vec<f64>,
    /// For each row, how the growth of its own cost would vary if nothing had changed.
    spreads: Vec<Spread>,
    /// For each row, the number from 1 of the last sample that was in it, or 0 if none was.
    last_samples: Vec<usize>,
    own_growth: OnceLock<Costs>,
    total_growth: OnceLock<Costs>,
}

impl Sums {
    fn empty(sides: Sides<'_>) -> Self {
        let no_rows = |profile: &Profile| Costs::zeros(0, profile.metrics.len());
        Self {
            metric: sides.metric,
            own: sides.profiles().map(no_rows).collect(),
            total: sides.profiles().map(no_rows).collect(),
            variances: Vec::new(),
            spreads: Vec::new(),
            last_samples: Vec::new(),
            own_growth: OnceLock::new(),
            total_growth: OnceLock::new(),
        }
    }

    /// Adds empty rows until there are `rows`.
    fn grow_to(&mut self, rows: usize) {
        for costs in self.own.iter_mut().chain(&mut self.total) {
            costs.grow_to(rows);
        }
        if let Some(old) = self.own.get(1) {
            self.variances.resize(rows * old.width, 0.0);
        }
        self.spreads.resize(rows, Spread::default());
        self.last_samples.resize(rows, 0);
    }

    /// Fills `distinct` with each of a sample's `rows` once, since recursion puts a row in a stack many times.
    /// Rows that are new are added to the table.
    fn list_once(
        &mut self,
        rows: &[Option<usize>],
        sample_number: usize,
        distinct: &mut Vec<usize>,
    ) {
        distinct.resize(rows.len(), 0);
        let mut count = 0;
        for &row in rows.iter().flatten() {
            if row >= self.last_samples.len() {
                self.grow_to(row + 1);
            }
            // A repeat is overwritten by the next row. The processor could not predict a branch here.
            distinct[count] = row;
            let last_sample = std::mem::replace(&mut self.last_samples[row], sample_number);
            count += usize::from(last_sample != sample_number);
        }
        distinct.truncate(count);
    }

    /// Adds to the total of `row` on one side what no stack shows, such as the cost of its callees.
    pub(super) fn add_to_total(&mut self, side: usize, row: usize, values: &[f64]) {
        self.total[side].add(row, values, 1.0);
        self.total_growth.take();
    }

    /// Moves each total of one side to the nearest value within the bounds that `bounds_of` gives
    /// for its row and metric.
    pub(super) fn keep_totals_within(
        &mut self,
        side: usize,
        bounds_of: impl Fn(usize, usize) -> Option<Bounds>,
    ) {
        let Costs { width, values } = &mut self.total[side];
        for (index, value) in values.iter_mut().enumerate() {
            if let Some(bounds) = bounds_of(index / *width, index % *width) {
                *value = bounds.nearest_to(*value);
            }
        }
        self.total_growth.take();
    }

    /// Whether a sample of either side is in `row`.
    pub(super) fn has_samples(&self, row: usize) -> bool {
        self.last_samples[row] != 0
    }

    /// The own cost of `row` for each metric, less the baseline's.
    pub(super) fn own(&self, row: usize) -> &[f64] {
        &less_baseline(&self.own, &self.own_growth)[row]
    }

    /// The total cost of `row` for each metric, less the baseline's.
    pub(super) fn total(&self, row: usize) -> &[f64] {
        &less_baseline(&self.total, &self.total_growth)[row]
    }

    /// The own cost of `row` in the profile.
    pub(super) fn new_own(&self, row: usize) -> &[f64] {
        &self.own[0][row]
    }

    /// The own cost of `row` in the baseline, if there is one.
    pub(super) fn old_own(&self, row: usize) -> Option<&[f64]> {
        Some(&self.own.get(1)?[row])
    }

    /// How the own cost of `row` changed, if there is a baseline.
    pub(super) fn change(&self, row: usize) -> Option<Change> {
        Some(Change {
            spread: self.spreads[row],
            ..self.change_in(row, self.metric)?
        })
    }

    /// How the own cost of `row` changed in each metric. It is empty if there is no baseline.
    pub(super) fn changes(&self, row: usize) -> Vec<Change> {
        let metrics = 0..self.own[0].width;
        metrics
            .filter_map(|metric| self.change_in(row, metric))
            .collect()
    }

    /// The change in `metric`, without the spread, which only a gate needs.
    fn change_in(&self, row: usize, metric: usize) -> Option<Change> {
        let old = self.old_own(row)?;
        Some(Change {
            old: old[metric],
            new: self.new_own(row)[metric],
            noise: 2.0 * self.variances[row * old.len() + metric].sqrt(),
            spread: Spread::default(),
        })
    }

    /// The total cost of each row in the profile.
    pub(super) fn into_totals(mut self) -> Costs {
        self.total.swap_remove(0)
    }
}

/// The costs of the only one of `sides`, or else the difference of the two, which `growth` keeps.
fn less_baseline<'a>(sides: &'a [Costs], growth: &'a OnceLock<Costs>) -> &'a Costs {
    match sides {
        [new, old] => growth.get_or_init(|| new.minus(old)),
        _ => &sides[0],
    }
}

/// A cost in the baseline and in the profile, in the metric that the report shows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Change {
    /// The cost in the baseline, scaled to as many runs as the profile has.
    pub old: f64,
    /// The cost in the profile.
    pub new: f64,
    /// Two standard deviations of the difference that sampling alone would give. It is 0 for
    /// figures that were counted exactly.
    pub noise: f64,
    pub(super) spread: Spread,
}

impl Change {
    /// The new cost minus the old, or 0 if they differ only by an error of rounding.
    pub fn growth(&self) -> f64 {
        difference(self.new, self.old)
    }

    /// Whether the costs differ, but by no more than sampling alone could make them.
    pub fn is_within_noise(&self) -> bool {
        self.growth() != 0.0 && self.growth().abs() <= self.noise
    }
}

impl Serialize for Change {
    /// Writes `old`, `new` and `noise`, each as an integer if it is whole.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let fields = [("old", self.old), ("new", self.new), ("noise", self.noise)];
        serializer.collect_map(fields.map(|(name, value)| (name, Number(value))))
    }
}

/// `new - old`, but zero where they differ only by the order in which they were summed.
fn difference(new: f64, old: f64) -> f64 {
    if (new - old).abs() <= new.abs() * 1e-13 {
        0.0
    } else {
        new - old
    }
}

/// A key under which costs sort from the largest, or the largest change, down.
pub(crate) fn largest_first(cost: f64) -> std::cmp::Reverse<u64> {
    // The bits of a number that is not negative order as the number does.
    std::cmp::Reverse(cost.abs().to_bits())
}

/// Rows of values, one for each metric, in a single allocation.
#[derive(Debug, Default)]
pub(super) struct Costs {
    width: usize,
    values: Vec<f64>,
}

impl Costs {
    pub(super) fn zeros(rows: usize, width: usize) -> Self {
        let values = vec![0.0; rows * width];
        Self { width, values }
    }

    /// The number of metrics.
    pub(super) fn width(&self) -> usize {
        self.width
    }

    /// Adds rows of zeros until there are `rows`.
    pub(super) fn grow_to(&mut self, rows: usize) {
        self.values.resize(rows * self.width, 0.0);
    }

    /// Adds `values` times `factor` to a row.
    pub(super) fn add(&mut self, row: usize, values: &[f64], factor: f64) {
        let sums = &mut self.values[row * self.width..][..self.width];
        for (sum, value) in sums.iter_mut().zip(values) {
            *sum += value * factor;
        }
    }

    /// Adds `values` to each of `rows`.
    fn add_to_each(&mut self, rows: &[usize], values: &[f64]) {
        // Most stacks of a heap have nothing live, and so have zeros in most metrics.
        for (metric, &value) in values.iter().enumerate().filter(|it| *it.1 != 0.0) {
            for &row in rows {
                self.values[row * self.width + metric] += value;
            }
        }
    }

    /// Each row less the same row of `old`. A difference that is only an error of rounding becomes
    /// 0.
    pub(super) fn minus(&self, old: &Self) -> Self {
        let pairs = self.values.iter().zip(&old.values);
        Self {
            width: self.width,
            values: pairs.map(|(&new, &old)| difference(new, old)).collect(),
        }
    }
}

impl Index<usize> for Costs {
    type Output = [f64];

    fn index(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }
}
