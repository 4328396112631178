//! Adds up, for each function, the weights of all that it can lead to, each of them once.
//!
//! No way is known to do that in linear time. One pass over the graph follows 64 weights as the
//! bits of a word, and the heaviest go first. In a graph too large for all passes, the lightest
//! count once for each path to them, which can only make a sum too high.

use crate::profile::FunctionId;
use crate::report::graph::Cycles;

/// How many calls and units all passes may visit together.
const MOST_STEPS: usize = 1 << 25;
/// A visit of a unit looks up each byte of a word.
const STEPS_PER_UNIT: usize = 8;

/// A call graph in which each cycle is one unit.
pub(super) struct Reach<'a> {
    cycles: &'a Cycles,
    /// Each unit with another that it calls, sorted. A callee's own calls thus come first.
    calls: Vec<(u32, u32)>,
    /// For each unit, whether another may lead to it by several paths. The rest need no pass.
    is_shared: Vec<bool>,
}

impl<'a> Reach<'a> {
    /// The graph in which a function calls its `callees`, and which has these `cycles`.
    pub(super) fn new<Callees: Iterator<Item = FunctionId>>(
        cycles: &'a Cycles,
        callees: impl Fn(FunctionId) -> Callees,
    ) -> Self {
        let (mut calls, mut last_caller) = (Vec::new(), Vec::from_iter(cycles.units()));
        for unit in cycles.units() {
            last_caller[unit] = unit;
            for callee in cycles.members(unit).iter().flat_map(|&at| callees(at)) {
                let callee = cycles.unit_of(callee);
                if std::mem::replace(&mut last_caller[callee], unit) != unit {
                    calls.push((unit as u32, callee as u32));
                }
            }
        }
        let mut is_called = vec![false; cycles.units().len()];
        let mut is_shared = is_called.clone();
        for &(caller, callee) in calls.iter().rev() {
            let has_other_caller = std::mem::replace(&mut is_called[callee as usize], true);
            is_shared[callee as usize] |= has_other_caller || is_shared[caller as usize];
        }
        Self {
            cycles,
            calls,
            is_shared,
        }
    }

    /// For each function, the sum of the `weights` of itself and of all that it can lead to.
    pub(super) fn sums(&self, weights: &[f64]) -> Vec<f64> {
        let steps = self.calls.len() + STEPS_PER_UNIT * self.cycles.units().len();
        self.sums_in_passes(weights, MOST_STEPS / steps.max(1))
    }

    /// As [`sums`](Self::sums), which are exact if so many `passes` can follow all the weights.
    pub(super) fn sums_in_passes(&self, weights: &[f64], passes: usize) -> Vec<f64> {
        let unit_of = |index| self.cycles.unit_of(FunctionId::new(index));
        let mut light = vec![0.0; self.cycles.units().len()];
        for (index, weight) in weights.iter().enumerate() {
            light[unit_of(index)] += weight;
        }
        let mut heavy = Vec::from_iter(light.iter().copied().enumerate().filter(|it| it.1 > 0.0));
        heavy.retain(|&(unit, _)| self.is_shared[unit]);
        heavy.sort_by(|one, other| other.1.total_cmp(&one.1));
        heavy.truncate(passes.saturating_mul(u64::BITS as usize));
        for &(unit, _) in &heavy {
            light[unit] = 0.0;
        }

        let (all_light, mut sums) = (light.iter().sum::<f64>(), light);
        for &(caller, callee) in &self.calls {
            sums[caller as usize] = all_light.min(sums[caller as usize] + sums[callee as usize]);
        }
        for followed in heavy.chunks(u64::BITS as usize) {
            self.add_exactly(followed, &mut sums);
        }
        (0..weights.len()).map(|at| sums[unit_of(at)]).collect()
    }

    /// Adds the weight of each of at most 64 `followed` units to the `sums` of those that lead to it.
    fn add_exactly(&self, followed: &[(usize, f64)], sums: &mut [f64]) {
        let mut reached = vec![0_u64; sums.len()];
        // For each byte of a word, the weight that each of its values stands for.
        let mut tables = [[0.0; 256]; 8];
        for (bit, &(unit, weight)) in followed.iter().enumerate() {
            reached[unit] = 1 << bit;
            let (table, first) = (&mut tables[bit / 8], 1 << (bit % 8));
            for lower_bits in 0..first {
                table[first + lower_bits] = table[lower_bits] + weight;
            }
        }
        for &(caller, callee) in &self.calls {
            reached[caller as usize] |= reached[callee as usize];
        }
        for (sum, bits) in sums.iter_mut().zip(reached).filter(|it| it.1 != 0) {
            for (table, byte) in tables.iter().zip(bits.to_le_bytes()) {
                *sum += table[usize::from(byte)];
            }
        }
    }
}
