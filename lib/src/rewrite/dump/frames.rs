//! Gives each frame of a dump the module that it moves with. One address may be in another library
//! in each stack, and is then another frame in each.

use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::Result;
use crate::address::{CodeAddress, Shift};
use crate::format::frame::RawFrame;
use crate::format::stacks::RawStacks;
use crate::locate::{
    AddressSpace, BinaryAddress, Placed, ResolvedStacks, Resolver, mappings_under,
};
use crate::stack_list::StackList;

/// A frame, and the position in the address space of the module that it is in.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ModuleFrame {
    pub module: Option<usize>,
    pub code: CodeAddress,
}

/// The whole stacks of a dump, with the allocator's frames.
pub(super) struct ModuleStacks {
    /// The modules of the process, and one for each library that it had unloaded.
    pub space: AddressSpace,
    pub frames: IndexSet<ModuleFrame, RandomState>,
    /// The stacks. A frame is a position in [`frames`](Self::frames).
    list: StackList<u32>,
}

impl ModuleStacks {
    /// Gives the frames of `stacks` the modules that they have in `resolved`. The allocator's frames
    /// are not in `resolved`, and get the modules at their addresses.
    pub(super) fn new(stacks: &RawStacks, resolved: &ResolvedStacks, resolver: &Resolver) -> Self {
        let mut space = resolver.space.clone();
        let mut frames = IndexSet::default();
        let mut add = |frame| frames.insert_full(frame).0 as u32;
        let of_resolved = Vec::from_iter(resolved.frames.iter().map(|frame| {
            let (module, code) = (frame.module, code_of(resolved.raw(frame)));
            add(match (module, frame.place.in_binary()) {
                (None, Some(at)) => in_unloaded_library(code, at, &mut space),
                _ => ModuleFrame { module, code },
            })
        }));
        let (mut list, mut whole) = (StackList::default(), Vec::new());
        for (index, kept) in resolved.list.iter().enumerate() {
            whole.clear();
            whole.extend(allocator_frames(stacks, resolved, index).map(|raw| {
                let (module, code) = (resolver.module_of(raw), code_of(raw));
                add(ModuleFrame { module, code })
            }));
            whole.extend(kept.iter().map(|&frame| of_resolved[frame as usize]));
            list.push(&whole);
        }
        Self {
            space,
            frames,
            list,
        }
    }

    /// The stacks, with the address that `new_address` gives for each frame.
    pub(super) fn moved(&self, new_address: impl Fn(ModuleFrame) -> u64) -> Result<RawStacks> {
        let mut moved = RawStacks::default();
        for &frame in &self.frames {
            moved.add_frame(RawFrame::at(new_address(frame), frame.code.kind))?;
        }
        moved.list = self.list.clone();
        Ok(moved)
    }
}

/// The frames that start the stack at `index` of `stacks`, and that were trimmed off in `resolved`.
pub(super) fn allocator_frames<'a>(
    stacks: &'a RawStacks,
    resolved: &ResolvedStacks,
    index: usize,
) -> impl Iterator<Item = &'a RawFrame> + use<'a> {
    let whole = stacks.list.get(index);
    let trimmed = whole.len() - resolved.list.get(index).len();
    whole[..trimmed].iter().map(|&frame| stacks.frame(frame))
}

fn code_of(frame: &RawFrame) -> CodeAddress {
    frame.code.unwrap_or(CodeAddress::NONE)
}

/// The frame for `code`, which is `at` an address of an unloaded library. A library has one module
/// however often it was loaded, which is added to `space` if it is new.
fn in_unloaded_library(
    code: CodeAddress,
    at: &BinaryAddress,
    space: &mut AddressSpace,
) -> ModuleFrame {
    let known = (0..space.modules().len()).find_map(|module| {
        let placed = space.placed_binary(module).ok()?;
        let is_it = Arc::ptr_eq(&placed.image, &at.image) && !space.modules()[module].is_copy();
        is_it.then(|| (module, placed.to_runtime(at.address)))
    });
    if let Some((module, address)) = known {
        return ModuleFrame {
            module: Some(module),
            code: CodeAddress { address, ..code },
        };
    }
    let (image, shift) = (
        Arc::clone(&at.image),
        Shift::between(code.address, at.address),
    );
    let mappings = mappings_under(&image, shift);
    let module =
        (!mappings.is_empty()).then(|| space.add_module(mappings, Ok(Placed { image, shift })));
    ModuleFrame { module, code }
}
