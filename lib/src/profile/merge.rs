use super::{BlockCount, Builder, CallArc, Frame, FrameId, Function, Metric, Profile};
use crate::text::listed;
use crate::{Error, ErrorKind, Result};

impl Profile {
    /// Adds up several runs. They must be of one kind: with stacks or with arcs, and with a metric
    /// in common. Figures do not add up, so a merge of several profiles has none.
    pub fn merge(profiles: impl IntoIterator<Item = Self>) -> Result<Self> {
        let mut profiles: Vec<Self> = profiles.into_iter().collect();
        if profiles.len() <= 1 {
            return profiles
                .pop()
                .ok_or_else(|| Error::usage("there is no profile to read"));
        }
        let name = listed(profiles.iter().map(|profile| &profile.name), 3);
        let (metrics, default_metric) = Self::shared_metrics(&profiles.iter().collect::<Vec<_>>())?;
        let mut merged = Builder::new(name, metrics, default_metric);
        for profile in profiles {
            merged.append(profile);
        }
        Ok(merged.finish())
    }

    /// The metrics that all of `profiles` have, and which of them is the default.
    pub(crate) fn shared_metrics(profiles: &[&Self]) -> Result<(Vec<Metric>, usize)> {
        let first = profiles[0];
        let mut metrics = first.metrics.clone();
        for other in &profiles[1..] {
            metrics.retain(|metric| other.metrics.contains(metric));
            if metrics.is_empty() || first.arcs.is_some() != other.arcs.is_some() {
                let cause = format!(
                    "it holds {}, but {} holds {}; report them apart",
                    other.contents(),
                    first.name,
                    first.contents()
                );
                return Err(Error::new(ErrorKind::Mismatch, cause).in_file(&other.name));
            }
        }
        let default = metrics
            .iter()
            .position(|metric| *metric == first.metrics[first.default_metric]);
        Ok((metrics, default.unwrap_or(0)))
    }

    fn contents(&self) -> String {
        let shape = if self.arcs.is_some() {
            "call counts"
        } else {
            "stacks"
        };
        format!(
            "{shape} with {}",
            listed(self.metrics.iter().map(|metric| &metric.name), 4)
        )
    }
}

impl Builder {
    fn append(&mut self, mut profile: Profile) {
        let frames = self.adopt_frames(&profile);
        let columns = profile.columns_of(&self.metrics);
        let labels: Vec<_> = profile
            .labels
            .iter()
            .map(|labels| self.labels(labels.clone()))
            .collect();
        let (mut stack, mut values) = (Vec::new(), Vec::new());
        for (sample, label) in profile.samples().zip(&profile.samples.labels) {
            stack.clear();
            stack.extend(sample.stack.iter().map(|frame| frames[frame.index()]));
            values.clear();
            values.extend(columns.iter().map(|&column| sample.values[column]));
            self.sample(&stack, &values, labels[label.index()]);
        }
        if let Some(arcs) = profile.arcs {
            self.arcs
                .get_or_insert_default()
                .extend(arcs.into_iter().map(|arc| CallArc {
                    caller: arc.caller.map(|caller| frames[caller.index()]),
                    callee: frames[arc.callee.index()],
                    ..arc
                }));
        }
        let blocks = profile.block_counts.into_iter();
        self.block_counts.extend(blocks.map(|block| BlockCount {
            frame: frames[block.frame.index()],
            ..block
        }));
        self.time = self.time.or(profile.time);
        self.bin_size = self.bin_size.or(profile.bin_size);
        for warning in profile.warnings {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        self.notes.extend(profile.notes);
        self.inputs.extend(profile.inputs);
    }

    /// Copies the frames of `profile`, and returns their new ids in the old order.
    fn adopt_frames(&mut self, profile: &Profile) -> Vec<FrameId> {
        let modules: Vec<_> = profile
            .modules
            .iter()
            .map(|module| self.module(module.clone()))
            .collect();
        let functions: Vec<_> = (profile.functions.iter())
            .map(|function| {
                let module = function.module.map(|module| modules[module.index()]);
                self.function(Function {
                    module,
                    ..function.clone()
                })
            })
            .collect();
        (profile.frames.iter())
            .map(|frame| {
                self.frame(Frame {
                    function: functions[frame.function.index()],
                    ..frame.clone()
                })
            })
            .collect()
    }
}
