//! Makes the address space of a dump or a log from its own mappings and addresses.

use std::path::Path;

use super::address_space::AddressSpace;
use super::huge_pages::restore_paths;
use super::module::LoadedModule;
use crate::Result;
use crate::address::RuntimeAddress;
use crate::files::{Input, text};
use crate::format::maps::{self, Mapping};
use crate::locate::location::Location;
use crate::locate::locator::Locator;

/// A module of a file that says which module each address is in.
pub(crate) struct NamedModule {
    pub mapping: Mapping,
    /// Addresses inside the instructions that need names.
    pub instructions: Vec<RuntimeAddress>,
    /// Return addresses, by which a binary is checked.
    pub returns: Vec<RuntimeAddress>,
    /// Whether the file has names for this module, so that it can do without the binary.
    pub has_names: bool,
}

impl<'a> AddressSpace<'a> {
    /// The modules of `mappings`, with the binaries that the user named. `returns` are the dump's
    /// return addresses, by which binaries are checked.
    pub(crate) fn of_dump(
        mappings: Vec<Mapping>,
        mut returns: Vec<RuntimeAddress>,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<Self> {
        let mut space = Self::of_mappings(mappings, locator, dump)?;
        returns.sort_unstable();
        returns.dedup();
        let mut unmapped = Vec::new();
        for address in returns {
            let call = RuntimeAddress(address.0.wrapping_sub(1));
            match space.module_at(call) {
                // Following frame pointers through code that keeps none leads to data.
                Some(module) if space.modules[module].is_data(call) => {}
                Some(module) => space.modules[module].returns.push(address),
                None => unmapped.push(address),
            }
        }
        space.assign_given_binaries(locator, &unmapped)?;
        Ok(space)
    }

    /// The modules where the user's locations put them, with no file to check those against. A
    /// binary that has no location stays at its static addresses.
    pub(crate) fn of_locations(locator: &'a Locator) -> Result<Self> {
        let mut space = Self::of_mappings(Vec::new(), locator, Path::new(""))?;
        if space.modules.is_empty() {
            space.insert_given_binaries(locator)?;
        } else {
            space.assign_given_binaries(locator, &[])?;
        }
        Ok(space)
    }

    /// The modules whose location the user has given, for a log that has no mappings of its own.
    pub(crate) fn of_stated_locations(locator: &'a Locator, log: &Path) -> Result<Self> {
        let mut space = Self::of_mappings(Vec::new(), locator, log)?;
        space.insert_located_binaries(locator)?;
        Ok(space)
    }

    /// The modules of a file that names the module of each address. They keep their order and may
    /// overlap, so [`module_at`](Self::module_at) does not apply.
    pub(crate) fn of_named_modules(
        modules: Vec<NamedModule>,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<Self> {
        let modules = modules.into_iter().map(|mut named| {
            named.returns.sort_unstable();
            named.instructions.sort_unstable();
            LoadedModule {
                returns: named.returns,
                instructions: named.instructions,
                has_names: named.has_names,
                ..LoadedModule::new(vec![named.mapping])
            }
        });
        let mut space = Self::with_modules(modules.collect(), &locator.binaries, dump);
        space.is_sorted = false;
        space.assign_given_binaries(locator, &[])?;
        Ok(space)
    }

    /// The modules of a log that has return addresses and no mappings. Also returns the mask of
    /// the bits that belong to an address.
    ///
    /// On z/OS the top bit of a 32-bit address is the addressing mode. A log that was converted
    /// from EBCDIC shows that it is from there only by fitting a binary without that bit.
    pub(crate) fn of_log(
        returns: &[RuntimeAddress],
        is_from_z_os: bool,
        locator: &'a Locator,
        dump: &Path,
    ) -> Result<(Self, u64)> {
        const ALL_BITS: u64 = u64::MAX;
        const LOW_31_BITS: u64 = (1 << 31) - 1;
        let with_mask = |mask: u64| {
            let masked = returns
                .iter()
                .map(|address| RuntimeAddress(address.0 & mask));
            Self::of_dump(Vec::new(), masked.collect(), locator, dump).map(|space| (space, mask))
        };
        if returns.iter().any(|address| address.0 > u32::MAX.into()) {
            return with_mask(ALL_BITS);
        }
        if is_from_z_os {
            return with_mask(LOW_31_BITS);
        }
        let unmasked = with_mask(ALL_BITS);
        if matches!(&unmasked, Ok((space, _)) if !space.modules.is_empty()) {
            return unmasked;
        }
        match with_mask(LOW_31_BITS) {
            Ok((space, mask)) if !space.modules.is_empty() => Ok((space, mask)),
            _ => unmasked,
        }
    }

    /// The modules that hold code: those of the user's maps file or, with none, of `mappings`.
    fn of_mappings(mut mappings: Vec<Mapping>, locator: &'a Locator, dump: &Path) -> Result<Self> {
        let mut warnings = Vec::new();
        let images = locator.binaries.given().iter().map(|image| Some(&**image));
        for image in images.chain([None]) {
            if let Some(Location::Maps(path)) = locator.location(dump, image)? {
                mappings = text::parse(&Input::open(path)?, &mut warnings, maps::parse)?;
                break;
            }
        }
        restore_paths(&mut mappings);
        mappings.retain(|mapping| mapping.is_file() || mapping.path == "[vdso]");
        let mut space = Self::with_modules(LoadedModule::group(mappings), &locator.binaries, dump);
        space.modules.retain(LoadedModule::may_hold_code);
        space.warnings = warnings;
        Ok(space)
    }
}
