//! Looks up the names that a dump is to carry, so that it can be read without its binaries.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::address::RuntimeAddress;
use crate::format::perf_map::PerfMap;
use crate::format::symbolized::AddressNames;
use crate::locate::AddressSpace;
use crate::{Hint, Result, Warning};

/// Gathers the names of the addresses of one dump.
pub(super) struct NameFinder<'a> {
    space: &'a AddressSpace<'a>,
    perf_map: Arc<PerfMap>,
    pub names: AddressNames,
    /// The positions of the modules that have addresses and no binary.
    missing: BTreeSet<usize>,
}

impl<'a> NameFinder<'a> {
    pub(super) fn new(space: &'a AddressSpace<'a>) -> Result<Self> {
        Ok(Self {
            space,
            perf_map: space.binaries().perf_map()?,
            names: AddressNames::default(),
            missing: BTreeSet::new(),
        })
    }

    /// Names the call that returns to `address`. jeprof looks for it under the byte before, and
    /// gperftools' pprof under the address itself.
    pub(super) fn add_call(&mut self, address: RuntimeAddress) {
        let call = RuntimeAddress(address.0.saturating_sub(1));
        if let Some(functions) = self.functions_at(call) {
            self.names.0.entry(address).or_insert(functions.clone());
            self.names.0.insert(call, functions);
        }
    }

    /// Names the instruction at `address`.
    pub(super) fn add_instruction(&mut self, address: RuntimeAddress) {
        if let Some(functions) = self.functions_at(address) {
            self.names.0.insert(address, functions);
        }
    }

    /// The function at `address` and then those that were inlined there, if it has a name.
    fn functions_at(&mut self, address: RuntimeAddress) -> Option<Vec<Arc<str>>> {
        let module = self.space.module_at(address);
        let Some(placed) = module.and_then(|module| self.space.place(module).ok()) else {
            let generated = self.perf_map.name_at(address);
            self.missing.extend(module.filter(|_| generated.is_none()));
            return Some(vec![generated?.into()]);
        };
        let (image, address) = (&placed.image, placed.to_static(address));
        let (_, outermost) = image.names_of(image.symbol_of(image.function_at(address)?));
        let mut functions = vec![outermost];
        for line in image.source_lines(address).iter().rev() {
            functions.extend(line.inlined.as_ref().map(|it| Arc::clone(&it.name)));
        }
        Some(functions)
    }

    /// A warning for each module whose frames stay nameless since its binary was not found.
    pub(super) fn warnings(&self) -> impl Iterator<Item = Warning> {
        self.missing.iter().filter_map(|&module| {
            let (path, missing) = (
                self.space.modules()[module].path(),
                self.space.place(module).err()?,
            );
            let message = format!("the frames of {path} get no names: {missing}");
            let warning = Warning::new("missing-binary", message).with_hint(Hint::FindBinary);
            (!path.starts_with('[')).then_some(warning)
        })
    }
}
