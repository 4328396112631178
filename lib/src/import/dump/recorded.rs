//! Makes the frames of a profile from those that a tool recorded. A frame keeps the name that the
//! file gives it, and one with none is looked up in the binaries.

use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::unloaded::{CheckedFrames, UnloadedNames, code_address};
use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::format::recorded::{RecordedFrame, RecordedModule, RecordedStacks};
use crate::image::names::demangle;
use crate::import::job::Job;
use crate::import::symbolize::ProcessNames;
use crate::locate::{AddressKind, AddressSpace, Callee, Locator, NamedModule};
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
        let checked = check_frames(job, stacks)?;
        if stacks.frames.iter().any(is_bare_address) {
            warnings = named.look_up_bare_addresses(job, builder, &checked)?;
            // The user's locations are for those addresses. The other frames say where they are.
            let locator = &Locator::new(job.locator.binaries.clone());
            if stacks.frames.iter().any(is_nameless_in_module) {
                let others = named.look_up_in_modules(Job { locator, ..job }, builder)?;
                warnings = combined(warnings, others, locator.binaries.given().len());
            }
        } else if stacks.frames.iter().any(is_nameless_in_module) {
            named.unloaded = UnloadedNames::find(job, builder, stacks, &checked, &[], |_| false);
            warnings = named.look_up_in_modules(job, builder)?;
        }
        // Where the tool found names, the libraries that it passed over matter only if they cost.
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
        let bare = stacks.frames.iter().filter(|it| is_bare_address(it));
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
            is_bare_address(frame) && space.module_at(address_of(frame)).is_none()
        });
        for index in 0..stacks.len() {
            for (depth, &position) in stacks.get(index).iter().enumerate() {
                let (recorded, frames) = (
                    &stacks.frames[position as usize],
                    &mut self.frames[position as usize],
                );
                if frames.is_empty()
                    && is_bare_address(recorded)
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
        Ok(space.warnings_beside(&self.unloaded.placements))
    }

    /// Names the frames that have a module and no function, and returns the warnings.
    fn look_up_in_modules(&mut self, job: Job<'_>, builder: &mut Builder) -> Result<Vec<Warning>> {
        let modules = modules_of(self.stacks);
        let space = AddressSpace::of_named_modules(modules, job.locator, job.file.path())?;
        let positions = positions_of_modules(&space);

        let mut names = ProcessNames::with_perf_maps(&space, job.detail)?;
        let mut unplaced = IndexMap::<&str, Gap, RandomState>::default();
        for (recorded, frames) in self.entries().filter(|entry| entry.0.function.is_none()) {
            let Some(module) = &recorded.module else {
                continue;
            };
            let position = positions[&(&*module.path, module.base.unwrap_or(0))];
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
        Ok(space.warnings_beside(&self.unloaded.placements))
    }
}

/// Once all samples are in: the profile, with a warning for each gap that matters.
pub(super) fn finish(builder: Builder) -> Profile {
    let mut profile = builder.finish();
    profile.weigh_gaps();
    profile
}

fn is_bare_address(frame: &RecordedFrame) -> bool {
    frame.function.is_none() && frame.module.is_none()
}

fn is_nameless_in_module(frame: &RecordedFrame) -> bool {
    frame.function.is_none() && frame.module.is_some()
}

fn address_of(frame: &RecordedFrame) -> RuntimeAddress {
    RuntimeAddress(frame.address.unwrap_or(0))
}

fn return_address(frame: &RecordedFrame) -> Option<RuntimeAddress> {
    let call = frame.address.filter(|_| !frame.is_interrupted)?;
    call.checked_add(1).map(RuntimeAddress)
}

fn add_module(builder: &mut Builder, module: &RecordedModule) -> ModuleId {
    builder.module(Module {
        path: Arc::clone(&module.path),
        build_id: module.build_id.clone(),
    })
}

/// Each module of `stacks` with its addresses. Those that have names help to place its binary too.
fn modules_of(stacks: &RecordedStacks) -> Vec<NamedModule> {
    let mut modules = IndexMap::<_, NamedModule, RandomState>::default();
    for frame in &stacks.frames {
        let Some(module) = &frame.module else {
            continue;
        };
        let named = modules.entry(module).or_insert_with(|| {
            let mut mapping = Mapping::unbounded(&module.path);
            mapping.range.start = RuntimeAddress(module.base.unwrap_or(0));
            mapping.build_id.clone_from(&module.build_id);
            NamedModule {
                mapping,
                instructions: Vec::new(),
                returns: Vec::new(),
                has_names: false,
            }
        });
        named.has_names |= frame.function.is_some();
        if frame.is_interrupted {
            named.instructions.push(address_of(frame));
        }
        named.returns.extend(return_address(frame));
    }
    for named in modules.values_mut() {
        named.returns.sort_unstable();
        named.returns.dedup();
    }
    modules.into_values().collect()
}

/// The position in `space` of each module, by its path and its base.
fn positions_of_modules<'a>(space: &'a AddressSpace<'_>) -> HashMap<(&'a str, u64), usize> {
    let modules = space.modules().iter().enumerate();
    modules
        .map(|(position, module)| ((module.path(), module.range().start.0), position))
        .collect()
}

/// Holds each nameless call whose runtime address is known against the binary of its module.
fn check_frames<'a>(job: Job<'_>, stacks: &'a RecordedStacks) -> Result<CheckedFrames<'a>> {
    let mut found = CheckedFrames::default();
    if !job.locator.binaries.has_any() || !stacks.frames.iter().any(is_nameless_in_module) {
        return Ok(found);
    }
    let locator = Locator::new(job.locator.binaries.clone());
    let space = AddressSpace::of_named_modules(modules_of(stacks), &locator, job.file.path())?;
    let positions = positions_of_modules(&space);
    for frame in &stacks.frames {
        let (Some(module), None, false) = (&frame.module, &frame.function, frame.is_interrupted)
        else {
            continue;
        };
        let Some(base @ 1..) = module.base else {
            continue;
        };
        match space.place(positions[&(&*module.path, base)]) {
            Ok(placed) => {
                let address = placed.to_static(address_of(frame));
                if AddressKind::InCall.is_impossible_at(address, &placed.image) {
                    found.misattributed.insert(frame);
                } else if let Some(code) = code_address(frame) {
                    found.callees.insert(frame, Callee::at(code, placed));
                }
            }
            Err(missing) if !missing.rejected.is_empty() && module.build_id.is_none() => {
                found.misattributed.insert(frame);
                found.refuted_modules.push(&module.path);
            }
            Err(_) => {}
        }
    }
    found.refuted_modules.dedup();
    found.add_neighbours(stacks);
    Ok(found)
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

/// The warnings of the two address spaces of one file. Each calls a binary unused that is for the
/// other, so that is said only if the second uses none of the `given` ones.
fn combined(mut first: Vec<Warning>, second: Vec<Warning>, given: usize) -> Vec<Warning> {
    let is_unused = |warning: &Warning| warning.code == Warning::UNUSED_BINARY;
    let (unused, others): (Vec<_>, Vec<_>) = second.into_iter().partition(is_unused);
    if unused.len() < given {
        first.retain(|warning| !is_unused(warning));
    }
    first.extend(others);
    first
}
