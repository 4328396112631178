//! A profile of a whole process, whose maps file says which module each address is in.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::arcs::caller_is_possible;
use super::producer::has_two_byte_bins;
use super::records::GmonFile;
use crate::address::{AddressKind, RuntimeAddress};
use crate::files::{Input, text};
use crate::format::frame::RawFrame;
use crate::format::gmon::{Arc, Dialect};
use crate::format::maps::{self, Mapping};
use crate::format::{pprof, recording};
use crate::locate::{AddressSpace, Locator, Resolver};
use crate::{Result, Warning};

/// The symbol by which the recorder is known under any other name.
const RECORDER_SYMBOL: &str = "gmonfix_recorder";

/// The maps file of a profile that covers several modules.
pub(super) struct ProcessMaps {
    pub path: PathBuf,
    mappings: Vec<Mapping>,
}

/// The stacks of a recorded process, in pprof's format.
#[cfg_attr(not(feature = "pprof"), expect(dead_code))]
pub(crate) struct RecordedStacks {
    pub file: Input,
    /// The modules that their addresses are in.
    pub mappings: Vec<Mapping>,
}

impl ProcessMaps {
    /// Reads the maps file that the user gave for `file`, or the one beside it. `None` if there is
    /// neither, or the file is `LD_PROFILE`'s. Unless our recorder has written the maps, it is also `None`
    /// if the histograms cover no mapped file, or only one while binaries were given.
    pub(super) fn of(
        file: &GmonFile<'_>,
        locator: &Locator,
        warnings: &mut Vec<Warning>,
    ) -> Result<Option<Self>> {
        let beside = recording::maps_beside(file.path);
        let path = match locator.maps_for(file.path)? {
            Some(given) => given.to_owned(),
            None if beside.is_file() => beside,
            None => return Ok(None),
        };
        if file.dialect == Dialect::Shobj {
            return Ok(None);
        }
        let maps = Self {
            mappings: text::parse(&Input::open(&path)?, warnings, maps::parse)?,
            path,
        };
        let fewest_files = if locator.binaries.given().is_empty() {
            1
        } else {
            2
        };
        let is_needed = maps.is_recorders() || maps.count_files_covered(file) >= fewest_files;
        Ok(is_needed.then_some(maps))
    }

    /// The range of made-up addresses at which the recorder counts the processor time that it could
    /// not sample. It is empty if there is none.
    pub(super) fn not_sampled(&self) -> Range<RuntimeAddress> {
        let mapping = self.made_up_mapping();
        mapping.map(|it| it.range.clone()).unwrap_or_default()
    }

    /// What tells the recording from others, which the made-up mapping has in the place of an inode.
    pub(super) fn recording_number(&self) -> Option<u64> {
        Some(self.made_up_mapping()?.inode).filter(|&number| number != 0)
    }

    fn made_up_mapping(&self) -> Option<&Mapping> {
        (self.mappings.iter()).find(|mapping| mapping.path == recording::NOT_SAMPLED_PATH)
    }

    /// Whether our recorder has written the mappings.
    pub(super) fn is_recorders(&self) -> bool {
        let is_ours = |path| recording::is_counter(path) || path == recording::NOT_SAMPLED_PATH;
        self.mappings.iter().any(|mapping| is_ours(&mapping.path))
    }

    /// Opens the stacks that our recorder has left beside `profile`, if there are any, and gives the
    /// mappings the build IDs that they have.
    pub(super) fn open_stacks(&mut self, profile: &Path) -> Result<Option<RecordedStacks>> {
        let path = recording::stacks_beside(profile);
        if !self.is_recorders() || !path.is_file() {
            return Ok(None);
        }
        let file = Input::open(&path)?;
        let build_ids = pprof::build_ids(file.bytes()).map_err(|error| error.in_file(&path))?;
        for mapping in &mut self.mappings {
            mapping.build_id = build_ids.get(&mapping.range.start).cloned();
        }
        let mappings = self.mappings.clone();
        Ok(Some(RecordedStacks { file, mappings }))
    }

    /// Counts, up to two, the mapped files in which a histogram starts or ends.
    fn count_files_covered(&self, file: &GmonFile<'_>) -> usize {
        let mut files: Vec<_> = self
            .mappings
            .iter()
            .filter(|mapping| mapping.is_file())
            .collect();
        files.sort_by_key(|mapping| mapping.range.start);
        let addresses = file.gmon.histograms.iter().flat_map(|histogram| {
            [
                histogram.low,
                RuntimeAddress(histogram.high.0.wrapping_sub(1)),
            ]
        });
        let mut covered = addresses.filter_map(|address| {
            let next = files.get(files.partition_point(|mapping| mapping.range.end <= address))?;
            next.range.contains(&address).then_some(&next.path)
        });
        match covered.next() {
            Some(first) => 1 + usize::from(covered.any(|path| path != first)),
            None => 0,
        }
    }

    /// Builds the address space. Each binary is checked against the return addresses in its module:
    /// both ends of an arc are such, though the caller counts only if our recorder has written
    /// the mappings, since other producers round it. It fails if the resolver refuses a binary of the user's.
    pub(super) fn into_resolver(self, file: &GmonFile<'_>, locator: &Locator) -> Result<Resolver> {
        let arcs = file.gmon.arcs.iter();
        let mut returns: Vec<_> = arcs.clone().map(|arc| arc.to).collect();
        let has_exact_callers = self.is_recorders();
        if has_exact_callers {
            returns.extend(
                arcs.map(|arc| arc.from)
                    .filter(|&from| from != Arc::OUTSIDE),
            );
        }
        let frames = returns
            .iter()
            .map(|it| RawFrame::at(it.0, AddressKind::Return));
        let mut resolver = Resolver::of_mappings(self.mappings, locator, file.path)?;
        resolver.add_frames(&Vec::from_iter(frames));
        if has_exact_callers && !locator.force {
            for module in modules_with_wrong_callers(&resolver.space, &file.gmon.arcs) {
                resolver.space.rule_out_binary(module);
            }
        }
        resolver.check_given_binaries()?;
        Ok(resolver)
    }
}

/// The modules whose binaries have a call at the start of one of `arcs` that leads to another function
/// than that arc does. Only a sample of the arcs is checked.
fn modules_with_wrong_callers(space: &AddressSpace, arcs: &[Arc]) -> BTreeSet<usize> {
    const ARCS_READ: usize = 1024;
    let module_if_wrong = |arc: &Arc| {
        let module = space
            .module_at(arc.to)
            .filter(|&it| space.module_at(arc.from) == Some(it))?;
        let placed = space.placed_binary(module).ok()?;
        let (from, to) = (placed.to_static(arc.from), placed.to_static(arc.to));
        let has_call = placed.image.follows_call(from)?;
        let is_possible = caller_is_possible(&placed.image, from.0..from.0.saturating_add(1), to)?;
        (has_call && !is_possible).then_some(module)
    };
    let sample = arcs.iter().step_by(arcs.len().div_ceil(ARCS_READ).max(1));
    sample.filter_map(module_if_wrong).collect()
}

/// Returns the position in `space` of our recorder's own module, if it recorded `file`. It is known by
/// its file name or else by its symbol, in a module that no arc enters.
pub(super) fn find_recorder(space: &AddressSpace, file: &GmonFile<'_>) -> Option<usize> {
    let modules = space.modules();
    if let Some(named) = modules
        .iter()
        .position(|module| recording::is_counter(module.path()))
    {
        return Some(named);
    }
    // Finding it by its symbol reads every module, which the profile of another runtime is spared.
    if !has_two_byte_bins(&file.gmon) {
        return None;
    }
    let exports_symbol = |&index: &usize| {
        let placed = space.placed_binary(index);
        placed.is_ok_and(|placed| placed.image.address_of(&[RECORDER_SYMBOL]).is_some())
    };
    // A program that has the recorder linked into it is still the user's.
    let is_profiled = |index: usize| {
        let mut arcs = file.gmon.arcs.iter();
        arcs.any(|arc| space.module_at(arc.to) == Some(index))
    };
    (0..modules.len())
        .filter(exports_symbol)
        .find(|&index| !is_profiled(index))
}
