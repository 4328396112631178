//! The address space of a dump: its own mappings, joined with the binaries and locations that the
//! user gave.

use std::cell::OnceCell;
use std::path::Path;
use std::sync::Arc;

use super::module::LoadedModule;
use super::returns::{self, Tally};
use super::{AddressSpace, Placed};
use crate::address::{RuntimeAddress, Shift};
use crate::files::{Input, text};
use crate::format::maps::{self, Mapping};
use crate::image::Image;
use crate::locate::{Location, Locator, Method, Placement};
use crate::text::file_name;
use crate::{Error, ErrorKind, Hint, Result, Warning};

impl<'a> AddressSpace<'a> {
    /// `returns` are the dump's return addresses, by which binaries are checked.
    pub(crate) fn of_dump(
        mappings: Vec<Mapping>,
        mut returns: Vec<RuntimeAddress>,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<Self> {
        let mut space = Self::of_mappings(mappings, locator, dump)?;
        returns.sort_unstable();
        returns.dedup();
        let mut strays = Vec::new();
        for address in returns {
            let call = RuntimeAddress(address.0.wrapping_sub(1));
            match space.module_at(call) {
                // Following frame pointers through code that keeps none leads to data.
                Some(module) if space.modules[module].is_data(call) => {}
                Some(module) => space.modules[module].returns.push(address),
                None => strays.push(address),
            }
        }
        space.assign_given(locator, &strays)?;
        Ok(space)
    }

    /// The modules where the user's locations put them, with no file to check those against. A
    /// binary that has no location stays at its static addresses.
    pub(crate) fn of_locations(locator: &'a Locator) -> Result<Self> {
        let mut space = Self::of_mappings(Vec::new(), locator, Path::new(""))?;
        if !space.modules.is_empty() {
            space.assign_given(locator, &[])?;
            return Ok(space);
        }
        for image in locator.binaries.given() {
            let unmoved = Claim {
                shift: Shift::ZERO,
                method: Method::Inferred,
            };
            let claim = claim(locator.location(&space.dump, Some(image))?, image)?;
            space.insert_module(image, claim.unwrap_or(unmoved), &[]);
        }
        Ok(space)
    }

    /// The modules that hold code: those of the user's maps file or, with none, of `mappings`.
    fn of_mappings(mut mappings: Vec<Mapping>, locator: &'a Locator, dump: &Path) -> Result<Self> {
        let images = locator.binaries.given().iter().map(|image| Some(&**image));
        for image in images.chain([None]) {
            if let Some(Location::Maps(path)) = locator.location(dump, image)? {
                let parsed = maps::parse(&text::decode(Input::open(path)?.bytes()));
                mappings = parsed.map_err(|error| error.in_file(path))?;
                break;
            }
        }
        mappings.retain(|mapping| mapping.is_file() || mapping.path == "[vdso]");
        let mut space = Self::with_modules(LoadedModule::group(mappings), &locator.binaries, dump);
        space.modules.retain(LoadedModule::may_hold_code);
        Ok(space)
    }

    /// For a file that names the module of each address, with its return addresses in each. The
    /// modules keep their order and may overlap, so [`module_at`](Self::module_at) does not apply.
    pub(crate) fn of_named_modules(
        modules: impl Iterator<Item = (Mapping, Vec<RuntimeAddress>)>,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<Self> {
        let modules = modules.map(|(mapping, mut returns)| {
            returns.sort_unstable();
            LoadedModule {
                returns,
                ..LoadedModule::new(vec![mapping])
            }
        });
        let mut space = Self::with_modules(modules.collect(), &locator.binaries, dump);
        space.assign_given(locator, &[])?;
        Ok(space)
    }

    /// For a log of return addresses and no mappings. Also returns the mask of the bits that count:
    /// on z/OS the top bit of a 32-bit address is the addressing mode, and a log that was
    /// converted from EBCDIC shows its origin only by fitting that way.
    pub(crate) fn of_log(
        returns: &[RuntimeAddress],
        is_from_z_os: bool,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<(Self, u64)> {
        const ADDRESS_31: u64 = (1 << 31) - 1;
        let under = |mask: u64| {
            let returns = returns.iter().map(|at| RuntimeAddress(at.0 & mask));
            Ok((
                Self::of_dump(Vec::new(), returns.collect(), locator, dump)?,
                mask,
            ))
        };
        if returns.iter().any(|address| address.0 > u32::MAX.into()) {
            return under(u64::MAX);
        }
        let fits = |tried: &Result<(Self, u64)>| matches!(tried, Ok((space, _)) if !space.modules.is_empty());
        match under(if is_from_z_os { ADDRESS_31 } else { u64::MAX }) {
            first if is_from_z_os || fits(&first) => first,
            first => Some(under(ADDRESS_31)).filter(fits).unwrap_or(first),
        }
    }

    /// Lets `image` stand for a module, unless the user named another or it does not fit.
    #[cfg(feature = "policy")]
    pub(crate) fn supply(&mut self, module: usize, image: Image) {
        if !self.is_given(module)
            && let Ok(shift) = self.modules[module].fit(&image)
        {
            self.modules[module].set(&Arc::new(image), shift);
        }
    }

    /// Whether the module's binary is one that the user named.
    pub(crate) fn is_given(&self, module: usize) -> bool {
        let mut given = self.binaries.given().iter();
        matches!(self.modules[module].placed.get(), Some(Ok(placed)) if given.any(|image| Arc::ptr_eq(image, &placed.image)))
    }

    fn assign_given(&mut self, locator: &Locator, strays: &[RuntimeAddress]) -> Result<()> {
        let (mut unnamed, mut refusals) = (Vec::new(), Vec::new());
        for image in self.binaries.given() {
            let claim = claim(locator.location(&self.dump, Some(image))?, image)?;
            let mut named = (self.modules.iter_mut().enumerate())
                .filter(|(_, module)| !module.is_copy() && module.is_named_for(image))
                .peekable();
            if named.peek().is_none() {
                unnamed.push((image, claim));
            }
            for (index, module) in named {
                if let Err(reason) = module.take(image, claim, locator.force) {
                    refusals.push((index, image, reason));
                }
            }
        }
        // Of two builds with one name, or two mappings of one file, it is enough that one fits.
        let is_used = |image| self.modules.iter().any(|module| module.has(image));
        let is_refused =
            |&(module, image, _): &(usize, _, _)| !self.is_given(module) && !is_used(image);
        if let Some((module, image, reason)) = refusals.into_iter().find(is_refused) {
            let (given, mapped) = (image.path().display(), self.modules[module].path());
            let cause =
                format!("{given} is not the {mapped} of this run: {reason}. Was it rebuilt since?");
            return Err(Error::new(ErrorKind::Mismatch, cause));
        }
        for (image, claim) in unnamed {
            if !self.assign_renamed(image, claim) {
                self.assign_unmapped(image, claim, strays, locator.force)?;
            }
        }
        Ok(())
    }

    /// Gives `image` to the module, among those with no binary, whose return addresses confirm it.
    /// Where they cannot, it is taken for the main program, as jeprof takes its argument.
    fn assign_renamed(&mut self, image: &Arc<Image>, claim: Option<Claim>) -> bool {
        let candidates = (0..self.modules.len()).filter_map(|index| {
            let module = &self.modules[index];
            let shift = module
                .fit(image)
                .ok()
                .filter(|_| !module.is_copy() && module.is_compatible(image))?;
            let tally = Tally::new(image, shift, &module.returns);
            let is_open = match self.place(index) {
                Ok(found) => image.build_id.is_some() && found.image.build_id == image.build_id,
                Err(_) => tally.confirms() || index == 0 && tally.misses == 0,
            };
            (is_open && claim.is_none_or(|claim| claim.shift == shift))
                .then_some((tally.hits, index, shift))
        });
        let Some((hits, index, shift)) = candidates.max() else {
            return false;
        };
        if hits == 0 && self.place(index).is_err() {
            let (given, mapped) = (image.path().display(), self.modules[index].path());
            let message =
                format!("{given} is taken for {mapped}, though only its name could show that");
            self.warnings.push(Warning::new("assumed-binary", message));
        }
        self.modules[index].set(image, shift);
        true
    }

    /// Places `image` among the addresses that no mapping holds.
    fn assign_unmapped(
        &mut self,
        image: &Arc<Image>,
        claim: Option<Claim>,
        strays: &[RuntimeAddress],
        force: bool,
    ) -> Result<()> {
        let given = image.path().display();
        let fits = |shift| {
            let inside = returns::inside(image, shift, strays);
            !inside.is_empty() && !Tally::new(image, shift, inside).contradicts()
        };
        let inferred = || {
            let shift = Some(Shift::ZERO).filter(|&zero| fits(zero));
            let shift = shift.or_else(|| returns::infer(image, strays))?;
            Some(Claim {
                shift,
                method: Method::Inferred,
            })
        };
        let Some(Claim { shift, method }) = claim.or_else(inferred) else {
            let message = match strays {
                [] if self.modules.is_empty() => {
                    format!("{given} is not needed: there is no address to name")
                }
                [] => format!("{given} is not used: it fits no module that lacks a binary"),
                _ => format!("{given} is not used: the addresses do not show where it was loaded"),
            };
            let hint = (!strays.is_empty()).then_some(Hint::GiveLocation);
            self.warnings
                .push(Warning::new("unused-binary", message).with_hint(hint));
            return Ok(());
        };
        let inside = returns::inside(image, shift, strays);
        if !(fits(shift) || force || strays.is_empty() && self.modules.is_empty()) {
            let reason = match inside {
                [] => "no return address is in its code".to_owned(),
                _ => Tally::new(image, shift, inside).describe(),
            };
            let hint = inferred().map(|right| Hint::UseShift(right.shift));
            let cause = format!("{given} does not fit at the shift {shift}: {reason}");
            return Err(Error::new(ErrorKind::Mismatch, cause).with_hint(hint));
        }
        self.insert_module(image, Claim { shift, method }, inside);
        Ok(())
    }

    /// Adds a module that no mapping shows. `returns` are the return addresses in it.
    fn insert_module(&mut self, image: &Arc<Image>, claim: Claim, returns: &[RuntimeAddress]) {
        let mappings = super::segments::mappings_under(image, claim.shift);
        if mappings.is_empty() {
            return;
        }
        let mut module = LoadedModule::new(mappings);
        module.method = claim.method;
        module.returns = returns.to_vec();
        module.set(image, claim.shift);
        let start = module.range().start;
        let position = self
            .modules
            .partition_point(|known| known.range().start < start);
        self.modules.insert(position, module);
    }

    /// Where a module was and why we believe it, if it has a binary.
    pub(crate) fn placement(&self, index: usize) -> Option<Placement> {
        let (module, Placed { image, shift }) = (&self.modules[index], self.place(index).ok()?);
        let tally = Tally::new(image, *shift, &module.returns);
        let mut evidence = format!("{} was at {}", image.name(), module.range().start);
        if tally.hits > 0 {
            evidence = format!("{evidence}; {}", tally.describe());
        }
        Some(Placement {
            path: Some(image.path().display().to_string()),
            shift: *shift,
            method: module.method,
            verified: tally.confirms(),
            evidence,
        })
    }

    /// What was assumed, and what is doubtful about the binaries that have been found so far.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        let mut warnings = self.warnings.clone();
        for (index, module) in self.modules.iter().enumerate() {
            let Some(Ok(Placed { image, shift })) = module.placed.get() else {
                continue;
            };
            let tally = Tally::new(image, *shift, &module.returns);
            if tally.misses > 0 {
                let (path, evidence) = (image.path().display(), tally.describe());
                let message = format!(
                    "{path} may be another build, with names that are wrong: only {evidence}"
                );
                warnings.push(Warning::new("doubtful-binary", message));
            }
            if !self.is_given(index) {
                warnings.extend(image.warnings.iter().cloned());
            }
        }
        warnings
    }
}

/// A shift that the user gave, one way or another.
#[derive(Clone, Copy)]
struct Claim {
    shift: Shift,
    method: Method,
}

fn claim(location: Option<&Location>, image: &Image) -> Result<Option<Claim>> {
    let (method, runtime, fixed) = match location {
        None | Some(Location::Maps(_)) => return Ok(None),
        Some(&Location::Shift(shift)) => {
            return Ok(Some(Claim {
                shift,
                method: Method::Shift,
            }));
        }
        Some(Location::RuntimeBase(address)) => (Method::RuntimeBase, address, image.base),
        Some(Location::RuntimeEntry { address, symbol }) => {
            let fixed = match symbol {
                Some(name) => image.find(name)?.address(),
                None => image.address_of(&["entry"]).or(image.entry_point),
            };
            (Method::RuntimeEntry, address, fixed)
        }
    };
    let fixed = fixed.ok_or_else(|| {
        let name = image.name();
        Error::usage(format!("{name} does not show that address")).with_hint(Hint::GiveRuntimeEntry)
    })?;
    let shift = Shift::between(RuntimeAddress(image.code_pointer(runtime.0)), fixed);
    Ok(Some(Claim { shift, method }))
}

impl LoadedModule {
    fn may_hold_code(&self) -> bool {
        self.mappings.iter().any(Mapping::may_hold_code)
    }

    fn is_data(&self, address: RuntimeAddress) -> bool {
        let after = (self.mappings).partition_point(|mapping| mapping.range.start <= address);
        let last = self.mappings[..after].last();
        last.is_some_and(|mapping| !mapping.may_hold_code())
    }

    fn is_compatible(&self, image: &Image) -> bool {
        let both = self.build_id().zip(image.build_id.as_deref());
        both.is_none_or(|(mapped, own)| mapped == own)
    }

    /// `libz.so` and `libz.nm` are named for `libz.so.1.3`.
    fn is_named_for(&self, image: &Image) -> bool {
        let (mapped, own) = (file_name(self.path()), image.name());
        let stem = own.strip_suffix(".nm").unwrap_or(&own);
        image.is_called(mapped)
            || mapped
                .strip_prefix(stem)
                .is_some_and(|rest| rest.starts_with('.'))
            || self.build_id().is_some() && self.build_id() == image.build_id.as_deref()
    }

    fn has(&self, image: &Arc<Image>) -> bool {
        matches!(self.placed.get(), Some(Ok(placed)) if Arc::ptr_eq(&placed.image, image))
    }

    fn set(&mut self, image: &Arc<Image>, shift: Shift) {
        let image = Arc::clone(image);
        self.placed = OnceCell::from(Ok(Placed { image, shift }));
    }

    /// Makes `image` this module's binary, or says why it is not.
    fn take(
        &mut self,
        image: &Arc<Image>,
        claim: Option<Claim>,
        force: bool,
    ) -> Result<(), String> {
        if !force && !self.is_compatible(image) {
            return Err("its build ID differs".to_owned());
        }
        let shift = match claim {
            None if force => self.shift_of(image)?,
            None => self.fit(image)?,
            Some(Claim { shift, .. }) if force => shift,
            Some(Claim { shift, .. }) => match self.shift_of(image) {
                Ok(known) if known != shift && self.has_extent() => {
                    return Err(format!("the mappings give the shift {known}, not {shift}"));
                }
                _ => self.check(image, shift)?,
            },
        };
        self.method = claim.map_or(self.method, |claim| claim.method);
        self.set(image, shift);
        Ok(())
    }
}
