//! Groups, sites or functions over time.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::dump_stacks::DumpStacks;
use super::order::{Stamp, candidates_for_last, chronological};
use crate::profile::{Number, Profile};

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
    /// The stacks of each dump, if [`Options::series_stacks`](super::Options::series_stacks) is set.
    #[serde(skip)]
    #[cfg_attr(not(feature = "exports"), expect(dead_code))]
    pub(crate) stacks: DumpStacks,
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
    pub(crate) fn sum(&self, tracks: &[Track<f64>], name: &str) -> Track<f64> {
        let mut values = vec![0.0; self.points.len()];
        for track in tracks {
            crate::profile::add(&mut values, &track.values);
        }
        let name = name.to_owned();
        Track { name, values }
    }

    /// A copy with only the first `most` groups, and one more for the sum of the others. It has
    /// none of the dumps' stacks.
    pub fn abridged(&self, most: usize) -> Self {
        let (shown, others) = self.groups.split_at(most.min(self.groups.len()));
        let mut groups = shown.to_vec();
        if !others.is_empty() {
            groups.push(self.sum(others, "(others)"));
        }
        Self {
            points: self.points.clone(),
            groups,
            figures: self.figures.clone(),
            stacks: DumpStacks::default(),
        }
    }
}

/// Gathers a series from dumps that come in any order, and keeps only those that may be the last.
#[derive(Default)]
pub(super) struct SeriesBuilder {
    points: Vec<Point>,
    /// The values of each track, which end at the last dump that has one.
    groups: IndexMap<String, Vec<f64>, RandomState>,
    figures: IndexMap<String, Vec<Option<f64>>, RandomState>,
    pub stacks: DumpStacks,
    /// The dumps that may be the last, each with its position in `points`.
    kept: Vec<(usize, Profile)>,
}

impl SeriesBuilder {
    /// Adds `value` to a group of the dump that [`end_dump`](Self::end_dump) is given next.
    pub(super) fn add_to_group(&mut self, name: &str, value: f64) {
        let known = self.groups.get_index_of(name);
        let track = known.unwrap_or_else(|| self.groups.insert_full(name.into(), Vec::new()).0);
        let point = self.points.len();
        self.groups[track].resize(point + 1, 0.0);
        self.groups[track][point] += value;
    }

    /// Sets a figure of the dump that [`end_dump`](Self::end_dump) is given next.
    #[cfg_attr(not(feature = "policy"), expect(dead_code))]
    pub(super) fn set_figure(&mut self, name: &str, value: Option<f64>) {
        let values = self.figures.entry(name.to_owned()).or_default();
        values.resize(self.points.len(), None);
        values.push(value);
    }

    /// Adds a point for `dump`, whose groups and figures have been given. The dump itself is kept only
    /// while it may turn out to be the last in time.
    pub(super) fn end_dump(&mut self, dump: Profile) {
        self.points.push(Point {
            name: dump.name().to_owned(),
            time: dump.time(),
        });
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
    pub(super) fn finish(mut self) -> Option<(Series, Profile)> {
        let order = chronological(&self.points.iter().map(stamp).collect::<Vec<_>>());
        let (_, last) = self
            .kept
            .into_iter()
            .find(|(point, _)| Some(point) == order.last())?;
        let dumps = order
            .iter()
            .filter_map(|&point| self.stacks.dumps.get_mut(point).map(std::mem::take));
        self.stacks.dumps = dumps.collect();
        let series = Series {
            stacks: self.stacks,
            points: order
                .iter()
                .map(|&point| self.points[point].clone())
                .collect(),
            groups: in_order(self.groups, &order),
            figures: in_order(self.figures, &order),
        };
        Some((series, last))
    }
}

/// What shows when the dump of `point` was taken.
fn stamp(point: &Point) -> Stamp<'_> {
    Stamp {
        name: &point.name,
        time: point.time,
    }
}

/// Tracks whose values are those at the positions of `order`. A track that lacks a position gets
/// the default value there.
fn in_order<T: Copy + Default>(
    tracks: IndexMap<String, Vec<T>, RandomState>,
    order: &[usize],
) -> Vec<Track<T>> {
    let tracks = tracks.into_iter().map(|(name, values)| {
        let values = order
            .iter()
            .map(|&point| values.get(point).copied().unwrap_or_default());
        Track {
            name,
            values: values.collect(),
        }
    });
    tracks.collect()
}
