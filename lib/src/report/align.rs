//! Two profiles over one table of functions, so that they can be compared.

use std::collections::BTreeMap;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::Result;
use crate::address::StaticAddress;
use crate::profile::{
    Function, FunctionId, Module, ModuleId, Pair, Profile, pair_by, shared_metrics,
};
use crate::text::{file_name, is_library};

/// Gives `profile` and `baseline` the same metrics, and the same IDs for modules and functions. A
/// function is known by its name, since a rebuild moves it and may rename its module.
///
/// A function of the baseline keeps the module that it was in there. That module has an ID of its
/// own, which leads to the old binary, but is equal to the profile's module that succeeds it.
pub(super) fn align(profile: &mut Profile, baseline: &mut Profile) -> Result<()> {
    let (metrics, default) = shared_metrics(&[profile, baseline])?;
    profile.keep_metrics(&metrics, default);
    baseline.keep_metrics(&metrics, default);

    let Pairing {
        partners, merged, ..
    } = pair_functions(profile, baseline);
    for frame in &mut profile.frames {
        frame.function = merged[frame.function.index()];
    }

    let first_old_module = profile.modules.len();
    let renumber = |id: ModuleId| ModuleId::new(first_old_module + id.index());
    profile
        .modules
        .extend(succeeding_modules(profile, baseline, &partners));
    baseline.modules.clone_from(&profile.modules);
    let images = baseline.images.drain();
    baseline.images = images.map(|(id, image)| (renumber(id), image)).collect();

    let mut adopted = Vec::new();
    for (function, partner) in baseline.functions.drain(..).zip(partners) {
        let module = function.module.map(renumber);
        let id = partner.unwrap_or_else(|| profile.add_function(Function { module, ..function }));
        adopted.push((id, module));
    }
    baseline.functions.clone_from(&profile.functions);
    for frame in &mut baseline.frames {
        let (id, module) = adopted[frame.function.index()];
        baseline.functions[id.index()].module = module;
        frame.function = id;
        frame.lines_in = frame.lines_in.map(renumber);
    }
    Ok(())
}

/// Finds the function of `profile` that each function of `baseline` has become. Keys go from the
/// strictest to the name alone, and namesakes that none tells apart are merged into one.
fn pair_functions(profile: &Profile, baseline: &Profile) -> Pairing {
    let count = profile.functions.len();
    let mut pairing = Pairing {
        is_taken: vec![false; count],
        partners: vec![None; baseline.functions.len()],
        merged: (0..count).map(FunctionId::new).collect(),
    };
    let sides = [profile, baseline];
    // From the strictest key to the loosest, so that namesakes find the right partner.
    if has_function_addresses(profile) == has_function_addresses(baseline) {
        pairing.pair_unique(sides, |it| {
            (it.name, it.symbol, it.module, it.file, it.address)
        });
        pairing.pair_unique(sides, |it| {
            (it.name, it.symbol, it.module, it.file, it.address.is_some())
        });
    }
    pairing.pair_unique(sides, |it| (it.name, it.symbol, it.file));
    pairing.pair_unique(sides, |it| (it.name, it.module));
    pairing.pair_unique(sides, |it| it.name);
    pairing.merge_and_pair(sides, |it| (it.name, it.module));
    pairing.merge_and_pair(sides, |it| it.name);
    pairing
}

/// For each module of `baseline`, the module of `profile` that succeeds it, or itself if none does.
/// The successor has its path, or else its name. Failing both, the module may have been renamed,
/// and its successor is the new module that has the most of its functions. A library and a
/// program never succeed each other, though a build may link the one into the other.
fn succeeding_modules(
    profile: &Profile,
    baseline: &Profile,
    partners: &[Option<FunctionId>],
) -> Vec<Module> {
    let mut shared_functions = HashMap::<ModuleId, BTreeMap<ModuleId, usize>>::default();
    for (function, partner) in baseline.functions.iter().zip(partners) {
        if let Some((old, new)) = function
            .module
            .zip(partner.and_then(|id| profile[id].module))
        {
            *shared_functions
                .entry(old)
                .or_default()
                .entry(new)
                .or_default() += 1;
        }
    }
    let by_path = HashMap::from_iter(profile.modules.iter().map(|module| (&module.path, module)));
    let by_name = HashMap::from_iter(profile.modules.iter().map(|module| (module.name(), module)));
    let old_names = HashSet::from_iter(baseline.modules.iter().map(Module::name));
    let renamed = |old: ModuleId| {
        let candidates = shared_functions.get(&old)?.iter();
        let new_ones = candidates.filter(|&(&new, _)| {
            let name = profile[new].name();
            !old_names.contains(name) && is_library(name) == is_library(baseline[old].name())
        });
        let (&new, _) = new_ones.max_by_key(|&(_, count)| count)?;
        Some(&profile[new])
    };
    let successors = baseline.modules.iter().enumerate().map(|(index, old)| {
        let namesake = by_path.get(&old.path).or(by_name.get(old.name())).copied();
        let successor = namesake.or_else(|| renamed(ModuleId::new(index)));
        successor.unwrap_or(old).clone()
    });
    successors.collect()
}

/// Whether named functions have addresses. Those of a pprof file have none, as if all of them
/// were inlined.
fn has_function_addresses(profile: &Profile) -> bool {
    let mut functions = profile.functions.iter();
    functions.any(|function| function.symbol.is_some() && function.address.is_some())
}

/// What a function can be recognized by.
struct Traits<'a> {
    name: &'a str,
    symbol: Option<&'a str>,
    module: Option<&'a str>,
    file: Option<&'a str>,
    address: Option<StaticAddress>,
}

impl<'a> Traits<'a> {
    fn of(profile: &'a Profile, index: usize) -> Self {
        let function = &profile.functions[index];
        Self {
            name: &function.name,
            symbol: function.symbol.as_deref(),
            module: function.module.map(|module| profile[module].name()),
            file: function.file.as_deref().map(file_name),
            address: function.address,
        }
    }
}

/// Which functions of a profile and of its baseline have been found to be the same.
struct Pairing {
    /// For each function of the profile, whether it has a partner.
    is_taken: Vec<bool>,
    /// For each function of the baseline, its partner in the profile.
    partners: Vec<Option<FunctionId>>,
    /// For each function of the profile, the namesake that it counts as, or else itself.
    merged: Vec<FunctionId>,
}

impl Pairing {
    /// The positions of the functions that have no partner yet, gathered by their `key`.
    fn unmatched_by<'a, Key: Hash + Eq>(
        &self,
        [profile, baseline]: [&'a Profile; 2],
        key: impl Fn(Traits<'a>) -> Key,
    ) -> Vec<Pair<(&'a Profile, usize)>> {
        let new = (0..self.is_taken.len()).filter(|&index| !self.is_taken[index]);
        let old = (0..self.partners.len()).filter(|&index| self.partners[index].is_none());
        let pairs = pair_by(
            new.map(|index| (profile, index)),
            old.map(|index| (baseline, index)),
            |&(side, index)| key(Traits::of(side, index)),
        );
        pairs.into_values().collect()
    }

    /// Pairs the unmatched functions that, on both sides, are alone in having their `key`.
    fn pair_unique<'a, Key: Hash + Eq>(
        &mut self,
        sides: [&'a Profile; 2],
        key: impl Fn(Traits<'a>) -> Key,
    ) {
        for pair in self.unmatched_by(sides, key) {
            if let ([(_, new)], [(_, old)]) = (&pair.new[..], &pair.old[..]) {
                self.is_taken[*new] = true;
                self.partners[*old] = Some(FunctionId::new(*new));
            }
        }
    }

    /// Makes one function of all the unmatched ones that have a `key` which both sides have.
    /// Nothing tells which is which, and apart they would all look gone or new.
    fn merge_and_pair<'a, Key: Hash + Eq>(
        &mut self,
        sides: [&'a Profile; 2],
        key: impl Fn(Traits<'a>) -> Key,
    ) {
        for Pair { new, old } in self.unmatched_by(sides, key) {
            // A function with code of its own stands for the copies that were inlined.
            let is_inlined =
                |&&(side, index): &&(&Profile, usize)| side.functions[index].address.is_none();
            let Some(&(_, first)) = new
                .iter()
                .min_by_key(is_inlined)
                .filter(|_| !old.is_empty())
            else {
                continue;
            };
            for (_, index) in new {
                self.is_taken[index] = true;
                self.merged[index] = FunctionId::new(first);
            }
            for (_, index) in old {
                self.partners[index] = Some(FunctionId::new(first));
            }
        }
    }
}
