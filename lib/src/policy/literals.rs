//! Finds the required literals of a pattern: pieces that every text which matches must contain.
//!
//! Each piece lies within the name of one frame, so the prefilter can look for it in each distinct
//! name once. A piece may have character classes in it, as long as none matches a space.

use std::cmp::Reverse;

use super::syntax::{Branches, GroupKind, Node};

/// How many required literals are kept of each pattern.
pub(super) const MAX_LITERALS: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct RequiredLiteral {
    /// A regular expression to search for in a frame's name that has a space on either side.
    pub regex: String,
    /// Whether the literal must be in the same frame as the previous literal, or in the next
    /// frame. For a pattern's first literal, whether it must be in the innermost frame.
    pub is_adjacent: bool,
    /// The length of its shortest match, spaces aside. A longer literal is likely a rarer one.
    min_length: u32,
}

/// The longest required literals of a pattern, up to four, in the pattern's order.
pub(super) fn longest_required(branches: &Branches) -> Vec<RequiredLiteral> {
    let literals = required_by_branches(branches, true);
    let mut kept: Vec<usize> = (0..literals.len()).collect();
    kept.sort_by_key(|&index| Reverse(literals[index].min_length));
    kept.truncate(MAX_LITERALS);
    let mut longest = Vec::new();
    for (index, mut literal) in literals.into_iter().enumerate() {
        if kept.contains(&index) {
            // A literal cannot be adjacent to one that was left out.
            literal.is_adjacent &= index == 0 || kept.contains(&(index - 1));
            longest.push(literal);
        }
    }
    longest
}

/// The literals that alternatives require. Several alternatives require one literal, the union of
/// the longest of each, and none if any alternative has none.
fn required_by_branches(branches: &Branches, is_at_start: bool) -> Vec<RequiredLiteral> {
    if let [nodes] = &branches[..] {
        return required_by_sequence(nodes, is_at_start);
    }
    let mut regexes = Vec::new();
    let mut min_length = u32::MAX;
    for nodes in branches {
        let literals = required_by_sequence(nodes, false).into_iter();
        let Some(longest) = literals.max_by_key(|literal| literal.min_length) else {
            return Vec::new();
        };
        min_length = min_length.min(longest.min_length);
        regexes.push(longest.regex);
    }
    vec![RequiredLiteral {
        regex: regexes.join("|"),
        is_adjacent: false,
        min_length,
    }]
}

/// The literals that a sequence requires. `is_at_start` says that it matches from the text's start.
fn required_by_sequence(nodes: &[Node], is_at_start: bool) -> Vec<RequiredLiteral> {
    let mut found = Vec::new();
    let mut current = RequiredLiteral {
        is_adjacent: is_at_start,
        ..RequiredLiteral::default()
    };
    for node in nodes {
        if let Some(length) = min_length_within_frame(node) {
            current.regex += &node.to_string();
            current.min_length += length;
            continue;
        }
        // This node ends the current literal. A space also belongs to the literals on both sides.
        let mut next = RequiredLiteral::default();
        if matches!(node, Node::Space) {
            current.regex.push(' ');
            next.regex.push(' ');
            next.is_adjacent = current.min_length > 0;
        } else if matches!(node, Node::Assertion(r"\A")) {
            next.is_adjacent = is_at_start && found.is_empty() && current.min_length == 0;
        }
        let ended = std::mem::replace(&mut current, next);
        if ended.min_length > 0 {
            found.push(ended);
        }
        found.extend(required_inside(node));
    }
    if current.min_length > 0 {
        found.push(current);
    }
    found
}

/// The literals that the contents of a group or a repeat require. There are none for a negative
/// look-around, a conditional, a repeat that may be empty, or any other node.
fn required_inside(node: &Node) -> Vec<RequiredLiteral> {
    match node {
        Node::Group(GroupKind::LookAround("!" | "<!") | GroupKind::Conditional(_), _) => Vec::new(),
        Node::Group(_, branches) => required_by_branches(branches, false),
        Node::Repeat { node, min: 1.., .. } => {
            required_by_sequence(std::slice::from_ref(node), false)
        }
        _ => Vec::new(),
    }
}

/// A lower bound on the length of what `node` matches, or `None` if a match may hold a space or
/// depend on other frames.
fn min_length_within_frame(node: &Node) -> Option<u32> {
    match node {
        Node::Character { matches_space, .. } => (!matches_space).then_some(1),
        Node::Assertion(r"\b") => Some(0),
        Node::Repeat { node, min, .. } => Some(min_length_within_frame(node)?.min(*min)),
        Node::Group(GroupKind::NonCapturing | GroupKind::Capturing, branches) => {
            let mut shortest = u32::MAX;
            for nodes in branches {
                let length: Option<u32> = nodes.iter().map(min_length_within_frame).sum();
                shortest = shortest.min(length?);
            }
            Some(shortest)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::python;
    use super::*;

    #[test]
    fn literals_are_the_names_that_a_match_needs() {
        for (pattern, expected) in [
            (".*Old.* Visit.*", &[("Old", false), (" Visit", false)][..]),
            ("^a b.*c", &[("a ", true), (" b", true), ("c", false)]),
            ("(?!.*no)(a.*bb|c).*", &[("bb|c", false)]),
            ("(a|.*)", &[]),
        ] {
            let literals = longest_required(&python::parse(pattern).unwrap());
            let found: Vec<_> = literals
                .iter()
                .map(|it| (&*it.regex, it.is_adjacent))
                .collect();
            assert_eq!(found, expected, "{pattern}");
        }
    }
}
