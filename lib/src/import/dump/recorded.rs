//! Makes the frames of a profile from those that a tool recorded. A frame keeps the name that the
//! file gives it, and one with none is looked up in the binaries.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::checked_frames::CheckedFrames;
use super::recorded_addresses::{
    ModulePositions, address_of, code_address, modules_of, return_address,
};
use super::unloaded::UnloadedNames;
use crate::address::RuntimeAddress;
use crate::format::recorded::{RecordedFrame, RecordedModule, RecordedStacks};
use crate::image::names::demangle;
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::{AddressSpace, Locator};
use crate::profile::{
    Builder, Frame, FrameId, Function, FunctionId, Gap, GapKind, Module, ModuleId, Profile,
};
use crate::text::file_name;
use crate::{Hint, Result, Warning};

/// The stacks of a file, in the frames of one profile.
pub(super) struct NamedStacks<'a> {
    stacks: &'a RecordedStacks,
    /// What each recorded frame stands for: several frames where a binary shows inlined code.
    frames: Vec<Vec<FrameId>>,
    unloaded: UnloadedNames,
}

impl<'a> NamedStacks<'a> {
    /// Adds the frames of `stacks` to `builder`, with a gap for each module that lacks names.
    pub(super) fn new(
        job: Job<'_>,
        builder: &mut Builder,
        stacks: &'a RecordedStacks,
    ) -> Result<Self> {
        let mut named = Self {
            stacks,
            frames: vec![Vec::new(); stacks.frames.len()],
            unloaded: UnloadedNames::default(),
        };
        named.keep_recorded_names(builder);
        let mut warnings = Vec::new();
        let checked = CheckedFrames::new(job, stacks)?;
        let has_nameless = stacks
            .frames
            .iter()
            .any(RecordedFrame::is_nameless_in_module);
        if stacks.frames.iter().any(RecordedFrame::is_bare_address) {
            warnings = named.look_up_bare_addresses(job, builder, &checked)?;
            // The user's locations are for those addresses. The other frames say where they are.
            let locator = &Locator::new(job.locator.binaries.clone());
            if has_nameless {
                let others = named.look_up_in_modules(Job { locator, ..job }, builder)?;
                warnings = merge_warnings(warnings, others, locator.binaries.given().len());
            }
        } else if has_nameless {
            named.unloaded = UnloadedNames::find(job, builder, stacks, &checked, &[], |_| false);
            warnings = named.look_up_in_modules(job, builder)?;
        }
        // Where the tool found names, a library that it left nameless deserves a warning only if it
        // has a notable share of the profile.
        if stacks.frames.iter().any(|frame| frame.function.is_some()) {
            for gap in &mut builder.gaps {
                gap.kind = GapKind::PartlyNameless;
            }
        }
        for warning in warnings {
            if warning.code == Warning::UNUSED_BINARY {
                builder.warn_about_file(Some(warning));
            } else if !builder.warnings.contains(&warning) {
                builder.warnings.push(warning);
            }
        }
        Ok(named)
    }

    /// Replaces `stack` with the frames of the stack at `index`, innermost first.
    pub(super) fn fill(&self, index: usize, stack: &mut Vec<FrameId>) {
        stack.clear();
        for (depth, &position) in self.stacks.get(index).iter().enumerate() {
            let unloaded = self.unloaded.frames.get(&(index, depth));
            match unloaded.unwrap_or(&self.frames[position as usize])[..] {
                [only] => stack.push(only),
                ref several => stack.extend_from_slice(several),
            }
        }
    }

    /// Each recorded frame, with the profile's frames for it.
    fn entries(&mut self) -> impl Iterator<Item = (&'a RecordedFrame, &mut Vec<FrameId>)> {
        self.stacks.frames.iter().zip(&mut self.frames)
    }

    fn keep_recorded_names(&mut self, builder: &mut Builder) {
        // A function is known by its name and module. Its lines may be in several files.
        let mut functions = HashMap::<(&str, Option<ModuleId>), FunctionId>::default();
        for (recorded, frames) in self.entries() {
            let Some(symbol) = &recorded.function else {
                continue;
            };
            let module = recorded.module.as_ref().map(|it| add_module(builder, it));
            let function = functions.entry((symbol, module)).or_insert_with(|| {
                builder.function(Function {
                    name: demangle(symbol).into(),
                    symbol: Some(Arc::clone(symbol)),
                    module,
                    file: recorded.file.clone(),
                    ..Function::default()
                })
            });
            frames.push(builder.frame(Frame {
                file: recorded.file.clone(),
                line: recorded.line.filter(|&line| line > 0),
                inlined: recorded.inlined,
                ..Frame::of(*function)
            }));
        }
    }

    /// Names the frames that have neither a function nor a module, and returns the warnings.
    fn look_up_bare_addresses(
        &mut self,
        job: Job<'_>,
        builder: &mut Builder,
        checked: &CheckedFrames<'_>,
    ) -> Result<Vec<Warning>> {
        let (stacks, path) = (self.stacks, job.file.path());
        // Where the tool has named other frames, these are in libraries that came and went, and no
        // one shift holds for all stacks.
        let bare = stacks.frames.iter().filter(|it| it.is_bare_address());
        let space = if stacks.frames.iter().any(|frame| frame.function.is_some()) {
            let mut space = AddressSpace::of_stated_locations(job.locator, path)?;
            if !job.locator.force {
                space.set_aside_shared(bare.filter_map(code_address));
            }
            space
        } else {
            let returns = bare.filter_map(return_address).collect();
            AddressSpace::of_dump(Vec::new(), returns, job.locator, path)?
        };
        let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
        let in_turn = space.loaded_in_turn();
        self.unloaded = UnloadedNames::find(job, builder, stacks, checked, in_turn, |frame| {
            frame.is_bare_address() && space.module_at(address_of(frame)).is_none()
        });
        for index in 0..stacks.len() {
            for (depth, &position) in stacks.get(index).iter().enumerate() {
                let recorded = &stacks.frames[position as usize];
                let frames = &mut self.frames[position as usize];
                if frames.is_empty()
                    && recorded.is_bare_address()
                    && !self.unloaded.frames.contains_key(&(index, depth))
                {
                    frames.extend_from_slice(names.frames(builder, address_of(recorded)));
                }
            }
        }
        let first_gap = builder.gaps.len();
        names.finish(builder);
        // Such a file has no mappings even if it is whole, so their lack explains nothing.
        if space.modules().is_empty() {
            for gap in &mut builder.gaps[first_gap..] {
                gap.cause = "they may be a library that was unloaded, or generated code".into();
                gap.hint = Some(Hint::NameCodeOutsideModules);
            }
        }
        Ok(space.warnings_with_unloaded(&self.unloaded.placements))
    }

    /// Names the frames that have a module and no function, and returns the warnings.
    fn look_up_in_modules(&mut self, job: Job<'_>, builder: &mut Builder) -> Result<Vec<Warning>> {
        let modules = modules_of(self.stacks);
        let space = AddressSpace::of_named_modules(modules, job.locator, job.file.path())?;
        let positions = ModulePositions::new(&space);

        let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
        let mut unplaced = IndexMap::<&str, Gap, RandomState>::default();
        for (recorded, frames) in self.entries().filter(|entry| entry.0.function.is_none()) {
            let Some(module) = &recorded.module else {
                continue;
            };
            let position = positions.of(module);
            let address = address_of(recorded);
            if let Some((cause, hint)) = why_unplaced(&space, position, module) {
                let frame = unplaced_frame(builder, module, address);
                let gap = unplaced.entry(&module.path).or_insert_with(|| Gap {
                    kind: GapKind::Nameless,
                    subject: module.path.to_string(),
                    frames: Vec::new(),
                    cause,
                    hint,
                });
                gap.frames.push(frame);
                frames.push(frame);
            } else {
                frames.extend_from_slice(names.frames_in(builder, Some(position), address));
            }
        }
        names.finish(builder);
        builder.gaps.extend(unplaced.into_values());
        Ok(space.warnings_with_unloaded(&self.unloaded.placements))
    }
}

/// Finishes a profile that has all its samples, and warns of each gap in its names that matters.
pub(super) fn finish(builder: Builder) -> Profile {
    let mut profile = builder.finish();
    profile.weigh_gaps();
    profile
}

fn add_module(builder: &mut Builder, module: &RecordedModule) -> ModuleId {
    builder.module(Module {
        path: Arc::clone(&module.path),
        build_id: module.build_id.clone(),
    })
}

/// Why the addresses of a module cannot even be given as offsets in it, if they cannot, and what would
/// help. `position` is the module's in `space`.
fn why_unplaced(
    space: &AddressSpace<'_>,
    position: usize,
    module: &RecordedModule,
) -> Option<(String, Option<Hint>)> {
    if module.base.is_some() {
        return None;
    }
    if module.path.starts_with('[') {
        return Some((
            "this is the kernel's code, which no file holds".to_owned(),
            None,
        ));
    }
    match space.place(position) {
        Err(missing) if missing.rejected.is_empty() => {
            Some((missing.to_string(), Some(Hint::FindBinary)))
        }
        Err(_) => {
            let cause =
                "they do not show where it was loaded, or the file of that name is another build";
            Some((cause.to_owned(), Some(Hint::GiveBinaryAndLocation)))
        }
        // No loader leaves a position-independent binary at 0, however well its code fits there.
        Ok(placed) if placed.shift.0 == 0 && placed.image.base.is_some_and(|base| base.0 == 0) => {
            let cause = "the file does not say where it was loaded";
            Some((cause.to_owned(), Some(Hint::GiveBinaryAndLocation)))
        }
        Ok(_) => None,
    }
}

/// The frame of a runtime address in a module that may have been anywhere.
fn unplaced_frame(
    builder: &mut Builder,
    module: &RecordedModule,
    address: RuntimeAddress,
) -> FrameId {
    let function = Function {
        name: format!("{address} in {}", file_name(&module.path)).into(),
        module: Some(add_module(builder, module)),
        ..Function::default()
    };
    let function = builder.function(function);
    builder.frame(Frame::of(function))
}

/// The warnings of the two address spaces of one file. Each space calls a binary unused that only
/// the other uses, so such warnings are kept only if the second uses none of the `given` binaries.
fn merge_warnings(mut first: Vec<Warning>, second: Vec<Warning>, given: usize) -> Vec<Warning> {
    let is_unused = |warning: &Warning| warning.code == Warning::UNUSED_BINARY;
    let (unused, others): (Vec<_>, Vec<_>) = second.into_iter().partition(is_unused);
    if unused.len() < given {
        first.retain(|warning| !is_unused(warning));
    }
    first.extend(others);
    first
}
