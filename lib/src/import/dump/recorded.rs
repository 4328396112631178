//! Makes the frames of a profile from those that a tool recorded. A frame keeps the name that the
//! file gives it, and one with none is looked up in the binaries.

use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::checked_frames::CheckedFrames;
use super::recorded_addresses::{
    ModulePositions, address_of, code_address, modules_of, return_address,
};
use super::unloaded::UnloadedNames;
use crate::address::RuntimeAddress;
use crate::diagnostic::GapCause;
use crate::format::recorded::{RecordedFrame, RecordedModule, RecordedStacks};
use crate::image::names::demangle;
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::{AddressSpace, Locator};
use crate::profile::{
    Builder, Frame, FrameId, Function, FunctionId, Gap, GapKind, Module, ModuleId, Profile,
};
use crate::text::file_name;
use crate::{Result, Warning};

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
        if stacks.has_bare_addresses() {
            warnings = named.look_up_with_and_without_modules(job, builder)?;
        } else if stacks.has_nameless_in_modules() {
            let checked = CheckedFrames::new(job, stacks)?;
            named.unloaded = UnloadedNames::find(job, builder, stacks, &checked, &[], |_| false);
            let space = named.look_up_in_modules(job, builder)?;
            warnings = space.warnings_with_unloaded(&named.unloaded.placements);
        }
        if stacks.has_names() {
            builder.tolerate_small_gaps();
        }
        for warning in warnings {
            if warning.is_unused_binary() {
                builder.push_optional_warning(Some(warning));
            } else {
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

    /// Makes a frame of the profile for each recorded frame that has a function, with the name, file
    /// and line that the tool gave it.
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

    /// Names the nameless frames of a file in which some have no module, and returns the warnings.
    /// Those with a module and those without each have an address space of their own.
    fn look_up_with_and_without_modules(
        &mut self,
        job: Job<'_>,
        builder: &mut Builder,
    ) -> Result<Vec<Warning>> {
        let locator = &locator_for_modules(job, self.stacks)?;
        let job_for_modules = Job { locator, ..job };
        let checked = CheckedFrames::new(job_for_modules, self.stacks)?;
        let mut bare_space = self.look_up_bare_addresses(job, builder, &checked)?;
        if !self.stacks.has_nameless_in_modules() {
            return Ok(bare_space.warnings_with_unloaded(&self.unloaded.placements));
        }
        let mut module_space = self.look_up_in_modules(job_for_modules, builder)?;
        module_space.leave_binaries_to(&bare_space);
        bare_space.leave_binaries_to(&module_space);
        let mut warnings = bare_space.warnings_with_unloaded(&self.unloaded.placements);
        warnings.extend(module_space.warnings_with_unloaded(&self.unloaded.placements));
        Ok(warnings)
    }

    /// Names the frames that have neither a function nor a module, and returns their address space.
    fn look_up_bare_addresses<'j>(
        &mut self,
        job: Job<'j>,
        builder: &mut Builder,
        checked: &CheckedFrames<'_>,
    ) -> Result<AddressSpace<'j>> {
        let (stacks, path) = (self.stacks, job.file.path());
        // Where the tool has named other frames, these are in libraries that came and went, and no
        // one shift holds for all stacks.
        let bare = stacks.frames.iter().filter(|it| it.is_bare_address());
        let space = if stacks.has_names() {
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
                gap.cause = GapCause::NoModuleStated;
            }
        }
        Ok(space)
    }

    /// Names the frames that have a module and no function, and returns their address space.
    fn look_up_in_modules<'j>(
        &mut self,
        job: Job<'j>,
        builder: &mut Builder,
    ) -> Result<AddressSpace<'j>> {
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
            if let Some(cause) = why_unplaced(&space, position, module) {
                let frame = unplaced_frame(builder, module, address);
                let gap = unplaced.entry(&module.path).or_insert_with(|| Gap {
                    kind: GapKind::Nameless,
                    subject: module.path.to_string(),
                    frames: Vec::new(),
                    cause,
                });
                gap.frames.push(frame);
                frames.push(frame);
            } else {
                frames.extend_from_slice(names.frames_in(builder, Some(position), address));
            }
        }
        names.finish(builder);
        builder.gaps.extend(unplaced.into_values());
        Ok(space)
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

/// Why the addresses of a module cannot even be given as offsets in it, if they cannot. `position` is
/// the module's in `space`.
fn why_unplaced(
    space: &AddressSpace<'_>,
    position: usize,
    module: &RecordedModule,
) -> Option<GapCause> {
    if module.base.is_some() {
        return None;
    }
    if module.path.starts_with('[') {
        return Some(GapCause::KernelCode);
    }
    match space.place(position) {
        Err(missing) if missing.rejected.is_empty() => {
            Some(GapCause::MissingBinary(missing.clone()))
        }
        Err(_) => Some(GapCause::FitNowhere),
        // No loader leaves a position-independent binary at 0, however well its code fits there.
        Ok(placed) if placed.shift.0 == 0 && placed.image.base.is_some_and(|base| base.0 == 0) => {
            Some(GapCause::NoLoadAddress)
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

/// The locator for the frames that have a module, in a file that has bare addresses too. The user's
/// locations are for those addresses, unless the file names a binary and does not say where it was.
fn locator_for_modules(job: Job<'_>, stacks: &RecordedStacks) -> Result<Locator> {
    let modules = stacks.frames.iter().filter_map(|it| it.module.as_ref());
    let unplaced = modules.filter(|module| module.base.is_none());
    let paths: HashSet<&str> = unplaced.map(|module| &*module.path).collect();
    job.locator
        .with_locations_of(job.file.path(), &Vec::from_iter(paths))
}
