//! One stack of a log, and the places of its frames.

use std::sync::Arc;

use super::address_kind::address_kind;
use crate::address::StaticAddress;
use crate::format::log::LogFrame;
use crate::image::Image;
use crate::locate::code_address::{AddressKind, CodeAddress};
use crate::locate::space::Placed;
use crate::locate::unloaded::{Callee, UnknownFrame, UnloadedModules, unknown_frames};

/// The place of a frame in a binary.
#[derive(Clone, Debug)]
pub(crate) struct LocatedFrame {
    pub image: Arc<Image>,
    /// The address that the log printed, as the binary has it.
    pub address: StaticAddress,
    pub(super) kind: AddressKind,
    /// Whether the log gives the frame to another module, which was at its address later.
    pub corrects_module: bool,
}

impl LocatedFrame {
    pub(super) fn new(placed: &Placed, code: CodeAddress) -> Self {
        Self {
            image: Arc::clone(&placed.image),
            address: placed.to_static(code.address),
            kind: code.kind,
            corrects_module: false,
        }
    }

    /// An address inside the instruction that the frame was running, which is the one to look up.
    pub(crate) fn instruction(&self) -> StaticAddress {
        self.kind.instruction(self.address, &self.image)
    }

    pub(super) fn function_name(&self) -> Option<&str> {
        let function = self.image.function_at(self.instruction())?;
        Some(self.image.symbol_of(function).undecorated())
    }
}

/// One stack of a log, and the places that have been found for its frames.
pub(super) struct LogStack<'a> {
    pub frames: &'a [LogFrame<'a>],
    pub places: Vec<Option<LocatedFrame>>,
    /// The depths of the frames that cannot be in the module which the log names. A sanitizer names
    /// what is at an address when it reports, which may have come after an unloaded library.
    pub misattributed: Vec<usize>,
}

impl LogStack<'_> {
    pub(super) fn code_at(&self, depth: usize) -> Option<CodeAddress> {
        Some(CodeAddress {
            address: self.frames[depth].address?,
            kind: address_kind(self.frames, depth),
        })
    }

    /// The depths of the frames that have an address, and as yet no source line and no place.
    pub(super) fn depths_left(&self) -> impl Iterator<Item = usize> {
        (0..self.frames.len()).filter(|&depth| {
            let frame = &self.frames[depth];
            frame.address.is_some() && frame.line.is_none() && self.places[depth].is_none()
        })
    }

    /// Whether the log gives the frame at `depth` no name, and no module that it can be in.
    pub(super) fn is_unknown(&self, depth: usize) -> bool {
        let frame = &self.frames[depth];
        frame.function.is_none() && (frame.module.is_none() || self.misattributed.contains(&depth))
    }

    /// The frames at `depths`, each with what it had called.
    fn unknown_frames(&self, depths: &[usize]) -> Vec<UnknownFrame> {
        let callee_of = |depth: usize| {
            let function = depth
                .checked_sub(1)
                .and_then(|inner| self.function_at(inner));
            function.map_or(Callee::Unknown, Callee::named)
        };
        unknown_frames(depths, |depth| self.code_at(depth), callee_of)
    }

    fn function_at(&self, depth: usize) -> Option<&str> {
        let located = self.places[depth].as_ref();
        located
            .and_then(LocatedFrame::function_name)
            .or(self.frames[depth].function)
    }
}

/// Lets `finder` place those frames of `stacks` that are left and that pass `is_wanted`, which
/// takes a stack and a depth.
pub(super) fn infer_places(
    finder: &mut UnloadedModules,
    stacks: &mut [LogStack<'_>],
    is_wanted: impl Fn(&LogStack<'_>, usize) -> bool,
) {
    let mut unknown = Vec::new();
    for stack in stacks.iter() {
        let depths = Vec::from_iter(stack.depths_left().filter(|&depth| is_wanted(stack, depth)));
        unknown.push((stack.unknown_frames(&depths), depths));
    }
    finder.identify(unknown.iter().map(|(frames, _)| frames.clone()));
    for (stack, (frames, depths)) in stacks.iter_mut().zip(unknown) {
        let modules = finder.modules_of(&frames);
        for ((depth, frame), module) in depths.into_iter().zip(frames).zip(modules) {
            stack.places[depth] = module.map(|placed| LocatedFrame {
                corrects_module: stack.misattributed.contains(&depth),
                ..LocatedFrame::new(&placed, frame.code)
            });
        }
    }
}
