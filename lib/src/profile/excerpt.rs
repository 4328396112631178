//! Makes a profile of some of the samples of another.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::{Builder, Frame, FrameId, Gap, ModuleId, Profile};

/// A profile of the samples at `positions`, with only the frames that those have. It keeps the
/// notes, warnings and inputs, and the gaps that those frames are in, which have yet to be weighed.
pub(crate) fn excerpt(profile: &Profile, positions: Range<usize>) -> Builder {
    let mut excerpt = Builder::new(
        &profile.name,
        profile.metrics.clone(),
        profile.default_metric,
    );
    let mut copies = HashMap::<FrameId, FrameId>::default();
    let mut stack = Vec::new();
    for position in positions {
        let sample = profile.sample(position);
        stack.clear();
        for &frame in sample.stack {
            let copy = copies.entry(frame);
            stack.push(*copy.or_insert_with(|| copy_frame(profile, frame, &mut excerpt)));
        }
        let labels = excerpt.labels(sample.labels.clone());
        excerpt.sample(&stack, sample.values, labels);
    }
    for gap in &profile.gaps {
        let frames = gap.frames.iter().filter_map(|frame| copies.get(frame));
        let frames: Vec<FrameId> = frames.copied().collect();
        if !frames.is_empty() {
            excerpt.gaps.push(Gap {
                kind: gap.kind,
                subject: gap.subject.clone(),
                frames,
                cause: gap.cause.clone(),
            });
        }
    }
    for warning in profile.warnings() {
        if warning.gap_subject().is_none() {
            excerpt.warnings.push(warning.clone());
        }
    }
    excerpt.notes.clone_from(&profile.notes);
    excerpt.file_notes.clone_from(&profile.file_notes);
    excerpt.inputs.clone_from(&profile.inputs);
    excerpt
}

/// Adds `frame` to `excerpt`, with its function and its module.
fn copy_frame(profile: &Profile, frame: FrameId, excerpt: &mut Builder) -> FrameId {
    let frame = &profile[frame];
    let mut function = profile[frame.function].clone();
    function.module = function.module.map(|it| copy_module(profile, it, excerpt));
    let copy = Frame {
        function: excerpt.function(function),
        lines_in: frame.lines_in.map(|it| copy_module(profile, it, excerpt)),
        ..frame.clone()
    };
    excerpt.frame(copy)
}

/// Adds `module` to `excerpt`, with the binary that has its lines.
fn copy_module(profile: &Profile, module: ModuleId, excerpt: &mut Builder) -> ModuleId {
    let copy = excerpt.module(profile[module].clone());
    if let Some(image) = profile.images.get(&module) {
        excerpt.images.insert(copy, Arc::clone(image));
    }
    copy
}
