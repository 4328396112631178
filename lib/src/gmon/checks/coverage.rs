//! Code that ran where the histogram does not reach.

use std::ops::Range;

use crate::Warning;
use crate::address::StaticAddress;
use crate::diagnostic::GmonWarning;
use crate::gmon::binary::BinaryFacts;
use crate::gmon::hooks::Hooks;
use crate::image::Image;

/// The code of at most this many functions outside the histogram is read.
const MOST_FUNCTIONS_READ: usize = 4096;

/// Warns if `main`, or a function that was compiled with `-pg`, is outside the `covered` range.
/// Only the first `MOST_FUNCTIONS_READ` functions outside it are examined.
pub(crate) fn outside_histogram_warning(
    binary: &BinaryFacts,
    hooks: &Hooks<'_>,
    covered: &Range<StaticAddress>,
) -> Option<Warning> {
    let image = &*binary.image;
    let main = binary.main.filter(|main| !covered.contains(main));
    let profiled = functions_outside(image, covered)
        .take(MOST_FUNCTIONS_READ)
        .filter(|function| Some(function.start) != main && hooks.is_instrumented(function))
        .map(|function| function.start);
    let outside = main.into_iter().chain(profiled);
    let functions = Vec::from_iter(outside.map(|start| function_name_at(image, start)));
    let starts_at_entry_point = Some(covered.start) == image.entry_point;
    (!functions.is_empty()).then(|| {
        Warning::new(GmonWarning::OutsideHistogram {
            functions,
            starts_at_entry_point,
        })
    })
}

/// The code of the functions that start outside `covered`. For a stripped binary they come from its
/// unwind tables, if it has any.
fn functions_outside<'a>(
    image: &'a Image,
    covered: &Range<StaticAddress>,
) -> Box<dyn Iterator<Item = &'a Range<StaticAddress>> + 'a> {
    if image.is_stripped() && !image.unwind_ranges().is_empty() {
        let ranges = image.unwind_ranges();
        return Box::new(starting_outside(ranges, covered, |range| range));
    }
    let functions = image.functions();
    Box::new(starting_outside(functions, covered, |function| {
        &function.range
    }))
}

/// Lists the code of the `functions` that start outside `covered`. They must be sorted, and `code`
/// gives the range of each.
fn starting_outside<'a, T>(
    functions: &'a [T],
    covered: &Range<StaticAddress>,
    code: fn(&T) -> &Range<StaticAddress>,
) -> impl Iterator<Item = &'a Range<StaticAddress>> + use<'a, T> {
    let position = |edge| functions.partition_point(|function| code(function).start < edge);
    let before = &functions[..position(covered.start)];
    let after = &functions[position(covered.end)..];
    before.iter().chain(after).map(code)
}

/// What to call the function that starts at `start` in a message: its demangled name or, with no
/// symbol, `the function at ADDRESS`.
fn function_name_at(image: &Image, start: StaticAddress) -> String {
    match image.function_at(start) {
        Some(function) => image.symbol_of(function).demangled().into_owned(),
        None => format!("the function at {start}"),
    }
}

/// Warns of so many `arcs` that end in no known module.
pub(crate) fn foreign_arcs_warning(arcs: usize) -> Option<Warning> {
    (arcs > 0).then(|| Warning::new(GmonWarning::ForeignArcs(arcs)))
}

/// Warns if at least five, and at least 1%, of a recording's `samples` are `missed` ones, which
/// have no address.
pub(crate) fn not_sampled_warning(missed: u64, samples: u64) -> Option<Warning> {
    const NOTABLE_PERCENT: f64 = 1.0;
    /// A short-lived process may have nothing but a few such samples.
    const NOTABLE_SAMPLES: u64 = 5;
    let percent = 100.0 * missed as f64 / samples.max(1) as f64;
    (percent >= NOTABLE_PERCENT && missed >= NOTABLE_SAMPLES)
        .then(|| Warning::new(GmonWarning::NotSampled { percent }))
}
