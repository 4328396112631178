//! Tells apart functions that have the same name: `helper (a.c)` and `helper (b.c)`.

use std::borrow::Cow;

use foldhash::{HashMap, HashSet};

use super::functions::Row;
use crate::profile::{Function, FunctionId, Module};
use crate::text::file_name;

type Mark = fn(FunctionId, &Function, Option<&Module>) -> Option<String>;

/// What can be put in brackets after a name, the most readable first.
pub(super) const MARKS: [Mark; 5] = [
    |_, _, module| Some(module?.name().into()),
    |_, function, _| function.address.is_none().then(|| "inlined".into()),
    |_, function, _| Some(file_name(function.file.as_deref()?).into()),
    |_, function, _| Some(function.address?.to_string()),
    |id, _, _| Some(format!("#{}", id.index())),
];

/// A name for each of `rows` that none of the others has. Namesakes get a mark in brackets, such as
/// their module, file or address.
pub(crate) fn distinct_names<'a>(rows: &[Row<'a>]) -> Vec<Cow<'a, str>> {
    let mut names = Vec::from_iter(rows.iter().map(|row| Cow::Borrowed(&*row.function.name)));
    for namesakes in positions_of_namesakes(rows) {
        let marks_if_distinct = |mark: &Mark| {
            let rows = namesakes.iter().map(|&position| &rows[position]);
            let marks = Vec::from_iter(rows.map(|row| mark(row.id, row.function, row.module)));
            (HashSet::from_iter(&marks).len() == marks.len()).then_some(marks)
        };
        let marks = MARKS.iter().find_map(marks_if_distinct).unwrap_or_default();
        for (&position, mark) in namesakes.iter().zip(marks) {
            if let Some(mark) = mark {
                names[position] = format!("{} ({mark})", names[position]).into();
            }
        }
    }
    names
}

/// For each name that several of `rows` have, the positions of those rows.
fn positions_of_namesakes(rows: &[Row<'_>]) -> impl Iterator<Item = Vec<usize>> {
    let mut firsts = HashMap::with_capacity_and_hasher(rows.len(), Default::default());
    let mut namesakes = HashMap::<usize, Vec<usize>>::default();
    for (position, row) in rows.iter().enumerate() {
        let first = *firsts.entry(&*row.function.name).or_insert(position);
        if first != position {
            namesakes
                .entry(first)
                .or_insert_with(|| vec![first])
                .push(position);
        }
    }
    namesakes.into_values()
}
