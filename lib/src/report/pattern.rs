//! The patterns by which options choose functions.
//!
//! A pattern is a regular expression, or a name as a report prints it. Such a name may be no valid
//! expression, as `operator[](int)` is not, or one that means something else, as `operator|(A, B)`
//! is. Only the functions of the profile can tell which was meant.

use regex::Regex;

use super::namesakes::MARKS;
use crate::profile::{FunctionId, Module, Profile};
use crate::text::printable;
use crate::{Error, Hint, Result};

/// What stands for the part of a long name that a table leaves out.
const ELLIPSIS: char = '…';
/// What follows the name of a function that others were folded into.
const FOLDED_NAMES: &str = " (also ";

/// The patterns that one option gives. A function matches if it matches any of them.
#[derive(Clone, Debug)]
pub(super) struct FunctionPatterns {
    patterns: Vec<Pattern>,
    /// Says which option to correct.
    pub correction: Hint,
    module_names: ModuleNames,
}

/// The names of a module that stand for all of its functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ModuleNames {
    None,
    /// Its path or its file name with an extension.
    WithExtension,
    /// Those, and any other that is in no function's name.
    Any,
}

#[derive(Clone, Debug)]
struct Pattern {
    text: String,
    /// The text as a regular expression. It is `None` once the text is known to be a name.
    regex: Option<Result<Regex, regex::Error>>,
    /// Whether it has been found in the name of a function, other than one that is an offset.
    is_in_function_name: bool,
}

/// What a report does with code that was inlined.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum InlinedCode {
    /// It has frames of its own if the profile was read with lines.
    AsRead,
    /// It counts for the function that it is in, since only one side of a comparison has lines.
    CountsForHost,
}

/// What patterns match in a profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    /// They match nothing.
    Absent,
    /// They match only inlined code that has no frames in the report.
    OnlyInlined,
    /// They match a function that has frames in the report.
    InFrames,
}

impl FunctionPatterns {
    /// Compiles each of `texts` as a regular expression. One that is invalid is no error yet, since
    /// it may be a function's name. `correction` says which option gave them.
    pub(super) fn new<'a>(texts: impl IntoIterator<Item = &'a String>, correction: Hint) -> Self {
        let patterns = texts.into_iter().map(|text| Pattern {
            text: text.clone(),
            regex: Some(Regex::new(text)),
            is_in_function_name: false,
        });
        Self {
            patterns: patterns.collect(),
            correction,
            module_names: ModuleNames::None,
        }
    }

    /// Lets the name of a module stand for all of its functions.
    pub(super) fn or_modules(self) -> Self {
        Self {
            module_names: ModuleNames::Any,
            ..self
        }
    }

    /// Lets the name of a module stand for all of its functions, if it has an extension.
    pub(super) fn or_modules_with_extensions(self) -> Self {
        Self {
            module_names: ModuleNames::WithExtension,
            ..self
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.patterns.is_empty()
    }

    /// Stops reading a pattern as a regular expression if it is the name of a function of `profile`.
    /// For one that is no valid expression, being part of a name is enough. It also notes which
    /// patterns are found in a function's name, since those then do not stand for a module.
    pub(super) fn recognize_names(&mut self, profile: &Profile) {
        for pattern in &mut self.patterns {
            if self.module_names == ModuleNames::Any && !pattern.is_in_function_name {
                let mut named = function_ids(profile).filter(|&id| !profile[id].is_nameless());
                pattern.is_in_function_name = named.any(|id| pattern.matches_function(profile, id));
            }
            let is_name = match &pattern.regex {
                None => continue,
                Some(Ok(_)) => function_ids(profile).any(|id| pattern.is_name_of(profile, id)),
                Some(Err(_)) => {
                    function_ids(profile).any(|id| pattern.matches_function(profile, id))
                        || profile
                            .modules
                            .iter()
                            .any(|module| pattern.is_file_name_of(module))
                        || has_unread_inlined(profile, |name| pattern.matches(name))
                }
            };
            if is_name {
                pattern.regex = None;
            }
        }
    }

    /// Refuses a pattern that is no valid expression, and has not been recognized as a name.
    pub(super) fn check_syntax(&self) -> Result<()> {
        for Pattern { text, regex, .. } in &self.patterns {
            if let Some(Err(error)) = regex {
                // The rest of the message draws the pattern over several lines.
                let message = error.to_string();
                let cause = message.rsplit("error: ").next().unwrap_or_default();
                let cause = format!(
                    "`{text}` is in no function's name, and is not a valid pattern: {cause}"
                );
                return Err(Error::usage(cause)
                    .with_source(error.clone())
                    .with_hint(self.correction.clone()));
            }
        }
        Ok(())
    }

    /// Whether any pattern is found in `name`.
    pub(super) fn matches(&self, name: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.matches(name))
    }

    /// Whether any pattern stands for all the functions of `module`. One that is also found in a function's
    /// name needs an extension, since a program is often called like one of its functions.
    pub(super) fn matches_module(&self, module: &Module) -> bool {
        self.patterns.iter().any(|pattern| match self.module_names {
            ModuleNames::None => false,
            ModuleNames::Any if !pattern.is_in_function_name => pattern.matches_module(module),
            _ => pattern.text.contains('.') && pattern.is_file_name_of(module),
        })
    }

    /// For each function of `profile`, whether a pattern matches one of its names or, where modules
    /// are allowed, its module.
    pub(super) fn match_each_function(&self, profile: &Profile) -> Vec<bool> {
        let is_chosen_module =
            Vec::from_iter(profile.modules.iter().map(|it| self.matches_module(it)));
        let matches = |id: FunctionId| {
            let (module, mut patterns) = (profile[id].module, self.patterns.iter());
            module.is_some_and(|module| is_chosen_module[module.index()])
                || patterns.any(|pattern| pattern.matches_function(profile, id))
        };
        function_ids(profile).map(matches).collect()
    }

    /// What these patterns match in `profile`. A function with no frame does not count: it may be
    /// that of the other side of a comparison, or a clone that counts as its original.
    pub(super) fn presence(&self, profile: &Profile, inlined_code: InlinedCode) -> Presence {
        let is_match = self.match_each_function(profile);
        let mut presence = Presence::Absent;
        for frame in &profile.frames {
            if !is_match[frame.function.index()] {
                continue;
            }
            if !frame.inlined || inlined_code == InlinedCode::AsRead {
                return Presence::InFrames;
            }
            presence = Presence::OnlyInlined;
        }
        if presence == Presence::Absent && self.matches_unread_inlined(profile) {
            return Presence::OnlyInlined;
        }
        presence
    }

    /// Whether a pattern matches a function that was inlined at a frame whose lines have not been read.
    pub(super) fn matches_unread_inlined(&self, profile: &Profile) -> bool {
        !self.is_empty() && has_unread_inlined(profile, |name| self.matches(name))
    }

    /// The patterns as the user gave them.
    pub(super) fn texts(&self) -> Vec<String> {
        self.patterns
            .iter()
            .map(|pattern| pattern.text.clone())
            .collect()
    }
}

impl Pattern {
    /// Whether the pattern is found in `name`, as a regular expression or as plain text.
    fn matches(&self, name: &str) -> bool {
        matches!(&self.regex, Some(Ok(regex)) if regex.is_match(name)) || self.is_text_in(name)
    }

    /// Whether the pattern is found in any name of the function, or is the name of its row.
    fn matches_function(&self, profile: &Profile, id: FunctionId) -> bool {
        profile[id].all_names().any(|name| self.matches(name)) || self.is_name_of(profile, id)
    }

    /// Whether the pattern is the path of `module`, or matches its file name but for extensions.
    fn matches_module(&self, module: &Module) -> bool {
        let name = module.name();
        let found = self
            .regex
            .iter()
            .flatten()
            .find_map(|regex| regex.find(name));
        self.is_file_name_of(module)
            || found.is_some_and(|it| it.start() == 0 && is_extension(&name[it.end()..]))
    }

    /// Whether the text, with or without escapes, is the path of `module` or its file name, perhaps
    /// without the last extensions: `libz.so` for `libz.so.1.3`.
    fn is_file_name_of(&self, module: &Module) -> bool {
        let unescaped = self.text.replace('\\', "");
        self.text == *module.path
            || unescaped == *module.path
            || module
                .name()
                .strip_prefix(&unescaped)
                .is_some_and(is_extension)
    }

    /// Whether the text is found in `name` as that is printed. An ellipsis stands for anything.
    fn is_text_in(&self, name: &str) -> bool {
        let name = printable(name);
        let mut parts = self.text.split(ELLIPSIS);
        let rest = parts.try_fold(&*name, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some()
    }

    /// Whether the text is what a table may call the function: its name, perhaps abridged, or with
    /// a mark that tells it from its namesakes, or with the names that were folded into it.
    fn is_name_of(&self, profile: &Profile, id: FunctionId) -> bool {
        let function = &profile[id];
        let Some(suffix) = self.text.strip_prefix(&*printable(&function.name)) else {
            return self.text.contains(ELLIPSIS) && self.is_text_in(&function.name);
        };
        let suffix = suffix.split(FOLDED_NAMES).next().unwrap_or_default();
        let module = function.module.map(|module| &profile[module]);
        let mut marks = MARKS.iter().filter_map(|mark| mark(id, function, module));
        suffix.is_empty() || marks.any(|mark| suffix == format!(" ({mark})"))
    }
}

/// Whether `rest`, which ends a file name, is nothing but extensions.
fn is_extension(rest: &str) -> bool {
    rest.is_empty() || rest.starts_with('.')
}

fn function_ids(profile: &Profile) -> impl Iterator<Item = FunctionId> {
    (0..profile.functions.len()).map(FunctionId::new)
}

/// Whether `matches` accepts the name of a function that was inlined at a frame whose lines have
/// not been read.
fn has_unread_inlined(profile: &Profile, matches: impl Fn(&str) -> bool) -> bool {
    profile.frames.iter().any(|frame| {
        let lines = profile.unread_lines(frame);
        let mut inlined = lines.iter().filter_map(|line| line.inlined.as_ref());
        inlined.any(|function| matches(&function.name))
    })
}
