//! Names the functions of a gmon.out in batches.
//!
//! Naming is most of the work on a large program. A function gets its frame's ID when it is first
//! met, and its names later, on all processors.

use rayon::prelude::*;

use crate::image::Extent;
use crate::import::symbolize::FunctionNamer;
use crate::profile::{Builder, Frame, FrameId, FunctionId, LabelsId};

/// Fewer functions than this are not worth handing to another thread.
const SMALLEST_SHARE: usize = 2048;

/// A [`Builder`], and the functions that have been promised a place in it.
pub(super) struct DeferredBuilder<'a> {
    builder: &'a mut Builder,
    /// Names all of `promised`, which are in one image.
    namer: Option<FunctionNamer<'a>>,
    promised: Vec<&'a Extent>,
}

impl<'a> DeferredBuilder<'a> {
    pub(super) fn new(builder: &'a mut Builder) -> Self {
        Self {
            builder,
            namer: None,
            promised: Vec::new(),
        }
    }

    /// Returns the ID that the frame at the start of a new function will have.
    pub(super) fn promise_function(
        &mut self,
        namer: FunctionNamer<'a>,
        extent: &'a Extent,
    ) -> FrameId {
        if !self
            .namer
            .is_some_and(|known| known.is_for_same_image(namer))
        {
            self.settled();
            self.namer = Some(namer);
        }
        self.promised.push(extent);
        FrameId::new(self.builder.frames.len() + self.promised.len() - 1)
    }

    /// Adds a sample, whose frames may be only promised.
    pub(super) fn sample(&mut self, stack: &[FrameId], values: &[f64]) {
        self.builder.sample(stack, values, LabelsId::NONE);
    }

    /// The builder, with every promised function and frame in it.
    pub(super) fn settled(&mut self) -> &mut Builder {
        if let Some(namer) = self.namer
            && !self.promised.is_empty()
        {
            let first = self.builder.functions.len();
            let extents = self.promised.par_iter().with_min_len(SMALLEST_SHARE);
            let frames = extents.clone().enumerate().map(|(index, extent)| Frame {
                address: Some(extent.range.start),
                ..Frame::of(FunctionId::new(first + index))
            });
            self.builder.frames.par_extend(frames);
            self.builder
                .functions
                .par_extend(extents.map(|extent| namer.describe(extent)));
            self.promised.clear();
        }
        self.builder
    }
}
