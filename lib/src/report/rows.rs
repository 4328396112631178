//! The functions of a report, in order.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::hash::BuildHasher;

use super::data::Report;
use super::options::Sort;
use crate::profile::{Function, FunctionId, Module};
use crate::text::file_name;

/// What one function cost or, with a baseline, how that changed.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Row<'a> {
    pub(crate) id: FunctionId,
    /// The function.
    pub function: &'a Function,
    /// The module that holds it.
    pub module: Option<&'a Module>,
    /// What it cost itself, for each of [`Report::metrics`].
    pub own: &'a [f64],
    /// What it and its callees cost.
    pub total: &'a [f64],
    /// How often it was entered, recursion included, if the profile counted calls.
    pub calls: Option<i128>,
}

impl Report {
    /// Every function, in the order that the options ask for.
    pub fn functions(&self) -> Vec<Row<'_>> {
        self.first_rows(self.ids(), self.options.sort, usize::MAX)
    }

    /// The functions that have a row, in no order.
    pub(crate) fn ids(&self) -> impl Iterator<Item = FunctionId> {
        let is_present = &self.totals().is_present;
        let present = (0..is_present.len()).filter(|&index| is_present[index]);
        present.map(FunctionId::new)
    }

    /// Those of [`ids`](Self::ids) that a picture or a short table shows: in a difference, the ones
    /// that changed.
    pub(crate) fn notable_ids(&self) -> Vec<FunctionId> {
        let has_changed = |row: Row<'_>| {
            [row.own, row.total].map(|values| values[self.metric]) != [0.0; 2]
                || row.calls.is_some_and(|calls| calls != 0)
        };
        let is_notable = |&id: &FunctionId| has_changed(self.row(id));
        self.ids()
            .filter(|id| self.has_calls() && !self.is_difference() || is_notable(id))
            .collect()
    }

    pub(crate) fn row(&self, id: FunctionId) -> Row<'_> {
        let (totals, function) = (self.totals(), &self.profile()[id]);
        Row {
            id,
            function,
            module: function.module.map(|module| &self.profile()[module]),
            own: &totals.own[id.index()],
            total: &totals.total[id.index()],
            calls: self.has_calls().then(|| totals.calls[id.index()]),
        }
    }

    /// The rows of the first `most` of `ids`.
    pub(crate) fn first_rows(
        &self,
        ids: impl IntoIterator<Item = FunctionId>,
        sort: Sort,
        most: usize,
    ) -> Vec<Row<'_>> {
        // The bits of a number that is not negative order as the number does.
        let totals = self.totals();
        let size = |values: &[f64]| values[self.metric].abs().to_bits();
        let keys = ids.into_iter().map(|id| {
            let calls = totals.calls[id.index()].unsigned_abs() as u64;
            let (own, total) = (
                size(&totals.own[id.index()]),
                size(&totals.total[id.index()]),
            );
            let sizes = match sort {
                Sort::Own => [own, total, calls],
                Sort::Total => [total, own, calls],
                Sort::Calls => [calls, own, total],
                Sort::Name => [0; 3],
            };
            (Reverse(sizes), id)
        });
        let keys = first_keys(keys, most);
        // Names are slow to compare, so only those that can still come first are.
        let named = |&(sizes, id): &(_, FunctionId)| (sizes, &*self.profile()[id].name, id);
        let mut keys: Vec<_> = keys.iter().map(named).collect();
        keys.sort_unstable();
        keys.iter()
            .take(most)
            .map(|&(.., id)| self.row(id))
            .collect()
    }

    /// For each function, its position in `rows`.
    pub(crate) fn positions(&self, rows: &[Row<'_>]) -> Vec<u32> {
        let mut positions = vec![0; self.profile().functions.len()];
        for (row, position) in rows.iter().zip(0..) {
            positions[row.id.index()] = position;
        }
        positions
    }

    /// A name for each of `rows` that none of the others has: `helper (a.c)` beside `helper (b.c)`.
    pub(crate) fn distinct_names<'a>(rows: &[Row<'a>]) -> Vec<Cow<'a, str>> {
        let mut names: Vec<Cow<'a, str>> = rows
            .iter()
            .map(|row| Cow::Borrowed(&*row.function.name))
            .collect();
        for group in namesakes(rows) {
            let marks_by = |mark: &Mark| {
                let marks: Vec<_> = group.iter().map(|&index| mark(&rows[index])).collect();
                let distinct: foldhash::HashSet<_> = marks.iter().collect();
                (distinct.len() == group.len()).then_some(marks)
            };
            let marks = MARKS.iter().find_map(marks_by).unwrap_or_default();
            for (&index, mark) in group.iter().zip(marks) {
                if let Some(mark) = mark {
                    names[index] = format!("{} ({mark})", names[index]).into();
                }
            }
        }
        names
    }
}

/// The `most` smallest of `keys`, and any that tie with the last of those, in no order. Few more
/// than that are held at any time.
fn first_keys<Size: Ord + Copy>(
    keys: impl Iterator<Item = (Size, FunctionId)>,
    most: usize,
) -> Vec<(Size, FunctionId)> {
    let mut first = Vec::new();
    let mut prune_at = most.saturating_mul(2).max(1024);
    let mut limit = None;
    for key in keys {
        if limit.is_none_or(|limit| key.0 <= limit) {
            first.push(key);
        }
        if first.len() >= prune_at {
            limit = keep_smallest(&mut first, most);
            prune_at = prune_at.max(2 * first.len());
        }
    }
    keep_smallest(&mut first, most);
    first
}

/// Drops the keys that come after the one at position `most`, and returns that one's size.
fn keep_smallest<Size: Ord + Copy>(
    keys: &mut Vec<(Size, FunctionId)>,
    most: usize,
) -> Option<Size> {
    if most >= keys.len() {
        return None;
    }
    let (_, &mut (limit, _), _) = keys.select_nth_unstable(most);
    keys.retain(|&(size, _)| size <= limit);
    Some(limit)
}

/// The positions of the rows that share each name that is shared.
fn namesakes(rows: &[Row<'_>]) -> Vec<Vec<usize>> {
    // Sorting hashes is several times as fast as filling a large table.
    let hasher = foldhash::fast::RandomState::default();
    let hashes = rows.iter().map(|row| hasher.hash_one(&row.function.name));
    let mut hashes: Vec<(u64, usize)> = hashes.zip(0..).collect();
    hashes.sort_unstable_by_key(|&(hash, _)| hash);
    let name = |index: usize| &rows[index].function.name;
    let runs = hashes.chunk_by(|one, other| one.0 == other.0 && name(one.1) == name(other.1));
    let shared = runs.filter(|run| run.len() > 1);
    (shared.map(|run| run.iter().map(|&(_, index)| index).collect())).collect()
}

type Mark = fn(&Row<'_>) -> Option<String>;

/// What can tell namesakes apart, the most readable first.
const MARKS: [Mark; 5] = [
    |row| row.module.map(|module| module.name().into()),
    |row| row.function.address.is_none().then(|| "inlined".into()),
    |row| {
        row.function
            .file
            .as_deref()
            .map(|file| file_name(file).into())
    },
    |row| row.function.address.map(|address| address.to_string()),
    |row| Some(format!("#{}", row.id.index())),
];
