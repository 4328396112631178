//! Names the frames of unloaded libraries in stacks that a tool has named for the most part.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;

use crate::address::RuntimeAddress;
use crate::format::recorded::{RecordedFrame, RecordedStacks};
use crate::import::job::Job;
use crate::import::symbolize::{ImageNames, notes_on_unloaded};
use crate::locate::{AddressKind, Callee, CodeAddress, Placement, UnknownFrame, UnloadedModules};
use crate::profile::{Builder, FrameId};

/// The frames that were found to be in unloaded libraries. One address may be in another library
/// in each stack.
#[derive(Default)]
pub(super) struct UnloadedNames {
    /// By the position of the stack, and the depth in it.
    pub frames: HashMap<(usize, usize), Vec<FrameId>>,
    pub placements: Vec<Placement>,
}

impl UnloadedNames {
    /// Looks among the binaries at hand for the library of each frame that `is_unknown`.
    pub(super) fn find(
        job: Job<'_>,
        builder: &mut Builder,
        stacks: &RecordedStacks,
        is_unknown: impl Fn(&RecordedFrame) -> bool,
    ) -> Self {
        let binaries = &job.locator.binaries;
        if !binaries.has_any() || !stacks.frames.iter().any(&is_unknown) {
            return Self::default();
        }
        let questions: Vec<_> = (0..stacks.len())
            .map(|index| unknown_frames(stacks, index, &is_unknown))
            .collect();
        let mut finder = UnloadedModules::among(binaries);
        finder.identify(questions.iter().map(|(_, frames)| frames.clone()));

        let mut found = Self {
            frames: HashMap::default(),
            placements: finder.placements(),
        };
        let mut names = HashMap::<PathBuf, ImageNames>::default();
        for (index, (depths, frames)) in questions.iter().enumerate() {
            for ((&depth, frame), module) in
                depths.iter().zip(frames).zip(finder.modules_of(frames))
            {
                let Some(placed) = module else { continue };
                let names = names
                    .entry(placed.image.path().to_owned())
                    .or_insert_with(|| {
                        ImageNames::new(builder, Arc::clone(&placed.image), job.detail)
                    });
                let named = found.frames.entry((index, depth)).or_default();
                names.push_frames(builder, placed.to_static(frame.code.address), named);
            }
        }
        builder.notes.extend(notes_on_unloaded(&found.placements));
        builder.warnings.extend(finder.warnings());
        found
    }
}

/// The depths of the unknown frames of the stack at `index`, and those frames.
fn unknown_frames(
    stacks: &RecordedStacks,
    index: usize,
    is_unknown: impl Fn(&RecordedFrame) -> bool,
) -> (Vec<usize>, Vec<UnknownFrame>) {
    let (mut depths, mut frames) = (Vec::new(), Vec::new());
    // A stack that does not start at a sample starts at the caller of an allocator.
    let mut callee = Callee::Allocator;
    for (depth, &position) in stacks.get(index).iter().enumerate() {
        let frame = &stacks.frames[position as usize];
        let Some(address) = frame
            .address
            .filter(|_| is_unknown(frame))
            .map(RuntimeAddress)
        else {
            callee = frame
                .function
                .as_deref()
                .map_or(Callee::Unknown, Callee::named);
            continue;
        };
        let kind = if frame.is_interrupted {
            AddressKind::Instruction
        } else {
            AddressKind::InCall
        };
        depths.push(depth);
        frames.push(UnknownFrame {
            code: CodeAddress { address, kind },
            callee,
        });
        callee = Callee::PreviousFrame;
    }
    (depths, frames)
}
