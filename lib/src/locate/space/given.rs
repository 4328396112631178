//! Finds the module of each binary that the user named.

use std::sync::Arc;

use super::address_space::AddressSpace;
use super::module::LoadedModule;
use super::placed::Placed;
use super::returns::{self, ReturnEvidence};
use super::segments::mappings_under;
use crate::address::{RuntimeAddress, Shift};
use crate::diagnostic::{ModuleWarning, WhyUnused};
use crate::image::Image;
use crate::locate::location::{Location, Method};
use crate::locate::locator::Locator;
use crate::{Error, ErrorKind, Hint, Result, Warning};

/// A module's shift, and how it was found.
#[derive(Clone, Copy)]
struct Position {
    shift: Shift,
    method: Method,
}

/// A module that has the name of a given binary, and that the binary does not fit.
struct Misfit<'a> {
    module: usize,
    image: &'a Arc<Image>,
    reason: String,
}

impl AddressSpace<'_> {
    /// Whether the module's binary is one that the user named.
    pub(crate) fn is_given(&self, module: usize) -> bool {
        let mut given = self.binaries.given().iter();
        given.any(|image| self.modules[module].has_binary(image))
    }

    /// Stops calling a binary unused if `other`, a second space of the same file, uses that binary
    /// or already warns of it.
    pub(crate) fn leave_binaries_to(&mut self, other: &AddressSpace<'_>) {
        self.unused_binaries.retain(|(image, _)| {
            let is_used = other.modules.iter().any(|module| module.has_binary(image));
            let mut unused = other.unused_binaries.iter();
            let is_warned_of = unused.any(|(unused, _)| Arc::ptr_eq(unused, image));
            !is_used && !is_warned_of
        });
    }

    /// Lets `image` stand for a module, unless the user named another binary or it does not fit.
    #[cfg(feature = "policy")]
    pub(crate) fn supply(&mut self, module: usize, image: Image) {
        if !self.is_given(module)
            && let Ok(shift) = self.modules[module].fit(&image)
        {
            self.modules[module].set_binary(&Arc::new(image), shift);
        }
    }

    /// Gives each of the user's binaries to the module that has its name or, failing that, to one
    /// that it fits, or else makes a module for it among the `unmapped` return addresses.
    pub(super) fn assign_given_binaries(
        &mut self,
        locator: &Locator,
        unmapped: &[RuntimeAddress],
    ) -> Result<()> {
        let (mut without_namesake, mut misfits) = (Vec::new(), Vec::new());
        for image in self.binaries.given() {
            let stated = stated_position(locator.location(&self.dump, Some(image))?, image)?;
            let mut has_namesake = false;
            for (index, module) in self.modules.iter_mut().enumerate() {
                if module.is_copy() || !module.is_named_for(image) {
                    continue;
                }
                has_namesake = true;
                if let Err(reason) = assign(module, image, stated, locator.force) {
                    misfits.push(Misfit {
                        module: index,
                        image,
                        reason,
                    });
                }
            }
            if !has_namesake {
                without_namesake.push((image, stated));
            }
        }
        for misfit in misfits {
            self.judge_misfit(misfit)?;
        }
        for (image, stated) in without_namesake {
            if !self.assign_to_module_of_other_name(image, stated) {
                self.assign_to_unmapped_addresses(image, stated, unmapped, locator.force)?;
            }
        }
        Ok(())
    }

    /// Makes a module of each of the user's binaries, at its location or else at its static addresses.
    pub(super) fn insert_given_binaries(&mut self, locator: &Locator) -> Result<()> {
        const UNMOVED: Position = Position {
            shift: Shift::ZERO,
            method: Method::Inferred,
        };
        for image in self.binaries.given() {
            let stated = stated_position(locator.location(&self.dump, Some(image))?, image)?;
            self.insert_module(image, stated.unwrap_or(UNMOVED), &[]);
        }
        Ok(())
    }

    /// Makes a module of each of the user's binaries that has a location.
    pub(super) fn insert_located_binaries(&mut self, locator: &Locator) -> Result<()> {
        for image in self.binaries.given() {
            let location = locator.location(&self.dump, Some(image))?;
            if let Some(position) = stated_position(location, image)? {
                self.insert_module(image, position, &[]);
            }
        }
        Ok(())
    }

    /// Refuses a binary that does not fit its namesake, unless no name depends on it.
    fn judge_misfit(&mut self, misfit: Misfit<'_>) -> Result<()> {
        let Misfit {
            module,
            image,
            reason,
        } = misfit;
        // Of two builds with one name, or two mappings of one file, it is enough that one fits.
        if self.is_given(module) || self.modules.iter().any(|other| other.has_binary(image)) {
            return Ok(());
        }
        let (given, mapped) = (image.path().display(), self.modules[module].path());
        if self.modules[module].has_names {
            let reason = WhyUnused::HasOwnNames {
                module: mapped.to_owned(),
                misfit: reason,
            };
            let binary = image.path().to_owned();
            let warning = Warning::new(ModuleWarning::UnusedBinary { binary, reason });
            self.unused_binaries.push((Arc::clone(image), warning));
            return Ok(());
        }
        let cause =
            format!("{given} is not the {mapped} of this run: {reason}. Was it rebuilt since?");
        Err(Error::new(ErrorKind::Mismatch, cause))
    }

    /// Gives `image` to the module that it fits best whatever its name, and says whether one did.
    fn assign_to_module_of_other_name(
        &mut self,
        image: &Arc<Image>,
        stated: Option<Position>,
    ) -> bool {
        let candidates = (0..self.modules.len()).filter_map(|index| {
            let (shift, evidence) = self.fit_under_other_name(index, image)?;
            let agrees = stated.is_none_or(|stated| stated.shift == shift);
            agrees.then_some((evidence.after_call, index, shift))
        });
        let Some((after_call, index, shift)) = candidates.max() else {
            return false;
        };
        if after_call == 0 && self.place(index).is_err() {
            self.warnings
                .push(Warning::new(ModuleWarning::AssumedBinary {
                    binary: image.path().to_owned(),
                    module: self.modules[index].path().to_owned(),
                }));
        }
        self.modules[index].set_binary(image, shift);
        true
    }

    /// The shift of `image` as the binary of a module with another name, if something shows that it
    /// is that: its build ID or, for a module with no binary, the return addresses. Where those
    /// cannot tell, it may be the main program, as jeprof takes its argument to be.
    fn fit_under_other_name(&self, index: usize, image: &Image) -> Option<(Shift, ReturnEvidence)> {
        let module = &self.modules[index];
        if module.is_copy() || module.has_other_build_id(image) {
            return None;
        }
        let shift = module.fit(image).ok()?;
        let evidence = ReturnEvidence::new(image, shift, &module.returns);
        let is_shown = match self.place(index) {
            Ok(found) => image.build_id.is_some() && found.image.build_id == image.build_id,
            Err(_) if module.has_names => evidence.confirms(),
            Err(_) => evidence.confirms() || index == 0 && evidence.not_after_call == 0,
        };
        is_shown.then_some((shift, evidence))
    }

    /// Makes a module of `image` among the return addresses that no mapping holds, or warns that
    /// it is not used.
    fn assign_to_unmapped_addresses(
        &mut self,
        image: &Arc<Image>,
        stated: Option<Position>,
        unmapped: &[RuntimeAddress],
        force: bool,
    ) -> Result<()> {
        let binaries = self.binaries.given().len();
        let Some(position) = stated.or_else(|| inferred_position(image, unmapped, binaries)) else {
            let warning = self.unused_binary(image, unmapped);
            self.unused_binaries.push((Arc::clone(image), warning));
            return Ok(());
        };
        let shift = position.shift;
        let inside = returns::within_code(image, shift, unmapped);
        let has_no_address = unmapped.is_empty() && self.modules.is_empty();
        if force || has_no_address || explains_returns(image, shift, unmapped) {
            self.insert_module(image, position, inside);
            return Ok(());
        }
        let evidence = ReturnEvidence::new(image, shift, inside);
        let reason = match inside {
            [] => "no return address is in its code".to_owned(),
            _ => evidence.describe(),
        };
        let cause = format!(
            "{} does not fit at the shift {shift}: {reason}",
            image.path().display()
        );
        let hint =
            inferred_position(image, unmapped, binaries).map(|right| Hint::UseShift(right.shift));
        // A library that the dump's mappings lack was unloaded, so the addresses which do not fit it
        // may be those of another that had its place.
        let has_mappings = self.modules.iter().any(|it| it.method == Method::Maps);
        if has_mappings && evidence.after_call > 0 && hint.is_none() {
            let warning = Warning::new(ModuleWarning::UnusedBinary {
                binary: image.path().to_owned(),
                reason: WhyUnused::WrongShift {
                    shift,
                    after_call: evidence.after_call,
                    returns: evidence.after_call + evidence.not_after_call,
                },
            });
            self.unused_binaries.push((Arc::clone(image), warning));
            let image = Arc::clone(image);
            self.loaded_in_turn.push(Placed { image, shift });
            return Ok(());
        }
        Err(Error::new(ErrorKind::Mismatch, cause).with_hint(hint))
    }

    /// The warning for a binary that is none of the modules, and has no place among `unmapped`.
    fn unused_binary(&self, image: &Image, unmapped: &[RuntimeAddress]) -> Warning {
        let reason = match unmapped {
            [] if self.modules.is_empty() => WhyUnused::NoAddresses,
            [] => WhyUnused::FitsNoModule,
            _ => WhyUnused::NotLocated,
        };
        let binary = image.path().to_owned();
        Warning::new(ModuleWarning::UnusedBinary { binary, reason })
    }

    /// Adds a module that no mapping shows. `returns` are the return addresses in it.
    fn insert_module(
        &mut self,
        image: &Arc<Image>,
        position: Position,
        returns: &[RuntimeAddress],
    ) {
        let mappings = mappings_under(image, position.shift);
        if mappings.is_empty() {
            return;
        }
        let mut module = LoadedModule::new(mappings);
        module.method = position.method;
        module.returns = returns.to_vec();
        module.set_binary(image, position.shift);
        if !self.is_sorted {
            // The importer knows the other modules by their positions, which must not change.
            self.modules.push(module);
            return;
        }
        let start = module.range().start;
        let index = self
            .modules
            .partition_point(|known| known.range().start < start);
        self.modules.insert(index, module);
    }
}

/// Makes `image` the binary of `module`, or says why it is not. `force` skips the checks.
fn assign(
    module: &mut LoadedModule,
    image: &Arc<Image>,
    stated: Option<Position>,
    force: bool,
) -> Result<(), String> {
    if !force && module.has_other_build_id(image) {
        return Err("its build ID differs".to_owned());
    }
    let Some(Position { shift, method }) = stated else {
        let shift = if force {
            module.shift_of(image)?
        } else {
            module.fit(image)?
        };
        module.set_binary(image, shift);
        return Ok(());
    };
    if !force {
        if let Ok(mapped) = module.shift_of(image)
            && mapped != shift
            && module.has_extent()
        {
            return Err(format!("the mappings give the shift {mapped}, not {shift}"));
        }
        module.check(image, shift)?;
    }
    module.method = method;
    module.set_binary(image, shift);
    Ok(())
}

/// The position of `image` that follows from the user's `location`. A maps file states none.
fn stated_position(location: Option<&Location>, image: &Image) -> Result<Option<Position>> {
    let (method, runtime_address, static_address) = match location {
        None | Some(Location::Maps(_)) => return Ok(None),
        Some(&Location::Shift(shift)) => {
            let method = Method::Shift;
            return Ok(Some(Position { shift, method }));
        }
        Some(Location::RuntimeBase(address)) => (Method::RuntimeBase, address, image.base),
        Some(Location::RuntimeEntry { address, symbol }) => {
            let entry = match symbol {
                Some(name) => image.find(name)?.address(),
                None => image.address_of(&["entry"]).or(image.entry_point),
            };
            (Method::RuntimeEntry, address, entry)
        }
    };
    let Some(static_address) = static_address else {
        let cause = format!("{} does not show that address", image.name());
        return Err(Error::usage(cause).with_hint(Hint::GiveRuntimeEntry));
    };
    let runtime_address = RuntimeAddress(image.code_pointer(runtime_address.0));
    let shift = Shift::between(runtime_address, static_address);
    Ok(Some(Position { shift, method }))
}

/// The position of `image` that the return addresses show. A shift of 0 is tried first.
/// `binaries` is how many binaries are tried on the same addresses.
fn inferred_position(
    image: &Image,
    returns: &[RuntimeAddress],
    binaries: usize,
) -> Option<Position> {
    let shift = if explains_returns(image, Shift::ZERO, returns) {
        Shift::ZERO
    } else {
        returns::infer_shift(image, returns, binaries)?
    };
    let method = Method::Inferred;
    Some(Position { shift, method })
}

/// Whether `shift` puts some of `returns` into the code of `image`, and those do not contradict it.
fn explains_returns(image: &Image, shift: Shift, returns: &[RuntimeAddress]) -> bool {
    let inside = returns::within_code(image, shift, returns);
    !inside.is_empty() && !ReturnEvidence::new(image, shift, inside).contradicts()
}
