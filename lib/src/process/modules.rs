//! The binaries of a process, for what its memory lacks: names and read-only data.

use std::ops::Range;
use std::path::Path;

use super::Process;
use crate::address::{RuntimeAddress, StaticAddress};
use crate::image::{Binaries, Symbol};
use crate::locate::{AddressSpace, Placed};
use crate::text::file_name;

pub(crate) struct Modules<'a> {
    process: &'a Process,
    pub space: AddressSpace<'a>,
}

/// A module whose binary was found.
#[derive(Clone, Copy)]
pub(crate) struct Module<'a>(&'a Placed);

impl<'a> Modules<'a> {
    pub(crate) fn new(process: &'a Process, binaries: &'a Binaries) -> Self {
        let files = process
            .files
            .iter()
            .filter(|file| process.binaries.contains(&file.path));
        let space = AddressSpace::new(
            files.cloned().collect(),
            binaries,
            Path::new(process.name()),
        );
        Self { process, space }
    }

    pub(crate) fn at(&self, address: u64) -> Option<Module<'_>> {
        let index = self.space.module_at(RuntimeAddress(address))?;
        self.space.place(index).ok().map(Module)
    }

    /// `address` as an offset in the module that holds `anchor`: `app+0x4010`.
    pub(crate) fn offset_name(&self, anchor: u64, address: u64) -> String {
        let address = RuntimeAddress(address);
        let Some(index) = self.space.module_at(RuntimeAddress(anchor)) else {
            return address.to_string();
        };
        let module = &self.space.modules()[index];
        format!("{}+{:#x}", file_name(module.path()), module.offset(address))
    }

    /// The bytes from `address` on: from memory if they were dumped, else from the binary.
    pub(crate) fn bytes(&self, address: u64) -> Option<&[u8]> {
        let memory = &self.process.memory;
        if memory.written.around(address).is_some() {
            return Some(memory.starting_at(address));
        }
        let Module(placed) = self.at(address)?;
        placed
            .image
            .bytes_at(placed.to_static(RuntimeAddress(address)))
    }
}

impl<'a> Module<'a> {
    /// Where the first of `names` that it defines was in the process.
    pub(crate) fn address_of(self, names: &[&str]) -> Option<u64> {
        Some(self.runtime(self.0.image.address_of(names)?))
    }

    /// The whole binary, if it has no symbol table.
    pub(crate) fn stripped_bytes(self) -> Option<&'a [u8]> {
        self.0.image.is_stripped().then(|| self.0.image.bytes())
    }

    /// The file that has its DWARF.
    pub(crate) fn dwarf(self) -> Option<&'a crate::files::Input> {
        self.0.image.dwarf.as_ref()
    }

    /// Its variables and constants, in the order of their addresses.
    pub(crate) fn variables(self) -> Vec<(Range<u64>, Symbol<'a>)> {
        let variable = |symbol: Symbol<'a>| {
            let start = self.runtime(symbol.address()?);
            Some((
                start..start.checked_add(symbol.size().filter(|&size| size > 0)?)?,
                symbol,
            ))
        };
        let data = self
            .0
            .image
            .symbols()
            .filter(|symbol| "bBdDrRvVuGgSs".contains(symbol.letter()));
        let mut variables: Vec<_> = data.filter_map(variable).collect();
        // Of two names for one variable, the shorter is usually the one in the source.
        variables.sort_by_key(|(range, symbol)| (range.start, symbol.name().len()));
        variables
    }

    fn runtime(self, address: StaticAddress) -> u64 {
        self.0.to_runtime(address).0
    }
}

impl std::fmt::Debug for Modules<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Modules({})", self.space.modules().len())
    }
}
