//! Places the frames that their modules cannot account for, by looking at whole stacks.
//!
//! Such a frame is in no module, or in one whose binary contradicts it. The usual cause is a library
//! that was unloaded: a tool names whatever is at an address when it writes its file.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use indexmap::IndexMap;

use super::location::Placement;
use super::module::LoadedModule;
use super::resolved::{Place, ResolvedFrame, ResolvedStacks};
use super::space::AddressSpace;
use super::unloaded::{Callee, UnknownFrame, UnloadedModules};
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::format::frame::{ModulePosition, RawFrame};
use crate::format::perf_map::PerfMap;
use crate::image::{Binaries, Image};

/// What the stacks of one file have proved so far.
#[derive(Clone)]
pub(super) struct Inference {
    /// Code that has a name here is in no library.
    pub perf_map: Arc<PerfMap>,
    /// A finder is made once a frame needs it, since that may read every binary in the folders to search.
    finders: IndexMap<Search, UnloadedModules>,
}

/// The binaries among which to look for that of a frame.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Search {
    /// The one with the name of this module, which no single shift fits.
    BinaryOf(usize),
    /// All that the user gave, and those in the folders to search.
    AllAtHand,
}

/// The frames of one stack that one search is to place.
struct UnplacedFrames {
    stack: usize,
    /// Their depths, in order.
    depths: Vec<usize>,
}

impl Inference {
    pub(super) fn new(perf_map: Arc<PerfMap>) -> Self {
        Self {
            perf_map,
            finders: IndexMap::new(),
        }
    }

    /// Gives each doubtful frame of `stacks` the place that its stack proves, or none. `callee` is what
    /// their innermost frames had called. `reused` are the modules that the user has placed where other
    /// libraries were too. Binaries are searched for the frames that are in no module or that their
    /// binary contradicts.
    pub(super) fn place_doubtful_frames(
        &mut self,
        stacks: &mut ResolvedStacks,
        callee: &Callee,
        space: &mut AddressSpace,
        reused: &HashSet<usize>,
    ) {
        let doubtful = self.doubtful_stacks(stacks, space);
        if doubtful.is_empty() {
            return;
        }
        let mut all_unplaced = IndexMap::<Search, Vec<UnplacedFrames>>::new();
        for stack in doubtful {
            detach_from_second_mappings(stacks, stack);
            let disputed = judge_contradictions(stacks, stack, space);
            for (search, depths) in self.depths_by_search(stacks, stack, &disputed, space) {
                let unplaced = UnplacedFrames { stack, depths };
                all_unplaced.entry(search).or_default().push(unplaced);
            }
        }
        // The frames of known binaries come first, since their names show what the others called.
        all_unplaced.sort_keys();
        for (search, all_unplaced) in all_unplaced {
            let finder = self.finders.entry(search);
            let finder = finder.or_insert_with(|| new_finder(search, space));
            if search == Search::AllAtHand {
                finder.assume(
                    reused
                        .iter()
                        .filter_map(|&module| space.placed_binary(module).ok()),
                );
            }
            apply_finder(finder, search, &all_unplaced, stacks, callee, space);
        }
        stacks.drop_unused_frames();
    }

    /// Whether some frames have been given to `image`, as the binary of `module` or, for `None`, as a
    /// library that was unloaded.
    pub(super) fn has_proved(&self, image: &Image, module: Option<usize>) -> bool {
        let finder = self
            .finders
            .get(&module.map_or(Search::AllAtHand, Search::BinaryOf));
        let mut in_use = finder.into_iter().flat_map(UnloadedModules::images_in_use);
        in_use.any(|other| other.is_same_build_as(image))
    }

    /// How many binaries there were to choose from for unloaded libraries.
    pub(super) fn candidate_count(&self) -> usize {
        self.unloaded().map_or(0, UnloadedModules::candidate_count)
    }

    pub(super) fn unloaded_placements(&self) -> Vec<Placement> {
        self.unloaded()
            .map(UnloadedModules::placements)
            .unwrap_or_default()
    }

    /// Where the modules were that frames name without a position.
    pub(super) fn placements_of_named_modules(&self) -> Vec<Placement> {
        let finders = self.finders.iter();
        let of_modules = finders.filter(|(search, _)| **search != Search::AllAtHand);
        of_modules
            .flat_map(|(_, finder)| finder.placements())
            .collect()
    }

    /// Says which binaries might be those of the frames that were left, and what is wrong with the
    /// files of those that a search has found and given frames to.
    pub(super) fn warnings(&self, binaries: &Binaries) -> Vec<Warning> {
        let unloaded = self.unloaded().map(UnloadedModules::warnings);
        let mut warnings = unloaded.unwrap_or_default();
        for image in self
            .finders
            .values()
            .flat_map(UnloadedModules::images_in_use)
        {
            if !binaries.is_given(image) {
                warnings.extend_from_slice(&image.warnings);
            }
        }
        warnings
    }

    fn unloaded(&self) -> Option<&UnloadedModules> {
        self.finders.get(&Search::AllAtHand)
    }

    /// The positions of the stacks that have a frame which cannot be placed by itself: its binary
    /// contradicts it, it may be in a second mapping of a binary, or it has no binary and a search may
    /// find one.
    fn doubtful_stacks(&self, stacks: &ResolvedStacks, space: &AddressSpace) -> Vec<usize> {
        let mut loads = HashMap::<&str, usize>::default();
        for module in space.modules() {
            if let Some(ModulePosition::Base(_)) = module.position() {
                *loads.entry(module.path()).or_default() += 1;
            }
        }
        let is_doubtful = Vec::from_iter(stacks.frames.iter().map(|frame| {
            let raw = stacks.raw(frame);
            let may_be_in_copy = raw.function.is_none()
                && path_and_base(raw).is_some_and(|(path, _)| loads[path] > 1);
            may_be_in_copy
                || matches!(frame.place, Place::Contradicted(_))
                || self.is_unexplained(frame, raw, space) && search_for(frame, raw, space).is_some()
        }));
        if !is_doubtful.contains(&true) {
            return Vec::new();
        }
        let has_doubtful = |&stack: &usize| {
            let mut frames = stacks.list.get(stack).iter();
            frames.any(|&frame| is_doubtful[frame as usize])
        };
        (0..stacks.list.len()).filter(has_doubtful).collect()
    }

    /// Whether `frame` needs a binary and has none, though one that is at hand might be its own.
    fn is_unexplained(&self, frame: &ResolvedFrame, raw: &RawFrame, space: &AddressSpace) -> bool {
        if frame.place != Place::Unknown {
            return false;
        }
        match frame.module.map(|module| &space.modules()[module]) {
            // The frames of an earlier library at the same address make a binary seem the wrong one.
            Some(module) => module.is_refuted() && module.build_id().is_none(),
            None => raw
                .code
                .is_some_and(|code| self.perf_map.name_at(code.instruction()).is_none()),
        }
    }

    /// The depths of the frames of a stack that each search is to place. Those in the `disputed`
    /// modules are all among them, since they may fit there only by chance.
    fn depths_by_search(
        &self,
        stacks: &ResolvedStacks,
        stack: usize,
        disputed: &[usize],
        space: &AddressSpace,
    ) -> IndexMap<Search, Vec<usize>> {
        let mut by_search = IndexMap::<Search, Vec<usize>>::new();
        for depth in 0..stacks.list.get(stack).len() {
            let frame = stacks.frame_at(stack, depth);
            let raw = stacks.raw(frame);
            let is_disputed = frame.place != Place::Unneeded
                && frame
                    .module
                    .is_some_and(|module| disputed.contains(&module));
            if (is_disputed || self.is_unexplained(frame, raw, space))
                && let Some(search) = search_for(frame, raw, space)
            {
                by_search.entry(search).or_default().push(depth);
            }
        }
        by_search
    }
}

/// Where the binary of a doubtful frame can be looked for: that of its module if the file does not say where
/// that was, or else all at hand if the frame has no name. `None` if its address may be a mere offset, or
/// there is nothing to search.
fn search_for(frame: &ResolvedFrame, raw: &RawFrame, space: &AddressSpace) -> Option<Search> {
    match frame
        .module
        .and_then(|module| space.modules()[module].position())
    {
        Some(ModulePosition::Unknown) => frame.module.map(Search::BinaryOf),
        // An offset in the wrong module says nothing of the right one.
        Some(ModulePosition::Unsure | ModulePosition::Base(RuntimeAddress(0))) => None,
        _ if raw.function.is_none() && space.binaries().has_candidates() => Some(Search::AllAtHand),
        _ => None,
    }
}

/// A finder whose candidates are the binaries of `search`. A binary that its own module's frames have
/// ruled out is left out, and so is a module's binary whose location the user has stated.
fn new_finder(search: Search, space: &AddressSpace) -> UnloadedModules {
    let Search::BinaryOf(module) = search else {
        // A binary that the frames with its own name rule out is another build.
        let is_other_build =
            |module: &&LoadedModule| module.position().is_some() && module.is_refuted();
        let refuted = Vec::from_iter(space.modules().iter().filter(is_other_build));
        let mut images = space.binaries().given_and_in_folders();
        images.retain(|image| !refuted.iter().any(|module| module.is_named_for(image)));
        return UnloadedModules::among(images);
    };
    let found = space.find_binary(module, |_| Ok(())).ok();
    let image = found.map(|(image, ())| image);
    // Where the user has said where the binary was, no other place is looked for.
    UnloadedModules::of_known_binary(image.filter(|it| space.stated_location(it).is_none()))
}

/// Has `finder` decide all of `all_unplaced` at once, so that they support each other, and gives the
/// frames the places that it finds. Their addresses then no longer count as evidence about the modules
/// that the file stated.
fn apply_finder(
    finder: &mut UnloadedModules,
    search: Search,
    all_unplaced: &[UnplacedFrames],
    stacks: &mut ResolvedStacks,
    callee: &Callee,
    space: &mut AddressSpace,
) {
    finder.identify(
        all_unplaced
            .iter()
            .map(|it| unknown_frames(stacks, it, callee)),
    );
    for unplaced in all_unplaced {
        let frames = unknown_frames(stacks, unplaced, callee);
        let found = finder.modules_of(&frames);
        for ((&depth, frame), placed) in unplaced.depths.iter().zip(&frames).zip(found) {
            let Some(placed) = placed else { continue };
            let mut module = stacks.frame_at(unplaced.stack, depth).module;
            if let Some(stated) = module {
                // The frame no longer speaks against the binary of the module that was stated.
                space.module_mut(stated).forget_address(frame.code);
            }
            if search == Search::AllAtHand {
                module = None;
            }
            let place = Place::InBinary(placed.locate(frame.code));
            stacks.replace(unplaced.stack, depth, module, place);
        }
    }
}

/// The frames of `unplaced`, each with what it had called.
fn unknown_frames(
    stacks: &ResolvedStacks,
    unplaced: &UnplacedFrames,
    innermost_callee: &Callee,
) -> Vec<UnknownFrame> {
    let frame_at = |depth: usize| stacks.frame_at(unplaced.stack, depth);
    let mut frames = Vec::new();
    let mut previous_depth = None;
    for &depth in &unplaced.depths {
        let callee = match depth.checked_sub(1) {
            None => innermost_callee.clone(),
            Some(inner) if previous_depth == Some(inner) => Callee::PreviousFrame,
            Some(inner) => {
                let frame = frame_at(inner);
                let symbol = frame.place.in_binary().and_then(|address| address.symbol());
                let name = symbol.or(stacks.raw(frame).function_name());
                name.map_or(Callee::Unknown, Callee::named)
            }
        };
        previous_depth = Some(depth);
        let code = stacks.raw(frame_at(depth)).code;
        frames.extend(code.map(|code| UnknownFrame {
            code,
            callee,
            is_mere_number: false,
        }));
    }
    frames
}

/// Settles the frames of a stack in each binary that contradicts some of them. If most are
/// contradicted, all are; otherwise a matching build ID clears them. A frame that a signal interrupted
/// is always cleared. Returns the modules that were in dispute.
fn judge_contradictions(
    stacks: &mut ResolvedStacks,
    stack: usize,
    space: &AddressSpace,
) -> Vec<usize> {
    // For each module, by how many its contradicted frames outnumber its others.
    let mut excess = HashMap::<usize, isize>::default();
    let mut disputed = Vec::new();
    let mut follows_trampoline = false;
    for depth in 0..stacks.list.get(stack).len() {
        let ResolvedFrame { module, place, .. } = stacks.frame_at(stack, depth).clone();
        let was_interrupted = follows_trampoline;
        follows_trampoline = place.in_binary().is_some_and(|it| it.is_trampoline());
        let Some(module) = module else { continue };
        match place {
            // The code that a signal interrupted was making no call.
            Place::Contradicted(address) if was_interrupted => {
                stacks.replace(stack, depth, Some(module), Place::InBinary(address));
            }
            Place::Contradicted(_) => {
                *excess.entry(module).or_default() += 1;
                disputed.push(module);
            }
            Place::InBinary(_) => *excess.entry(module).or_default() -= 1,
            Place::Unknown | Place::Unneeded => {}
        }
    }
    disputed.sort_unstable();
    disputed.dedup();
    for depth in 0..stacks.list.get(stack).len() {
        let ResolvedFrame { module, place, .. } = stacks.frame_at(stack, depth).clone();
        let Some(module) = module.filter(|module| disputed.contains(module)) else {
            continue;
        };
        let build_id = space.modules()[module].build_id();
        let verdict = match place {
            // Where most frames are another library's, the rest fit only by chance.
            Place::InBinary(address) if excess[&module] > 0 => Place::Contradicted(address),
            // The very build that ran may make a call in a way that is not decoded.
            Place::Contradicted(address)
                if excess[&module] <= 0 && address.image.has_build_id(build_id) == Some(true) =>
            {
                Place::InBinary(address)
            }
            _ => continue,
        };
        stacks.replace(stack, depth, Some(module), verdict);
    }
    disputed
}

/// Takes the nameless frames of a stack out of any second mapping of a binary: one at another base
/// than most of the stack's frames in that binary have.
///
/// A sanitizer maps a binary again to read its symbols, and takes the copy for a module. Where the
/// copy has the addresses of an unloaded library, it is given that library's frames.
fn detach_from_second_mappings(stacks: &mut ResolvedStacks, stack: usize) {
    let depths = 0..stacks.list.get(stack).len();
    let raw_at = |depth: usize| stacks.raw(stacks.frame_at(stack, depth));
    let mut in_binary = HashMap::<&str, usize>::default();
    let mut in_mapping = HashMap::<(&str, RuntimeAddress), usize>::default();
    for (path, base) in depths
        .clone()
        .filter_map(|depth| path_and_base(raw_at(depth)))
    {
        *in_binary.entry(path).or_default() += 1;
        *in_mapping.entry((path, base)).or_default() += 1;
    }
    let is_in_minority = |(path, base)| in_mapping[&(path, base)] * 2 < in_binary[path];
    let in_copy = Vec::from_iter(depths.filter(|&depth| {
        let raw = raw_at(depth);
        raw.function.is_none() && path_and_base(raw).is_some_and(is_in_minority)
    }));
    for depth in in_copy {
        stacks.replace(stack, depth, None, Place::Unknown);
    }
}

/// The path and the base of the module that a frame names, if it gives both.
fn path_and_base(frame: &RawFrame) -> Option<(&str, RuntimeAddress)> {
    let module = frame.module.as_ref()?;
    match module.position {
        ModulePosition::Base(base) => Some((&module.path, base)),
        _ => None,
    }
}
