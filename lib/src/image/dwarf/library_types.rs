//! What the name of a type says: whether it is a standard library's, and what a person would call it.

/// The namespaces of the standard libraries of C++ and Rust. The members of their types, such as
/// `_M_impl._M_start`, mean nothing to the user of a container.
const LIBRARY_NAMESPACES: [&str; 5] = ["std::", "__gnu_cxx::", "core::", "alloc::", "hashbrown::"];

/// The arguments of templates that a program seldom writes, since they are the defaults.
const DEFAULT_ARGUMENTS: [&str; 8] = [
    "allocator",
    "char_traits",
    "default_delete",
    "equal_to",
    "hash",
    "less",
    "Global",
    "RandomState",
];

/// Whether `name` is that of a standard library's type, or of a Rust tuple.
pub(crate) fn is_of_library(name: &str) -> bool {
    is_tuple(name) || LIBRARY_NAMESPACES.iter().any(|it| name.starts_with(it))
}

pub(super) fn is_tuple(name: &str) -> bool {
    name.starts_with('(') && !name.starts_with("(anonymous namespace)")
}

/// Whether `name` is that of a node of a standard container, or of a node's base, such as
/// `std::_Rb_tree_node_base`.
pub(super) fn is_node(name: &str) -> bool {
    let own = own_name(name);
    is_of_library(name)
        && (own.contains("node") || own.contains("Node"))
        && !own.contains("iterator")
}

/// Whether `name` is one that the C++ library keeps for its own use.
pub(super) fn is_reserved(name: &str) -> bool {
    own_name(name).starts_with('_')
}

/// `name` without its arguments and namespaces.
fn own_name(name: &str) -> &str {
    let without_arguments = name.split('<').next().unwrap_or(name);
    without_arguments.rsplit("::").next().unwrap_or(name)
}

/// `name` as a program would write it, without namespaces and default arguments: `map<int, string>`.
pub(super) fn short_name(name: &str) -> String {
    let mut short = String::new();
    // For each list that is open, where the argument that is being copied starts in `short`.
    let mut argument_starts = Vec::new();
    for token in name
        .replace("(anonymous namespace)::", "")
        .split_inclusive([',', '<', '>', '(', ')'])
    {
        let text = token.trim_end_matches([',', '<', '>', '(', ')']);
        for word in text.split_whitespace().filter(|_| !text.starts_with("::")) {
            if short.ends_with(|last: char| last.is_alphanumeric() || last == ',') {
                short.push(' ');
            }
            let unqualified = word.trim_start_matches(['&', '[', '*']);
            short += &word[..word.len() - unqualified.len()];
            short += unqualified.rsplit("::").next().unwrap_or(word);
        }
        if text.starts_with("::") {
            short += text.trim_end();
        }
        let delimiter = &token[text.len()..];
        if matches!(delimiter, "," | ">" | ")")
            && let Some(start) = argument_starts.pop()
            && let Some(argument) = short[start..].strip_prefix(", ")
            && DEFAULT_ARGUMENTS.contains(&own_name(argument))
        {
            short.truncate(start);
        }
        if delimiter == "(" && short.ends_with(',') {
            short.push(' ');
        }
        if matches!(delimiter, "," | "<" | "(") {
            argument_starts.push(short.len());
        }
        short += delimiter;
    }
    short.replace("basic_string<char>", "string")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_in_an_anonymous_namespace_is_the_programs() {
        assert!(is_of_library("(u8, app::Entry)"));
        assert!(!is_of_library("(anonymous namespace)::Node"));
    }

    #[test]
    fn a_short_name_has_no_namespaces_and_no_default_arguments() {
        let string =
            "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >";
        let map = format!(
            "std::map<long unsigned int, {string}, std::less<long unsigned int>, \
             std::allocator<std::pair<long unsigned int const, {string} > > >"
        );
        assert_eq!(short_name(&map), "map<long unsigned int, string>");
        assert_eq!(
            short_name(
                "std::collections::hash::map::HashMap<alloc::string::String, (u8, &app::Entry), \
                 std::hash::random::RandomState>"
            ),
            "HashMap<String, (u8, &Entry)>"
        );
        assert_eq!(short_name("app::Table<int>::Row"), "Table<int>::Row");
    }
}
