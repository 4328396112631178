//! Results on standard output, and messages on standard error.

use std::io::{self, Write};
use std::path::Path;

use clap::builder::styling::{AnsiColor, Style};
use gmonfix::files::Output;
use gmonfix::text::printable;
use gmonfix::{ErrorKind, Warning};

use crate::advice::ADVISOR;

/// What `--format` takes in the commands that write no report.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum AnswerFormat {
    #[default]
    Text,
    Json,
}

pub(crate) fn note(text: &str) {
    message(Style::new(), "", text);
}

pub(crate) fn warnings<'a>(warnings: impl IntoIterator<Item = &'a Warning>) {
    for warning in warnings {
        warn(&warning.advised(ADVISOR).to_string());
    }
}

pub(crate) fn warn(text: &str) {
    message(AnsiColor::Yellow.on_default().bold(), "warning: ", text);
}

pub(crate) fn error(text: &str) {
    message(AnsiColor::Red.on_default().bold(), "error: ", text);
}

/// The crates that read PDBs panic on some damaged files. The library catches that and warns of the
/// file, so Rust's own message would only look like a crash.
pub(crate) fn hide_caught_panics() {
    const PDB_CRATES: [&str; 2] = ["pdb2", "pdb-addr2line"];
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        if !PDB_CRATES.iter().any(|name| file.contains(name)) {
            print(panic);
        }
    }));
}

fn message(style: Style, label: &str, text: &str) {
    // With standard error gone there is nowhere left to complain.
    let _ = writeln!(
        anstream::stderr(),
        "{style}{label}{style:#}{}",
        printable(text)
    );
}

/// Writes to standard output.
pub(crate) fn print(
    contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> gmonfix::Result<()> {
    Output::new("-", None::<&Path>)?.write(contents)
}

/// A reader that stops early, as `head` does, must not change the outcome of a check.
pub(crate) fn ignore_closed_pipe(written: gmonfix::Result<()>) -> gmonfix::Result<()> {
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other,
    }
}

/// Writes a JSON document whose warnings end in advice.
pub(crate) fn json(
    out: &mut dyn Write,
    body: &impl serde::Serialize,
    warnings: &[Warning],
) -> io::Result<()> {
    let warnings: Vec<_> = warnings
        .iter()
        .map(|warning| warning.advised(ADVISOR))
        .collect();
    gmonfix::export::json(out, body, &warnings)
}

/// The width of the terminal, if standard output is one.
pub(crate) fn width() -> Option<usize> {
    terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0.into())
}

/// A path as it would be typed into a shell.
pub(crate) fn quoted(path: impl AsRef<Path>) -> String {
    let mut path = path.as_ref().to_string_lossy();
    // A command would take it for an option.
    if path.starts_with('-') && path != "-" {
        path = format!("./{path}").into();
    }
    // A Unix shell still acts on these between double quotes.
    if cfg!(unix) && path.contains(['$', '`', '"', '\\', '!']) {
        return format!("'{}'", path.replace('\'', r"'\''"));
    }
    let is_plain = |c: char| c.is_alphanumeric() || "/\\.-_+:".contains(c);
    if path.chars().all(is_plain) {
        path.into_owned()
    } else {
        format!("\"{path}\"")
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::quoted;

    #[test]
    fn a_shell_reads_a_quoted_path_as_that_path() {
        for path in [
            "gmon.out",
            "my app",
            "it's",
            "$(echo x)",
            "`echo x`'s",
            r#"a"b\c"#,
        ] {
            let script = format!("printf %s {}", quoted(path));
            let printed = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&printed.stdout), path);
        }
    }
}
