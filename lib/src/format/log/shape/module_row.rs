//! Reads a line that says where a module was, such as a row of a table of modules.

use super::words::{
    HexWord, MAX_MODULE_SIZE, has_module_extension, is_in_path, is_page_bound, last_word, module_in,
};
use crate::address::{PAGE_SIZE, RuntimeAddress};
use crate::format::maps::Mapping;

/// No loader puts a module lower.
const LOWEST_BASE: u64 = 0x10000;

/// A row of a table of modules.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ModuleRow {
    /// It has permissions only if it is a mapping of code, and not the whole module. Its range is empty
    /// if the row gives no end.
    pub mapping: Mapping,
    /// Whether the line surely gives a location, and does not just have a name and a round number.
    pub is_clear: bool,
}

/// The row that `line` is, if it has a module and an address at the start of a page.
pub(super) fn module_row(
    line: &str,
    words: &[HexWord],
    is_module: &mut impl FnMut(&str) -> bool,
) -> Option<ModuleRow> {
    let is_base = |word: &&HexWord| {
        word.has_prefix_or(6) && word.value >= LOWEST_BASE && word.value.is_multiple_of(PAGE_SIZE)
    };
    let first = words.iter().find(is_base)?;
    let is_clear = true;
    if let Some(mapping) = Mapping::parse(line[first.span.start..].trim_ascii_end())
        && !mapping.permissions.is_empty()
    {
        return Some(ModuleRow { mapping, is_clear });
    }
    let row = |start: u64, end: u64, permissions: &str, path: &str, is_clear: bool| {
        let range = RuntimeAddress(start)..RuntimeAddress(end);
        let mapping = Mapping::new(range, permissions, 0, path);
        Some(ModuleRow { mapping, is_clear })
    };
    // Linux logs the mapping of the code that faulted as `in NAME[START+SIZE]`, perhaps with an offset first.
    for [start, size] in words.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        if &line[start.span.end..size.span.start] == "+"
            && line[..start.span.start].ends_with(['[', ','])
            && let Some((before, _)) = line[..start.span.start].rsplit_once('[')
        {
            let end = start.value.checked_add(size.value)?;
            return row(start.value, end, "r-xp", last_word(before), is_clear);
        }
    }
    let names = line.split(|it| !is_in_path(it)).map(module_in);
    let path = (names.clone().rfind(|it| has_module_extension(it)))
        .or_else(|| names.clone().find(|it| is_module(it)))?;
    for [start, end] in words.windows(2).map(|pair| [&pair[0], &pair[1]]) {
        let size = end.value.saturating_sub(start.value);
        // The pair is a start and an end, unless it is a small size and then a base.
        if is_base(&start)
            && is_page_bound(end.value)
            && (1..start.value.min(MAX_MODULE_SIZE)).contains(&size)
        {
            return row(start.value, end.value, "", path, is_clear);
        }
    }
    let base = words.iter().filter(is_base).map(|it| it.value).max()?;
    let lower = line.to_ascii_lowercase();
    let is_clear = ["base", "load", " + "].iter().any(|it| lower.contains(it));
    row(base, base, "", path, is_clear)
}
