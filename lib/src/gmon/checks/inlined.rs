//! Arcs that count calls of inlined functions.
//!
//! Clang adds the call of the hook before link-time optimization, and an older Clang before any
//! inlining, so a function that is inlined then takes it along.
//! Only the first such call in a function counts that function's entries.

use crate::address::{RuntimeAddress, StaticAddress};
use crate::format::gmon::Arc;
use crate::image::Image;
use crate::locate::AddressSpace;

/// Returns the positions, in ascending order, of those of `arcs` that end at a later call of the
/// hook than another arc of the same caller and function.
pub(crate) fn inlined_arcs(arcs: &[Arc], space: &AddressSpace) -> Vec<usize> {
    let mut order: Vec<usize> = (0..arcs.len()).collect();
    order.sort_unstable_by_key(|&index| (arcs[index].from, arcs[index].to));
    let mut inlined = Vec::new();
    for same_caller in order.chunk_by(|&one, &next| arcs[one].from == arcs[next].from) {
        let mut entry = arcs[same_caller[0]].to;
        for &index in &same_caller[1..] {
            let callee = arcs[index].to;
            if callee != entry && are_in_one_function(space, entry, callee) {
                inlined.push(index);
            } else {
                entry = callee;
            }
        }
    }
    inlined.sort_unstable();
    inlined
}

/// Whether the function that holds `first` certainly reaches as far as `later`.
fn are_in_one_function(space: &AddressSpace, first: RuntimeAddress, later: RuntimeAddress) -> bool {
    let module = space.module_at(first);
    let Some(placed) = module.and_then(|module| space.placed_binary(module).ok()) else {
        return false;
    };
    let end = certain_end_of_function(&placed.image, placed.to_static(first));
    space.module_at(later) == module && end.is_some_and(|end| placed.to_static(later) < end)
}

/// Where the function at `address` ends: by its symbol, if that has a size or the binary has all
/// its symbols, and otherwise by the unwind tables. `None` if neither can tell.
fn certain_end_of_function(image: &Image, address: StaticAddress) -> Option<StaticAddress> {
    let named = image.function_at(address).filter(|function| {
        image.symbol_of(function).size().is_some() || !image.is_stripped() && !image.is_listing()
    });
    match named {
        Some(function) => Some(function.range.end),
        None => Some(image.unwind_range_at(address)?.end),
    }
}
