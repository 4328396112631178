//! Says what a file is, when it was given as a profile and is none.

use super::{Format, foreign, log, perf_script};
use crate::diagnostic::NOT_UTF8;
use crate::files::{Input, text};
use crate::{Error, ErrorKind, Hint, Result};

/// The format of a file that was given as a profile, or an error that says what it is instead.
pub(crate) fn format_of_profile(file: &Input) -> Result<Format> {
    match Format::detect(file.bytes()) {
        other @ (None | Some(Format::Core | Format::Minidump | Format::Binary)) => {
            Err(not_a_profile(file, other))
        }
        Some(format) => Ok(format),
    }
}

/// The error for a file that holds no profile. `format` is what it was recognized as.
pub(crate) fn not_a_profile(file: &Input, format: Option<Format>) -> Error {
    /// The shortest header of a gmon.out and its first record take more bytes than this.
    const SHORTEST_PROFILE: usize = 24;
    let (path, length) = (file.path().to_owned(), file.bytes().len());
    let (cause, hint) = if format == Some(Format::Core) {
        ("this is a core file".into(), Some(Hint::ScanCore(path)))
    } else if format == Some(Format::Minidump) {
        ("this is a minidump".into(), Some(Hint::ShowStacks(path)))
    } else if format == Some(Format::Binary) {
        let cause = "this is a binary, not a profile";
        (cause.into(), Some(Hint::ListSymbols(path)))
    } else if let Some(explanation) = foreign::explanation(file.bytes()) {
        (explanation.into(), None)
    } else if length == 0 {
        let cause = "the file is empty; did the program that wrote it exit normally?";
        (cause.into(), None)
    } else if log::has_frames(file.bytes()) {
        let cause = "this is a log with stacks, but with no leak report to add up";
        (cause.into(), Some(Hint::NameLogFrames))
    } else if perf_script::lacks_fields(file.bytes()) {
        (perf_script::FIELDS_TO_KEEP.into(), None)
    } else if length < SHORTEST_PROFILE {
        let cause = format!("the file ends at byte {length}: it is truncated, or not a profile");
        (cause, None)
    } else {
        let mut cause =
            "this is not a gmon.out, a heap dump or a profile in any known format".to_owned();
        if !text::is_text(file.bytes()) {
            cause += &format!("; if it is meant to be text, {NOT_UTF8}");
        }
        (cause, None)
    };
    Error::new(ErrorKind::Unsupported, cause)
        .with_hint(hint)
        .in_file(file.path())
}
