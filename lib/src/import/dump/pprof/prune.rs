//! Applies a profile's `drop_frames` and `keep_frames`, which name its allocator's or profiler's
//! functions.

use super::strings::Strings;
use crate::Result;
use crate::diagnostic::DumpWarning;
use crate::format::pprof;
use crate::profile::{Builder, FrameId, Function, names};

/// Knows which frames a profile says to drop.
#[derive(Default)]
pub(super) struct Pruner {
    /// An entry for each frame, or none at all if the profile has no pattern.
    is_dropped: Vec<bool>,
}

impl Pruner {
    /// Marks each frame of `builder` whose function matches `drop_frames` and not `keep_frames`. A
    /// pattern that does not compile gives a warning, and then nothing is dropped.
    pub(super) fn new(
        builder: &mut Builder,
        message: &pprof::Profile,
        strings: &Strings,
    ) -> Result<Self> {
        let drop = strings.get(message.drop_frames)?;
        let keep = strings.get(message.keep_frames)?;
        if drop.is_empty() {
            return Ok(Self::default());
        }
        let compiled = [drop, keep].map(|pattern| regex::Regex::new(&format!("^(?:{pattern})$")));
        let [Ok(drop), Ok(keep)] = compiled else {
            builder.warn(DumpWarning::BadDropPattern);
            return Ok(Self::default());
        };
        let functions = builder.functions.iter().map(|function| {
            let spellings = spellings(function);
            let matches = |regex: &regex::Regex| {
                spellings
                    .iter()
                    .any(|name| !name.is_empty() && regex.is_match(name))
            };
            matches(&drop) && !matches(&keep)
        });
        let functions: Vec<bool> = functions.collect();
        let frames = builder.frames.iter();
        Ok(Self {
            is_dropped: frames
                .map(|frame| functions[frame.function.index()])
                .collect(),
        })
    }

    /// Cuts `stack` as pprof does: at the outermost dropped frame that the program's own code called.
    pub(super) fn prune<'a>(&self, stack: &'a [FrameId]) -> &'a [FrameId] {
        if self.is_dropped.is_empty() {
            return stack;
        }
        let is_dropped = |frame: &FrameId| self.is_dropped[frame.index()];
        let outermost_own = stack.iter().rposition(|frame| !is_dropped(frame));
        let cut = stack[..outermost_own.unwrap_or(0)]
            .iter()
            .rposition(is_dropped);
        &stack[cut.map_or(0, |cut| cut + 1)..]
    }
}

/// The names that pprof may match a function by: as it stands up to its parameters, and as pprof's
/// demangler gives it, with no template arguments or return type either.
fn spellings(function: &Function) -> [String; 3] {
    const ANONYMOUS: &str = "(anonymous namespace)";
    let name = function.name.trim_start_matches('.');
    let mut parentheses = name.match_indices('(').map(|(position, _)| position);
    let parameters = parentheses.find(|&position| !name[position..].starts_with(ANONYMOUS));
    let before_parameters = &name[..parameters.unwrap_or(name.len())];
    // Only a template's name has a return type.
    let without_return_type = if name.ends_with(')') && name.contains('<') {
        names::qualified(name)
    } else {
        String::new()
    };
    [
        before_parameters.to_owned(),
        names::short(name).into_owned(),
        without_return_type,
    ]
}
