//! Stacks whose frames have been given their modules and their places in binaries.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::placed::BinaryAddress;
use crate::format::frame::RawFrame;
use crate::stack_list::StackList;

/// Stacks, innermost frame first. One address may be in another library in each stack, and is then
/// another frame in each.
pub(crate) struct ResolvedStacks {
    /// The stacks. A frame is a position in [`frames`](Self::frames).
    pub list: StackList<u32>,
    /// The distinct frames of those stacks, in the order in which they first occur.
    pub frames: IndexSet<ResolvedFrame, RandomState>,
    /// What the file says about the frames.
    raw: Vec<RawFrame>,
    /// Whether some of `frames` may be in no stack any more.
    has_replaced_frames: bool,
}

/// Where one frame is.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ResolvedFrame {
    /// The position of the file's own account of it among the raw frames.
    pub raw: u32,
    /// The position of its module in the address space. A library that was unloaded has none.
    pub module: Option<usize>,
    pub place: Place,
}

/// What a binary says about a frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    InBinary(BinaryAddress),
    /// The binary of the frame's module shows that the frame cannot be its own.
    Contradicted(BinaryAddress),
    /// No binary is known to have the frame.
    Unknown,
    /// The file names the frame itself, so no binary was asked.
    Unneeded,
}

impl Place {
    /// The frame's address in its binary, if it can be named from there.
    pub(crate) fn in_binary(&self) -> Option<&BinaryAddress> {
        match self {
            Self::InBinary(address) => Some(address),
            Self::Contradicted(_) | Self::Unknown | Self::Unneeded => None,
        }
    }
}

impl ResolvedStacks {
    /// Gives each frame of `list`, which is a position in `raw`, what `resolve` makes of that position.
    pub(super) fn new(
        mut list: StackList<u32>,
        raw: Vec<RawFrame>,
        resolve: impl Fn(u32, &RawFrame) -> ResolvedFrame,
    ) -> Self {
        let frames = renumber(&mut list, raw.len(), |it| resolve(it, &raw[it as usize]));
        Self {
            list,
            frames,
            raw,
            has_replaced_frames: false,
        }
    }

    /// What the file says about `frame`.
    pub(crate) fn raw(&self, frame: &ResolvedFrame) -> &RawFrame {
        &self.raw[frame.raw as usize]
    }

    /// The frame at `depth` in the stack at `index`.
    pub(crate) fn frame_at(&self, index: usize, depth: usize) -> &ResolvedFrame {
        &self.frames[self.list.get(index)[depth] as usize]
    }

    /// Gives the frame at `depth` in the stack at `index` another module and place, in that stack alone.
    pub(super) fn replace(
        &mut self,
        index: usize,
        depth: usize,
        module: Option<usize>,
        place: Place,
    ) {
        let raw = self.frame_at(index, depth).raw;
        let (position, _) = self
            .frames
            .insert_full(ResolvedFrame { raw, module, place });
        self.list.get_mut(index)[depth] = position as u32;
        self.has_replaced_frames = true;
    }

    /// Gives each frame that has a module and no place the one that `place_in` finds in that module. If any
    /// changes, the frames are renumbered.
    pub(super) fn place_unknown_frames(&mut self, place_in: impl Fn(usize, &RawFrame) -> Place) {
        let new_place = |frame: &ResolvedFrame| {
            let module = frame.module.filter(|_| frame.place == Place::Unknown)?;
            let place = place_in(module, &self.raw[frame.raw as usize]);
            (place != Place::Unknown).then_some(place)
        };
        if self.frames.iter().all(|frame| new_place(frame).is_none()) {
            return;
        }
        self.frames = renumber(&mut self.list, self.frames.len(), |position| {
            let mut frame = self.frames[position as usize].clone();
            frame.place = new_place(&frame).unwrap_or(frame.place);
            frame
        });
    }

    /// Drops the frames that have been replaced in every stack.
    pub(super) fn drop_unused_frames(&mut self) {
        if !std::mem::take(&mut self.has_replaced_frames) {
            return;
        }
        let all = &self.frames;
        self.frames = renumber(&mut self.list, all.len(), |it| all[it as usize].clone());
    }
}

/// Returns the frames that `list` has, and makes it refer to those. It starts with positions below
/// `count`, of which `frame_at` gives the frames.
fn renumber(
    list: &mut StackList<u32>,
    count: usize,
    frame_at: impl Fn(u32) -> ResolvedFrame,
) -> IndexSet<ResolvedFrame, RandomState> {
    let mut frames = IndexSet::default();
    let mut new_positions = vec![None; count];
    for position in list.all_frames_mut() {
        let add = || frames.insert_full(frame_at(*position)).0 as u32;
        *position = *new_positions[*position as usize].get_or_insert_with(add);
    }
    frames
}
