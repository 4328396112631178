//! A seeded simulation of the gate's false alarms and catches. `--nocapture` shows the rates.

use super::{GateResult, Options, Report};
use crate::diagnostic::Tool;
use crate::profile::{Builder, HeapSampling, LabelsId, Metric, Profile, Unit};

const TRIALS: usize = 500;
const SAMPLES: f64 = 500.0;
/// jemalloc's default.
const INTERVAL: f64 = 524_288.0;

/// Numbers that are the same in every run, from SplitMix64.
struct Dice(u64);

impl Dice {
    /// A number above 0 and up to 1.
    fn uniform(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (((mixed ^ mixed >> 31) >> 11) + 1) as f64 / (1_u64 << 53) as f64
    }

    /// How many independent events happen where `mean` are expected.
    fn poisson(&mut self, mean: f64) -> f64 {
        let (mut events, mut time) = (0.0, -self.uniform().ln());
        while time < mean {
            events += 1.0;
            time -= self.uniform().ln();
        }
        events
    }

    /// How many of so many `tries` succeed, each with this `chance`.
    fn binomial(&mut self, tries: f64, chance: f64) -> f64 {
        let (mut successes, mut tried) = (-1.0, 0.0);
        while tried <= tries {
            successes += 1.0;
            tried += 1.0 + (self.uniform().ln() / (-chance).ln_1p()).floor();
        }
        successes
    }
}

/// A profiler that gives each function as many observations, on average, as a list says.
#[derive(Clone, Copy, Debug)]
enum Profiler {
    /// Samples are independent, which is the noisiest that a timer can be.
    Cpu,
    /// Samples a heap whose blocks have this size.
    Heap(f64),
}

impl Profiler {
    /// Simulates one run, as a profile in which each function has a random number of observations
    /// around its entry of `means`.
    fn record(self, means: &[f64], dice: &mut Dice) -> Profile {
        let metrics = match self {
            Self::Cpu => [("seconds", Unit::Seconds), ("samples", Unit::Count)],
            Self::Heap(_) => [("inuse_space", Unit::Bytes), ("inuse_objects", Unit::Count)],
        };
        let metrics = metrics.map(|(name, unit)| Metric::new(name, unit));
        let mut builder = Builder::new("run", metrics.into(), 0);
        for (function, &mean) in means.iter().enumerate() {
            let values = match self {
                Self::Cpu => {
                    let samples = dice.poisson(mean);
                    [samples / 100.0, samples]
                }
                Self::Heap(size) => {
                    builder.heap_sampling = Some(HeapSampling {
                        interval: INTERVAL,
                        profiler: Tool::Jemalloc,
                    });
                    let chance = -(-size / INTERVAL).exp_m1();
                    let blocks = dice.binomial((mean / chance).round(), chance) / chance;
                    [blocks * size, blocks]
                }
            };
            let frame = builder.named_frame(&format!("f{function}"));
            builder.sample(&[frame], &values, LabelsId::NONE);
        }
        builder.finish()
    }

    /// How often the gate fails at `limit`, for a new and an old program with so many `runs` each.
    /// It also prints the rate.
    fn failure_rate(self, programs: [&[f64]; 2], runs: [usize; 2], limit: f64) -> f64 {
        let mut dice = Dice(1);
        let fails = |_: &usize| {
            let [new, old] = [0, 1].map(|side| {
                Vec::from_iter((0..runs[side]).map(|_| self.record(programs[side], &mut dice)))
            });
            let options = Options {
                tolerated_growth: Some(limit),
                ..Options::default()
            };
            Report::new(new, old, options)
                .unwrap()
                .gate()
                .unwrap()
                .result
                == GateResult::Failed
        };
        let rate = (0..TRIALS).filter(fails).count() as f64 / TRIALS as f64;
        let (functions, samples) = (programs[1].len(), programs[1].iter().sum::<f64>());
        println!("{self:?}, {functions} functions, {samples:.0} samples, runs {runs:?}: {rate}");
        rate
    }
}

/// So many `samples`, shared evenly by so many `functions`.
fn even(samples: f64, functions: usize) -> Vec<f64> {
    vec![samples / functions as f64; functions]
}

/// The samples of a run, shared by 30 functions as Zipf's law has it.
fn skewed() -> Vec<f64> {
    let weights = (1..=30).map(|rank| 1.0 / f64::from(rank));
    let sum: f64 = weights.clone().sum();
    weights.map(|weight| SAMPLES * weight / sum).collect()
}

/// Asserts that runs of an unchanged program fail the gate at most once in 100, for several shapes
/// of program. The limit is 0, which fails whatever a higher one does.
fn assert_few_false_alarms(profiler: Profiler) {
    for (program, runs) in [
        (even(SAMPLES, 1), [1, 1]),
        (even(40.0, 10), [1, 1]),
        (even(60.0, 60), [1, 1]),
        (skewed(), [1, 1]),
        (even(20.0, 10), [5, 1]),
        (even(20.0, 10), [1, 5]),
    ] {
        assert!(profiler.failure_rate([&program, &program], runs, 0.0) <= 0.01);
    }
}

/// Asserts that a gate at 10% fails at least 95 times in 100 when one function adds a fifth to the
/// total.
fn assert_catches_a_fifth_more(profiler: Profiler) {
    let with_new_function = [even(SAMPLES, 10), vec![0.0]].concat();
    for (old, grown) in [
        (even(SAMPLES, 10), 0),
        (with_new_function, 10),
        (skewed(), 0),
    ] {
        let mut new = old.clone();
        new[grown] += 0.2 * SAMPLES;
        assert!(profiler.failure_rate([&new, &old], [1, 1], 0.1) >= 0.95);
    }
}

#[test]
fn runs_of_one_program_fail_at_most_once_in_100() {
    assert_few_false_alarms(Profiler::Cpu);
}

#[test]
fn sampled_heaps_of_one_program_fail_at_most_once_in_100() {
    assert_few_false_alarms(Profiler::Heap(100.0));
    // The profiler sees most such blocks, so the few that it misses are large surprises.
    assert_few_false_alarms(Profiler::Heap(4.0 * INTERVAL));
}

#[test]
fn a_function_that_adds_a_fifth_to_500_samples_is_caught_95_times_in_100() {
    assert_catches_a_fifth_more(Profiler::Cpu);
    assert_catches_a_fifth_more(Profiler::Heap(100.0));
}
