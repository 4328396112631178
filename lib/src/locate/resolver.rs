//! The one way from the raw stacks of any file to places in binaries.
//!
//! A frame's module is the one that the file states, by its mappings or in the frame itself. Failing
//! that, it is a binary that the user has placed. Failing that, it is inferred from the calls that
//! the frame's stack makes.

use std::path::Path;
use std::sync::Arc;

use super::claim::StatedLocation;
use super::faults::mark_interrupted_frames;
use super::given::{GivenBinaries, UnusedBinary};
use super::inference::Inference;
use super::location::{Method, Placement};
use super::locator::Locator;
use super::module::Origin;
use super::resolved::{Place, ResolvedFrame, ResolvedStacks};
use super::space::AddressSpace;
use super::unloaded::Callee;
use crate::address::CodeAddress;
use crate::files::{Input, text};
use crate::format::frame::RawFrame;
use crate::format::maps::{self, Mapping};
use crate::format::perf_map::PerfMap;
use crate::format::stacks::RawStacks;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// Resolves the stacks of one file, which may come in several batches.
#[derive(Clone)]
pub(crate) struct Resolver {
    pub space: AddressSpace,
    pub recorded_names: RecordedNames,
    given: GivenBinaries,
    inference: Inference,
    /// Whether the file names some function itself, and whether it leaves some frame to a binary.
    has_names: bool,
    has_nameless: bool,
    /// What was wrong with the maps file that the user gave.
    maps_warnings: Vec<Warning>,
}

/// What becomes of the names that a file has for its frames.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RecordedNames {
    /// They stay, since the tool that wrote them had the binaries.
    Kept,
    /// They stand in for the binaries, unless the user gives one.
    ReplacedByGiven,
    /// Any binary that is found replaces a name that has no source line.
    Replaced,
}

impl Resolver {
    /// A resolver for the file at `path`, with the modules of `mappings` and the user's locations and perf
    /// maps. A maps file that the user gave replaces `mappings`. Fails if one of those files cannot be read,
    /// or a location is in error.
    pub(crate) fn new(mut mappings: Vec<Mapping>, locator: &Locator, path: &Path) -> Result<Self> {
        let mut maps_warnings = Vec::new();
        if let Some(maps) = locator.any_maps_for(path)? {
            mappings = text::parse(&Input::open(maps)?, &mut maps_warnings, maps::parse)?;
        }
        Ok(Self {
            maps_warnings,
            ..Self::of_mappings(mappings, locator, path)?
        })
    }

    /// As [`new`](Self::new), for a caller that has already chosen and read the maps file.
    pub(crate) fn of_mappings(
        mappings: Vec<Mapping>,
        locator: &Locator,
        path: &Path,
    ) -> Result<Self> {
        let mut space = AddressSpace::new(mappings, &locator.binaries, path);
        space.is_forced = locator.force;
        for image in locator.binaries.given() {
            if let Some(location) = locator.location(path, Some(image))?
                && let Some(stated) = StatedLocation::of(image, location)?
            {
                space.stated.push((Arc::clone(image), stated));
            }
        }
        let mut given = GivenBinaries::default();
        given.is_program_known = !space.modules().is_empty();
        Ok(Self {
            inference: Inference::new(locator.binaries.perf_map()?),
            space,
            recorded_names: RecordedNames::Kept,
            given,
            has_names: false,
            has_nameless: false,
            maps_warnings: Vec::new(),
        })
    }

    /// A copy of this resolver, which has seen no stack, that has the modules of `mappings` instead.
    #[cfg(feature = "leaks")]
    pub(crate) fn with_mappings(&self, mappings: Vec<Mapping>) -> Self {
        let mut space = AddressSpace::new(mappings, self.space.binaries(), &self.space.dump);
        space.mapped_files = self.space.mapped_files.clone();
        Self {
            space,
            ..self.clone()
        }
    }

    /// Adds the modules that `frames` name and their addresses, which are the evidence by which
    /// binaries are checked, and then places the user's binaries by them. A frame must be added before
    /// it can be resolved.
    pub(crate) fn add_frames(&mut self, frames: &[RawFrame]) {
        let mut outside = Vec::new();
        for frame in frames {
            let has_name = frame.function.is_some();
            let is_named_by_tool =
                has_name && self.recorded_names != RecordedNames::ReplacedByGiven;
            self.has_names |= has_name;
            self.has_nameless |= !has_name;
            self.given.is_program_known |= is_named_by_tool || frame.module.is_some();
            if let Some(named) = &frame.module {
                self.space.add_named_module(named);
            }
            let module = self.space.module_of(frame);
            if let Some(module) = module {
                let is_kept = has_name && self.recorded_names == RecordedNames::Kept;
                self.space.module_mut(module).has_names |= is_kept;
            }
            match (module, frame.code) {
                (Some(module), Some(code)) => self.add_address(module, code),
                (None, Some(code)) if !is_named_by_tool => outside.push(code),
                _ => {}
            }
        }
        self.given.unmapped.extend(&outside);
        self.place_given_binaries();
        for code in outside {
            if let Some(module) = self.space.module_at(code.instruction()) {
                self.add_address(module, code);
            }
        }
    }

    /// Finds a module for each of the user's binaries, by its stated location or the frames so far.
    pub(crate) fn place_given_binaries(&mut self) {
        self.given.assign(&mut self.space);
    }

    /// Refuses a stated location that no loader can give its binary, unless it is forced. This is for
    /// inputs whose addresses may be too few to refute a location.
    pub(crate) fn check_stated_locations(&self) -> Result<()> {
        let mut stated = self.space.stated.iter();
        match stated.find(|(image, location)| !location.is_possible_for(image)) {
            Some((image, _)) if !self.space.is_forced => {
                let cause = "it cannot have been there: a loader moves it only by whole pages";
                let error = Error::new(ErrorKind::Mismatch, cause).with_hint(Hint::Force);
                Err(error.in_file(image.path()))
            }
            _ => Ok(()),
        }
    }

    /// Gives each frame of `stacks` its module and its place in a binary, and infers from whole stacks
    /// those that no module accounts for. The frames must have been [added](Self::add_frames). `callee`
    /// is what the innermost frame of each stack had called.
    pub(crate) fn resolve(&mut self, stacks: RawStacks, callee: &Callee) -> ResolvedStacks {
        let (list, raw) = stacks.into_parts();
        let in_modules = Vec::from_iter(
            raw.iter()
                .map(|frame| self.module_of(frame).zip(frame.code)),
        );
        let each_stack = || {
            let stacks = (0..list.len()).map(|index| list.get(index).iter());
            stacks.map(|frames| frames.map(|&it| in_modules[it as usize]).collect())
        };
        self.space.rule_out_other_builds(each_stack());
        self.space.accept_libraries_at_reused_addresses(each_stack);
        let mut resolved = ResolvedStacks::new(list, raw, |raw, frame| {
            let module = self.module_of(frame);
            let place = self.place_in(module, frame);
            ResolvedFrame { raw, module, place }
        });
        let reused = &self.given.reused;
        self.inference
            .place_doubtful_frames(&mut resolved, callee, &mut self.space, reused);
        // A module's own binary may fit, now that the frames of an earlier library have left it.
        resolved.place_unknown_frames(|module, frame| self.place_in(Some(module), frame));
        mark_interrupted_frames(&mut resolved);
        resolved
    }

    /// The module of `frame`, as far as that is known without the rest of its stack. `None` also for a
    /// mapping with no path, and for a module whose addresses another library has had too.
    pub(crate) fn module_of(&self, frame: &RawFrame) -> Option<usize> {
        let module = self.space.module_of(frame)?;
        // pprof gives generated code a mapping with no path.
        let is_file =
            !self.space.modules()[module].path().is_empty() || self.space.is_given(module);
        (is_file && !self.given.reused.contains(&module)).then_some(module)
    }

    /// The place of `frame` in the binary of `module`, whatever the rest of its stack says. It is
    /// `Unneeded` if the frame has no address or its recorded name is kept, `Unknown` with no binary,
    /// and `Contradicted` if the code rules it out.
    pub(crate) fn place_in(&self, module: Option<usize>, frame: &RawFrame) -> Place {
        let is_given = || module.is_some_and(|module| self.space.is_given(module));
        let needs_binary = match self.recorded_names {
            _ if frame.function.is_none() => true,
            RecordedNames::Kept => false,
            RecordedNames::ReplacedByGiven => is_given(),
            RecordedNames::Replaced => frame.line.is_none(),
        };
        let Some(code) = frame.code.filter(|_| needs_binary) else {
            return Place::Unneeded;
        };
        let Some(placed) = module.and_then(|module| self.space.placed_binary(module).ok()) else {
            return Place::Unknown;
        };
        let address = placed.locate(code);
        if address.is_impossible() && !(self.space.is_forced && is_given()) {
            return Place::Contradicted(address);
        }
        Place::InBinary(address)
    }

    /// Whether the file has names that were written with the binaries at hand.
    pub(crate) fn trusts_recorded_names(&self) -> bool {
        self.has_names && self.recorded_names != RecordedNames::Replaced
    }

    /// The names of the code that a JIT compiler made.
    pub(crate) fn perf_map(&self) -> &PerfMap {
        &self.inference.perf_map
    }

    /// Whether the file has said which modules the process had, or what some functions are called.
    pub(crate) fn is_program_known(&self) -> bool {
        self.given.is_program_known
    }

    /// How many binaries inference has had to choose from.
    pub(crate) fn candidate_count(&self) -> usize {
        self.inference.candidate_count()
    }

    /// Refuses a binary or a location that the user gave and that the file contradicts. Returns a
    /// warning for each other binary that is used for no frame.
    pub(crate) fn check_given_binaries(&self) -> Result<Vec<Warning>> {
        let unused = self.unused_binaries();
        match unused.iter().find_map(UnusedBinary::refusal) {
            Some(error) => Err(error),
            None => Ok(unused.iter().map(UnusedBinary::warning).collect()),
        }
    }

    /// A warning for each binary that the user gave and that is used for no frame, for a job that
    /// goes on even if the file contradicts one.
    #[cfg_attr(not(feature = "leaks"), expect(dead_code))]
    pub(crate) fn unused_binary_warnings(&self) -> Vec<Warning> {
        self.unused_binaries()
            .iter()
            .map(UnusedBinary::warning)
            .collect()
    }

    /// Where the libraries were that the file does not list, and that its addresses have proved: the user's
    /// binaries whose shifts were inferred, and then those that single stacks have identified.
    pub(crate) fn unloaded_placements(&self) -> Vec<Placement> {
        let modules = self.space.modules().iter().enumerate();
        let unloaded = modules.filter(|&(position, module)| {
            self.given.is_program_known
                && module.origin == Origin::Binary
                && !self.given.reused.contains(&position)
        });
        let placements = unloaded.filter_map(|(position, _)| self.space.placement(position));
        let inferred = placements.filter(|placement| placement.method == Method::Inferred);
        inferred
            .chain(self.inference.unloaded_placements())
            .collect()
    }

    /// Where the modules were that frames name without a position, and that single stacks have proved.
    pub(crate) fn placements_by_stacks(&self) -> Vec<Placement> {
        self.inference.placements_of_named_modules()
    }

    /// What was assumed or left unproved, and what is doubtful about the binaries.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.inference.warnings(self.space.binaries());
        warnings.extend_from_slice(&self.maps_warnings);
        warnings.extend(self.space.warnings());
        warnings
    }

    /// The binaries that the user gave and that are used for no frame so far. There are none if the
    /// file names all its frames and those names are kept.
    fn unused_binaries(&self) -> Vec<UnusedBinary> {
        // A file that names all its frames is none the worse for a binary.
        if self.has_names && !self.has_nameless && self.recorded_names == RecordedNames::Kept {
            return Vec::new();
        }
        let is_proved = |image: &_, module| self.inference.has_proved(image, module);
        self.given.unused(&self.space, is_proved)
    }

    /// Adds the address of a frame to the evidence about `module`, unless it is in data. A new address
    /// gives a refuted binary another chance, and one that cannot be in a module made of a binary may
    /// mark that as reused.
    fn add_address(&mut self, module: usize, code: CodeAddress) {
        if self.space.modules()[module].origin == Origin::Binary {
            self.given.check_frame(&self.space, module, code);
        }
        let module = self.space.module_mut(module);
        // Following frame pointers through code that keeps none leads to data.
        if !module.is_data(code.instruction())
            && module.addresses.insert(code)
            && module.is_refuted()
        {
            // A binary that too few addresses had ruled out gets another chance.
            module.placed.take();
        }
    }
}
