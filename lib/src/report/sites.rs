//! Cost by the place in the user's own code that caused it.

use std::sync::Arc;

use super::changes::Change;
use super::costs::{Costs, difference};
use super::data::Report;
use super::site_finder::SiteFinder;
use crate::profile::FunctionId;

/// A line of the user's own code, or a whole function where there is no DWARF, with the cost of
/// the samples in whose stacks it is the innermost such place.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Site {
    /// The function, which may have been inlined.
    pub name: Arc<str>,
    /// The source file.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
    /// The cost, for each of [`Report::metrics`].
    pub total: Vec<f64>,
    /// How the cost changed, if there is a baseline.
    pub change: Option<Change>,
    /// The cost in the baseline, for each metric. It is empty if there is none.
    pub(crate) old: Vec<f64>,
    /// The function that it is in, or was inlined into, in its costliest stack.
    pub(crate) host: Option<FunctionId>,
}

impl Report {
    /// The sites, the costliest first. They add up to the total. Code of the C, C++ and Rust
    /// standard libraries, of allocators and of hidden functions counts for its caller.
    ///
    /// A profile that counted calls has no stacks, and so no sites.
    pub fn sites(&self) -> Vec<Site> {
        if self.has_calls() {
            return Vec::new();
        }
        let mut finder = SiteFinder::new(&self.hidden);
        let (mut found, hosts): (Vec<_>, Vec<_>) = self
            .sides()
            .map(|side| finder.sites_and_hosts(&side.profile))
            .unzip();
        if let [new, old] = &mut found[..]
            && self.is_rebuilt()
        {
            finder.merge_moved_lines(new, old);
        }
        let count = finder.places().len();
        let costliest = self.costliest_hosts(count, &found, &hosts);
        let mut is_used = vec![false; count];
        let mut costs = [(); 2].map(|()| Costs::zeros(count, self.metrics().len()));
        let mut variances = vec![0.0; count];
        for ((side, sites), costs) in self.sides().zip(found).zip(&mut costs) {
            let noise = self.is_difference().then(|| side.noise(self.metric));
            for (sample, site) in side.profile.samples().zip(sites) {
                is_used[site] = true;
                costs.add(site, sample.values, 1.0);
                variances[site] += noise.map_or(0.0, |noise| noise.variance(sample.values));
            }
        }
        let sites = finder
            .places()
            .enumerate()
            .filter(|&(site, _)| is_used[site])
            .map(|(site, place)| {
                let (new, old) = (&costs[0][site], &costs[1][site]);
                let change = Change::new(old[self.metric], new[self.metric], variances[site]);
                Site {
                    name: Arc::clone(&place.function),
                    file: place.file.clone(),
                    line: place.line,
                    host: costliest[site],
                    total: new
                        .iter()
                        .zip(old)
                        .map(|(&new, &old)| difference(new, old))
                        .collect(),
                    change: self.is_difference().then_some(change),
                    old: if self.is_difference() {
                        old.to_vec()
                    } else {
                        Vec::new()
                    },
                }
            });
        let mut sites: Vec<Site> = sites.collect();
        let size = |site: &Site| site.total[self.metric].abs();
        sites.sort_by(|one, other| size(other).total_cmp(&size(one)));
        sites
    }

    /// The [`Site::host`] of each of `count` sites. `sites` and `hosts` have a list for each side,
    /// with an entry for each of its samples.
    fn costliest_hosts(
        &self,
        count: usize,
        sites: &[Vec<usize>],
        hosts: &[Vec<Option<FunctionId>>],
    ) -> Vec<Option<FunctionId>> {
        let mut costliest = vec![None; count];
        let mut largest_costs = vec![f64::MIN; count];
        for ((side, sites), hosts) in self.sides().zip(sites).zip(hosts) {
            for ((sample, &site), &host) in side.profile.samples().zip(sites).zip(hosts) {
                let cost = sample.values[self.metric];
                if cost > largest_costs[site] {
                    costliest[site] = host;
                    largest_costs[site] = cost;
                }
            }
        }
        costliest
    }

    /// Whether the baseline may be of another build, whose lines have other numbers.
    fn is_rebuilt(&self) -> bool {
        let Some(baseline) = &self.baseline else {
            return false;
        };
        let (new, old) = (&self.profile().images, &baseline.profile.images);
        let is_shared = |old| new.values().any(|new| Arc::ptr_eq(new, old));
        if new.is_empty() || old.is_empty() || !old.values().all(is_shared) {
            return true;
        }
        // An export has lines of its own for a binary that it was not read with.
        let frames = baseline.profile.frames.iter();
        frames
            .filter(|frame| frame.line.is_some())
            .filter_map(|frame| new.get(&self.profile()[frame.function].module?))
            .any(|image| !old.values().any(|old| Arc::ptr_eq(image, old)))
    }
}
