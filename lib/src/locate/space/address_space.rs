//! The modules of a process, and which of them holds an address.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::module::LoadedModule;
use super::placed::Placed;
use crate::Warning;
use crate::address::{RuntimeAddress, Shift};
use crate::diagnostic::Missing;
use crate::files::Input;
use crate::format::maps::Mapping;
use crate::image::{Binaries, Image, Wanted};

/// The modules of one process. A module's binary is looked for once an address needs it.
pub(crate) struct AddressSpace<'a> {
    pub(super) binaries: &'a Binaries,
    /// The file that the addresses are from; binaries may be beside it.
    pub(super) dump: PathBuf,
    pub(super) modules: Vec<LoadedModule>,
    /// Whether the modules are in order of address. If not, they are in the order of their file.
    pub(super) is_sorted: bool,
    pub(super) warnings: Vec<Warning>,
    /// The binaries that the user named and that are no module's, each with the warning for that.
    pub(super) unused_binaries: Vec<(Arc<Image>, Warning)>,
    /// The binaries that the user has placed where other libraries were too.
    pub(super) loaded_in_turn: Vec<Placed>,
    /// The files that a running process has mapped and that their paths do not lead to, by those paths.
    mapped_files: HashMap<String, Input>,
}

impl<'a> AddressSpace<'a> {
    /// `dump` is the file that the mappings are from; binaries may be beside it.
    #[cfg(feature = "leaks")]
    pub(crate) fn new(mut mappings: Vec<Mapping>, binaries: &'a Binaries, dump: &Path) -> Self {
        mappings.retain(Mapping::is_file);
        Self::with_modules(LoadedModule::group(mappings), binaries, dump)
    }

    pub(super) fn with_modules(
        modules: Vec<LoadedModule>,
        binaries: &'a Binaries,
        dump: &Path,
    ) -> Self {
        Self {
            binaries,
            dump: dump.to_owned(),
            modules,
            is_sorted: true,
            warnings: Vec::new(),
            unused_binaries: Vec::new(),
            loaded_in_turn: Vec::new(),
            mapped_files: HashMap::new(),
        }
    }

    /// Takes each of `mapped_files` for the file at the path that is its key.
    #[cfg(feature = "leaks")]
    pub(crate) fn with_mapped_files(self, mapped_files: HashMap<String, Input>) -> Self {
        Self {
            mapped_files,
            ..self
        }
    }

    pub(crate) fn binaries(&self) -> &'a Binaries {
        self.binaries
    }

    pub(crate) fn modules(&self) -> &[LoadedModule] {
        &self.modules
    }

    /// The position in [`modules`](Self::modules) of the one that holds `address`.
    pub(crate) fn module_at(&self, address: RuntimeAddress) -> Option<usize> {
        let index = self
            .modules
            .partition_point(|module| module.range().start <= address)
            .checked_sub(1)?;
        self.modules[index]
            .range()
            .contains(&address)
            .then_some(index)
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
        let modules = self.modules();
        let index = modules.partition_point(|module| module.range().end <= addresses.start);
        (modules.get(index)?.range().start < addresses.end).then_some(index)
    }

    /// The binary of a module and its shift, or where it was looked for.
    pub(crate) fn place(&self, module: usize) -> Result<&Placed, &Missing> {
        let module = &self.modules[module];
        let find = || {
            if let Some(original) = module.original
                && let Some(whole) = self.module_at(original)
                && !self.modules[whole].is_copy()
            {
                let placed = self.place(whole).map_err(Missing::clone)?;
                return Ok(Placed {
                    image: Arc::clone(&placed.image),
                    shift: Shift::between(module.range().start, placed.to_static(original)),
                });
            }
            let wanted = Wanted {
                path: module.path(),
                build_id: module.build_id(),
                dump: &self.dump,
                mapped_file: self.mapped_files.get(module.path()),
            };
            let (image, shift) = self.binaries.find(&wanted, |image| module.fit(image))?;
            Ok(Placed { image, shift })
        };
        module.placed.get_or_init(find).as_ref()
    }
}
