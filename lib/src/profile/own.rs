//! Lets a program make a profile of its own measurements.

use super::{Builder, CallArc, Frame, FrameId, Function, LabelsId, Metric, Profile};
use crate::{Error, Result};

/// Builds a [`Profile`] from stacks or call counts that you have measured yourself.
///
/// ```
/// use gmonfix::profile::{Metric, ProfileBuilder, Unit};
///
/// let mut builder = ProfileBuilder::new("queries", [Metric::new("rows", Unit::Count)])?;
/// let main = builder.frame("main");
/// let scan = builder.frame_at("scan", "table.c", 42);
/// builder.sample(&[scan, main], &[1500.0])?;
/// assert_eq!(builder.finish().totals(), [1500.0]);
/// # Ok::<(), gmonfix::Error>(())
/// ```
#[derive(Debug)]
pub struct ProfileBuilder(Builder);

impl ProfileBuilder {
    /// Starts a profile called `name`. Reports show the first of `metrics` by default, so there
    /// must be at least one.
    pub fn new(name: impl Into<String>, metrics: impl IntoIterator<Item = Metric>) -> Result<Self> {
        let metrics: Vec<Metric> = metrics.into_iter().collect();
        if metrics.is_empty() {
            return Err(Error::usage("a profile needs a metric"));
        }
        Ok(Self(Builder::new(name, metrics, 0)))
    }

    /// The frame of the function with this name. The same name always gives the same frame.
    pub fn frame(&mut self, function: &str) -> FrameId {
        self.0.named_frame(function)
    }

    /// The frame of one source line of the function with this name.
    pub fn frame_at(&mut self, function: &str, file: &str, line: u32) -> FrameId {
        let function = self.0.function(Function::named(function));
        self.0.frame(Frame {
            file: Some(file.into()),
            line: Some(line),
            ..Frame::of(function)
        })
    }

    /// Adds what one stack cost. `stack` is innermost first, and `values` has a finite number for
    /// each metric.
    pub fn sample(&mut self, stack: &[FrameId], values: &[f64]) -> Result<()> {
        self.check_frames(stack.iter().copied())?;
        if values.len() != self.0.metrics.len() || !values.iter().all(|value| value.is_finite()) {
            return Err(Error::usage(
                "a sample needs one finite value for each metric",
            ));
        }
        self.0.sample(stack, values, LabelsId::NONE);
        Ok(())
    }

    /// Records that `caller` called `callee` this many times. A `caller` of `None` is code that
    /// was not profiled.
    ///
    /// This makes it a profile like a gmon.out: each sample should have one frame, and reports
    /// share a function's cost among its callers by their calls.
    pub fn calls(&mut self, caller: Option<FrameId>, callee: FrameId, calls: u64) -> Result<()> {
        self.check_frames(caller.into_iter().chain([callee]))?;
        let arc = CallArc {
            caller,
            callee,
            calls,
        };
        self.0.arcs.get_or_insert_default().push(arc);
        Ok(())
    }

    /// The profile, ready for a [`Report`](crate::report::Report).
    pub fn finish(self) -> Profile {
        self.0.finish()
    }

    /// Fails if one of `frames` is beyond this builder's frames, and so is from another profile.
    fn check_frames(&self, mut frames: impl Iterator<Item = FrameId>) -> Result<()> {
        if frames.any(|frame| frame.index() >= self.0.frames.len()) {
            return Err(Error::usage("a frame is from another profile"));
        }
        Ok(())
    }
}
