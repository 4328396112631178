//! The modules of a process, and which of them holds an address.

use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::claim::StatedLocation;
use super::doubts::{doubt_about, sign_of_other_build};
use super::evidence::Evidence;
use super::huge_pages::restore_paths;
use super::location::{Method, Placement};
use super::module::{LoadedModule, Origin};
use super::placed::Placed;
use crate::Warning;
use crate::address::{RuntimeAddress, Shift};
use crate::diagnostic::{Doubt, Missing, ModuleWarning};
use crate::files::{Input, is_newer};
use crate::format::frame::{ModulePosition, RawFrame, RawModule};
use crate::format::maps::Mapping;
use crate::image::{Binaries, Image, Wanted, local_path};

/// The modules of one process. A module's binary is looked for once an address needs it.
#[derive(Clone)]
pub(crate) struct AddressSpace {
    binaries: Binaries,
    /// The file that the addresses are from; binaries may be beside it.
    pub(super) dump: PathBuf,
    /// A module is known by its position here, which never changes.
    modules: Vec<LoadedModule>,
    /// The positions of the modules that an address leads to, in order of address.
    by_address: Vec<usize>,
    /// The positions of the modules that frames name. Those may be of several processes, and overlap.
    by_name: HashMap<Arc<RawModule>, usize>,
    /// The locations that the user gave for binaries.
    pub(super) stated: Vec<(Arc<Image>, StatedLocation)>,
    /// Whether a binary that the user gave is used even if the addresses contradict it.
    pub(super) is_forced: bool,
    /// The files that a running process has mapped and that their paths do not lead to, by those paths.
    pub mapped_files: HashMap<String, Input>,
}

impl AddressSpace {
    /// Groups `mappings` into modules, and keeps those of files or the vDSO that may hold code. Code that was
    /// copied to huge pages first gets its path back. `dump` is the file that the mappings are from.
    pub(crate) fn new(mut mappings: Vec<Mapping>, binaries: &Binaries, dump: &Path) -> Self {
        restore_paths(&mut mappings);
        mappings.retain(|mapping| mapping.is_file() || mapping.path == "[vdso]");
        let mut modules = LoadedModule::group(mappings);
        modules.retain(LoadedModule::may_hold_code);
        Self {
            binaries: binaries.clone(),
            dump: dump.to_owned(),
            by_address: (0..modules.len()).collect(),
            modules,
            by_name: HashMap::default(),
            stated: Vec::new(),
            is_forced: false,
            mapped_files: HashMap::default(),
        }
    }

    /// Adds a module at `mappings`, whose binary is settled already, and returns its position. If it
    /// overlaps an earlier module, no address leads to it.
    pub(crate) fn add_module(
        &mut self,
        mappings: Vec<Mapping>,
        placed: Result<Placed, Missing>,
    ) -> usize {
        let mut module = LoadedModule::new(mappings, Origin::Binary);
        module.placed = OnceCell::from(placed);
        let (position, range) = (self.modules.len(), module.range());
        // Only one module can be at an address, and the first keeps it.
        if self.module_overlapping(&range).is_none() {
            let rank = self.count_starting_up_to(range.start);
            self.by_address.insert(rank, position);
        }
        self.modules.push(module);
        position
    }

    /// Adds the module that a frame names, unless it is known.
    pub(super) fn add_named_module(&mut self, named: &Arc<RawModule>) {
        if !self.by_name.contains_key(named) {
            self.by_name.insert(Arc::clone(named), self.modules.len());
            self.modules.push(LoadedModule::named_by_frames(named));
        }
    }

    pub(crate) fn binaries(&self) -> &Binaries {
        &self.binaries
    }

    pub(crate) fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    pub(super) fn module_mut(&mut self, module: usize) -> &mut LoadedModule {
        &mut self.modules[module]
    }

    /// The position in [`modules`](Self::modules) of the one that holds `address`.
    pub(crate) fn module_at(&self, address: RuntimeAddress) -> Option<usize> {
        let module = self.by_address[self.count_starting_up_to(address).checked_sub(1)?];
        (address < self.modules[module].range().end).then_some(module)
    }

    /// Whether any address leads to a module.
    pub(crate) fn has_located_modules(&self) -> bool {
        !self.by_address.is_empty()
    }

    /// The module of `frame`: the one that it names, or else the one at its address. A list of
    /// mappings knows better than a frame that does not say where its module was.
    pub(super) fn module_of(&self, frame: &RawFrame) -> Option<usize> {
        let at_address = || self.module_at(frame.code?.instruction());
        let Some(named) = &frame.module else {
            return at_address();
        };
        let is_listed = |&module: &usize| self.modules[module].origin == Origin::Mappings;
        let listed = match named.position {
            ModulePosition::Unknown => at_address().filter(is_listed),
            _ => None,
        };
        listed.or_else(|| self.by_name.get(named).copied())
    }

    /// For each module, whether any of `addresses` is in it.
    pub(crate) fn modules_holding(
        &self,
        addresses: impl Iterator<Item = RuntimeAddress>,
    ) -> Vec<bool> {
        let mut holds_any = vec![false; self.modules.len()];
        for module in addresses.filter_map(|address| self.module_at(address)) {
            holds_any[module] = true;
        }
        holds_any
    }

    /// The position of the first module that holds any of `addresses`.
    pub(crate) fn module_overlapping(&self, addresses: &Range<RuntimeAddress>) -> Option<usize> {
        let ends_before = |&module: &usize| self.modules[module].range().end <= addresses.start;
        let module = *self
            .by_address
            .get(self.by_address.partition_point(ends_before))?;
        (self.modules[module].range().start < addresses.end).then_some(module)
    }

    /// The binary of a module and its shift, or where it was looked for. The first call searches for
    /// the binary and checks it, and the answer is kept. A copy of another module's code gets that
    /// module's binary.
    pub(crate) fn placed_binary(&self, module: usize) -> Result<&Placed, &Missing> {
        let loaded = &self.modules[module];
        let find = || {
            if let Some(original) = loaded.original
                && let Some(whole) = self.module_at(original)
                && !self.modules[whole].is_copy()
            {
                let placed = self.placed_binary(whole).map_err(Missing::clone)?;
                return Ok(Placed {
                    image: Arc::clone(&placed.image),
                    shift: Shift::between(loaded.range().start, placed.to_static(original)),
                });
            }
            let (image, shift) = self.find_binary(module, |image| self.fit(module, image))?;
            let found = Placed { image, shift };
            Ok(self.build_at_own_path(module, &found).unwrap_or(found))
        };
        loaded.placed.get_or_init(find).as_ref()
    }

    /// The binary of a module, for a caller that needs it to find the frames by which it is checked. Unless
    /// that check has been made, it is the first that fits the mappings, preferably with no sign of being
    /// another build.
    #[cfg(feature = "leaks")]
    pub(crate) fn binary_to_try(&self, module: usize) -> Option<Placed> {
        let loaded = &self.modules[module];
        if loaded.placed.get().is_some() || loaded.is_copy() || loaded.build_id().is_some() {
            return self.placed_binary(module).ok().cloned();
        }
        let found = self.find_binary(module, |image| self.fit(module, image));
        let found =
            found.or_else(|_| self.find_binary(module, |image| loaded.fit(image, None, false)));
        found.ok().map(|(image, shift)| Placed { image, shift })
    }

    /// The first binary with the module's name or build ID that `fit` accepts.
    pub(super) fn find_binary<T>(
        &self,
        module: usize,
        fit: impl Fn(&Image) -> Result<T, String>,
    ) -> Result<(Arc<Image>, T), Missing> {
        let module = &self.modules[module];
        let wanted = Wanted {
            path: module.path(),
            build_id: module.build_id(),
            dump: &self.dump,
            mapped_file: self.mapped_files.get(module.path()),
        };
        self.binaries.find(&wanted, fit)
    }

    /// Returns the shift of `image` if it is the binary of `module`, or else why it is not.
    pub(super) fn fit(&self, module: usize, image: &Image) -> Result<Shift, String> {
        let is_given = self.binaries.is_given(image);
        let (module, is_forced) = (&self.modules[module], self.is_forced && is_given);
        let shift = module.fit(image, self.stated_location(image), is_forced)?;
        match sign_of_other_build(module, image, &self.dump) {
            // It is known to be another file, and the same calls do not show the same names.
            Some(doubt @ Doubt::ReplacedDuringRun) if !is_given => Err(doubt.words()),
            Some(doubt)
                if !self.is_forced && !Evidence::of(image, shift, &module.addresses).confirms() =>
            {
                Err(doubt.words())
            }
            _ => Ok(shift),
        }
    }

    /// Makes `placed` the binary of a module, with no check.
    pub(super) fn set_binary(&mut self, module: usize, placed: Placed) {
        self.modules[module].placed = OnceCell::from(Ok(placed));
    }

    /// Lets `image` stand for a module, unless the user gave another binary or it does not fit.
    pub(crate) fn offer_binary(&mut self, module: usize, image: Image) {
        if !self.is_given(module)
            && let Ok(shift) = self.fit(module, &image)
        {
            let image = Arc::new(image);
            self.set_binary(module, Placed { image, shift });
        }
    }

    /// Whether the module's binary is one that the user gave.
    pub(crate) fn is_given(&self, module: usize) -> bool {
        let (loaded, given) = (&self.modules[module], self.binaries.given());
        // Looking for the binary is costly, and can find a given one only by its name.
        let may_be_given =
            loaded.placed.get().is_some() || given.iter().any(|image| loaded.is_named_for(image));
        may_be_given
            && self
                .placed_binary(module)
                .is_ok_and(|it| self.binaries.is_given(&it.image))
    }

    pub(super) fn stated_location(&self, image: &Image) -> Option<&StatedLocation> {
        let mut stated = self.stated.iter();
        stated.find_map(|(own, location)| std::ptr::eq(&**own, image).then_some(location))
    }

    /// Where a module was and why we believe it; it counts as verified by its build ID or its return
    /// addresses. `None` if no binary is found for it, or the file gives only offsets into it.
    pub(crate) fn placement(&self, module: usize) -> Option<Placement> {
        let loaded = &self.modules[module];
        let placed @ Placed { image, shift } = self.placed_binary(module).ok()?;
        // A maps file may list only the code, which starts above the load address.
        let loaded_at = image
            .base
            .map_or(loaded.range().start, |base| placed.to_runtime(base));
        let has_only_offsets = loaded.position().is_some() && loaded_at == RuntimeAddress(0);
        if has_only_offsets {
            return None;
        }
        let calls = Evidence::of(image, *shift, &loaded.addresses);
        let is_same_build = image.has_build_id(loaded.build_id()) == Some(true);
        let mut evidence = format!("{} was at {loaded_at}", image.name());
        if is_same_build {
            evidence += "; it has the build ID of the module";
        } else if calls.calls() > 0 {
            evidence = format!("{evidence}; {}", calls.describe());
        }
        Some(Placement {
            path: Some(image.path().display().to_string()),
            shift: *shift,
            method: self.method_of(loaded, placed),
            verified: is_same_build || calls.confirms(),
            evidence,
        })
    }

    /// What is doubtful about the binaries that have been found so far, or wrong with their files.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for module in &self.modules {
            let Some(Ok(placed)) = module.placed.get() else {
                continue;
            };
            let binary = placed.image.path().to_owned();
            if module.is_binary_assumed {
                let (binary, module) = (binary.clone(), module.path().to_owned());
                warnings.push(Warning::new(ModuleWarning::AssumedBinary {
                    binary,
                    module,
                }));
            }
            if let Some(doubt) = doubt_about(module, placed, &self.dump) {
                warnings.push(Warning::new(ModuleWarning::DoubtfulBinary {
                    binary,
                    doubt,
                }));
            }
            if !self.binaries.is_given(&placed.image) {
                warnings.extend(placed.image.warnings.iter().cloned());
            }
        }
        warnings
    }

    /// The file at the path which the process had, if `found` is only a copy of another build that a
    /// search came upon. That file must be no newer than the dump, and fit at least as well.
    fn build_at_own_path(&self, module: usize, found: &Placed) -> Option<Placed> {
        let loaded = &self.modules[module];
        let is_settled = self.binaries.is_given(&found.image)
            || self.binaries.search.sysroot.is_some()
            || found.image.has_build_id(loaded.build_id()) == Some(true);
        let path = local_path(loaded.path()).filter(|_| !is_settled)?;
        if !path.is_absolute() || !path.is_file() || is_newer(&path, &self.dump) {
            return None;
        }
        let image = self.binaries.load(&path).ok()?;
        if image.has_build_id(found.image.build_id.as_deref()) != Some(false) {
            return None;
        }
        let shift = self.fit(module, &image).ok()?;
        let strays = |image, shift| Evidence::of(image, shift, &loaded.addresses).impossible;
        (strays(&image, shift) <= strays(&found.image, found.shift))
            .then_some(Placed { image, shift })
    }

    /// Where the loader put the C library, if it chose that place at random. Only the dumps of one
    /// process, and of those that it forked, then agree in it.
    pub(crate) fn random_libc_address(&self) -> Option<RuntimeAddress> {
        /// The first digits of the places that Linux gives a library when it does not randomize them.
        const FIXED_PLACES: [u64; 4] = [0x7ffff, 0xfffff, 0x15555, 0x2aaaa];
        /// A process of 32 bits has too few places.
        const LOWEST: u64 = 1 << 40;
        let is_libc = |it: &&LoadedModule| it.origin == Origin::Mappings && it.is_libc();
        let start = self.modules.iter().find(is_libc)?.range().start;
        (start.0 >= LOWEST && !FIXED_PLACES.contains(&(start.0 >> 28))).then_some(start)
    }

    /// How the shift of `placed`, which is the binary of `module`, was found: by the user's location if that
    /// allows it, by inference if the file did not say where the module was, and otherwise by the mappings.
    fn method_of(&self, module: &LoadedModule, placed: &Placed) -> Method {
        let stated = self.stated_location(&placed.image);
        match stated.filter(|it| it.shift_that(|shift| shift == placed.shift).is_some()) {
            Some(stated) => stated.method,
            None if module.origin == Origin::Binary => Method::Inferred,
            None if module.position() == Some(&ModulePosition::Unknown) => Method::Inferred,
            None => Method::Maps,
        }
    }

    /// How many of the modules that are found by address start at or before `address`.
    fn count_starting_up_to(&self, address: RuntimeAddress) -> usize {
        let starts_before = |&module: &usize| self.modules[module].range().start <= address;
        self.by_address.partition_point(starts_before)
    }
}
