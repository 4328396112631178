//! Finds the site of a stack: its innermost line that is in the user's own code.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::libraries::{
    is_python_allocator, is_standard_function, is_standard_module, is_standard_source,
};
use crate::profile::{Frame, Profile};
use crate::text::file_name;

/// The name under which cost with no stack is shown.
pub(crate) const NO_FUNCTION: &str = "(no function)";

/// A function, and a line in it if that is known.
///
/// Two are equal whatever the folders of their files, since a baseline may have been built elsewhere.
#[derive(Clone, Debug, Eq)]
#[non_exhaustive]
pub struct SourcePlace {
    /// The demangled name of the function.
    pub function: Arc<str>,
    /// The source file of the line.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
}

/// The innermost place of the user's own that `frame` stands for, inlined code included. There is
/// none if all of it is a standard library's or an allocator's, or `is_hidden` by its name.
///
/// The site of a stack is that of its innermost frame which has one.
pub(crate) fn site_in(
    profile: &Profile,
    frame: &Frame,
    is_hidden: impl Fn(&str) -> bool,
) -> Option<SourcePlace> {
    let function = &profile[frame.function];
    let module = function.module.map(|module| profile[module].name());
    if module.is_some_and(is_standard_module) {
        return None;
    }
    let lines = profile.unread_lines(frame);
    let host = (&function.name, function.symbol.as_deref());
    if lines.is_empty() {
        return unless_standard(host, frame.file.as_ref(), frame.line);
    }
    // What was inlined into a hidden function is hidden with it.
    let mut inlined = lines.iter().map(|line| line.inlined.as_ref());
    let last_hidden = inlined.rposition(|it| it.is_some_and(|it| is_hidden(&it.name)));
    let mut shown = lines[last_hidden.map_or(0, |depth| depth + 1)..].iter();
    shown.find_map(|line| {
        let inlined = line.inlined.as_ref();
        let names = inlined.map_or(host, |it| (&it.name, it.symbol.as_deref()));
        unless_standard(names, line.file.as_ref(), line.line)
    })
}

/// The place of a line in the function with this name and symbol, unless it is a library's.
fn unless_standard(
    (name, symbol): (&Arc<str>, Option<&str>),
    file: Option<&Arc<str>>,
    line: Option<u32>,
) -> Option<SourcePlace> {
    if is_standard_function(name, symbol, file.map(|file| &**file)) || is_python_allocator(name) {
        return None;
    }
    if let Some(file) = file.filter(|file| is_standard_source(file)) {
        // Before version 1.79, Rust gives the user's `vec![]` a line of the macro's definition.
        let is_macro = file.ends_with("macros.rs");
        return is_macro.then(|| SourcePlace::named(Arc::clone(name)));
    }
    Some(SourcePlace {
        function: Arc::clone(name),
        file: file.cloned(),
        line: line.filter(|&line| line > 0),
    })
}

impl SourcePlace {
    /// The place of a whole function, or of something that stands for one.
    pub(crate) fn named(function: Arc<str>) -> Self {
        Self {
            function,
            file: None,
            line: None,
        }
    }

    /// The function and the line of `frame`.
    pub(crate) fn of(profile: &Profile, frame: &Frame) -> Self {
        Self {
            function: Arc::clone(&profile[frame.function].name),
            file: frame.file.clone(),
            line: frame.line,
        }
    }

    fn identity(&self) -> (&str, Option<&str>, Option<u32>) {
        (
            &self.function,
            self.file.as_deref().map(file_name),
            self.line,
        )
    }
}

impl PartialEq for SourcePlace {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Ord for SourcePlace {
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for SourcePlace {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for SourcePlace {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
