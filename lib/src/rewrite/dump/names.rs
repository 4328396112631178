//! Looks up the names that a dump is to carry, so that it can be read without its binaries.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::frames::allocator_frames;
use crate::Warning;
use crate::address::CodeAddress;
use crate::diagnostic::{GapCause, NameWarning, RewriteWarning};
use crate::format::stacks::RawStacks;
use crate::format::symbolized::AddressNames;
use crate::profile::{Builder, FrameId, Gap, GapKind};
use crate::symbolize::libraries::is_standard_module;
use crate::symbolize::{StackStart, StackSymbolizer};
use crate::text::file_name;

/// The name of every frame of the allocator. jeprof and pprof drop such frames by a list of names,
/// which lacks the allocator's inner functions, and those have no names at all in a stripped library.
const ALLOCATOR: &str = "malloc";

/// The function at an address, and then those that were inlined there.
type FunctionNames = Vec<Arc<str>>;

/// The names of the addresses of `stacks`, and a warning for each reason why some have none. The
/// allocator's frames are all called `malloc`, and a call is listed under its return address and the
/// byte before. A dump has room for one name at an address, so one that libraries had in turn gets none.
pub(super) fn look_up_names(
    stacks: &RawStacks,
    start: StackStart,
    symbolizer: &mut StackSymbolizer,
) -> (AddressNames, Vec<Warning>) {
    let mut builder = Builder::of_frames();
    let named = symbolizer.symbolize(stacks.clone(), start, &mut builder);
    // All the names that an address has in some stack, with `None` for having none.
    let mut by_address = BTreeMap::<CodeAddress, Vec<Option<FunctionNames>>>::new();
    for (position, frame) in (0..).zip(&named.resolved.frames) {
        if let Some(code) = named.resolved.raw(frame).code {
            let functions = function_names(named.frames_of(position), &builder);
            by_address.entry(code).or_default().push(functions);
        }
    }
    // The allocator's frames alone are not worth a list of names.
    if by_address.values().flatten().any(Option::is_some) {
        let trimmed =
            (0..stacks.len()).flat_map(|it| allocator_frames(stacks, &named.resolved, it));
        for code in trimmed.filter_map(|frame| frame.code) {
            let as_allocator = || vec![Some(vec![ALLOCATOR.into()])];
            by_address.entry(code).or_insert_with(as_allocator);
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
    warnings.extend(symbolizer.gaps().into_iter().filter_map(gap_warning));
    if reused > 0 {
        warnings.push(Warning::new(NameWarning::ReusedAddresses(reused)));
    }
    (names, warnings)
}

/// The warning about `gap`, unless a healthy process has such gaps: the static functions of a
/// stripped module, the kernel's code, and stray frames in a standard library.
fn gap_warning(gap: Gap) -> Option<Warning> {
    let is_notable = match gap.cause {
        GapCause::MissingBinary(missing) => {
            let module = gap.subject;
            return Some(Warning::new(RewriteWarning::GetsNoNames {
                module,
                missing,
            }));
        }
        GapCause::KernelCode => false,
        GapCause::NoCall { .. } => !is_standard_module(file_name(&gap.subject)),
        _ => gap.kind == GapKind::Nameless,
    };
    is_notable.then(|| gap.warning(None))
}

/// The names of the `frames` of one address, outermost first, if a symbol covers it.
fn function_names(frames: &[FrameId], builder: &Builder) -> Option<FunctionNames> {
    let functions = builder.functions_of(frames).rev().map(|it| &builder[it]);
    let mut functions = functions.peekable();
    functions.peek()?.symbol.as_ref()?;
    Some(functions.map(|it| Arc::clone(&it.name)).collect())
}
