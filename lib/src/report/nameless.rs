//! Makes code without names comparable between two builds.
//!
//! Such code is known by its offset, which any rebuild moves. Its cost would then be gone from one
//! row and new in another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::profile::{Function, FunctionId, ModuleId, Profile};

/// The nameless functions of one module.
#[derive(Default)]
struct NamelessCode {
    module: Option<ModuleId>,
    functions: BTreeSet<FunctionId>,
    names: BTreeSet<Arc<str>>,
}

/// Makes one function, on both sides, of the nameless code of each module in which that may have moved:
/// each side has an offset that the other lacks, and the builds are not known to be the same.
pub(super) fn pool_moved_code(profile: &mut Profile, baseline: &mut Profile) {
    let mut old_code = nameless_code(baseline);
    for (module_name, new) in nameless_code(profile) {
        let Some(old) = old_code.remove(&module_name) else {
            continue;
        };
        // Places that only came or only went have not moved.
        let differs = !new.names.is_subset(&old.names) && !old.names.is_subset(&new.names);
        let modules = new.module.zip(old.module);
        if differs && !modules.is_some_and(|(new, old)| is_same_build(profile, new, baseline, old))
        {
            let name = module_name.map_or("(no symbols)".into(), |it| format!("{it} (no symbols)"));
            pool(profile, &new, &name);
            pool(baseline, &old, &name);
        }
    }
}

/// The nameless code of `profile`, by the name of its module.
fn nameless_code(profile: &Profile) -> BTreeMap<Option<String>, NamelessCode> {
    let mut by_module = BTreeMap::<_, NamelessCode>::new();
    for (index, function) in profile.functions.iter().enumerate() {
        if function.is_nameless() {
            let module_name = function.module.map(|id| profile[id].name().to_owned());
            let code = by_module.entry(module_name).or_default();
            code.module = function.module;
            code.functions.insert(FunctionId::new(index));
            code.names.insert(Arc::clone(&function.name));
        }
    }
    by_module
}

/// Whether the module `new` of `profile` is known to be the module `old` of `baseline`.
fn is_same_build(profile: &Profile, new: ModuleId, baseline: &Profile, old: ModuleId) -> bool {
    if let (Some(new), Some(old)) = (&profile[new].build_id, &baseline[old].build_id) {
        return new == old;
    }
    let images = profile.images.get(&new).zip(baseline.images.get(&old));
    images.is_some_and(|(new, old)| new.is_same_build_as(old))
}

/// Gives the frames of `code` to a new function with this `name`.
fn pool(profile: &mut Profile, code: &NamelessCode, name: &str) {
    let pooled = profile.add_function(Function {
        module: code.module,
        ..Function::named(name)
    });
    for frame in &mut profile.frames {
        if code.functions.contains(&frame.function) {
            frame.function = pooled;
        }
    }
}
