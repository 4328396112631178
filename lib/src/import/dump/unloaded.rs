//! Names the frames of unloaded libraries in stacks that a tool has named for the most part.

use foldhash::HashMap;

use super::checked_frames::CheckedFrames;
use super::recorded_addresses::code_address;
use crate::format::recorded::{RecordedFrame, RecordedStacks};
use crate::import::job::Job;
use crate::import::symbolize::{UnloadedImageNames, notes_on_unloaded};
use crate::locate::{Callee, Placed, Placement, UnknownFrame, UnloadedModules, unknown_frames};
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
    /// Looks among the binaries at hand for the library of each frame that `is_unknown`, or is
    /// misattributed. The user has said where the libraries `loaded_in_turn` were.
    pub(super) fn find(
        job: Job<'_>,
        builder: &mut Builder,
        stacks: &RecordedStacks,
        checked: &CheckedFrames<'_>,
        loaded_in_turn: &[Placed],
        is_unknown: impl Fn(&RecordedFrame) -> bool,
    ) -> Self {
        let binaries = &job.locator.binaries;
        let is_unknown =
            |frame: &RecordedFrame| is_unknown(frame) || checked.misattributed.contains(frame);
        if !binaries.has_candidates() || !stacks.frames.iter().any(is_unknown) {
            return Self::default();
        }
        let unknown: Vec<_> = (0..stacks.len())
            .map(|index| unknown_in_stack(stacks, index, checked, is_unknown))
            .collect();
        let mut finder = UnloadedModules::among(binaries, &checked.refuted_modules);
        finder.assume(loaded_in_turn);
        finder.identify(unknown.iter().map(|(_, frames)| frames.clone()));

        let mut found = Self {
            frames: HashMap::default(),
            placements: finder.placements(),
        };
        let mut names = UnloadedImageNames::new(job.detail);
        for (index, (depths, frames)) in unknown.iter().enumerate() {
            let modules = finder.modules_of(frames);
            for ((&depth, frame), module) in depths.iter().zip(frames).zip(modules) {
                let Some(placed) = module else { continue };
                let named = found.frames.entry((index, depth)).or_default();
                names.push_frames(builder, &placed, frame.code.address, named);
            }
        }
        builder.notes.extend(notes_on_unloaded(&found.placements));
        builder.warnings.extend(finder.warnings());
        found
    }
}

/// The depths of the unknown frames of the stack at `index`, and those frames.
fn unknown_in_stack(
    stacks: &RecordedStacks,
    index: usize,
    checked: &CheckedFrames<'_>,
    is_unknown: impl Fn(&RecordedFrame) -> bool,
) -> (Vec<usize>, Vec<UnknownFrame>) {
    let stack = Vec::from_iter(stacks.frames_of(index));
    let mut depths = Vec::from_iter(0..stack.len());
    depths.retain(|&depth| stack[depth].address.is_some() && is_unknown(stack[depth]));
    let callee_of = |depth: usize| match depth.checked_sub(1) {
        Some(inner) => checked.callee(stack[inner]),
        // A stack that does not start at a sample starts at the caller of an allocator.
        None => Callee::Allocator,
    };
    let frames = unknown_frames(&depths, |depth| code_address(stack[depth]), callee_of);
    (depths, frames)
}
