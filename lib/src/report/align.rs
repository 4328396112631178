//! Two profiles over one table of functions, so that they can be compared.

use std::hash::Hash;

use foldhash::HashMap;

use crate::Result;
use crate::profile::{Function, FunctionId, ModuleId, Profile};
use crate::text::file_name;

/// Gives `profile` and `baseline` the same metrics, modules and functions. A function is
/// known by its name, since a rebuild moves it and may rename its module.
pub(super) fn align(profile: &mut Profile, baseline: &mut Profile) -> Result<()> {
    let (metrics, default) = Profile::shared_metrics(&[profile, baseline])?;
    profile.keep_metrics(&metrics, default);
    baseline.keep_metrics(&metrics, default);

    let mut pairs = Pairs {
        profiles: [profile, baseline],
        is_taken: vec![false; profile.functions.len()],
        partners: vec![None; baseline.functions.len()],
    };
    // From the strictest key to the loosest, so that namesakes find the right partner.
    if has_function_addresses(profile) == has_function_addresses(baseline) {
        pairs.by(|at| (at.name, at.symbol, at.module, at.file, at.address));
        pairs.by(|at| (at.name, at.symbol, at.module, at.file, at.address.is_some()));
    }
    pairs.by(|at| (at.name, at.symbol, at.file));
    pairs.by(|at| (at.name, at.module));
    pairs.by(|at| at.name);
    let merged = pairs.merge_namesakes();
    let partners = pairs.partners;
    for frame in &mut profile.frames {
        frame.function = merged[frame.function.index()];
    }

    let first_module = profile.modules.len();
    let renumber = |id: ModuleId| ModuleId::new(first_module + id.index());
    profile.modules.append(&mut baseline.modules);
    let adopt = |(function, partner): (Function, Option<FunctionId>)| {
        partner.unwrap_or_else(|| {
            let module = function.module.map(renumber);
            profile.add_function(Function { module, ..function })
        })
    };
    let ids: Vec<_> = baseline
        .functions
        .drain(..)
        .zip(partners)
        .map(adopt)
        .collect();
    for frame in &mut baseline.frames {
        frame.function = ids[frame.function.index()];
        frame.lines_in = frame.lines_in.map(renumber);
    }
    let images = baseline.images.drain();
    baseline.images = images.map(|(id, image)| (renumber(id), image)).collect();
    baseline.modules.clone_from(&profile.modules);
    baseline.functions.clone_from(&profile.functions);
    Ok(())
}

/// Whether named functions have addresses. Those of a pprof file have none, as if all of them
/// were inlined.
fn has_function_addresses(profile: &Profile) -> bool {
    let mut functions = profile.functions.iter();
    functions.any(|function| function.symbol.is_some() && function.address.is_some())
}

struct Pairs<'a> {
    /// The profile and its baseline.
    profiles: [&'a Profile; 2],
    is_taken: Vec<bool>,
    /// For each function of the baseline.
    partners: Vec<Option<FunctionId>>,
}

/// What a function can be recognized by.
struct Traits<'a> {
    name: &'a str,
    symbol: Option<&'a str>,
    module: Option<&'a str>,
    file: Option<&'a str>,
    address: Option<crate::address::StaticAddress>,
}

impl<'a> Pairs<'a> {
    /// Makes one function of those that are still single and have a name that is left on both sides.
    /// Nothing tells which is which, and apart they would all look gone or new. Returns what each
    /// function of the profile becomes.
    fn merge_namesakes(&mut self) -> Vec<FunctionId> {
        let [profile, baseline] = self.profiles;
        let mut singles = HashMap::<&str, Vec<usize>>::default();
        for (index, function) in profile.functions.iter().enumerate() {
            if !self.is_taken[index] {
                singles.entry(&function.name).or_default().push(index);
            }
        }
        // A function with code of its own stands for the copies that were inlined.
        for namesakes in singles.values_mut() {
            namesakes.sort_by_key(|&index| profile.functions[index].address.is_none());
        }
        let mut merged: Vec<_> = (0..profile.functions.len()).map(FunctionId::new).collect();
        let mut firsts = HashMap::<&str, FunctionId>::default();
        for (function, partner) in baseline.functions.iter().zip(&mut self.partners) {
            if partner.is_some() {
                continue;
            }
            if let Some(namesakes) = singles.remove(&*function.name) {
                let first = FunctionId::new(namesakes[0]);
                for index in namesakes {
                    merged[index] = first;
                }
                firsts.insert(&function.name, first);
            }
            *partner = firsts.get(&*function.name).copied();
        }
        merged
    }

    /// Pairs the functions that are still single and, on both sides, alone in having their `key`.
    fn by<Key: Hash + Eq>(&mut self, key: impl Fn(Traits<'a>) -> Key) {
        let mut found = HashMap::<Key, [(usize, usize); 2]>::default();
        for (side, profile) in self.profiles.into_iter().enumerate() {
            for (index, function) in profile.functions.iter().enumerate() {
                let is_single = match side {
                    0 => !self.is_taken[index],
                    _ => self.partners[index].is_none(),
                };
                if is_single {
                    let traits = Traits {
                        name: &function.name,
                        symbol: function.symbol.as_deref(),
                        module: function.module.map(|module| profile[module].name()),
                        file: function.file.as_deref().map(file_name),
                        address: function.address,
                    };
                    let (count, last) = &mut found.entry(key(traits)).or_default()[side];
                    (*count, *last) = (*count + 1, index);
                }
            }
        }
        for sides in found.into_values() {
            if let [(1, new), (1, old)] = sides {
                self.is_taken[new] = true;
                self.partners[old] = Some(FunctionId::new(new));
            }
        }
    }
}
