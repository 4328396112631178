//! Refuses a baseline that is of another program.

use std::collections::BTreeSet;

use crate::profile::Profile;
use crate::text::{is_library, listed};
use crate::{Error, ErrorKind, Hint, Result};

/// What a profile shows of its executables.
#[derive(Default)]
struct Program<'a> {
    executables: BTreeSet<&'a str>,
    /// The functions of those, but for the ones that every program has.
    functions: BTreeSet<&'a str>,
    /// Whether any function of those has a name, be it only `main`.
    has_names: bool,
}

/// Refuses two profiles whose executables have other names, and next to no function in common.
/// Either alone may be a rename, or a change of the code.
pub(super) fn check_same_program(profile: &Profile, baseline: &Profile) -> Result<()> {
    let (new, old) = (Program::of(profile), Program::of(baseline));
    if new.may_be(&old) {
        return Ok(());
    }
    let cause = format!(
        "this baseline is of another program: {}, not {}",
        listed(&old.executables, 3),
        listed(&new.executables, 3),
    );
    let error = Error::new(ErrorKind::Mismatch, cause).in_file(baseline.name());
    Err(error.with_hint(Hint::CompareAnyway))
}

impl<'a> Program<'a> {
    /// Collects the executables of `profile` and their named functions, other than `main` and those
    /// that start with `_`.
    fn of(profile: &'a Profile) -> Self {
        let mut program = Self::default();
        for function in &profile.functions {
            let module = function.module.map(|module| profile[module].name());
            let Some(executable) = module.filter(|name| !is_library(name)) else {
                continue;
            };
            program.executables.insert(executable);
            let name = &*function.name;
            program.has_names |= !function.is_nameless();
            if name != "main" && !name.starts_with('_') && !function.is_nameless() {
                program.functions.insert(name);
            }
        }
        program
    }

    /// Whether `other` may be another build of this program: they share an executable's name or a
    /// quarter of the functions of the smaller, or one has no names to tell by.
    fn may_be(&self, other: &Self) -> bool {
        let are_named = self.has_names && other.has_names;
        if !are_named || !self.executables.is_disjoint(&other.executables) {
            return true;
        }
        let fewest = self.functions.len().min(other.functions.len());
        if fewest > 0 {
            return 4 * self.functions.intersection(&other.functions).count() >= fewest;
        }
        // One shows only `main`, so the names must tell, as those of `app-1.2` and `app.new` do.
        self.functions == other.functions || self.stems().eq(other.stems())
    }

    /// The letters that the name of each executable starts with.
    fn stems(&self) -> impl Iterator<Item = &str> {
        let names = self.executables.iter();
        names.filter_map(|name| name.split(|it: char| !it.is_alphabetic()).next())
    }
}
