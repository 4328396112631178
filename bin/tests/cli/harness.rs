//! A scratch folder to run gmonfix and its peers in.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const GMONFIX: &str = env!("CARGO_BIN_EXE_gmonfix");

/// Defines `run`, a shell function that runs a Windows program once, and fails if that hangs. Wine's
/// services would hold a pipe open, so the output goes through a file.
///
/// Left to itself, Debian's Wine ends its server the moment that no program runs, and a program that
/// connects just then fails. So this starts one that stays for a minute, unless one is there already.
///
/// A short 32-bit program must be linked with `"${await_threads[@]}"`, for the reason in that file.
pub(crate) const WINE: &str = concat!(
    r#"wineserver -p60 >/dev/null 2>&1 || true
    run() {
        rm -f gmon.*
        WINEDEBUG=-all timeout -k 1 60 wine "$@" >log 2>&1 || { local status=$?; cat log >&2; return $status; }
        cat log
    }
    await_threads=(-Wl,--wrap=main '"#,
    env!("CARGO_MANIFEST_DIR"),
    "/tests/cli/await_threads.c')"
);

/// A path in the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .parent()
        .unwrap()
        .join(path)
}

pub(crate) struct Scratch(TempDir);

impl Scratch {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A copy of what is in `samples/NAME`.
    pub(crate) fn with_sample(name: &str) -> Self {
        let scratch = Self::new();
        scratch.copy_from(&repository("samples").join(name), "");
        scratch
    }

    /// Copies what is in `folder` to the subfolder `to`.
    pub(crate) fn copy_from(&self, folder: &Path, to: impl AsRef<Path>) {
        fs::create_dir_all(self.path(&to)).unwrap();
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            let to = to.as_ref().join(entry.file_name());
            if entry.path().is_dir() {
                self.copy_from(&entry.path(), to);
            } else if entry.file_name() != "gmon2.out" {
                fs::copy(entry.path(), self.path(to)).unwrap();
            }
        }
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// Runs gmonfix with `arguments`, which are split at white space.
    pub(crate) fn gmonfix(&self, arguments: &str) -> Run {
        self.run(Command::new(GMONFIX).args(arguments.split_whitespace()))
    }

    /// Runs a shell script, in which `gmonfix` is the command under test, for at most five minutes.
    pub(crate) fn shell(&self, script: &str) -> Run {
        let folder = Path::new(GMONFIX).parent().unwrap().display();
        let path = format!("{folder}:{}", std::env::var("PATH").unwrap());
        let bash = ["-k", "1", "300", "bash", "-euo", "pipefail", "-c", script];
        self.run(Command::new("timeout").args(bash).env("PATH", path))
    }

    pub(crate) fn run(&self, command: &mut Command) -> Run {
        let output = command.current_dir(&self.0).stdin(Stdio::null()).output();
        let output = output.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Run {
            command: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

pub(crate) struct Run {
    pub command: String,
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub(crate) fn exits(self, status: i32) -> Self {
        assert_eq!(
            self.status,
            Some(status),
            "{}\n{}\n{}",
            self.command,
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that standard error has `text`.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "{}: no `{text}` in:\n{}",
            self.command,
            self.stderr
        );
        self
    }

    /// Asserts that standard output has `text`.
    #[track_caller]
    pub(crate) fn prints(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text),
            "{}: no `{text}` in:\n{}",
            self.command,
            self.stdout
        );
        self
    }

    /// The JSON on the standard output of a run that succeeded.
    #[track_caller]
    pub(crate) fn json(self) -> Value {
        let run = self.ok();
        serde_json::from_str(&run.stdout).unwrap_or_else(|error| panic!("{error}:\n{}", run.stdout))
    }
}

/// The element of the JSON array `rows` whose `name` is `name`.
#[track_caller]
pub(crate) fn named<'a>(rows: &'a Value, name: &str) -> &'a Value {
    let found = rows
        .as_array()
        .unwrap()
        .iter()
        .find(|row| row["name"] == name);
    found.unwrap_or_else(|| panic!("no `{name}` in {rows:#}"))
}

/// The codes of a JSON document's warnings.
pub(crate) fn warning_codes(document: &Value) -> Vec<&str> {
    let warnings = document["warnings"].as_array().unwrap();
    warnings
        .iter()
        .map(|warning| warning["code"].as_str().unwrap())
        .collect()
}

/// Changes the first GNU build ID in `file`, as a rebuild that changes no code would.
#[track_caller]
pub(crate) fn change_build_id(file: &mut [u8]) {
    let note = b"\x14\0\0\0\x03\0\0\0GNU\0";
    let start = file.windows(note.len()).position(|bytes| bytes == note);
    file[start.unwrap() + note.len()] ^= 1;
}
