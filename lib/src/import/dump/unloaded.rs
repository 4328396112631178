//! Names the frames of unloaded libraries in stacks that a tool has named for the most part.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::address::RuntimeAddress;
use crate::format::recorded::{RecordedFrame, RecordedStacks};
use crate::import::job::Job;
use crate::import::symbolize::{ImageNames, notes_on_unloaded};
use crate::locate::{
    AddressKind, Callee, CodeAddress, Placed, Placement, UnknownFrame, UnloadedModules,
};
use crate::profile::{Builder, FrameId};

/// The frames that were found to be in unloaded libraries. One address may be in another library
/// in each stack.
#[derive(Default)]
pub(super) struct UnloadedNames {
    /// By the position of the stack, and the depth in it.
    pub frames: HashMap<(usize, usize), Vec<FrameId>>,
    pub placements: Vec<Placement>,
}

/// What the binaries say of the frames that have a module and no name.
#[derive(Default)]
pub(super) struct CheckedFrames<'a> {
    /// The frames that cannot be in the module which the file names. A sanitizer names what is at
    /// an address when it reports, which may have come after an unloaded library.
    pub misattributed: HashSet<&'a RecordedFrame>,
    /// The function of each of the others, as the callee of the next frame outward.
    pub callees: HashMap<&'a RecordedFrame, Callee>,
    /// The paths of the modules for which every binary of their name was ruled out.
    pub refuted_modules: Vec<&'a str>,
}

impl<'a> CheckedFrames<'a> {
    /// Adds the nameless frames that share a stack and a module with a misattributed one. They fit that
    /// module only by chance.
    pub(super) fn add_neighbours(&mut self, stacks: &'a RecordedStacks) {
        if self.misattributed.is_empty() {
            return;
        }
        let mut neighbours = HashSet::default();
        for index in 0..stacks.len() {
            let positions = stacks.get(index).iter();
            let frames = positions.map(|&position| &stacks.frames[position as usize]);
            let misattributed = frames
                .clone()
                .filter(|frame| self.misattributed.contains(frame));
            let modules = HashSet::from_iter(misattributed.map(|frame| &frame.module));
            neighbours
                .extend(frames.filter(|it| it.function.is_none() && modules.contains(&it.module)));
        }
        self.misattributed.extend(neighbours);
    }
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
        if !binaries.has_any() || !stacks.frames.iter().any(is_unknown) {
            return Self::default();
        }
        let questions: Vec<_> = (0..stacks.len())
            .map(|index| unknown_frames(stacks, index, checked, is_unknown))
            .collect();
        let mut finder = UnloadedModules::among(binaries, &checked.refuted_modules);
        finder.assume(loaded_in_turn);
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
    checked: &CheckedFrames<'_>,
    is_unknown: impl Fn(&RecordedFrame) -> bool,
) -> (Vec<usize>, Vec<UnknownFrame>) {
    let (mut depths, mut frames) = (Vec::new(), Vec::new());
    // A stack that does not start at a sample starts at the caller of an allocator.
    let mut callee = Callee::Allocator;
    for (depth, &position) in stacks.get(index).iter().enumerate() {
        let frame = &stacks.frames[position as usize];
        let Some(code) = code_address(frame).filter(|_| is_unknown(frame)) else {
            callee = match &frame.function {
                Some(function) => Callee::named(function),
                None => checked
                    .callees
                    .get(frame)
                    .map_or(Callee::Unknown, Callee::clone),
            };
            continue;
        };
        depths.push(depth);
        frames.push(UnknownFrame { code, callee });
        callee = Callee::PreviousFrame;
    }
    (depths, frames)
}

/// The address of `frame`, if it has one, and what that points at.
pub(super) fn code_address(frame: &RecordedFrame) -> Option<CodeAddress> {
    let kind = if frame.is_interrupted {
        AddressKind::Instruction
    } else {
        AddressKind::InCall
    };
    let address = RuntimeAddress(frame.address?);
    Some(CodeAddress { address, kind })
}
