//! Simpler forms of demangled names.

use std::borrow::Cow;

/// What GCC and LLVM append, after a dot, to the name of a copy or a part of a function.
const CLONE_SUFFIXES: [&str; 8] = [
    "constprop",
    "isra",
    "part",
    "cold",
    "lto_priv",
    "localalias",
    "llvm",
    "specialized",
];

/// A demangled name as dmprof shortens it: without parameters and template arguments, and without the
/// return type if the name is qualified. The tags that newer compilers add go too, so that a rule holds
/// at any level of optimization. Rust's `<T as Trait>::f` and Go's `main.(*T).f` stay as they are.
pub(crate) fn short(name: &str) -> Cow<'_, str> {
    // Rust's `<T as Trait>::f` and Go's `main.(*T).f` would lose the part that tells them apart.
    if !name.contains(['(', '<', ' ']) || name.starts_with('<') || name.contains(".(") {
        return name.into();
    }
    let bare = without_arguments(name);
    let mut after_spaces = bare
        .rmatch_indices(' ')
        .map(|(space, _)| &bare[space + 1..]);
    let name = after_spaces
        .find(|rest| starts_with_scope(rest))
        .unwrap_or(&bare);
    name.to_owned().into()
}

/// A C++ function's own name with its scopes, and nothing before or after. An operator is cut off
/// after the word `operator`.
pub(crate) fn qualified(name: &str) -> String {
    let bare = without_arguments(name);
    let end = bare
        .find("operator")
        .map_or(bare.len(), |start| start + "operator".len());
    let name = bare[..end].trim_end_matches([' ', '&']);
    name.rsplit(' ').next().unwrap_or(name).to_owned()
}

/// If the optimizer made the function `name` as a copy or a part of another, the name of that one. `file`
/// is its source file.
pub(crate) fn original_name<'a>(name: &'a str, file: Option<&str>) -> Option<&'a str> {
    // Go puts a dot between a package and a function, which may be called `part`.
    if file.is_some_and(|file| file.ends_with(".go")) {
        return None;
    }
    match name.split_once(" [clone ") {
        Some((name, _)) => Some(name),
        None => without_clone_suffix(name),
    }
}

/// `name` up to the first of the optimizer's suffixes, if it has one.
pub(crate) fn without_clone_suffix(name: &str) -> Option<&str> {
    let mut dots = name.match_indices('.').map(|(dot, _)| dot);
    let dot = dots.find(|&dot| {
        let word = name[dot + 1..].split('.').next().unwrap_or_default();
        dot > 0 && CLONE_SUFFIXES.contains(&word)
    });
    dot.map(|dot| &name[..dot])
}

/// Removes parameters, template arguments, ABI tags and the marks of clones.
fn without_arguments(name: &str) -> String {
    let name = name.split(" [clone ").next().unwrap_or(name);
    let without_parameters = without_brackets(&without_abi_tags(name), '(', ')');
    without_brackets(&without_parameters, '<', '>')
}

/// Whether `text` starts with an identifier and `::`.
fn starts_with_scope(text: &str) -> bool {
    let rest = text.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
    rest.len() < text.len() && rest.starts_with("::")
}

/// Removes tags such as `[abi:cxx11]`.
fn without_abi_tags(name: &str) -> String {
    let mut parts = name.split("[abi:");
    let first = parts.next().into_iter();
    let others = parts.map(|part| part.split_once(']').map_or(part, |(_, rest)| rest));
    first.chain(others).collect()
}

/// Removes each pair of brackets with its contents, and a `const` that follows parentheses. A
/// bracket with no partner stays, as in `operator<` and `operator->`.
fn without_brackets(mut rest: &str, open: char, close: char) -> String {
    let (mut kept, mut opened) = (String::new(), Vec::new());
    while let Some(character) = rest.chars().next() {
        rest = &rest[character.len_utf8()..];
        if character == open {
            opened.push(kept.len());
        } else if character == close
            && let Some(start) = opened.pop()
        {
            kept.truncate(start);
            if close == ')' {
                rest = rest.trim_start().strip_prefix("const").unwrap_or(rest);
            }
            continue;
        }
        kept.push(character);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_shortened_as_dmprof_does() {
        for (name, expected) in [
            ("a::Vec<int, b::C<char> >::size() const", "a::Vec::size"),
            ("std::pair<int, int> a::make<int>(int (*)(char))", "a::make"),
            ("void dispatch<int>(int)", "void dispatch"),
            (
                "a::Counted<B>::operator new(unsigned long)",
                "a::Counted::operator new",
            ),
            ("a::Ptr<B>::operator->() const", "a::Ptr::operator->"),
            ("a::operator<<(a::Log&, int)", "a::operator<<"),
            ("(anonymous namespace)::grow(int)", "::grow"),
            (
                "a::name[abi:cxx11](int) [clone .isra.0] [clone .cold]",
                "a::name",
            ),
            ("non-virtual thunk to a::B::~B()", "a::B::~B"),
        ] {
            assert_eq!(short(name), expected);
        }
    }

    #[test]
    fn rust_and_go_methods_keep_their_types() {
        for name in ["<a::B<T> as core::ops::Drop>::drop", "main.(*Server).Run"] {
            assert_eq!(short(name), name);
        }
    }
}
