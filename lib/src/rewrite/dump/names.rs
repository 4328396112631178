//! Looks up the names that a dump is to carry, so that it can be read without its binaries.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::Warning;
use crate::address::CodeAddress;
use crate::diagnostic::{GapCause, NameWarning, RewriteWarning};
use crate::format::stacks::RawStacks;
use crate::format::symbolized::AddressNames;
use crate::profile::{Builder, FrameId};
use crate::symbolize::{StackStart, StackSymbolizer};

/// The function at an address, and then those that were inlined there.
type FunctionNames = Vec<Arc<str>>;

/// The names of the addresses of `stacks`, and a warning for each reason why some have none.
///
/// A dump has room for one name at an address, so an address that libraries had in turn gets none.
pub(super) fn look_up_names(
    stacks: RawStacks,
    start: StackStart,
    symbolizer: &mut StackSymbolizer,
) -> (AddressNames, Vec<Warning>) {
    let mut builder = Builder::of_frames();
    let named = symbolizer.symbolize(stacks, start, &mut builder);
    // All the names that an address has in some stack, with `None` for having none.
    let mut by_address = BTreeMap::<CodeAddress, Vec<Option<FunctionNames>>>::new();
    for (position, frame) in (0..).zip(&named.resolved.frames) {
        if let Some(code) = named.resolved.raw(frame).code {
            let functions = function_names(named.frames_of(position), &builder);
            by_address.entry(code).or_default().push(functions);
        }
    }
    let (mut names, mut reused) = (AddressNames::default(), 0);
    for (code, mut all) in by_address {
        all.dedup();
        match &all[..] {
            [None] => {}
            // jeprof looks for a call under the byte before its return address, and gperftools'
            // pprof under that address.
            [Some(functions)] => {
                names.0.entry(code.address).or_insert(functions.clone());
                names.0.insert(code.instruction(), functions.clone());
            }
            _ => reused += 1,
        }
    }
    let mut warnings = Vec::from_iter(builder.warnings.iter().cloned());
    for gap in symbolizer.gaps() {
        if let GapCause::MissingBinary(missing) = gap.cause {
            let module = gap.subject;
            warnings.push(Warning::new(RewriteWarning::GetsNoNames {
                module,
                missing,
            }));
        }
    }
    if reused > 0 {
        warnings.push(Warning::new(NameWarning::ReusedAddresses(reused)));
    }
    (names, warnings)
}

/// The names of the `frames` of one address, outermost first, if a symbol covers it.
fn function_names(frames: &[FrameId], builder: &Builder) -> Option<FunctionNames> {
    let functions = builder.functions_of(frames).rev().map(|it| &builder[it]);
    let mut functions = functions.peekable();
    functions.peek()?.symbol.as_ref()?;
    Some(functions.map(|it| Arc::clone(&it.name)).collect())
}
