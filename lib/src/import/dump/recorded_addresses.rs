//! The addresses and the modules of recorded frames, in the form that an address space takes.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::address::RuntimeAddress;
use crate::format::maps::Mapping;
use crate::format::recorded::{RecordedFrame, RecordedStacks};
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

/// The position in `space` of each module, by its path and its base.
pub(super) fn positions_of_modules<'a>(
    space: &'a AddressSpace<'_>,
) -> HashMap<(&'a str, u64), usize> {
    let modules = space.modules().iter().enumerate();
    modules
        .map(|(position, module)| ((module.path(), module.range().start.0), position))
        .collect()
}
