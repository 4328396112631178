//! Finds the source of the functions that a pattern matches, and gives each line its cost.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use super::bounds::Bounds;
use super::call_bounds::Estimates;
use super::functions::{FunctionTable, Row};
use super::pattern::FunctionPatterns;
use super::sums::{Sums, largest_first, sum_by_frame};
use crate::address::StaticAddress;
use crate::diagnostic::{BinaryWarning, ReportWarning, WhyNoLines};
use crate::files::{self, Input};
use crate::image::Image;
use crate::profile::{Frame, Function, Profile, add, pair_by};
use crate::{Hint, Warning};

/// How many lines are shown before and after those that have code, for a heading and a brace.
const MARGIN: u32 = 2;
/// A longer run of lines with no code is left out, as where one name has several definitions.
const MAX_GAP: u32 = 200;
/// At most this many of a function's addresses are looked up to find its lines.
const MAX_PROBES: u64 = 2048;

/// The lines of one function in one file.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Listing {
    /// The function's name.
    pub name: Arc<str>,
    /// The path of the source file when it was compiled.
    pub file: Arc<str>,
    /// What the function cost itself, for each of [`Report::metrics`](super::Report::metrics).
    pub own: Vec<f64>,
    /// What the function and its callees cost.
    pub total: Vec<f64>,
    /// The bounds of `total` in the metric that is shown, if the profile has no stacks.
    pub bounds: Option<Bounds>,
    /// How often the function was entered, if the profile counted calls.
    pub calls: Option<i128>,
    /// Its lines, in order. Where the file was not found, only those with a cost or a call.
    pub lines: Vec<ListedLine>,
}

/// One line of a [`Listing`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ListedLine {
    /// The number of the line, from 1.
    pub number: u32,
    /// The text of the line, if the file was found.
    pub text: Option<String>,
    /// The cost of the samples that were in the line itself.
    pub own: Vec<f64>,
    /// The cost of the samples that have the line anywhere in their stack.
    pub total: Vec<f64>,
    /// How many calls the line made, if the profile counted calls.
    pub calls: Option<i128>,
}

/// A function's name and a source file. A function and its inlined copies share one.
type FunctionKey<'a> = (&'a Arc<str>, &'a Arc<str>);

/// The listings of a report, and what came up while they were made.
#[derive(Default)]
pub(super) struct Sources {
    pub listings: Vec<Listing>,
    pub warnings: Vec<Warning>,
    /// The files that were read.
    pub files: Vec<PathBuf>,
    /// The lines of each file that has been looked for, by its path in DWARF.
    texts: HashMap<Arc<str>, Option<Vec<String>>>,
}

/// What is known about one function before its source is read.
#[derive(Default)]
struct FunctionLines<'a> {
    /// The lines that have code, and the calls that each made.
    calls_by_line: BTreeMap<u32, i128>,
    /// The rows of the function and of its inlined copies.
    rows: Vec<Row<'a>>,
    binary: Option<&'a Image>,
}

/// Lists each function that `pattern` matches, the costliest first. Source files that have moved are
/// looked for in `folders`. If nothing can be listed, a warning says why.
pub(super) fn list(
    table: FunctionTable<'_>,
    estimates: Estimates<'_>,
    pattern: &FunctionPatterns,
    folders: &[PathBuf],
) -> Sources {
    let (sides, profile) = (table.sides, table.sides.profile);
    let has_calls = profile.arcs.is_some();
    let matches = pattern.match_each_function(profile);
    let (function_keys, by_function) =
        sum_by_frame(sides, |frame, _| key_of(profile, frame, &matches));
    let (line_keys, by_line) = sum_by_frame(sides, |frame, _| {
        key_of(profile, frame, &matches).zip(frame.line)
    });
    let mut functions = lines_with_code(table, &matches);
    for &(key, line) in &line_keys {
        let function = functions.entry(key).or_default();
        function.calls_by_line.entry(line).or_default();
    }

    let mut sources = Sources::default();
    let zeros = vec![0.0; profile.metrics.len()];
    let own_and_total = |sums: &Sums, row: Option<usize>| match row {
        Some(row) => (sums.own(row).to_vec(), sums.total(row).to_vec()),
        None => (zeros.clone(), zeros.clone()),
    };
    for (key @ (name, file), function) in functions {
        let text = sources.text(file, function.binary, folders);
        let numbers = numbers_to_show(&function.calls_by_line, text);
        let lines = numbers.into_iter().map(|number| {
            let (own, total) = own_and_total(&by_line, line_keys.get_index_of(&(key, number)));
            let calls = function.calls_by_line.get(&number).copied();
            ListedLine {
                number,
                text: text.and_then(|text| text.get(number as usize - 1)).cloned(),
                own,
                total,
                calls: has_calls.then(|| calls.unwrap_or(0)),
            }
        });
        let (own, mut total) = own_and_total(&by_function, function_keys.get_index_of(&key));
        if profile.lacks_stacks() && !function.rows.is_empty() {
            // With no stacks, only the call graph knows what the callees cost.
            total.fill(0.0);
            for row in &function.rows {
                add(&mut total, row.total);
            }
        }
        let entries = function.rows.iter().filter_map(|row| row.calls).sum();
        let listing = Listing {
            name: Arc::clone(name),
            file: Arc::clone(file),
            own,
            total,
            bounds: profile.lacks_stacks().then(|| {
                function
                    .rows
                    .iter()
                    .filter_map(|row| estimates.total(row.id))
                    .sum()
            }),
            calls: has_calls.then_some(entries),
            lines: lines.collect(),
        };
        sources.listings.push(listing);
    }
    sources
        .listings
        .sort_by_key(|listing| largest_first(listing.total[sides.metric]));
    if sources.listings.is_empty() {
        sources
            .warnings
            .push(why_nothing_is_listed(pattern, matches.contains(&true)));
    }
    sources
}

/// The function's name and the file of `frame`, if the frame has a line and its function is one
/// that `matches` marks.
fn key_of<'a>(profile: &'a Profile, frame: &'a Frame, matches: &[bool]) -> Option<FunctionKey<'a>> {
    let function = &profile[frame.function];
    let file = frame
        .file
        .as_ref()
        .filter(|_| frame.line.is_some_and(|line| line > 0))?;
    matches[frame.function.index()].then_some((&function.name, file))
}

/// The lines and the calls of each function that `matches` marks, from its binary and from the arcs.
fn lines_with_code<'a>(
    table: FunctionTable<'a>,
    matches: &[bool],
) -> BTreeMap<FunctionKey<'a>, FunctionLines<'a>> {
    let profile = table.sides.profile;
    let mut functions = BTreeMap::<_, FunctionLines<'_>>::new();
    for row in table
        .ids()
        .filter(|id| matches[id.index()])
        .map(|id| table.row(id))
    {
        let binary = row
            .function
            .module
            .and_then(|module| profile.images.get(&module));
        let Some((binary, file)) = binary.zip(row.function.file.as_ref()) else {
            continue;
        };
        let lines = lines_in_binary(row.function, binary, file);
        if lines.is_empty() && row.function.address.is_some() {
            continue;
        }
        let function = functions.entry((&row.function.name, file)).or_default();
        function.binary = Some(binary);
        function.rows.push(row);
        function
            .calls_by_line
            .extend(lines.into_iter().map(|line| (line, 0)));
    }
    let calls_by_line = |side: &'a Profile| {
        side.arcs()
            .unwrap_or_default()
            .iter()
            .filter_map(move |arc| {
                let site = &side[arc.caller?];
                Some((key_of(profile, site, matches).zip(site.line)?, arc.calls))
            })
    };
    let old = table.sides.baseline.into_iter().flat_map(calls_by_line);
    for ((key, line), pair) in pair_by(calls_by_line(profile), old, |&(line, _)| line) {
        let function = functions.entry(key).or_default();
        function
            .calls_by_line
            .insert(line, pair.growth(|&(_, calls)| calls));
    }
    functions
}

/// The lines of `file` from which the code of `function` in `binary` was made. A long function is
/// probed at only `MAX_PROBES` addresses, so some may be missed.
fn lines_in_binary(function: &Function, binary: &Image, file: &str) -> BTreeSet<u32> {
    let Some(extent) = function.address.and_then(|start| binary.function_at(start)) else {
        return BTreeSet::new();
    };
    let (start, end) = (extent.range.start.0, extent.range.end.0);
    let step = (end - start).div_ceil(MAX_PROBES).max(1) as usize;
    let lines = (start..end).step_by(step).filter_map(|address| {
        let lines = binary.source_lines(StaticAddress(address));
        lines
            .last()
            .filter(|outermost| outermost.file.as_deref() == Some(file))?
            .line
    });
    lines.filter(|&line| line > 0).collect()
}

/// The lines of `with_code` and, if there is `text`, those between them and a margin around them. A gap
/// of more than `MAX_GAP` lines is left out.
fn numbers_to_show(with_code: &BTreeMap<u32, i128>, text: Option<&[String]>) -> BTreeSet<u32> {
    let mut numbers: BTreeSet<u32> = with_code.keys().copied().collect();
    let last_line = text.map_or(0, |text| u32::try_from(text.len()).unwrap_or(u32::MAX));
    let mut previous = None;
    for &line in with_code.keys() {
        let start = match previous.replace(line) {
            Some(previous) if line - previous <= MAX_GAP => previous,
            _ => line.saturating_sub(MARGIN).max(1),
        };
        numbers.extend(start..=line.saturating_add(MARGIN).min(last_line));
    }
    numbers
}

/// The warning for a pattern that gives no listing.
fn why_nothing_is_listed(pattern: &FunctionPatterns, matches_any: bool) -> Warning {
    let patterns = pattern.texts();
    if matches_any {
        return Warning::new(BinaryWarning::NoLines(WhyNoLines::NotInFunctions(patterns)));
    }
    let correction = Hint::CorrectSource;
    Warning::new(ReportWarning::NoMatch {
        patterns,
        correction,
    })
}

impl Sources {
    /// The lines of the source `file` of `binary`, which is read when it is first asked for.
    fn text(
        &mut self,
        file: &Arc<str>,
        binary: Option<&Image>,
        folders: &[PathBuf],
    ) -> Option<&[String]> {
        if !self.texts.contains_key(file) {
            let lines = self.read(file, binary.map(Image::path), folders);
            self.texts.insert(Arc::clone(file), lines);
        }
        self.texts[file].as_deref()
    }

    /// Finds a source file, at its own path, in `folders` or beside `binary`, records it as an input
    /// and returns its lines. It warns if the file is missing or newer than its binary.
    fn read(
        &mut self,
        file: &str,
        binary: Option<&Path>,
        folders: &[PathBuf],
    ) -> Option<Vec<String>> {
        let folders = folders
            .iter()
            .map(PathBuf::as_path)
            .chain(binary.and_then(Path::parent));
        let Some(input) =
            possible_paths(file, folders).find_map(|path| Input::open_regular(&path).ok())
        else {
            self.warnings
                .push(Warning::new(ReportWarning::MissingSource).about(file));
            return None;
        };
        let path = input.path();
        if let Some(binary) = binary.filter(|binary| files::is_newer(path, binary)) {
            let binary = binary.to_owned();
            self.warnings
                .push(Warning::new(ReportWarning::NewerSource { binary }).about(path.display()));
        }
        self.files.push(path.to_owned());
        let lines = |text: &str| Ok(text.lines().map(String::from).collect());
        files::text::parse(&input, &mut self.warnings, lines).ok()
    }
}

/// Where a source file may be: at its own path, or in one of `folders` under the last parts of that
/// path, the longest first. Its own path is left out if that names a server.
fn possible_paths<'a>(
    file: &'a str,
    folders: impl Iterator<Item = &'a Path>,
) -> impl Iterator<Item = PathBuf> {
    let parts: Vec<&str> = file
        .split(['/', '\\'])
        .filter(|part| !part.is_empty() && !part.ends_with(':'))
        .collect();
    let mut paths = Vec::new();
    if !crate::files::names_server(file) {
        paths.push(PathBuf::from(file));
    }
    for folder in folders {
        paths.extend(
            (0..parts.len()).map(|start| folder.join(parts[start..].iter().collect::<PathBuf>())),
        );
    }
    paths.into_iter()
}
