//! The addresses and the modules of recorded frames, in the form that an address space takes.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::format::recorded::{RecordedFrame, RecordedModule, RecordedStacks};
use crate::locate::{AddressKind, AddressSpace, CodeAddress, NamedModule};

/// The address of `frame`, or 0 if it has only a name.
pub(super) fn address_of(frame: &RecordedFrame) -> RuntimeAddress {
    RuntimeAddress(frame.address.unwrap_or(0))
}

/// The address after the call that `frame` was making, if it was making one.
pub(super) fn return_address(frame: &RecordedFrame) -> Option<RuntimeAddress> {
    let call = frame.address.filter(|_| !frame.is_interrupted)?;
    call.checked_add(1).map(RuntimeAddress)
}

/// The address of `frame`, if it has one, and what that points at.
pub(super) fn code_address(frame: &RecordedFrame) -> Option<CodeAddress> {
    let kind = if frame.is_interrupted {
        AddressKind::Instruction
    } else {
        AddressKind::InCall
    };
    let address = RuntimeAddress(frame.address?);
    Some(CodeAddress { address, kind })
}

/// Each module of `stacks` with its addresses. Those that have names help to place its binary too.
pub(super) fn modules_of(stacks: &RecordedStacks) -> Vec<NamedModule> {
    let mut modules = IndexMap::<_, NamedModule, RandomState>::default();
    for frame in &stacks.frames {
        let Some(module) = &frame.module else {
            continue;
        };
        let named = modules.entry(module).or_insert_with(|| {
            let mut mapping = Mapping::unbounded(&module.path);
            mapping.range.start = RuntimeAddress(module.base.unwrap_or(0));
            mapping.build_id.clone_from(&module.build_id);
            NamedModule {
                mapping,
                instructions: Vec::new(),
                returns: Vec::new(),
                has_names: false,
            }
        });
        named.has_names |= frame.function.is_some();
        if frame.is_interrupted {
            named.instructions.push(address_of(frame));
        }
        named.returns.extend(return_address(frame));
    }
    for named in modules.values_mut() {
        named.returns.sort_unstable();
        named.returns.dedup();
    }
    modules.into_values().collect()
}

/// A module's path, base and build ID. The processes that wrote to one log may have had different
/// builds at the same path and base.
type ModuleKey<'a> = (&'a str, u64, Option<&'a [u8]>);

/// Finds recorded modules in an address space that was made of [`modules_of`] their stacks.
pub(super) struct ModulePositions<'a>(HashMap<ModuleKey<'a>, usize>);

impl<'a> ModulePositions<'a> {
    pub(super) fn new(space: &'a AddressSpace<'_>) -> Self {
        let modules = space.modules().iter();
        let keys = modules.map(|module| (module.path(), module.range().start.0, module.build_id()));
        Self(keys.zip(0..).collect())
    }

    /// The position of `module` in the address space.
    pub(super) fn of(&self, module: &RecordedModule) -> usize {
        let base = module.base.unwrap_or(0);
        self.0[&(&*module.path, base, module.build_id.as_deref())]
    }
}
