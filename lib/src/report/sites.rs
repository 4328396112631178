//! Cost by the place in the user's own code that caused it.

use std::sync::Arc;

use super::pattern::FunctionPatterns;
use super::site_finder::SiteFinder;
use super::sums::{Change, Sides, largest_first, sum_by};
use crate::profile::{FunctionId, Profile};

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
    /// The cost, for each of [`Report::metrics`](super::Report::metrics).
    pub total: Vec<f64>,
    /// How the cost changed, if there is a baseline.
    pub change: Option<Change>,
    /// How its cost changed in each metric. It is empty if there is no baseline.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) changes: Vec<Change>,
    /// The cost in the baseline, if there is one.
    pub old: Option<Vec<f64>>,
    /// The function that it is in, or was inlined into, in its costliest stack.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) host: Option<FunctionId>,
}

/// Adds up the samples by site, the costliest first. No function that `hidden` matches is one. Against
/// a baseline that may be of another build, a function whose lines have moved becomes one site.
pub(super) fn sites(sides: Sides<'_>, hidden: &FunctionPatterns) -> Vec<Site> {
    let mut finder = SiteFinder::new(hidden);
    let (mut found, hosts): (Vec<_>, Vec<_>) = sides
        .profiles()
        .map(|side| finder.sites_and_hosts(side))
        .unzip();
    if let ([new, old], Some(baseline)) = (&mut found[..], sides.baseline)
        && is_rebuilt(sides.profile, baseline)
    {
        finder.merge_moved_lines(new, old);
    }
    // For each place, the cost and the host of its costliest sample.
    let mut costliest = vec![(f64::MIN, None); finder.places().len()];
    let (keys, sums) = sum_by(sides, |sample| {
        let place = found[sample.side][sample.index];
        let cost = sample.profile.sample(sample.index).values[sides.metric];
        if cost > costliest[place].0 {
            costliest[place] = (cost, hosts[sample.side][sample.index]);
        }
        Some(place)
    });
    let sites = finder.places().enumerate().filter_map(|(position, place)| {
        let row = keys.get_index_of(&position)?;
        Some(Site {
            name: Arc::clone(&place.function),
            file: place.file.clone(),
            line: place.line,
            total: sums.own(row).to_vec(),
            change: sums.change(row),
            changes: sums.changes(row),
            old: sums.old_own(row).map(<[f64]>::to_vec),
            host: costliest[position].1,
        })
    });
    let mut sites = Vec::from_iter(sites);
    sites.sort_by_key(|site| largest_first(site.total[sides.metric]));
    sites
}

/// Whether `baseline` may be of another build than `profile`, so that its lines have other numbers.
fn is_rebuilt(profile: &Profile, baseline: &Profile) -> bool {
    let (new, old) = (&profile.images, &baseline.images);
    let is_shared = |old: &Arc<_>| new.values().any(|new| new.is_same_build_as(old));
    if new.is_empty() || old.is_empty() || !old.values().all(is_shared) {
        return true;
    }
    // An export has lines of its own for a binary that it was not read with.
    let frames = baseline.frames.iter();
    frames
        .filter(|frame| frame.line.is_some())
        .filter_map(|frame| new.get(&profile[frame.function].module?))
        .any(|image| !old.values().any(|old| image.is_same_build_as(old)))
}
