//! The copies and parts that an optimizer makes of a function, such as `f.constprop.0`. They come
//! and go from one build to the next, so a comparison counts them as the function itself.

use std::sync::Arc;

use foldhash::HashMap;

use crate::profile::names::{original_name, without_clone_suffix};
use crate::profile::{Function, FunctionId, ModuleId, Profile};

/// Gives the frames of each clone to the function that it was made from, which is added if it is
/// missing. It also drops the arcs from a function into a part that was split off it.
pub(super) fn fold_clones(profile: &mut Profile) {
    let originals = originals(profile);
    // A call from a function into a part of itself is no call in the source.
    let mut arcs = profile.arcs.take();
    if let Some(arcs) = &mut arcs {
        arcs.retain(|arc| {
            let callee = profile[arc.callee].function;
            let is_within = arc.caller.is_some_and(|site| {
                let caller = profile[site].function;
                caller != callee && originals[caller.index()] == originals[callee.index()]
            });
            !(is_within && is_part(&profile[callee]))
        });
    }
    profile.arcs = arcs;
    for frame in &mut profile.frames {
        frame.function = originals[frame.function.index()];
    }
}

/// For each function, the one that it is a clone of, or else itself. An original that the
/// profile lacks is added.
fn originals(profile: &mut Profile) -> Vec<FunctionId> {
    let mut originals: Vec<_> = (0..profile.functions.len()).map(FunctionId::new).collect();
    let mut by_name = HashMap::<(Option<ModuleId>, Arc<str>), Vec<FunctionId>>::default();
    let mut clones = Vec::new();
    for (function, &id) in profile.functions.iter().zip(&originals) {
        match original_name(&function.name, function.file.as_deref()) {
            Some(name) => clones.push((id, Arc::from(name))),
            None => by_name
                .entry((function.module, Arc::clone(&function.name)))
                .or_default()
                .push(id),
        }
    }
    for (id, name) in clones {
        let clone = profile[id].clone();
        let namesakes = by_name
            .entry((clone.module, Arc::clone(&name)))
            .or_default();
        // Static functions of one name are told apart by their files, where both are known.
        let is_original = |other: &Function| {
            other.address.is_some() == clone.address.is_some()
                && (other.file == clone.file || other.file.is_none() || clone.file.is_none())
        };
        let found = namesakes
            .iter()
            .copied()
            .find(|&other| is_original(&profile[other]));
        originals[id.index()] = found.unwrap_or_else(|| {
            let symbol = clone
                .symbol
                .as_deref()
                .map(|symbol| without_clone_suffix(symbol).unwrap_or(symbol).into());
            let added = profile.add_function(Function {
                name,
                symbol,
                ..clone.clone()
            });
            namesakes.push(added);
            added
        });
    }
    originals
}

/// Whether `function` is a piece that was split off another, as opposed to a whole copy.
fn is_part(function: &Function) -> bool {
    function.name.contains(".part.") || function.name.contains(".cold")
}
