//! Finds the site of a stack: its innermost line that is in the user's own code.

use std::sync::Arc;

use super::libraries::{
    is_python_allocator, is_standard_function, is_standard_module, is_standard_source,
};
use crate::profile::{Frame, Profile, SourcePlace};

/// The name under which cost with no stack is shown.
pub(crate) const NO_FUNCTION: &str = "(no function)";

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

/// The place of a line in the function with this name and symbol, unless it is a library's. A line of a
/// standard Rust macro gives the function with no line.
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
