//! The syntax tree of a pattern. It is parsed from Python's syntax, and displays in Rust's.

use std::fmt;

/// The alternatives of a pattern or a group, each a sequence of nodes.
pub(super) type Branches = Vec<Vec<Node>>;

/// A piece of a pattern.
#[derive(Debug)]
pub(super) enum Node {
    /// `.`, which matches any character.
    Any,
    /// A literal space, which is also what separates two frames.
    Space,
    /// One character, from a literal or a class.
    Character {
        regex: String,
        matches_space: bool,
    },
    /// An anchor or a word boundary, in Rust's spelling.
    Assertion(&'static str),
    /// A reference to a capturing group, in Rust's spelling.
    Backreference(String),
    Group(GroupKind, Branches),
    Repeat {
        node: Box<Node>,
        min: u32,
        max: Option<u32>,
        lazy: bool,
    },
}

/// What a pair of parentheses does.
#[derive(Debug)]
pub(super) enum GroupKind {
    NonCapturing,
    Capturing,
    Atomic,
    /// A look-ahead or look-behind, with what follows its `(?`: `=`, `!`, `<=` or `<!`.
    LookAround(&'static str),
    /// A choice between two branches, by whether the group of this number has matched.
    Conditional(usize),
}

/// A sequence of nodes in Rust's syntax.
pub(super) fn to_rust(nodes: &[Node]) -> String {
    nodes.iter().map(Node::to_string).collect()
}

impl Node {
    /// Whether this is `.*`, which matches any text.
    pub(super) fn is_dot_star(&self) -> bool {
        matches!(self, Self::Repeat { node, min: 0, max: None, .. } if matches!(**node, Self::Any))
    }
}

impl fmt::Display for Node {
    /// Writes the node in the syntax of Rust's regular expressions.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("."),
            Self::Space => f.write_str(" "),
            Self::Character { regex, .. } | Self::Backreference(regex) => f.write_str(regex),
            Self::Assertion(regex) => f.write_str(regex),
            Self::Group(group, branches) => {
                match group {
                    GroupKind::NonCapturing => f.write_str("(?:"),
                    GroupKind::Capturing => f.write_str("("),
                    GroupKind::Atomic => f.write_str("(?>"),
                    GroupKind::LookAround(look) => write!(f, "(?{look}"),
                    GroupKind::Conditional(number) => write!(f, "(?({number})"),
                }?;
                let branches: Vec<_> = branches.iter().map(|nodes| to_rust(nodes)).collect();
                write!(f, "{})", branches.join("|"))
            }
            Self::Repeat {
                node,
                min,
                max,
                lazy,
            } => {
                let max = max.map_or_else(String::new, |max| max.to_string());
                write!(f, "{node}{{{min},{max}}}{}", if *lazy { "?" } else { "" })
            }
        }
    }
}
