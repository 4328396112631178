//! Names the addresses of a dump: from the names that it carries, and else from the binaries.

use std::sync::Arc;

use crate::Result;
use crate::address::RuntimeAddress;
use crate::format::symbolized::AddressNames;
use crate::image::names::demangle;
use crate::import::job::Detail;
use crate::import::symbolize::{ProcessNames, call_site};
use crate::locate::{AddressKind, AddressSpace, CallStack, CodeAddress};
use crate::profile::{Builder, Frame, FrameId, Function, Module, Profile};

/// Adds the frames of one dump to one profile.
pub(super) struct DumpNames<'a> {
    space: &'a AddressSpace<'a>,
    carried: &'a AddressNames,
    process: ProcessNames<'a>,
    /// The frames that were last made from carried names.
    frames: Vec<FrameId>,
}

impl<'a> DumpNames<'a> {
    pub(super) fn new(
        space: &'a AddressSpace<'a>,
        carried: &'a AddressNames,
        detail: Detail,
    ) -> Result<Self> {
        Ok(Self {
            space,
            carried,
            process: ProcessNames::with_perf_maps(space, detail)?,
            frames: Vec::new(),
        })
    }

    /// The frames of the call that returns to `address`, innermost first.
    pub(super) fn of_call(&mut self, builder: &mut Builder, address: RuntimeAddress) -> &[FrameId] {
        self.frames_at(builder, call_site(address), self.carried.of_call(address))
    }

    /// Whether a stack that has `code` must be named as a whole, by [`push_stack`](Self::push_stack).
    pub(super) fn may_be_unloaded(&self, code: CodeAddress) -> bool {
        self.carried.is_empty() && self.process.may_be_unloaded(code)
    }

    /// Looks for unloaded libraries in all of `stacks` at once, unless the dump carries its names.
    pub(super) fn find_unloaded(&mut self, stacks: impl Iterator<Item = CallStack>) {
        if self.carried.is_empty() {
            self.process.find_unloaded(stacks);
        }
    }

    /// Appends the frames of a whole stack.
    pub(super) fn push_stack(
        &mut self,
        builder: &mut Builder,
        stack: &CallStack,
        frames: &mut Vec<FrameId>,
    ) {
        if self.carried.is_empty() {
            return self.process.push_stack(builder, stack, frames);
        }
        for code in &stack.addresses {
            frames.extend_from_slice(match code.kind {
                AddressKind::Return => self.of_call(builder, code.address),
                _ => self.of_instruction(builder, code.address),
            });
        }
    }

    /// The frames of the instruction at `address`, innermost first.
    fn of_instruction(&mut self, builder: &mut Builder, address: RuntimeAddress) -> &[FrameId] {
        self.frames_at(builder, address, self.carried.of_instruction(address))
    }

    fn frames_at(
        &mut self,
        builder: &mut Builder,
        address: RuntimeAddress,
        carried: Option<&[Arc<str>]>,
    ) -> &[FrameId] {
        let Some(symbols) = carried else {
            return self.process.frames(builder, address);
        };
        let position = self.space.module_at(address);
        // A binary that the user named has lines too.
        if position.is_some_and(|position| self.space.is_given(position)) {
            return self.process.frames(builder, address);
        }
        let module = position.map(|position| {
            let path = self.space.modules()[position].path().into();
            builder.module(Module {
                path,
                build_id: None,
            })
        });
        self.frames.clear();
        for (depth, symbol) in symbols.iter().enumerate().rev() {
            let function = builder.function(Function {
                name: demangle(symbol).into(),
                symbol: Some(Arc::clone(symbol)),
                module,
                ..Function::default()
            });
            self.frames.push(builder.frame(Frame {
                inlined: depth > 0,
                ..Frame::of(function)
            }));
        }
        &self.frames
    }

    /// Finishes the profile, with a warning for each module that lacks names.
    pub(super) fn into_profile(self, builder: Builder) -> Profile {
        let mut profile = self.process.into_profile(builder);
        if !self.carried.is_empty() {
            profile.tolerate_small_gaps();
            profile.weigh_gaps();
        }
        profile
    }
}
