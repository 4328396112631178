//! Looks up the names that a dump is to carry, so that it can be read without its binaries.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use crate::address::RuntimeAddress;
use crate::diagnostic::{NameWarning, RewriteWarning};
use crate::format::perf_map::PerfMap;
use crate::format::symbolized::AddressNames;
use crate::locate::{AddressSpace, CallStack, CodeAddress, Placed, Placement, UnloadedFrames};
use crate::{Result, Warning};

/// The function at an address, and then those that were inlined there.
type FunctionNames = Vec<Arc<str>>;

/// Gathers the names of the addresses of one dump.
pub(super) struct NameFinder<'a> {
    space: &'a AddressSpace<'a>,
    perf_map: Arc<PerfMap>,
    pub names: AddressNames,
    /// The positions of the modules that have addresses and no binary.
    missing: BTreeSet<usize>,
    unloaded: UnloadedFrames<'a>,
    /// How many addresses get no name, since they were not in the same library in every stack.
    reused_addresses: u64,
}

impl<'a> NameFinder<'a> {
    pub(super) fn new(space: &'a AddressSpace<'a>) -> Result<Self> {
        let perf_map = space.binaries().perf_map()?;
        Ok(Self {
            space,
            unloaded: UnloadedFrames::new(space, Arc::clone(&perf_map)),
            reused_addresses: 0,
            perf_map,
            names: AddressNames::default(),
            missing: BTreeSet::new(),
        })
    }

    /// Names the addresses of `stacks`. A dump has room for one name at an address, so an address
    /// that libraries had in turn gets none.
    pub(super) fn add_stacks(&mut self, stacks: impl Iterator<Item = CallStack> + Clone) {
        // Each address is tested once, however many stacks it is in.
        let addresses: IndexSet<CodeAddress, RandomState> =
            stacks.clone().flat_map(|stack| stack.addresses).collect();
        let distinct = addresses.iter().copied();
        let suspects = HashSet::from_iter(distinct.filter(|&code| self.unloaded.is_suspect(code)));
        if suspects.is_empty() {
            for code in addresses {
                self.add_address(code, None);
            }
        } else {
            self.add_stacks_with_suspects(stacks, &suspects);
        }
    }

    /// Names the addresses of `stacks`, of which the `suspects` may be in unloaded libraries.
    fn add_stacks_with_suspects(
        &mut self,
        stacks: impl Iterator<Item = CallStack> + Clone,
        suspects: &HashSet<CodeAddress>,
    ) {
        let has_suspect =
            |stack: &CallStack| stack.addresses.iter().any(|it| suspects.contains(it));
        self.unloaded.identify(stacks.clone().filter(has_suspect));
        // The unloaded modules that each address has in some stack, with `None` for having none.
        let mut modules_at = IndexMap::<CodeAddress, Vec<Option<Placed>>, RandomState>::default();
        for stack in stacks {
            let unloaded = if has_suspect(&stack) {
                self.unloaded.modules_of(&stack)
            } else {
                vec![None; stack.addresses.len()]
            };
            for (&code, module) in stack.addresses.iter().zip(unloaded) {
                let modules = modules_at.entry(code).or_default();
                if !modules
                    .iter()
                    .any(|known| is_same_place(known.as_ref(), module.as_ref()))
                {
                    modules.push(module);
                }
            }
        }
        for (code, modules) in modules_at {
            match &modules[..] {
                [unloaded] => self.add_address(code, unloaded.as_ref()),
                _ => self.reused_addresses += 1,
            }
        }
    }

    /// Which unloaded module was where, and the evidence.
    pub(super) fn unloaded_modules(&self) -> Vec<Placement> {
        self.unloaded.placements()
    }

    /// Says why frames stay nameless.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let missing = self.missing.iter();
        let mut warnings =
            Vec::from_iter(missing.filter_map(|&module| self.missing_binary(module)));
        warnings.extend(self.unloaded.warnings());
        if self.reused_addresses > 0 {
            warnings.push(Warning::new(NameWarning::ReusedAddresses(
                self.reused_addresses,
            )));
        }
        warnings
    }

    /// Names `code`, which is in the module `unloaded` or else in a mapped one. jeprof looks for a
    /// call under the byte before its return address, and gperftools' pprof under that address.
    fn add_address(&mut self, code: CodeAddress, unloaded: Option<&Placed>) {
        let instruction = code.lookup_address();
        let functions = match unloaded {
            Some(placed) => functions_in(placed, instruction),
            None => self.mapped_functions_at(instruction),
        };
        if let Some(functions) = functions {
            self.names
                .0
                .entry(code.address)
                .or_insert(functions.clone());
            self.names.0.insert(instruction, functions);
        }
    }

    fn mapped_functions_at(&mut self, address: RuntimeAddress) -> Option<FunctionNames> {
        let module = self.space.module_at(address);
        let Some(placed) = module.and_then(|module| self.space.place(module).ok()) else {
            let generated = self.perf_map.name_at(address);
            self.missing.extend(module.filter(|_| generated.is_none()));
            return Some(vec![generated?.into()]);
        };
        functions_in(placed, address)
    }

    fn missing_binary(&self, module: usize) -> Option<Warning> {
        let path = self.space.modules()[module].path();
        let missing = self.space.place(module).err()?;
        let warning = Warning::new(RewriteWarning::GetsNoNames {
            module: path.to_owned(),
            missing: missing.clone(),
        });
        (!self.space.modules()[module].is_kernels()).then_some(warning)
    }
}

fn functions_in(placed: &Placed, address: RuntimeAddress) -> Option<FunctionNames> {
    let (image, address) = (&placed.image, placed.to_static(address));
    let (_, outermost) = image.names_of(image.symbol_of(image.function_at(address)?));
    let mut functions = vec![outermost];
    for line in image.source_lines(address).iter().rev() {
        functions.extend(line.inlined.as_ref().map(|it| Arc::clone(&it.name)));
    }
    Some(functions)
}

fn is_same_place(one: Option<&Placed>, other: Option<&Placed>) -> bool {
    let identity = |placed: &Placed| (Arc::as_ptr(&placed.image), placed.shift);
    one.map(identity) == other.map(identity)
}
