//! What every text that a pattern matches must hold, a word at a time. A word is the name of one
//! frame, which may have spaces in it.

use std::cmp::Reverse;

use super::pattern::{Branches, Group, Node};

/// The clues that are kept of each pattern.
pub(super) const MOST_CLUES: usize = 4;

#[derive(Clone, Debug, Default)]
pub(super) struct Clue {
    /// Matches inside one word that has a space on either side.
    pub regex: String,
    /// Whether that word is the previous clue's or the next one; for a first clue, the first word.
    pub is_tied: bool,
    /// Of its shortest match, spaces aside. A longer clue is likely a rarer one.
    length: u32,
}

/// The longest clues of a pattern, in its order.
pub(super) fn best(branches: &Branches) -> Vec<Clue> {
    let mut clues = of_branches(branches, true);
    let mut kept: Vec<usize> = (0..clues.len()).collect();
    kept.sort_by_key(|&index| Reverse(clues[index].length));
    kept.truncate(MOST_CLUES);
    kept.sort_unstable();
    let take = |&index: &usize| {
        let mut clue = std::mem::take(&mut clues[index]);
        clue.is_tied &= index == 0 || kept.contains(&(index - 1));
        clue
    };
    kept.iter().map(take).collect()
}

fn of_branches(branches: &Branches, is_at_start: bool) -> Vec<Clue> {
    if let [nodes] = &branches[..] {
        return of_sequence(nodes, is_at_start);
    }
    let best = |nodes: &Vec<Node>| {
        of_sequence(nodes, false)
            .into_iter()
            .max_by_key(|at| at.length)
    };
    let each: Option<Vec<Clue>> = branches.iter().map(best).collect();
    let any = each
        .into_iter()
        .flatten()
        .map(untied)
        .reduce(|one, other| Clue {
            regex: one.regex + "|" + &other.regex,
            is_tied: false,
            length: one.length.min(other.length),
        });
    any.into_iter().collect()
}

fn untied(clue: Clue) -> Clue {
    Clue {
        is_tied: false,
        ..clue
    }
}

fn of_sequence(nodes: &[Node], is_at_start: bool) -> Vec<Clue> {
    let mut found = Vec::new();
    let mut run = Clue {
        is_tied: is_at_start,
        ..Clue::default()
    };
    for node in nodes {
        if let Some(length) = length_inside_word(node) {
            run.regex += &node.to_string();
            run.length += length;
            continue;
        }
        let is_space = matches!(node, Node::Space);
        let border = if is_space { " " } else { "" };
        run.regex += border;
        let next = Clue {
            regex: border.to_owned(),
            is_tied: match node {
                Node::Assertion(r"\A") => is_at_start && found.is_empty() && run.length == 0,
                _ => is_space && run.length > 0,
            },
            length: 0,
        };
        found.extend(Some(std::mem::replace(&mut run, next)).filter(|run| run.length > 0));
        match node {
            Node::Group(Group::Look("!" | "<!") | Group::Conditional(_), _) => {}
            Node::Group(_, branches) => found.extend(of_branches(branches, false)),
            Node::Repeat { node, min: 1.., .. } => {
                found.extend(of_sequence(std::slice::from_ref(node), false));
            }
            _ => {}
        }
    }
    found.extend(Some(run).filter(|run| run.length > 0));
    found
}

/// The length of the shortest match, if no match has a space or depends on other words.
fn length_inside_word(node: &Node) -> Option<u32> {
    match node {
        Node::Set { has_space, .. } => (!has_space).then_some(1),
        Node::Assertion(r"\b") => Some(0),
        Node::Repeat { node, min, .. } => Some(length_inside_word(node)?.min(*min)),
        Node::Group(Group::Plain | Group::Capture, branches) => {
            let length = |nodes: &Vec<Node>| nodes.iter().map(length_inside_word).sum();
            // `None` is the least of all.
            branches.iter().map(length).min()?
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::super::python;
    use super::*;

    #[test]
    fn clues_are_the_words_that_a_match_needs() {
        for (pattern, expected) in [
            (".*Old.* Visit.*", &[("Old", false), (" Visit", false)][..]),
            ("^a b.*c", &[("a ", true), (" b", true), ("c", false)]),
            ("(?!.*no)(a.*bb|c).*", &[("bb|c", false)]),
            ("(a|.*)", &[]),
        ] {
            let clues = best(&python::parse(pattern).unwrap());
            let found: Vec<_> = clues.iter().map(|at| (&*at.regex, at.is_tied)).collect();
            assert_eq!(found, expected, "{pattern}");
        }
    }
}
