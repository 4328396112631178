//! Gives a function one name in a comparison of which one side was named by a tool, and the other from
//! the binaries. perf leaves out parameters, and a sanitizer also the scope of a static function or a lambda.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::profile::{Function, Profile, names};
use crate::text::file_name;

/// Renames each function that `side` has from a binary, and that `other` has only under a shorter name from its
/// tool. The shorter name wins, since it may stand for several.
pub(super) fn adopt_shorter_names(side: &mut Profile, other: &Profile) {
    if side.images.is_empty() {
        return;
    }
    let known = HashSet::from_iter(other.functions.iter().map(|it| &*it.name));
    let mut shorter = HashMap::<String, Vec<&Function>>::default();
    for function in other
        .functions
        .iter()
        .filter(|it| !is_from_binary(it, other))
    {
        if !has_parameters(&function.name) {
            shorter
                .entry(names::qualified(&function.name))
                .or_default()
                .push(function);
        }
    }
    for index in 0..side.functions.len() {
        let function = &side.functions[index];
        if shorter.is_empty() || !is_from_binary(function, side) || known.contains(&*function.name)
        {
            continue;
        }
        let qualified = names::qualified(&function.name);
        let unscoped = qualified.rsplit("::").next().unwrap_or_default();
        let mut candidates = [&*qualified, unscoped]
            .into_iter()
            .filter_map(|it| shorter.get(it))
            .flatten();
        if let Some(same) = candidates.find(|it| may_be_same(function, it)) {
            let function = &mut side.functions[index];
            function.name = Arc::clone(&same.name);
            function.symbol.clone_from(&same.symbol);
            function.file = function.file.take().or_else(|| same.file.clone());
        }
    }
}

fn is_from_binary(function: &Function, profile: &Profile) -> bool {
    function
        .module
        .is_some_and(|module| profile.images.contains_key(&module))
}

fn has_parameters(name: &str) -> bool {
    name.replace("operator()", "")
        .replace("(anonymous namespace)", "")
        .contains('(')
}

/// Whether `shorter`, which has the bare name of `function`, is no other operator and in no other file.
fn may_be_same(function: &Function, shorter: &Function) -> bool {
    let operator = shorter
        .name
        .find("operator")
        .map(|start| &shorter.name[start..]);
    let files = function.file.as_deref().zip(shorter.file.as_deref());
    operator.is_none_or(|it| function.name.contains(&format!("{it}(")))
        && files.is_none_or(|(one, other)| file_name(one) == file_name(other))
}
