//! Groups, sites or functions over time.

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use serde::{Serialize, Serializer};

use super::kept_dumps::{KeptDumps, PreparedDump};
use super::options::Options;
use super::order::{Stamp, candidates_for_last, chronological};
use super::sums::{Sides, largest_first};
use crate::profile::{Number, Profile};

/// A series has a value for each site in each dump, so it has only as many sites as make this many.
const MOST_VALUES: usize = 4_000_000;
/// The track of all the other sites.
const SMALLER: &str = "(smaller sites)";

/// The metric that a report shows, in each of several dumps.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Series {
    /// The dumps, earliest first.
    pub points: Vec<Point>,
    /// A policy's groups, in its order. With no policy they are sites or, for profiles with no
    /// stacks, functions, and what grew the most comes first.
    pub groups: Vec<Track<f64>>,
    /// The figures that a policy asks for. A dump may lack one.
    pub figures: Vec<Track<Option<f64>>>,
    /// The name of each other metric with its groups, if
    /// [`Options::series_stacks`](super::Options::series_stacks) is set.
    #[serde(skip)]
    other_metrics: Vec<(String, Vec<Track<f64>>)>,
    /// With that option, each dump, unless there was no room for it or the report is a comparison.
    #[serde(skip)]
    pub(super) dumps: Vec<Option<PreparedDump>>,
}

/// One dump of a series.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Point {
    /// Its path.
    pub name: String,
    /// When it was taken, if it says: in seconds since 1970 or, for one moment of a recording, since
    /// that started.
    #[serde(serialize_with = "as_number")]
    pub time: Option<f64>,
}

/// A value for each point of a series.
#[derive(Clone, Debug, Serialize)]
#[serde(bound = "T: Copy + Into<Option<f64>>")]
#[non_exhaustive]
pub struct Track<T> {
    /// The name of the group, site, function or figure.
    pub name: String,
    /// Its value in each dump.
    #[serde(serialize_with = "as_numbers")]
    pub values: Vec<T>,
}

/// Writes `value` as an integer where it is one.
fn as_number<S: Serializer>(value: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    value.map(Number).serialize(serializer)
}

/// Writes each of `values` as an integer where it is one.
fn as_numbers<T: Copy + Into<Option<f64>>, S: Serializer>(
    values: &[T],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(values.iter().map(|&value| value.into().map(Number)))
}

impl Track<f64> {
    /// The last value minus the first.
    pub fn growth(&self) -> f64 {
        let ends = self.values.last().zip(self.values.first());
        ends.map_or(0.0, |(last, first)| last - first)
    }
}

impl Series {
    /// The sum of `tracks` at each point.
    pub(crate) fn sum<'a>(
        &self,
        tracks: impl IntoIterator<Item = &'a Track<f64>>,
        name: &str,
    ) -> Track<f64> {
        let mut values = vec![0.0; self.points.len()];
        for track in tracks {
            crate::profile::add(&mut values, &track.values);
        }
        let name = name.to_owned();
        Track { name, values }
    }

    /// The position of the dump whose total is the largest, or of the first of several.
    pub fn peak(&self) -> usize {
        self.peak_of(&self.groups)
    }

    /// The position of the peak in each metric, first in the one that is shown.
    #[cfg(feature = "exports")]
    pub(crate) fn peaks(&self) -> impl Iterator<Item = usize> {
        let others = self.other_metrics.iter().map(|(_, groups)| groups);
        let metrics = std::iter::once(&self.groups).chain(others);
        metrics.map(|groups| self.peak_of(groups))
    }

    fn peak_of(&self, groups: &[Track<f64>]) -> usize {
        let totals = self.sum(groups, "").values;
        let by_total = |&one: &usize, &other: &usize| totals[other].total_cmp(&totals[one]);
        (0..totals.len()).min_by(by_total).unwrap_or(0)
    }

    /// The groups that explain the series, at most `most` and in their order, and all the others. They
    /// are picked in turn from those that grew the most and from the largest at the peak.
    pub(crate) fn explaining(&self, most: usize) -> (Vec<&Track<f64>>, Vec<&Track<f64>>) {
        let peak = self.peak();
        let ranked = |size: &dyn Fn(&Track<f64>) -> f64| {
            let sizes = Vec::from_iter(self.groups.iter().map(size));
            let mut order = Vec::from_iter((0..sizes.len()).filter(|&group| sizes[group] > 0.0));
            order.sort_by(|&one, &other| sizes[other].total_cmp(&sizes[one]));
            order
        };
        let rankings = [ranked(&Track::growth), ranked(&|track| track.values[peak])];
        let count = self.groups.len();
        let in_turn =
            (0..count).flat_map(|rank| rankings.iter().filter_map(move |it| it.get(rank)));
        let mut picked =
            IndexSet::<usize, RandomState>::from_iter(in_turn.copied().chain(0..count));
        picked.truncate(most);
        let (shown, others): (Vec<_>, Vec<_>) = (0..count).partition(|it| picked.contains(it));
        let tracks = |groups: Vec<usize>| groups.into_iter().map(|it| &self.groups[it]).collect();
        (tracks(shown), tracks(others))
    }

    /// A copy with only the `most` groups that best explain the growth and the peak, and one more for
    /// the sum of the others.
    pub fn abridged(&self, most: usize) -> Self {
        let (shown, others) = self.explaining(most);
        let mut groups = Vec::from_iter(shown.into_iter().cloned());
        if !others.is_empty() {
            groups.push(self.sum(others, "(others)"));
        }
        self.with_groups(groups)
    }

    /// The series in another metric than the one that is shown, if that was kept.
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) fn in_other_metric(&self, name: &str) -> Option<Self> {
        let (_, groups) = self.other_metrics.iter().find(|(known, _)| known == name)?;
        Some(self.with_groups(groups.clone()))
    }

    fn with_groups(&self, groups: Vec<Track<f64>>) -> Self {
        Self {
            points: self.points.clone(),
            groups,
            figures: self.figures.clone(),
            ..Self::default()
        }
    }

    /// The groups in the metric that is shown, and then in each other one.
    pub(super) fn tracks_of_each_metric(&mut self) -> impl Iterator<Item = &mut Vec<Track<f64>>> {
        let others = self.other_metrics.iter_mut().map(|(_, tracks)| tracks);
        std::iter::once(&mut self.groups).chain(others)
    }
}

/// The values of each track, each after the position of its dump. Most sites are in only a few dumps.
type Tracks<T> = IndexMap<String, Vec<(usize, T)>, RandomState>;

/// Gathers a series from dumps that come in any order.
#[derive(Default)]
pub(super) struct SeriesBuilder {
    points: Vec<Point>,
    groups: Tracks<f64>,
    /// The groups in each other metric that all dumps so far have, if the dumps are kept.
    other_metrics: Vec<(String, Tracks<f64>)>,
    figures: Tracks<Option<f64>>,
    earlier: Option<KeptDumps>,
    /// Whether a group with no cost has a track, as those of a policy do.
    keeps_empty_groups: bool,
    /// The dumps that may be the last, each with its position in `points`.
    kept: Vec<(usize, Profile)>,
}

impl SeriesBuilder {
    pub(super) fn new(options: &Options) -> Self {
        Self {
            earlier: options.series_stacks.then(KeptDumps::default),
            keeps_empty_groups: options.has_policy(),
            ..Self::default()
        }
    }

    /// Prepares for the groups of the next dump.
    pub(super) fn start_dump(&mut self, dump: Sides<'_>) {
        if self.points.is_empty() && self.earlier.is_some() {
            let metrics = dump.profile.metrics().iter().enumerate();
            let others = metrics.filter(|&(metric, _)| metric != dump.metric);
            let others = others.map(|(_, metric)| (metric.name.clone(), Tracks::default()));
            self.other_metrics = others.collect();
        }
        let has_metric = |name: &str| dump.profile.metric(Some(name)).is_ok();
        self.other_metrics.retain(|(name, _)| has_metric(name));
    }

    /// Adds `values`, one for each metric of `dump`, to a group of the dump that has been started.
    pub(super) fn add_to_group(&mut self, dump: Sides<'_>, name: &str, values: &[f64]) {
        let point = self.points.len();
        let others = self.other_metrics.iter_mut();
        let others =
            others.filter_map(|(it, tracks)| Some((dump.profile.metric(Some(it)).ok()?, tracks)));
        for (metric, tracks) in others.chain([(dump.metric, &mut self.groups)]) {
            if values[metric] != 0.0 || self.keeps_empty_groups {
                let known = tracks.get_index_of(name);
                let track = known.unwrap_or_else(|| tracks.insert_full(name.into(), Vec::new()).0);
                add_at(&mut tracks[track], point, values[metric]);
            }
        }
    }

    /// Sets a figure of the dump that [`end_dump`](Self::end_dump) is given next.
    #[cfg_attr(not(feature = "policy"), expect(dead_code))]
    pub(super) fn set_figure(&mut self, name: &str, value: Option<f64>) {
        let values = self.figures.entry(name.to_owned()).or_default();
        values.push((self.points.len(), value));
    }

    /// Adds a point for `dump`, whose groups and figures have been given. The dump itself is kept
    /// while it may turn out to be the last in time, and any `prepared` copy among the earlier dumps.
    pub(super) fn end_dump(&mut self, dump: Profile, prepared: Option<PreparedDump>) {
        self.points.push(Point {
            name: dump.name().to_owned(),
            time: dump.time(),
        });
        if let Some((earlier, prepared)) = self.earlier.as_mut().zip(prepared) {
            earlier.add(prepared, || in_time(&self.points));
        }
        self.kept.push((self.points.len() - 1, dump));
        let stamps: Vec<_> = self
            .kept
            .iter()
            .map(|&(point, _)| stamp(&self.points[point]))
            .collect();
        let lasts = candidates_for_last(&stamps).map(|last| last.map(|index| self.kept[index].0));
        self.kept.retain(|&(point, _)| lasts.contains(&Some(point)));
    }

    /// The series in order of time, and its last dump. Returns `None` if there was no dump.
    pub(super) fn finish(self) -> Option<(Series, Profile)> {
        let order = in_time(&self.points);
        let (_, last) = self
            .kept
            .into_iter()
            .find(|(point, _)| Some(point) == order.last())?;
        let mut dumps = self.earlier.unwrap_or_default().dumps;
        let dumps = order.iter().map(|&point| dumps.get_mut(point)?.take());
        let others = self.other_metrics.into_iter();
        // A policy has only as many groups as its author has written.
        let most = if self.keeps_empty_groups {
            usize::MAX
        } else {
            MOST_VALUES / order.len()
        };
        let groups_of = |tracks| in_order(largest(tracks, most, order.len()), &order);
        let series = Series {
            dumps: dumps.collect(),
            other_metrics: others
                .map(|(name, tracks)| (name, groups_of(tracks)))
                .collect(),
            points: order
                .iter()
                .map(|&point| self.points[point].clone())
                .collect(),
            groups: groups_of(self.groups),
            figures: in_order(self.figures, &order),
        };
        Some((series, last))
    }
}

/// The positions of `points`, earliest first.
fn in_time(points: &[Point]) -> Vec<usize> {
    chronological(&Vec::from_iter(points.iter().map(stamp)))
}

/// What shows when the dump of `point` was taken.
fn stamp(point: &Point) -> Stamp<'_> {
    Stamp {
        name: &point.name,
        time: point.time,
    }
}

/// Adds `value` to a track at `point`, which is its last or a later one.
fn add_at(track: &mut Vec<(usize, f64)>, point: usize, value: f64) {
    match track.last_mut() {
        Some((last, sum)) if *last == point => *sum += value,
        _ => track.push((point, value)),
    }
}

/// The `most` of `tracks` that have the largest values, and the sum of any others over so many `points`.
fn largest(mut tracks: Tracks<f64>, most: usize, points: usize) -> Tracks<f64> {
    if tracks.len() > most {
        let highest = |track: &[(usize, f64)]| track.iter().map(|it| it.1).fold(0.0, f64::max);
        tracks.sort_by_cached_key(|_, track| largest_first(highest(track)));
        let mut rest = Vec::from_iter((0..points).map(|point| (point, 0.0)));
        for (point, value) in tracks.split_off(most).into_values().flatten() {
            rest[point].1 += value;
        }
        tracks.insert(SMALLER.into(), rest);
    }
    tracks
}

/// Tracks whose values are those at the positions of `order`. A track that lacks a position gets
/// the default value there.
fn in_order<T: Copy + Default>(tracks: Tracks<T>, order: &[usize]) -> Vec<Track<T>> {
    let mut ranks = vec![0; order.len()];
    for (rank, &point) in order.iter().enumerate() {
        ranks[point] = rank;
    }
    let tracks = tracks.into_iter().map(|(name, known)| {
        let mut values = vec![T::default(); order.len()];
        for (point, value) in known {
            values[ranks[point]] = value;
        }
        Track { name, values }
    });
    tracks.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sites_for_which_there_is_no_room_are_added_up() {
        let sites = [
            ("a", vec![(0, 1.0), (1, 2.0)]),
            ("b", vec![(1, 9.0)]),
            ("c", vec![(0, 4.0)]),
        ];
        let tracks = Tracks::from_iter(sites.map(|(name, values)| (name.to_owned(), values)));
        let kept = in_order(largest(tracks, 1, 2), &[1, 0]);
        let kept = Vec::from_iter(kept.iter().map(|it| (&*it.name, &it.values[..])));
        assert_eq!(kept, [("b", &[9.0, 0.0][..]), (SMALLER, &[2.0, 5.0])]);
    }
}
