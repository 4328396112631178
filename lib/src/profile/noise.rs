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
}

#[derive(Clone, Copy, Debug)]
enum NoiseSource {
    /// Every event was counted.
    None,
    /// A timer took samples, which are counted by the metric at this position.
    Timer { samples: usize },
    /// Blocks were sampled by their size. The metrics at these positions are the estimates.
    Heap {
        bytes: usize,
        objects: usize,
        interval: f64,
    },
}

impl Noise {
    /// The noise of a metric of `profile`, whose values have been multiplied by `scale`.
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
        } else if let Some(samples) = position("samples")
            && name != super::CALLS
        {
            source = NoiseSource::Timer { samples };
        }
        Self {
            metric,
            source,
            scale,
        }
    }

    /// The variance of the metric in one sample with these values. Variances of samples add up.
    pub(crate) fn variance(&self, values: &[f64]) -> f64 {
        // An estimate that rests on n independent observations has a relative variance of 1 / n.
        let relative = match self.source {
            NoiseSource::None => 0.0,
            NoiseSource::Timer { samples } => self.scale / values[samples].abs(),
            NoiseSource::Heap {
                bytes,
                objects,
                interval,
            } => {
                let size = (values[bytes] / values[objects]).abs();
                let chance = -(-size / interval).exp_m1();
                let seen = chance * values[objects].abs() / self.scale;
                // A block that is far larger than the interval is always seen, and adds no noise.
                (1.0 - chance) / seen
            }
        };
        let variance = relative * values[self.metric].powi(2);
        if variance.is_finite() { variance } else { 0.0 }
    }
}
