//! Numbers the sites of the samples of a profile and its baseline.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::pattern::FunctionPatterns;
use crate::profile::{Frame, FunctionId, Profile, SourcePlace};
use crate::symbolize::{NO_FUNCTION, SystemCode, site_in};
use crate::text::file_name;

/// The site of the stacks that have no frame of the user's.
const ONLY_LIBRARIES: &str = "(standard libraries only)";

/// Numbers the sites of one or more profiles.
pub(super) struct SiteFinder<'a> {
    hidden: &'a FunctionPatterns,
    places: IndexSet<SourcePlace, RandomState>,
}

impl<'a> SiteFinder<'a> {
    /// No function that `hidden` matches is a site.
    pub(super) fn new(hidden: &'a FunctionPatterns) -> Self {
        let places = IndexSet::default();
        Self { hidden, places }
    }

    /// The sites that have been found so far.
    pub(super) fn places(&self) -> impl ExactSizeIterator<Item = &SourcePlace> {
        self.places.iter()
    }

    /// For each sample of `profile`, the position of its site in [`places`](Self::places), which gains the
    /// new ones, and the function on the stack that holds the site. A site is the innermost place in the
    /// user's code, or a placeholder if there is none. Where calls were counted, it is the sample's function.
    pub(super) fn sites_and_hosts(
        &mut self,
        profile: &Profile,
    ) -> (Vec<usize>, Vec<Option<FunctionId>>) {
        // Each frame is examined once, and only if no frame inside it was the user's.
        let mut examined: Vec<Option<Option<usize>>> = vec![None; profile.frames.len()];
        let mut sites = Vec::with_capacity(profile.samples().len());
        let mut hosts = Vec::with_capacity(profile.samples().len());
        let system = SystemCode::of(profile);
        for sample in profile.samples() {
            let found = system
                .outside_system(sample.stack)
                .iter()
                .find_map(|&frame| {
                    let site = *examined[frame.index()].get_or_insert_with(|| {
                        let own = Some(&profile[frame]).filter(|it| !system.has_file_of(it));
                        let place = self.own_place(profile, own?)?;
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
            sites.push(
                site.unwrap_or_else(|| self.places.insert_full(SourcePlace::named(name.into())).0),
            );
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
                *merged = self.places.insert_full(SourcePlace::named(function)).0;
            }
        }
        for site in new.iter_mut().chain(old) {
            *site = merged[*site];
        }
    }

    /// The place of `frame` in the user's own code, or `None` if it is only library code or hidden.
    /// Where there are no stacks, it is the frame's function.
    fn own_place(&self, profile: &Profile, frame: &Frame) -> Option<SourcePlace> {
        if profile.lacks_stacks() {
            return Some(SourcePlace::named(Arc::clone(
                &profile[frame.function].name,
            )));
        }
        site_in(profile, frame, |name| self.hidden.matches(name))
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
