//! Tries each way to place a log's frames: by their offsets, by what the user knows, and by inference.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use indexmap::{IndexMap, IndexSet};

use super::address_kind::{address_kind, is_near_signal};
use super::module::{FrameWithKind, LogModule, ModuleName};
use super::stack::{LocatedFrame, LogStack, infer_places};
use crate::address::RuntimeAddress;
use crate::diagnostic::NameWarning;
use crate::format::log::LogFrame;
use crate::locate::code_address::{AddressKind, CodeAddress};
use crate::locate::location::Placement;
use crate::locate::locator::Locator;
use crate::locate::second_mapping::in_second_mapping;
use crate::locate::space::AddressSpace;
use crate::locate::unloaded::UnloadedModules;
use crate::text::file_name;
use crate::{Result, Warning};

/// Places the frames of one log, whose stacks may come in several batches.
pub(crate) struct LogLocator<'a> {
    locator: &'a Locator,
    log: PathBuf,
    /// The modules whose location the user has given.
    stated: AddressSpace<'a>,
    /// The positions in `stated` of those that some address is in.
    stated_in_use: Vec<usize>,
    /// The positions in `stated` of those whose addresses another library has had too.
    stated_in_turn: IndexSet<usize>,
    /// The modules that the log names.
    named: IndexMap<ModuleName, LogModule>,
    /// The finder is made once a frame needs it, since making it reads every binary in the folders to search.
    unloaded: Option<UnloadedModules>,
    /// How many frames have no name, no module and no place.
    unknown_frames: u64,
}

impl<'a> LogLocator<'a> {
    pub(crate) fn new(locator: &'a Locator, log: &Path) -> Result<Self> {
        Ok(Self {
            locator,
            log: log.to_owned(),
            stated: AddressSpace::of_stated_locations(locator, log)?,
            stated_in_use: Vec::new(),
            stated_in_turn: IndexSet::new(),
            named: IndexMap::new(),
            unloaded: None,
            unknown_frames: 0,
        })
    }

    /// The place of each frame of each of `stacks` that has no source line, where one is found.
    pub(crate) fn locate(
        &mut self,
        stacks: &[Vec<LogFrame<'_>>],
    ) -> Vec<Vec<Option<LocatedFrame>>> {
        let mut stacks: Vec<_> = stacks
            .iter()
            .map(|frames| LogStack {
                frames,
                places: vec![None; frames.len()],
                misattributed: Vec::new(),
            })
            .collect();
        self.find_named_modules(&stacks);
        for stack in &mut stacks {
            stack.misattributed = self.misattributed_frames(stack);
            self.locate_by_offsets(stack);
            self.note_shared_addresses(stack);
        }
        for stack in &mut stacks {
            self.locate_as_stated(stack);
        }
        self.infer_shifts_of_named_modules(&mut stacks);
        self.infer_unloaded_modules(&mut stacks);
        for stack in &stacks {
            self.count_frames_left(stack);
        }
        stacks.into_iter().map(|stack| stack.places).collect()
    }

    /// The place of an address that is no frame, if it is in code whose location the user has given.
    pub(crate) fn locate_bare(&mut self, address: RuntimeAddress) -> Option<LocatedFrame> {
        let module = self.stated.module_at(address)?;
        let kind = AddressKind::ReturnOrInstruction;
        let located = LocatedFrame::new(
            self.stated.place(module).ok()?,
            CodeAddress { address, kind },
        );
        located.function_name()?;
        self.note_use_of_stated(module);
        Some(located)
    }

    /// Whether the user has said where any module was.
    pub(crate) fn has_stated_modules(&self) -> bool {
        !self.stated.modules().is_empty()
    }

    /// Which module was where, and the evidence.
    pub(crate) fn placements(&self) -> Vec<Placement> {
        let named = self.named.values().flat_map(LogModule::placements);
        let stated = self.stated_in_use.iter();
        let stated = stated.filter_map(|&module| self.stated.placement(module));
        // The log and the user may have different paths to one file.
        let mut seen = HashSet::new();
        let mut placements = Vec::from_iter(named.chain(stated));
        placements.retain(|placement| {
            let name = placement.path.as_deref().map(file_name);
            seen.insert((name.map(str::to_owned), placement.shift))
        });
        placements.extend(self.unloaded.iter().flat_map(UnloadedModules::placements));
        placements
    }

    /// Says why frames were left, and what is doubtful about the binaries.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::from_iter(
            self.named
                .values()
                .filter_map(|module| module.warning(&self.log)),
        );
        let Some(unloaded) = self.unloaded.as_ref().filter(|_| self.unknown_frames > 0) else {
            return warnings;
        };
        warnings.push(Warning::new(NameWarning::OutsideModules {
            frames: self.unknown_frames,
            candidates: unloaded.candidate_count(),
        }));
        warnings.extend(unloaded.warnings());
        warnings
    }

    /// Looks for the binary of each module that `stacks` are the first to name.
    fn find_named_modules(&mut self, stacks: &[LogStack<'_>]) {
        let mut new_modules = IndexMap::<ModuleName, Vec<FrameWithKind<'_>>>::new();
        for stack in stacks {
            for (depth, frame) in stack.frames.iter().enumerate() {
                if frame.line.is_none()
                    && let Some(name) = ModuleName::of(frame)
                    && !self.named.contains_key(&name)
                {
                    let kind = address_kind(stack.frames, depth);
                    new_modules.entry(name).or_default().push((frame, kind));
                }
            }
        }
        for (name, frames) in new_modules {
            let module = LogModule::find(name.clone(), &frames, &self.locator.binaries, &self.log);
            self.named.insert(name, module);
        }
    }

    /// The depths of the nameless frames that cannot be in the module which the log names: its
    /// binary contradicts them, or the rest of `stack` has it at another address.
    fn misattributed_frames(&self, stack: &LogStack<'_>) -> Vec<usize> {
        let mut by_module = IndexMap::<(ModuleName, Option<u64>), Vec<usize>>::new();
        for depth in stack.depths_left() {
            let frame = &stack.frames[depth];
            if frame.function.is_none()
                && frame.offset.is_some()
                && !is_near_signal(stack.frames, depth)
                && let Some(name) = ModuleName::of(frame)
            {
                let key = (name, frame.module_base());
                by_module.entry(key).or_default().push(depth);
            }
        }
        if by_module.is_empty() {
            return Vec::new();
        }
        let mappings = stack
            .frames
            .iter()
            .map(|it| it.module.zip(it.module_base()));
        let is_in_copy = in_second_mapping(&Vec::from_iter(mappings));
        by_module.retain(|(name, _), depths| {
            let with_kind =
                |&depth: &usize| (&stack.frames[depth], address_kind(stack.frames, depth));
            is_in_copy[depths[0]]
                || self.named[name].contradicts(&Vec::from_iter(depths.iter().map(with_kind)))
        });
        by_module.into_values().flatten().collect()
    }

    fn locate_by_offsets(&mut self, stack: &mut LogStack<'_>) {
        for (depth, frame) in stack.frames.iter().enumerate() {
            let kind = address_kind(stack.frames, depth);
            if frame.line.is_none()
                && !stack.misattributed.contains(&depth)
                && let Some(module) = self.module_of(frame)
                && let Some((image, address)) = module.locate(frame, kind)
            {
                stack.places[depth] = Some(LocatedFrame {
                    image,
                    address,
                    kind,
                    corrects_module: false,
                });
            }
        }
    }

    /// Notes where `stack` shows another library at the addresses of one that the user has placed.
    fn note_shared_addresses(&mut self, stack: &LogStack<'_>) {
        if self.locator.force {
            return;
        }
        let unknown = stack.depths_left().filter(|&depth| stack.is_unknown(depth));
        for code in unknown.filter_map(|depth| stack.code_at(depth)) {
            self.stated_in_turn.extend(self.stated.shared_at(code));
        }
    }

    /// Gives frames to the modules whose location the user has given: all of a module's frames in a
    /// stack, or none. Where libraries had an address in turn, a frame is left to inference.
    fn locate_as_stated(&mut self, stack: &mut LogStack<'_>) {
        let mut by_module = IndexMap::<usize, Vec<(usize, LocatedFrame)>>::new();
        for depth in stack.depths_left() {
            if stack.frames[depth].offset.is_none()
                && let Some(code) = stack.code_at(depth)
                && let Some(module) = self.stated.module_at(code.address)
                && !(self.stated_in_turn.contains(&module) && stack.is_unknown(depth))
                && let Ok(placed) = self.stated.place(module)
            {
                by_module
                    .entry(module)
                    .or_default()
                    .push((depth, LocatedFrame::new(placed, code)));
            }
        }
        for (module, frames) in by_module {
            let is_contradicted = frames
                .iter()
                .any(|(_, at)| at.kind.is_impossible_at(at.address, &at.image));
            if is_contradicted && !self.locator.force {
                continue;
            }
            self.note_use_of_stated(module);
            for (depth, located) in frames {
                stack.places[depth] = Some(located);
            }
        }
    }

    /// Places the frames that have a module and no offset.
    fn infer_shifts_of_named_modules(&mut self, stacks: &mut [LogStack<'_>]) {
        for (name, module) in &mut self.named {
            let Ok(image) = &module.binary else { continue };
            let is_in_module =
                |frame: &LogFrame<'_>| frame.offset.is_none() && frame.module == Some(&name.path);
            let mut frames = stacks.iter().flat_map(|stack| stack.frames);
            if !frames.any(is_in_module) {
                continue;
            }
            let finder = module
                .shift_finder
                .get_or_insert_with(|| UnloadedModules::of_known_binary(image));
            infer_places(finder, stacks, |stack, depth| {
                is_in_module(&stack.frames[depth])
            });
        }
    }

    /// Places the frames that have neither a name nor a module.
    fn infer_unloaded_modules(&mut self, stacks: &mut [LogStack<'_>]) {
        let is_needed = stacks
            .iter()
            .any(|stack| stack.depths_left().any(|depth| stack.is_unknown(depth)));
        if is_needed {
            let finder = self.unloaded.get_or_insert_with(|| {
                let refuted = self.named.iter().filter(|(_, module)| module.is_refuted());
                let refuted = Vec::from_iter(refuted.map(|(name, _)| name.path.as_str()));
                UnloadedModules::among(&self.locator.binaries, &refuted)
            });
            let in_turn = self.stated_in_turn.iter();
            finder.assume(in_turn.filter_map(|&module| self.stated.place(module).ok()));
            infer_places(finder, stacks, |stack, depth| stack.is_unknown(depth));
        }
    }

    fn count_frames_left(&mut self, stack: &LogStack<'_>) {
        for (depth, frame) in stack.frames.iter().enumerate() {
            if frame.function.is_some() || stack.places[depth].is_some() {
                continue;
            }
            let is_misattributed = stack.misattributed.contains(&depth);
            match self.module_of(frame) {
                Some(module) if is_misattributed && module.is_mostly_confirmed() => {
                    self.unknown_frames += 1
                }
                Some(module) => module.frames_left += 1,
                None => self.unknown_frames += 1,
            }
        }
    }

    fn module_of(&mut self, frame: &LogFrame<'_>) -> Option<&mut LogModule> {
        self.named.get_mut(&ModuleName::of(frame)?)
    }

    fn note_use_of_stated(&mut self, module: usize) {
        if !self.stated_in_use.contains(&module) {
            self.stated_in_use.push(module);
        }
    }
}
