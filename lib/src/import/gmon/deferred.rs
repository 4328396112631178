//! Names the functions of a gmon.out in batches.
//!
//! Naming is most of the work on a large program. A function gets its frame's ID when it is first
//! met, and its names later: with its batch or, in the last batch, once a report looks at it.

use crate::import::symbolize::FunctionNamer;
use crate::profile::{Builder, Frame, FrameId, FunctionId, LabelsId, Profile};

/// A [`Builder`], and the functions that have been promised a place in it.
pub(super) struct DeferredBuilder<'a> {
    builder: &'a mut Builder,
    /// Names all of `promised`, which are in one image.
    namer: Option<FunctionNamer>,
    /// Positions among the functions of that image.
    promised: Vec<usize>,
}

impl<'a> DeferredBuilder<'a> {
    pub(super) fn new(builder: &'a mut Builder) -> Self {
        Self {
            builder,
            namer: None,
            promised: Vec::new(),
        }
    }

    /// Makes room for what so many bins and arcs usually lead to, so that no list is copied as it grows.
    pub(super) fn reserve(&mut self, sampled_bins: usize, arcs: usize) {
        let functions = sampled_bins + arcs;
        self.promised.reserve(functions);
        self.builder.frames.reserve(functions);
        self.builder.reserve_samples(sampled_bins, sampled_bins);
    }

    /// Adds the frame at the start of a new function, which is at `position` in the image of `namer`.
    pub(super) fn promise_function(&mut self, namer: &FunctionNamer, position: usize) -> FrameId {
        let known = self.namer.as_ref();
        if !known.is_some_and(|known| known.is_for_same_image(namer)) {
            self.settled();
            self.namer = Some(namer.clone());
        }
        let function = FunctionId::new(self.builder.functions.len() + self.promised.len());
        self.promised.push(position);
        self.builder.frames.push(Frame {
            address: Some(namer.extent(position).range.start),
            ..Frame::of(function)
        });
        FrameId::new(self.builder.frames.len() - 1)
    }

    /// Adds a sample, whose functions may be only promised.
    pub(super) fn sample(&mut self, stack: &[FrameId], values: &[f64]) {
        self.builder.sample(stack, values, LabelsId::NONE);
    }

    /// The profile, with every promised function in it. Those are named when they are looked at.
    pub(super) fn profile(&mut self) -> &mut Profile {
        if let Some(namer) = &self.namer
            && !self.promised.is_empty()
        {
            let (namer, promised) = (namer.clone(), std::mem::take(&mut self.promised));
            self.builder.functions.defer(promised.len(), move |index| {
                namer.describe(namer.extent(promised[index]))
            });
        }
        self.builder
    }

    /// The builder, with every promised function in it and named.
    pub(super) fn settled(&mut self) -> &mut Builder {
        self.profile().functions.as_vec();
        self.builder
    }
}
