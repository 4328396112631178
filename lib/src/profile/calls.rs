//! Call counts as a metric, and back.

use super::{CALLS, CallArc, LabelsId, Metric, Profile, Unit};

impl Profile {
    /// Adds a last metric that counts how often each function was entered, if the profile has arcs.
    pub(crate) fn add_calls_metric(&mut self) {
        if self.arcs.is_none() || self.metric(Some(CALLS)).is_ok() {
            return;
        }
        self.replace_samples(|_, sample, keep| {
            sample.values.push(0.0);
            keep(sample);
        });
        let mut values = vec![0.0; self.metrics.len()];
        self.metrics.push(Metric::new(CALLS, Unit::Count));
        for arc in self.arcs.iter().flatten() {
            values.push(arc.calls as f64);
            self.samples.push(&[arc.callee], &values, LabelsId::NONE);
            values.pop();
        }
    }

    /// Whether this is the export of a gmon.out whose arcs can be restored.
    pub(crate) fn has_exported_arcs(&self) -> bool {
        self.column_of_exported_arcs().is_some()
    }

    /// The position of the metric of calls, if this is the export of a gmon.out that has kept it.
    fn column_of_exported_arcs(&self) -> Option<usize> {
        if !self.has_estimated_stacks || self.arcs.is_some() {
            return None;
        }
        let column = self.metric(Some(CALLS)).ok()?;
        // The export of a comparison has negative counts, which no arc can hold.
        let is_difference = self.samples().any(|sample| sample.values[column] < 0.0);
        (column > 0 && !is_difference).then_some(column)
    }

    /// Makes the export of a gmon.out a profile of arcs again, if it has kept its calls. There,
    /// each arc is a sample of a callee and its caller, and other stacks are only estimates.
    /// Any other profile stays as it is.
    pub(crate) fn restore_arcs(&mut self) {
        let Some(column) = self.column_of_exported_arcs() else {
            return;
        };
        let mut arcs = Vec::new();
        for sample in self.samples() {
            if let ([callee, callers @ ..], calls @ 1..) =
                (sample.stack, sample.values[column] as u64)
            {
                arcs.push(CallArc {
                    caller: callers.first().copied(),
                    callee: *callee,
                    calls,
                });
            }
        }
        let is_inlined: Vec<bool> = self.frames.iter().map(|frame| frame.inlined).collect();
        self.replace_samples(|_, sample, keep| {
            let inlined = sample
                .stack
                .iter()
                .take_while(|frame| is_inlined[frame.index()])
                .count();
            sample.stack.truncate(inlined + 1);
            if sample.values.remove(column) == 0.0 {
                keep(sample);
            }
        });
        self.metrics.remove(column);
        self.default_metric = self.default_metric.min(self.metrics.len() - 1);
        self.arcs = Some(arcs);
        self.has_estimated_stacks = false;
    }
}
