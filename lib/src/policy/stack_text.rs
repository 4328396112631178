//! The text that a pattern is matched against: a name for each frame, joined by spaces.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::profile::{FrameId, Profile, names};

/// How to spell the classes that C++ mangling abbreviates, such as `Ss`. Demanglers disagree, and
/// dmprof's own policies have rules for both spellings.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Spelling {
    /// `std::string`
    Typedef,
    /// `std::basic_string<char, std::char_traits<char>, std::allocator<char> >`
    Template,
    /// As `Typedef`, with the names of Ada, Fortran and Microsoft's C++ as the linker has them.
    Mangled,
}

/// The abbreviated classes of the Itanium C++ ABI, and the template arguments of each.
const ABBREVIATED: [(&str, &str); 4] = [
    (
        "string",
        "<char, std::char_traits<char>, std::allocator<char> >",
    ),
    ("istream", "<char, std::char_traits<char> >"),
    ("ostream", "<char, std::char_traits<char> >"),
    ("iostream", "<char, std::char_traits<char> >"),
];

impl Spelling {
    /// Returns a demangled name, which has the typedefs, in this spelling.
    pub(super) fn apply(self, name: &str) -> Cow<'_, str> {
        let mut name = Cow::Borrowed(name);
        if self != Self::Template || !name.contains("std::") {
            return name;
        }
        for (class, arguments) in ABBREVIATED {
            // A constructor and a destructor repeat the name of their class.
            for scope in ["std::", ">::", ">::~"] {
                let arguments = if scope == "std::" { arguments } else { "" };
                let template = format!("{scope}basic_{class}{arguments}");
                if let Some(spelled) = replace_word(&name, &format!("{scope}{class}"), &template) {
                    name = spelled.into();
                }
            }
        }
        name
    }
}

/// Replaces `word` wherever no more of an identifier follows it. Returns `None` if it is nowhere.
fn replace_word(text: &str, word: &str, replacement: &str) -> Option<String> {
    let mut replaced = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices(word) {
        let end = start + word.len();
        if !text[end..].starts_with(|next: char| next.is_alphanumeric() || next == '_') {
            replaced.extend([&text[copied..start], replacement]);
            copied = end;
        }
    }
    (copied > 0).then(|| replaced + &text[copied..])
}

/// The name that patterns see for each frame of a profile.
pub(super) struct FrameNames {
    /// Each distinct name once, with a space on either side.
    pub padded: Vec<String>,
    /// For each frame, the position of its name in `padded`.
    positions: Vec<u32>,
}

impl FrameNames {
    /// Names each frame by its function, shortened as dmprof shortens it.
    pub(super) fn of_functions(profile: &Profile, spelling: Spelling) -> Self {
        let frames = profile.frames.iter();
        let functions = frames.map(|frame| {
            let function = &profile[frame.function];
            let mangled = function
                .mangled_name()
                .filter(|_| spelling == Spelling::Mangled);
            mangled.unwrap_or(&function.name)
        });
        Self::new(functions, |name| {
            format!(" {} ", names::short(&spelling.apply(name)))
        })
    }

    /// Names each frame by its source file, or by `?` where that is unknown.
    pub(super) fn of_files(profile: &Profile) -> Self {
        let frames = profile.frames.iter();
        let files = frames.map(|frame| frame.file.as_deref().unwrap_or("?"));
        Self::new(files, |file| format!(" {file} "))
    }

    /// Numbers the distinct `texts`, of which each frame has one. `pad` makes the padded name of
    /// each.
    fn new<'a>(texts: impl Iterator<Item = &'a str>, pad: impl Fn(&str) -> String) -> Self {
        let mut distinct = IndexSet::<_, RandomState>::default();
        let positions = texts
            .map(|text| distinct.insert_full(text).0 as u32)
            .collect();
        Self {
            padded: distinct.into_iter().map(pad).collect(),
            positions,
        }
    }

    /// The position in [`padded`](Self::padded) of the name of each frame of `stack`.
    pub(super) fn positions(&self, stack: &[FrameId]) -> impl Iterator<Item = usize> {
        stack
            .iter()
            .map(|frame| self.positions[frame.index()] as usize)
    }

    /// The name of each frame of `stack`.
    pub(super) fn names(&self, stack: &[FrameId]) -> impl Iterator<Item = &str> {
        self.positions(stack).map(|position| {
            let padded = &self.padded[position];
            &padded[1..padded.len() - 1]
        })
    }

    /// Joins the names of `stack` by spaces in `buffer`. A buffer that is not empty is taken to
    /// hold them already, so the caller must clear it for each new stack.
    pub(super) fn join<'b>(&self, stack: &[FrameId], buffer: &'b mut String) -> &'b str {
        if buffer.is_empty() {
            buffer.extend(
                self.positions(stack)
                    .map(|position| &self.padded[position][1..]),
            );
            buffer.pop();
        }
        buffer
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_abbreviated_classes_are_spelled_out() {
        for (name, expected) in [
            (
                "std::string::_Rep::_S_create(int)",
                "std::basic_string::_Rep::_S_create",
            ),
            ("std::string::~string()", "std::basic_string::~basic_string"),
            ("std::stringstream::str()", "std::stringstream::str"),
        ] {
            assert_eq!(names::short(&Spelling::Template.apply(name)), expected);
        }
    }
}
