//! Removes the frames that an unwinder made up, by following frame pointers through code that keeps none.

use std::ops::Range;

use super::libraries::{is_loader, is_outermost_function};
use super::named_stacks::NamedStacks;
use crate::diagnostic::GapCause;
use crate::format::frame::RawFrame;
use crate::profile::{Builder, FrameId, Gap, GapKind};

/// The frame that takes the place of those that were made up.
pub(super) const BROKEN_STACK: &str = "(broken stack)";

/// The addresses at which no process has code: the first page, the stack that Valgrind gives a program,
/// and those between the two halves of a 64-bit address space.
const NEVER_CODE: [Range<u64>; 3] = [
    0..0x1000,
    0x1f_fe00_0000..0x20_0000_0000,
    1 << 56..0xff << 56,
];

/// What a frame says about the stack that it is in.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    /// It has a name or a module.
    Known,
    /// It is known, and nothing of the user's calls it.
    Outermost,
    /// It may be generated code, or a library that was unloaded.
    Unknown,
    /// It cannot be code.
    Stray,
}

/// Replaces the first stray frame of each stack, and the unknown ones after it, by one frame that says so.
/// Past `main` or start-up code nothing is lost, and they are only removed. Adds a gap for the stacks that
/// are broken, and returns the frames that no stack has any more.
pub(super) fn remove_stray_frames(stacks: &mut NamedStacks, builder: &mut Builder) -> Vec<FrameId> {
    let standings =
        Vec::from_iter((0..stacks.resolved.frames.len()).map(|it| standing(stacks, it, builder)));
    if !standings.contains(&Standing::Stray) {
        return Vec::new();
    }
    let standing_of = |frame: &u32| standings[*frame as usize];
    stacks.resolved.list.remove_from_each(|stack| {
        let Some(first) = stack
            .iter()
            .position(|it| standing_of(it) == Standing::Stray)
        else {
            return 0..0;
        };
        let is_made_up = |it: &&u32| matches!(standing_of(it), Standing::Stray | Standing::Unknown);
        let end = first + stack[first..].iter().take_while(is_made_up).count();
        let is_whole = stack[..first].last().map(standing_of) == Some(Standing::Outermost);
        first + usize::from(!is_whole)..end
    });

    let mut is_kept = vec![false; standings.len()];
    for &frame in stacks.resolved.list.all_frames() {
        is_kept[frame as usize] = true;
    }
    let (mut gone, mut placeholder) = (Vec::new(), None);
    for (position, &standing) in standings.iter().enumerate() {
        let frames = stacks.frames.get_mut(position);
        if standing == Standing::Stray || !is_kept[position] {
            gone.extend_from_slice(frames);
        }
        if standing == Standing::Stray && is_kept[position] {
            frames.fill(*placeholder.get_or_insert_with(|| builder.named_frame(BROKEN_STACK)));
        }
    }
    builder.gaps.extend(placeholder.map(|frame| Gap {
        kind: GapKind::Broken,
        subject: "broken stacks".to_owned(),
        frames: vec![frame],
        cause: GapCause::BrokenStack,
    }));
    gone
}

/// The standing of the resolved frame at `position`, which has been named.
fn standing(stacks: &NamedStacks, position: usize, builder: &Builder) -> Standing {
    let Some(&outer) = stacks.frames.get(position).last() else {
        return Standing::Known;
    };
    let function = &builder[builder[outer].function];
    let is_in_loader = function
        .module
        .is_some_and(|it| is_loader(builder[it].name()));
    if is_in_loader || is_outermost_function(&function.name) {
        Standing::Outermost
    } else if function.module.is_some() || function.symbol.is_some() {
        Standing::Known
    } else if cannot_be_code(stacks.resolved.raw(&stacks.resolved.frames[position])) {
        Standing::Stray
    } else {
        Standing::Unknown
    }
}

fn cannot_be_code(frame: &RawFrame) -> bool {
    let is_never_code = |address: u64| NEVER_CODE.iter().any(|range| range.contains(&address));
    frame.is_outside_code || frame.address().is_some_and(|it| is_never_code(it.0))
}
