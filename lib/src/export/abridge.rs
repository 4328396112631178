//! Fits a C++ or Rust name in a column. Its start is often a return type a screen long, so cutting
//! off its end would leave nothing to know it by.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// `name` in at most `room` columns of a terminal: template arguments and parameters go first, the most
/// deeply nested before the others. If that is not enough, its end is cut off.
pub(super) fn abridged(name: &str, room: usize) -> String {
    let fits = |text: &String| text.width() <= room;
    if name.len() <= room {
        return name.to_owned();
    }
    let mut attempts = [usize::MAX, 1, 0]
        .into_iter()
        .map(|depth| elided(name, depth));
    attempts
        .find(fits)
        .unwrap_or_else(|| cut_to_width(&elided(name, 0), room))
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
pub(super) fn elided(name: &str, depth: usize) -> String {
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
        ] {
            assert_eq!(abridged(name, room), expected);
        }
        assert_eq!(abridged(name, 24).chars().count(), 24);
    }
}
