//! Finds the innermost frame of each stack that is in the user's own code.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::pattern::FunctionPatterns;
use crate::profile::libraries::{
    is_python_allocator, is_standard_function, is_standard_module, is_standard_source,
};
use crate::profile::{Frame, FunctionId, Profile};
use crate::text::file_name;

/// The name under which cost with no stack is shown.
pub(crate) const NO_FUNCTION: &str = "(no function)";
/// The site of the stacks that have no frame of the user's.
const ONLY_LIBRARIES: &str = "(standard libraries only)";

/// A function, and a line in it if that is known.
#[derive(Clone, Debug, Eq)]
pub(super) struct Place {
    pub function: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: Option<u32>,
}

/// Numbers the sites of one or more profiles.
pub(super) struct SiteFinder<'a> {
    hidden: &'a FunctionPatterns,
    places: IndexSet<Place, RandomState>,
}

impl<'a> SiteFinder<'a> {
    /// No function that `hidden` matches is a site.
    pub(super) fn new(hidden: &'a FunctionPatterns) -> Self {
        let places = IndexSet::default();
        Self { hidden, places }
    }

    /// The sites that have been found so far.
    pub(super) fn places(&self) -> impl ExactSizeIterator<Item = &Place> {
        self.places.iter()
    }

    /// For each sample of `profile`, the position of its site in [`places`](Self::places), and its
    /// host: the function on the stack that the site is in, or was inlined into. Where calls were
    /// counted and there are no stacks, a sample's site is its function.
    pub(super) fn sites_and_hosts(
        &mut self,
        profile: &Profile,
    ) -> (Vec<usize>, Vec<Option<FunctionId>>) {
        // Each frame is examined once, and only if no frame inside it was the user's.
        let mut examined: Vec<Option<Option<usize>>> = vec![None; profile.frames.len()];
        let mut sites = Vec::with_capacity(profile.samples().len());
        let mut hosts = Vec::with_capacity(profile.samples().len());
        for sample in profile.samples() {
            let found = sample.stack.iter().find_map(|&frame| {
                let site = *examined[frame.index()].get_or_insert_with(|| {
                    let place = self.own_place(profile, &profile[frame])?;
                    Some(self.places.insert_full(place).0)
                });
                Some((site?, profile[frame].function))
            });
            let (site, host) = found.unzip();
            hosts.push(host);
            let name = if sample.stack.is_empty() {
                NO_FUNCTION
            } else {
                ONLY_LIBRARIES
            };
            sites
                .push(site.unwrap_or_else(|| self.places.insert_full(Place::named(name.into())).0));
        }
        (sites, hosts)
    }

    /// Makes one site of each function that has a site in each of `new` and `old` that the other
    /// lacks. An edit above a line would otherwise show its whole cost as gone, and as new below.
    pub(super) fn merge_moved_lines(&mut self, new: &mut [usize], old: &mut [usize]) {
        let mut by_function = HashMap::<Arc<str>, [BTreeSet<usize>; 2]>::default();
        for (side, sites) in [&*new, &*old].into_iter().enumerate() {
            for site in sites.iter().copied().collect::<BTreeSet<usize>>() {
                let function = Arc::clone(&self.places[site].function);
                by_function.entry(function).or_default()[side].insert(site);
            }
        }
        let mut merged: Vec<usize> = (0..self.places.len()).collect();
        for (site, merged) in merged.iter_mut().enumerate() {
            let function = Arc::clone(&self.places[site].function);
            let [new, old] = &by_function[&function];
            // Lines that only came or only went have not moved.
            if !new.is_subset(old) && !old.is_subset(new) {
                *merged = self.places.insert_full(Place::named(function)).0;
            }
        }
        for site in new.iter_mut().chain(old) {
            *site = merged[*site];
        }
    }

    /// The innermost place of the user's own that `frame` stands for, inlined code included.
    fn own_place(&self, profile: &Profile, frame: &Frame) -> Option<Place> {
        let function = &profile[frame.function];
        if profile.arcs().is_some() {
            return Some(Place::named(Arc::clone(&function.name)));
        }
        if function
            .module
            .is_some_and(|module| is_standard_module(profile[module].name()))
        {
            return None;
        }
        let lines = profile.unread_lines(frame);
        let host = (&function.name, function.symbol.as_deref());
        if lines.is_empty() {
            return unless_standard(host, frame.file.as_ref(), frame.line);
        }
        // What was inlined into a hidden function is hidden with it.
        let mut inlined = lines.iter().map(|line| line.inlined.as_ref());
        let last_hidden =
            inlined.rposition(|it| it.is_some_and(|it| self.hidden.matches(&it.name)));
        lines[last_hidden.map_or(0, |depth| depth + 1)..]
            .iter()
            .find_map(|line| {
                let names = line
                    .inlined
                    .as_ref()
                    .map_or(host, |it| (&it.name, it.symbol.as_deref()));
                unless_standard(names, line.file.as_ref(), line.line)
            })
    }
}

/// The place of a line in the function with this name and symbol, unless it is a library's.
fn unless_standard(
    (name, symbol): (&Arc<str>, Option<&str>),
    file: Option<&Arc<str>>,
    line: Option<u32>,
) -> Option<Place> {
    if is_standard_function(name, symbol, file.map(|file| &**file)) || is_python_allocator(name) {
        return None;
    }
    if let Some(file) = file.filter(|file| is_standard_source(file)) {
        // Before version 1.79, Rust gives the user's `vec![]` a line of the macro's definition.
        return file
            .ends_with("macros.rs")
            .then(|| Place::named(Arc::clone(name)));
    }
    Some(Place {
        function: Arc::clone(name),
        file: file.cloned(),
        line: line.filter(|&line| line > 0),
    })
}

impl Place {
    fn named(function: Arc<str>) -> Self {
        Self {
            function,
            file: None,
            line: None,
        }
    }

    /// What makes two places one. A baseline may have been built in another folder.
    fn identity(&self) -> (&str, Option<&str>, Option<u32>) {
        (
            &self.function,
            self.file.as_deref().map(file_name),
            self.line,
        )
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl std::hash::Hash for Place {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

/// A function's name after its line, where that is known: `app.c:4 handle`.
pub(crate) fn located(function: &str, file: Option<&str>, line: Option<u32>) -> String {
    let Some((file, line)) = file.zip(line) else {
        return function.to_owned();
    };
    let place = format!("{}:{line}", file_name(file));
    // A dmalloc log has no functions, and its frames are named after their lines.
    if function.ends_with(&place) {
        place
    } else {
        format!("{place} {function}")
    }
}
