//! The binaries of a process, for what its memory lacks: names and read-only data.

use std::fmt;
use std::ops::Range;
use std::path::Path;

use super::state::Process;
use crate::address::{RuntimeAddress, StaticAddress};
use crate::diagnostic::{ModuleWarning, WhyUnused};
use crate::files::Input;
use crate::image::dwarf::DwarfTypes;
use crate::image::{Binaries, Symbol};
use crate::locate::{AddressSpace, Locator, Placed, Resolver};
use crate::text::file_name;
use crate::{Hint, Result, Warning};

/// The letters that `nm` gives to variables and constants.
const DATA_LETTERS: &str = "bBdDrRvVuGgSs";

/// The executable and the libraries of a process. A binary is looked for once it is needed.
pub(crate) struct Modules<'a> {
    process: &'a Process,
    /// It has seen no stack. Whoever names stacks does so with a copy.
    pub resolver: Resolver,
}

/// The binary of a module, and where the process had it.
#[derive(Clone, Copy)]
pub(crate) struct LoadedBinary<'a>(&'a Placed);

/// A variable or a constant of a binary.
pub(crate) struct Variable<'a> {
    pub range: Range<RuntimeAddress>,
    pub symbol: Symbol<'a>,
}

impl<'a> Modules<'a> {
    /// Prepares to find the binaries that `process` has mapped, among `binaries` or at their paths.
    pub(crate) fn new(process: &'a Process, binaries: &'a Binaries) -> Result<Self> {
        let mappings = process.files.binary_mappings().cloned().collect();
        let locator = Locator::new(binaries.clone());
        let mut resolver = Resolver::new(mappings, &locator, Path::new(process.name()))?;
        resolver
            .space
            .mapped_files
            .extend(process.unreachable_binaries.clone());
        Ok(Self { process, resolver })
    }

    pub(crate) fn space(&self) -> &AddressSpace {
        &self.resolver.space
    }

    /// The binary of the module that holds `address`, if it can be found.
    pub(crate) fn binary_at(&self, address: RuntimeAddress) -> Option<LoadedBinary<'_>> {
        let index = self.space().module_at(address)?;
        self.space().placed_binary(index).ok().map(LoadedBinary)
    }

    /// Names `address` by its offset in the module that holds `in_module`, as in `app+0x4010`. If
    /// no module does, the name is the bare address.
    pub(crate) fn offset_name(&self, in_module: RuntimeAddress, address: RuntimeAddress) -> String {
        let Some(index) = self.space().module_at(in_module) else {
            return address.to_string();
        };
        let module = &self.space().modules()[index];
        format!("{}+{:#x}", file_name(module.path()), module.offset(address))
    }

    /// The bytes from `address` on: from memory if they were written, and else from the binary.
    pub(crate) fn bytes_from(&self, address: RuntimeAddress) -> Option<&[u8]> {
        let memory = &self.process.memory;
        if memory.written.contains(address.0) {
            return Some(memory.bytes_from(address.0));
        }
        let LoadedBinary(placed) = self.binary_at(address)?;
        placed.image.bytes_at(placed.to_static(address))
    }

    /// Warns of each binary that the caller gave and that is not the binary of any module. If the
    /// core lists no files, that is all of them, and the warnings say so.
    pub(crate) fn unused_binary_warnings(&self) -> Vec<Warning> {
        if !self.process.files.is_empty() {
            return self.resolver.unused_binary_warnings();
        }
        let given = self.space().binaries().given().iter();
        let unused = given.map(|image| ModuleWarning::UnusedBinary {
            binary: image.path().to_owned(),
            reason: WhyUnused::CoreListsNoFiles,
        });
        unused.map(Warning::new).collect()
    }
}

impl<'a> LoadedBinary<'a> {
    /// The address in the process of the first of `names` that the binary defines.
    pub(crate) fn address_of(self, names: &[&str]) -> Option<RuntimeAddress> {
        Some(self.0.to_runtime(self.0.image.address_of(names)?))
    }

    /// The end of the binary's last segment, with its zeroed variables. A listing has no segments.
    pub(crate) fn end(self) -> Option<RuntimeAddress> {
        let ends = self
            .0
            .image
            .segments
            .iter()
            .map(|segment| segment.range.end);
        Some(self.0.to_runtime(ends.max()?))
    }

    /// The whole binary, if it has no symbol table.
    pub(crate) fn bytes_if_stripped(self) -> Option<&'a [u8]> {
        self.0.image.is_stripped().then(|| self.0.image.bytes())
    }

    /// How to get the binary's symbols, if it has no symbol table.
    pub(crate) fn hint_if_stripped(self) -> Option<Hint> {
        let image = &self.0.image;
        image.is_stripped().then(|| image.debug_file_hint())
    }

    /// The file that has the binary's DWARF.
    pub(crate) fn dwarf(self) -> Option<&'a Input> {
        self.0.image.dwarf()
    }

    /// Reads the types in the binary's DWARF.
    pub(crate) fn types(self) -> Option<DwarfTypes> {
        DwarfTypes::of(&self.0.image)
    }

    /// The symbol of the function that has this `address` in the process.
    pub(crate) fn function_at(self, address: RuntimeAddress) -> Option<Symbol<'a>> {
        let image = &self.0.image;
        Some(image.symbol_of(image.function_at(self.to_static(address))?))
    }

    /// The address in the binary of one in the process.
    pub(crate) fn to_static(self, address: RuntimeAddress) -> StaticAddress {
        self.0.to_static(address)
    }

    /// The binary's variables and constants that have a size, in the order of their runtime
    /// addresses. Of several names for one address, the shortest is first.
    pub(crate) fn variables(self) -> Vec<Variable<'a>> {
        let image = &self.0.image;
        let mut variables = if image.time_stamp.is_some() {
            self.variables_of_windows()
        } else {
            let symbols = image.symbols();
            Vec::from_iter(symbols.filter_map(|symbol| self.as_variable(symbol, symbol.size()?)))
        };
        // Of two names for one variable, the shorter is usually the one in the source.
        variables.sort_by_key(|variable| (variable.range.start, variable.symbol.name().len()));
        variables
    }

    /// The symbols of a Windows binary have no sizes, so each reaches to the next. That is true only if
    /// all of them are there.
    fn variables_of_windows(self) -> Vec<Variable<'a>> {
        let image = &self.0.image;
        let mut addresses = Vec::from_iter(image.symbols().filter_map(|symbol| symbol.address()));
        addresses.sort_unstable();
        // The linker marks sections and their bounds, as `.bss` and `__bss_start__`.
        let is_mark = |name: &str| name.starts_with('.') || name.ends_with("__");
        let symbols = image
            .symbols()
            .filter(|it| !image.is_stripped() && !is_mark(it.name()));
        Vec::from_iter(symbols.filter_map(|symbol| {
            let start = symbol.address()?;
            let end = addresses.get(addresses.partition_point(|&address| address <= start))?;
            self.as_variable(symbol, end.0 - start.0)
        }))
    }

    /// `symbol` as a variable of `size` bytes at its runtime addresses, or `None` unless it is data.
    fn as_variable(self, symbol: Symbol<'a>, size: u64) -> Option<Variable<'a>> {
        if !DATA_LETTERS.contains(symbol.letter()) {
            return None;
        }
        let start = self.0.to_runtime(symbol.address()?);
        let range = start..RuntimeAddress(start.0.checked_add(size)?);
        Some(Variable { range, symbol })
    }
}

impl fmt::Debug for Modules<'_> {
    /// Writes only the number of modules.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Modules({})", self.space().modules().len())
    }
}
