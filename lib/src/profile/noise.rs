//! How far chance may have moved a sampled figure.

use super::Profile;
use crate::diagnostic::Tool;

/// How a heap profiler chose the blocks that it recorded.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HeapSampling {
    /// The mean number of bytes between two samples.
    pub interval: f64,
    pub profiler: Tool,
}

/// The sampling error of one metric of one profile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Noise {
    metric: usize,
    source: NoiseSource,
    /// The factor that the profile's values have been multiplied by since they were measured.
    scale: f64,
    weight: f64,
}

#[derive(Clone, Copy, Debug)]
enum NoiseSource {
    /// Every event was counted.
    None,
    /// A timer took samples, which are counted by the metric at this position.
    Timer { samples: usize },
    /// Each sample added this much to the metric, and nothing counts the samples.
    Periods { period: f64 },
    /// Blocks were sampled by their size. The metrics at these positions are the estimates.
    Heap {
        bytes: usize,
        objects: usize,
        interval: f64,
    },
}

impl Noise {
    /// The noise of a metric of `profile`, whose values have been multiplied by `scale`. It comes
    /// from the heap's sampling interval, an inferred period or a count of samples, whichever the
    /// profile has first. With none of those, the metric is taken to be exact.
    pub(crate) fn of(profile: &Profile, metric: usize, scale: f64) -> Self {
        let name = &*profile.metrics[metric].name;
        let position = |name: &str| profile.metric(Some(name)).ok();
        let mut source = NoiseSource::None;
        if let Some(HeapSampling { interval, .. }) = profile.heap_sampling {
            let family = name.rsplit_once('_').map_or(name, |(family, _)| family);
            let bytes = position(&format!("{family}_space"));
            if let Some((bytes, objects)) = bytes.zip(position(&format!("{family}_objects"))) {
                source = NoiseSource::Heap {
                    bytes,
                    objects,
                    interval,
                };
            }
        } else if let Some(period) = profile.period {
            source = NoiseSource::Periods { period };
        } else if let Some(samples) = position("samples")
            && name != super::CALLS
        {
            source = NoiseSource::Timer { samples };
        }
        let weight = match source {
            NoiseSource::None => 0.0,
            NoiseSource::Timer { samples } => {
                // Where several events were recorded, the samples of the others do not count.
                let all = profile.samples().map(|sample| sample.values);
                let own = all.filter(|values| values[metric] != 0.0);
                let (cost, count) = own.fold((0.0, 0.0), |(cost, count), values| {
                    (cost + values[metric].abs(), count + values[samples].abs())
                });
                finite_or_zero(cost / count)
            }
            NoiseSource::Periods { period } => period,
            NoiseSource::Heap { interval, .. } => interval,
        };
        Self {
            metric,
            source,
            scale,
            weight: weight * scale,
        }
    }

    /// What a typical observation stands for, which says how coarsely the profile was sampled. It
    /// is 0 if every event was counted.
    pub(crate) fn weight(&self) -> f64 {
        self.weight
    }

    /// What one observation adds to the metric, in a sample with these values. It is 0 if every
    /// event was counted.
    pub(crate) fn step(&self, values: &[f64]) -> f64 {
        let observations = match self.source {
            NoiseSource::None => return 0.0,
            // Time that no sample stands for is no more exact than the rest.
            NoiseSource::Timer { samples } if values[samples] == 0.0 => return self.weight,
            NoiseSource::Timer { samples } => values[samples].abs(),
            NoiseSource::Periods { period } => values[self.metric].abs() / period,
            NoiseSource::Heap { objects, .. } => {
                (1.0 - self.chance_to_miss(values).unwrap_or(0.0)) * values[objects].abs()
            }
        };
        finite_or_zero(self.scale * values[self.metric].abs() / observations)
    }

    /// The variance of the metric in one sample with these values. Variances of samples add up.
    pub(crate) fn variance(&self, values: &[f64]) -> f64 {
        // A block that is far larger than the interval is always seen, and adds no noise.
        let missed = self.chance_to_miss(values).unwrap_or(1.0);
        finite_or_zero(missed * self.step(values) * values[self.metric].abs())
    }

    /// The chance that a heap profiler misses a block of a sample with these values. `None` if the
    /// profile is no sampled heap.
    fn chance_to_miss(&self, values: &[f64]) -> Option<f64> {
        let NoiseSource::Heap {
            bytes,
            objects,
            interval,
        } = self.source
        else {
            return None;
        };
        let size = (values[bytes] / values[objects]).abs();
        let seen = -(-size / interval).exp_m1();
        Some(1.0 - seen)
    }
}

fn finite_or_zero(value: f64) -> f64 {
    if value.is_finite() { value } else { 0.0 }
}
