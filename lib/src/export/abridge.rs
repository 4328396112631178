//! Fits a C++ or Rust name in a column. Its start is often a return type a screen long, so cutting
//! off its end would leave nothing to know it by.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `name` in at most `room` columns of a terminal, as the longest of its [`shorter_forms`] that fits. If
/// none does, the end of the shortest is cut off.
pub(super) fn abridged(name: &str, room: usize) -> String {
    if name.len() <= room || name.width() <= room {
        return name.to_owned();
    }
    let forms = shorter_forms(name);
    match forms.iter().find(|form| form.width() <= room) {
        Some(form) => form.clone(),
        None => cut_to_width(forms.last().map_or(name, |form| form), room),
    }
}

/// Ever shorter forms of `name`, all of which keep the function's own name. Template arguments and
/// parameters go first, the most deeply nested before the others, and then the return type and the
/// outer scopes. A leading `file.c:12` stays.
pub(super) fn shorter_forms(name: &str) -> Vec<String> {
    if !name.contains(['<', '(', ':']) {
        return Vec::new();
    }
    let bare = elided(name, 0);
    let (place, function) = bare.split_at(length_of_place(&bare));
    let starts = starts_of_tails(function);
    // These leave out the return type, all scopes but the innermost, and all scopes.
    let after_type = starts.iter().rfind(|&&at| function[..at].ends_with(' '));
    let innermost = &starts[starts.len().saturating_sub(2)..];
    let tails = after_type.into_iter().chain(innermost);
    let tails = Vec::from_iter(tails.map(|&start| format!("{place}…{}", &function[start..])));
    let mut forms = [vec![elided(name, 1), bare], tails].concat();
    let mut shortest = name.width();
    forms.retain(|form| {
        let is_shorter = form.width() < shortest;
        shortest = shortest.min(form.width());
        is_shorter
    });
    forms
}

/// The length of the `file.c:12 ` that `name` starts with, or 0.
fn length_of_place(name: &str) -> usize {
    let is_place = |word: &str| {
        let line = word.rsplit_once(':').map(|(_, line)| line);
        line.is_some_and(|line| line.parse::<u32>().is_ok())
    };
    match name.split_once(' ') {
        Some((word, _)) if is_place(word) => word.len() + 1,
        _ => 0,
    }
}

/// The places before which `name` can be left out: at each `::` and after each word of a return type,
/// outside brackets, up to the function's own name. Plain words have none.
fn starts_of_tails(name: &str) -> Vec<usize> {
    let (mut starts, mut depth, mut has_parameters) = (Vec::new(), 0_usize, false);
    // How many of `starts` are known to come before a scope or a list of parameters.
    let mut certain = 0;
    for (at, character) in name.char_indices() {
        let (before, rest) = name.split_at(at);
        if depth == 0 {
            if rest.starts_with("operator ") {
                certain = starts.len();
                break;
            } else if rest.starts_with("::") && at > 0 {
                starts.push(at);
                certain = starts.len();
            } else if character == ' ' && !has_parameters {
                starts.push(at + 1);
            } else if character == '(' && at > 0 && !before.ends_with(' ') {
                (certain, has_parameters) = (starts.len(), true);
            }
        }
        match character {
            '<' | '(' | '{' | '[' => depth += 1,
            '>' | ')' | '}' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    starts.truncate(certain);
    starts
}

/// As much of the start of `text` as fits `room` columns with an ellipsis after it.
fn cut_to_width(text: &str, room: usize) -> String {
    let mut taken = 0;
    let start = text.chars().take_while(|character| {
        taken += character.width().unwrap_or(0);
        taken < room
    });
    start.chain(['…']).collect()
}

/// `name` with `…` for what is inside more than `depth` pairs of brackets. A bracket that starts
/// the name, or that belongs to `operator<`, does not count.
fn elided(name: &str, depth: usize) -> String {
    let (mut kept, mut opened) = (String::new(), Vec::new());
    for character in name.chars() {
        // Rust's `<T as Trait>::f` starts with a bracket that holds the part to know it by.
        let is_opening = matches!(character, '<' | '(') && !kept.is_empty();
        if is_opening && !(character == '<' && kept.trim_end_matches('<').ends_with("operator")) {
            opened.push((character, kept.len() + 1));
        } else if let Some(&(open, start)) = opened.last()
            && matches!((open, character), ('<', '>') | ('(', ')'))
        {
            opened.pop();
            if opened.len() >= depth && kept.len() > start {
                kept.replace_range(start.., "…");
            }
        }
        kept.push(character);
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_loses_only_as_much_as_it_must() {
        let name = "pair<iterator<string>, bool> tree<less<string>>::operator<<(int)";
        for (room, expected) in [
            (64, name),
            (60, "pair<iterator<…>, bool> tree<less<…>>::operator<<(int)"),
            (40, "pair<…> tree<…>::operator<<(…)"),
            (24, "…tree<…>::operator<<(…)"),
            (16, "…::operator<<(…)"),
            (12, "…::operator…"),
        ] {
            assert_eq!(abridged(name, room), expected);
        }
    }

    #[test]
    fn the_shortest_form_is_the_own_name_of_the_function() {
        for (name, expected) in [
            (
                "unsigned long one::two::Three<int>::size() const",
                "…::size() const",
            ),
            ("a.cpp:7 void text::intern<64>()", "a.cpp:7 …::intern<…>()"),
            ("unsigned long hash<int>(int)", "…hash<…>(…)"),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", "…::drop"),
            (
                "some::Text::operator std::string()",
                "…::operator std::string()",
            ),
        ] {
            assert_eq!(shorter_forms(name).last().unwrap(), expected);
        }
        assert!(shorter_forms("the stack of thread 7: main").is_empty());
    }
}
