//! `*` and `?` in paths. Windows shells leave them to the program, and so does any shell in quotes.

use std::path::{Path, PathBuf};

use glob::{MatchOptions, Pattern};

use crate::Usage;

/// Each path, or in its place the files that it matches, in order.
pub(crate) fn expanded(paths: &[PathBuf]) -> Vec<PathBuf> {
    let expand = |path: &PathBuf| matches(path).unwrap_or_else(|| vec![path.clone()]);
    paths.iter().flat_map(expand).collect()
}

/// The only file that `path` matches, or `path` itself if it matches none.
pub(crate) fn one(path: &Path) -> Result<PathBuf, Usage> {
    match matches(path).as_deref() {
        None => Ok(path.to_owned()),
        Some([only]) => Ok(only.clone()),
        Some(several) => Err(Usage(format!(
            "{}: it matches {} files; name one",
            path.display(),
            several.len()
        ))),
    }
}

/// The files that `path` matches. Returns `None` if it is a file's own name, or matches nothing.
pub(crate) fn matches(path: &Path) -> Option<Vec<PathBuf>> {
    let text = path
        .to_str()
        .filter(|text| text.contains(['*', '?']) && !path.exists())?;
    // Brackets are common in names, and mean nothing to Windows.
    let pattern = Pattern::escape(text)
        .replace("[*]", "*")
        .replace("[?]", "?");
    let options = MatchOptions {
        case_sensitive: !cfg!(windows),
        require_literal_leading_dot: true,
        ..MatchOptions::default()
    };
    let found: Vec<_> = glob::glob_with(&pattern, options).ok()?.flatten().collect();
    (!found.is_empty()).then_some(found)
}
