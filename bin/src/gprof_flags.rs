//! What to tell someone who types one of gprof's flags.

use crate::Usage;

/// gprof's short flag, its long flag, and what does the same here.
const GPROF_FLAGS: [(char, &str, &str); 3] = [
    (
        'p',
        "--flat-profile",
        "`gmonfix report` prints the flat profile",
    ),
    (
        'q',
        "--graph",
        "`gmonfix report --graph` prints the call graph",
    ),
    (
        'A',
        "--annotated-source",
        "`gmonfix report --source REGEX` prints the source with the cost of each line",
    ),
];

/// Returns the error for arguments that failed because they hold one of gprof's flags.
pub(crate) fn gprof_flag_error() -> Option<Usage> {
    let arguments = std::env::args_os().skip(1);
    let arguments: Vec<_> = arguments
        .map(|argument| argument.to_string_lossy().into_owned())
        .collect();
    let command = arguments.first()?;
    if ["record", "runtime", "leaks", "allocator", "symbols"].contains(&command.as_str()) {
        return None;
    }
    for (short, long, ours) in GPROF_FLAGS {
        // `report` has a `--graph` of its own.
        let has_long = command != "report" && arguments.iter().any(|argument| argument == long);
        if has_long
            || arguments
                .iter()
                .any(|argument| is_short_flag(argument, short))
        {
            return Some(Usage(format!(
                "-{short} is a flag of gprof; here {ours}, and `gmonfix report --format gprof` prints gprof's own layout"
            )));
        }
    }
    None
}

/// Whether `argument` is the flag `letter`, alone or after gprof's usual `-b`, as in `-bp`.
fn is_short_flag(argument: &str, letter: char) -> bool {
    argument.strip_prefix('-').is_some_and(|letters| {
        letters.trim_start_matches('b').starts_with(letter) && !is_binary_flag(letters)
    })
}

/// Whether `letters` are our own `-b` and a file name, as in `-bplugin.dll`.
fn is_binary_flag(letters: &str) -> bool {
    letters.starts_with('b') && letters.len() > "bpq".len()
}

/// Whether `error` is about a file whose name is made of gprof's flags. gprof's `-bq` parses here,
/// as a binary called `q`, and fails only when that is opened.
pub(crate) fn is_about_flag_letters(error: &anyhow::Error) -> bool {
    let path = error.downcast_ref().and_then(gmonfix::Error::path);
    let is_flag = |letter| GPROF_FLAGS.iter().any(|&(short, ..)| short == letter);
    path.is_some_and(|path| path.to_string_lossy().chars().all(is_flag))
}
