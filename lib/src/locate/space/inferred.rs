//! The address space of a profile that has no mappings, from binaries that evidence has placed.

use std::cell::OnceCell;
use std::path::Path;

use super::address_space::AddressSpace;
use super::module::LoadedModule;
use super::placed::Placed;
use crate::address::RuntimeAddress;
use crate::diagnostic::Missing;
use crate::format::maps::Mapping;
use crate::image::Binaries;

impl<'a> AddressSpace<'a> {
    /// A single binary gets every address, since a listing does not show where its code ends.
    /// Several get a module for each executable section, since firmware and its ROM may interleave.
    pub(crate) fn of_binaries(placed: Vec<Placed>, binaries: &'a Binaries, profile: &Path) -> Self {
        let mut modules = Vec::new();
        for binary in &placed {
            let whole = Mapping::unbounded(&binary.image.path().to_string_lossy());
            if placed.len() == 1 {
                modules.push(settled_module(whole, Ok(binary.clone())));
                break;
            }
            for code in &binary.image.code {
                let start = Placed::runtime_address(&binary.image, binary.shift, code.start);
                let end = RuntimeAddress(start.0.saturating_add(code.end.0 - code.start.0));
                let section = Mapping {
                    range: start..end,
                    ..whole.clone()
                };
                modules.push(settled_module(section, Ok(binary.clone())));
            }
        }
        modules.sort_by_key(|module| module.range().start);
        Self::with_modules(modules, binaries, profile)
    }

    /// Every address is in the module called `name`, whose binary is not to be had.
    pub(crate) fn of_missing(name: &str, binaries: &'a Binaries, profile: &Path) -> Self {
        let missing = Missing {
            looked: vec![profile.with_file_name(name)],
            ..Missing::default()
        };
        let module = settled_module(Mapping::unbounded(name), Err(missing));
        Self::with_modules(vec![module], binaries, profile)
    }
}

/// A module whose binary need not be looked for.
fn settled_module(mapping: Mapping, placed: Result<Placed, Missing>) -> LoadedModule {
    let mut module = LoadedModule::new(vec![mapping]);
    module.placed = OnceCell::from(placed);
    module
}
