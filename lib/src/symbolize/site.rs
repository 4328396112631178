//! Finds the site of a stack: its innermost line that is in the user's own code.

use std::sync::Arc;

use foldhash::HashSet;

use super::libraries::{
    is_runtimes_own_name, is_standard_function, is_standard_source, is_system_entry,
    is_system_module, may_be_python_source, may_be_standard_source,
};
use super::stray::BROKEN_STACK;
use crate::profile::{Frame, FrameId, Profile, SourcePlace, names};

/// The name under which cost with no stack is shown.
pub(crate) const NO_FUNCTION: &str = "(no function)";

/// The innermost place of the user's own that `frame` stands for, inlined code included. There is
/// none if all of it is a standard library's, an allocator's, CPython's or the kernel's, or `is_hidden` by
/// its name.
///
/// The site of a stack is that of its innermost frame which has one.
pub(crate) fn site_in(
    profile: &Profile,
    frame: &Frame,
    is_hidden: impl Fn(&str) -> bool,
) -> Option<SourcePlace> {
    let function = &profile[frame.function];
    let module = function.module.map(|module| &*profile[module].path);
    if module.is_some_and(is_system_module) || is_placeholder(&function.name) {
        return None;
    }
    let lines = profile.unread_lines(frame);
    let host = (&function.name, function.symbol.as_deref());
    if lines.is_empty() {
        // The function that it was inlined into, or a caller, is sure to be the user's if this one is.
        if frame.inlined && may_be_standard(&function.name, frame.file.as_deref()) {
            return None;
        }
        return unless_standard(host, frame.file.as_ref(), frame.line);
    }
    // What was inlined into a hidden function is hidden with it.
    let mut inlined = lines.iter().map(|line| line.inlined.as_ref());
    let last_hidden = inlined.rposition(|it| it.is_some_and(|it| is_hidden(&it.name)));
    let mut shown = lines[last_hidden.map_or(0, |depth| depth + 1)..].iter();
    shown.find_map(|line| {
        let inlined = line.inlined.as_ref();
        let names = inlined
            .or(line.folded.as_ref())
            .map_or(host, |it| (&it.name, it.symbol.as_deref()));
        unless_standard(names, line.file.as_ref(), line.line)
    })
}

/// Whether `name` stands for a frame of which an unwinder or perf knew nothing, or only a system module.
fn is_placeholder(name: &str) -> bool {
    let module = name.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
    // A folded stack may have the address too: `[unknown <7f25980008f0>]`.
    let module = module.and_then(|it| it.split(" <").next());
    name == BROKEN_STACK || module.is_some_and(|it| it == "unknown" || is_system_module(it))
}

/// Whether an inlined function may be a library's, though nothing shows it. Valgrind and perf give such a
/// function no scope, and at most the bare name of its file.
fn may_be_standard(name: &str, file: Option<&str>) -> bool {
    let has_scope = name.starts_with('<') || names::qualified(name).contains("::");
    match file {
        _ if has_scope => false,
        Some(file) => may_be_standard_source(file),
        None => name.ends_with('>') || name.starts_with('{'),
    }
}

/// The place of a line in the function with this name and symbol, unless it is a library's. A line of a
/// standard Rust macro gives the function with no line. A clone has the name of its original.
fn unless_standard(
    (name, symbol): (&Arc<str>, Option<&str>),
    file: Option<&Arc<str>>,
    line: Option<u32>,
) -> Option<SourcePlace> {
    let path = file.map(|file| &**file);
    let name = names::original_name(name, path).map_or_else(|| Arc::clone(name), Arc::from);
    if is_standard_function(&name, symbol, path) {
        return None;
    }
    if let Some(path) = path.filter(|path| is_standard_source(path)) {
        // Before version 1.79, Rust gives the user's `vec![]` a line of the macro's definition.
        return path
            .ends_with("macros.rs")
            .then(|| SourcePlace::named(name));
    }
    Some(SourcePlace {
        function: name,
        file: file.cloned(),
        line: line.filter(|&line| line > 0),
    })
}

/// What the other frames of a profile show about those that do not show whose they are.
pub(crate) struct SystemCode<'a> {
    profile: &'a Profile,
    /// The source files in which some function is glibc's or CPython's.
    files: HashSet<&'a str>,
    /// For each frame, whether it has no module and all that it calls is the system's. `None` if no frame is such.
    is_system_entry: Option<Vec<bool>>,
    /// For each frame, whether Rust's runtime starts there. The `main` that calls it is the compiler's. `None` if no
    /// frame is such.
    is_rust_start: Option<Vec<bool>>,
}

impl<'a> SystemCode<'a> {
    pub(crate) fn of(profile: &'a Profile) -> Self {
        let mut files = HashSet::default();
        let has_python = profile
            .functions
            .iter()
            .any(|it| it.name.starts_with("_Py"));
        for frame in &profile.frames {
            let function = &profile[frame.function];
            // CPython has a `main.c`, as most programs do.
            let file = frame.file.as_deref().filter(|&file| file != "main.c");
            if let (None, Some(file)) = (function.module, file)
                && (is_runtimes_own_name(&function.name, function.symbol.as_deref())
                    || has_python && may_be_python_source(file))
            {
                files.insert(file);
            }
        }
        Self {
            profile,
            files,
            is_system_entry: profile
                .mark_frames(|it| it.module.is_none() && is_system_entry(&it.name)),
            is_rust_start: profile.mark_frames(|it| it.name.starts_with("std::rt::lang_start")),
        }
    }

    /// Whether `frame` is in a source file of glibc or of CPython.
    pub(crate) fn has_file_of(&self, frame: &Frame) -> bool {
        let file = frame.file.as_deref();
        self.profile[frame.function].module.is_none()
            && file.is_some_and(|it| self.files.contains(it))
    }

    /// The frames of `stack` from the one that entered the system outward, up to the start of Rust's runtime.
    pub(crate) fn outside_system<'s>(&self, stack: &'s [FrameId]) -> &'s [FrameId] {
        let entry = outermost_marked(stack, self.is_system_entry.as_deref());
        let stack = &stack[entry.map_or(0, |depth| depth + 1)..];
        let start = outermost_marked(stack, self.is_rust_start.as_deref());
        &stack[..start.unwrap_or(stack.len())]
    }
}

/// The depth of the outermost frame of `stack` that has one of `marks`.
fn outermost_marked(stack: &[FrameId], marks: Option<&[bool]>) -> Option<usize> {
    let marks = marks?;
    stack.iter().rposition(|frame| marks[frame.index()])
}
