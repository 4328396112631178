//! GNAT's names, as gprof's `--demangle=gnat` gives them.
//!
//! Ada ignores letter case, so GNAT writes names in lower case and keeps capitals for its own
//! marks: `geo__Oadd__2` is the second overload of `geo."+"`.

/// What a main procedure's name starts with, to keep it apart from functions of C.
const LIBRARY_LEVEL_PREFIX: &str = "_ada_";

const OPERATORS: [(&str, &str); 19] = [
    ("Oabs", "abs"),
    ("Oadd", "+"),
    ("Oand", "and"),
    ("Oconcat", "&"),
    ("Odivide", "/"),
    ("Oeq", "="),
    ("Oexpon", "**"),
    ("Oge", ">="),
    ("Ogt", ">"),
    ("Ole", "<="),
    ("Olt", "<"),
    ("Omod", "mod"),
    ("Omultiply", "*"),
    ("One", "/="),
    ("Onot", "not"),
    ("Oor", "or"),
    ("Orem", "rem"),
    ("Osubtract", "-"),
    ("Oxor", "xor"),
];

/// Routines that the compiler writes for a package or a type, which follow three underscores.
const GENERATED: [(&str, &str); 5] = [
    ("elabb", "'Elab_Body"),
    ("elabs", "'Elab_Spec"),
    ("size", "'Size"),
    ("alignment", "'Alignment"),
    ("assign", ".\":=\""),
];

/// Marks at the end of one part of a name, and what each reads as.
const MARKS: [(&str, &str); 11] = [
    ("", ""),
    // The streams of a type, and its controlled operations.
    ("SR", "'Read"),
    ("SW", "'Write"),
    ("SI", "'Input"),
    ("SO", "'Output"),
    ("DF", ".Finalize"),
    ("DA", ".Adjust"),
    // A task, its body, and a protected operation with and without its lock.
    ("TK", ""),
    ("TKB", ""),
    ("P", ""),
    ("N", ""),
];

/// The Ada name of a symbol, such as `geo.step` for `geo__step`. `None` for what GNAT would not
/// have written, or has no name in the source for.
pub(super) fn demangle(symbol: &str) -> Option<String> {
    let unprefixed = symbol.strip_prefix(LIBRARY_LEVEL_PREFIX);
    if unprefixed.is_none() && !symbol.contains("__") {
        return None;
    }
    let name = unprefixed.unwrap_or(symbol);
    // A dot starts the number of a nested subprogram, or the suffix of a copy that GCC made.
    let (name, suffix) = name.split_at(name.find('.').unwrap_or(name.len()));
    let suffix = suffix.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
    let (name, generated) = match name.split_once("___") {
        Some((name, overloaded)) => {
            let routine = overloaded
                .split_once("__")
                .map_or(overloaded, |(routine, _)| routine);
            (name, look_up(&GENERATED, without_body_nesting(routine))?)
        }
        None => (name, ""),
    };

    let mut parts = Vec::new();
    for part in name.split("__").map(without_body_nesting) {
        let is_overload_number = part.starts_with(|c: char| c.is_ascii_digit())
            && part.chars().all(|c| c.is_ascii_digit() || c == '_');
        if !is_overload_number || parts.is_empty() {
            parts.push(demangle_part(part)?);
        }
    }
    let separator = if suffix.is_empty() { "" } else { "." };
    Some(format!("{}{generated}{separator}{suffix}", parts.join(".")))
}

/// Decodes one part of a qualified name: an operator, or an identifier with any mark after it.
/// `None` if GNAT would not have written it.
fn demangle_part(part: &str) -> Option<String> {
    if let Some(operator) = look_up(&OPERATORS, part) {
        return Some(format!("\"{operator}\""));
    }
    let part = without_entry_number(part);
    let end = part
        .find(|c: char| c.is_ascii_uppercase())
        .unwrap_or(part.len());
    let (identifier, mark) = part.split_at(end);
    let is_identifier = identifier.starts_with(|c: char| c.is_ascii_lowercase())
        && !identifier.ends_with('_')
        && identifier
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_identifier.then_some(format!("{identifier}{}", look_up(&MARKS, mark)?))
}

/// Removes an `X` and the letters after it, which say how a name is nested in package bodies.
fn without_body_nesting(part: &str) -> &str {
    part.trim_end_matches(['b', 'n'])
        .strip_suffix('X')
        .unwrap_or(part)
}

/// Removes the `_E5s` of a protected entry's body, or the `_B6s` of its barrier.
fn without_entry_number(part: &str) -> &str {
    let Some(numbered) = part.strip_suffix('s') else {
        return part;
    };
    let marked = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    marked
        .strip_suffix("_E")
        .or(marked.strip_suffix("_B"))
        .unwrap_or(part)
}

fn look_up(table: &[(&str, &'static str)], key: &str) -> Option<&'static str> {
    table
        .iter()
        .find(|(encoded, _)| *encoded == key)
        .map(|&(_, text)| text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_read_as_in_the_source() {
        for (symbol, name) in [
            ("_ada_demo", "demo"),
            ("geo__Oadd", "geo.\"+\""),
            ("geo__step__2", "geo.step"),
            ("geo__step__inner.0", "geo.step.inner"),
            ("geo___elabb", "geo'Elab_Body"),
            ("geo__workerTKB", "geo.worker"),
            ("geo__vSR__2", "geo.v'Read"),
            ("geo__step.constprop.0", "geo.step.constprop.0"),
        ] {
            assert_eq!(demangle(symbol).as_deref(), Some(name));
        }
    }

    #[test]
    fn names_of_c_are_left_alone() {
        for symbol in ["main", "__gnat_malloc", "Py__Init", "trailing__", "setP"] {
            assert_eq!(demangle(symbol), None, "{symbol}");
        }
    }
}
