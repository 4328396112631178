//! Applies a profile's `drop_frames` and `keep_frames`, which name its allocator's or profiler's
//! functions.

use super::strings::Strings;
use crate::Result;
use crate::diagnostic::DumpWarning;
use crate::format::pprof;
use crate::profile::{Builder, FrameId, Function, names};

/// Cuts each stack of `builder` as pprof does: at the outermost frame that the program's own code called, and
/// whose function matches `drop_frames` and not `keep_frames`. A pattern that does not compile gives a warning,
/// and then nothing is dropped.
pub(super) fn prune(
    builder: &mut Builder,
    message: &pprof::Profile,
    strings: &Strings,
) -> Result<()> {
    let drop = strings.get(message.drop_frames)?;
    let keep = strings.get(message.keep_frames)?;
    if drop.is_empty() {
        return Ok(());
    }
    let compiled = [drop, keep].map(|pattern| regex::Regex::new(&format!("^(?:{pattern})$")));
    let [Ok(drop), Ok(keep)] = compiled else {
        builder.warn(DumpWarning::BadDropPattern);
        return Ok(());
    };
    let marks = builder.mark_frames(|function| {
        let spellings = spellings(function);
        let matches = |regex: &regex::Regex| {
            spellings
                .iter()
                .any(|name| !name.is_empty() && regex.is_match(name))
        };
        matches(&drop) && !matches(&keep)
    });
    let Some(marks) = marks else {
        return Ok(());
    };
    let is_dropped = |frame: &FrameId| marks[frame.index()];
    builder.trim_stacks(|stack| {
        let outermost_own = stack.iter().rposition(|frame| !is_dropped(frame));
        let cut = stack[..outermost_own.unwrap_or(0)]
            .iter()
            .rposition(is_dropped);
        cut.map_or(0, |cut| cut + 1)
    });
    Ok(())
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
