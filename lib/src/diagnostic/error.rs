//! What stops a job.

use std::fmt;
use std::io;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

use super::Hint;
use crate::address::ParseHexError;

/// The result of everything in this crate that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job could not be done. It displays as `file: place: cause`.
///
/// Where the operating system or another library failed, its error is the
/// [`source`](std::error::Error::source). The cause already quotes it.
#[derive(Debug)]
pub struct Error(Box<Details>);

/// The class of an [`Error`], for callers that react to some of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The operating system refused a read or a write.
    Io,
    /// The reader of a pipe went away.
    BrokenPipe,
    /// A file breaks the rules of its format.
    Malformed,
    /// A file ends in the middle of a record.
    Truncated,
    /// A file is past one of the documented limits.
    Limit,
    /// A file is of a kind that this job does not take.
    Unsupported,
    /// A binary or an address contradicts the profile.
    Mismatch,
    /// The evidence allows several answers.
    Ambiguous,
    /// A symbol, module, metric or group does not exist.
    NotFound,
    /// The options contradict each other, or one that is needed is missing.
    Usage,
}

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    path: Option<PathBuf>,
    place: Option<Place>,
    cause: String,
    hint: Option<Hint>,
    /// Nothing changes a source once it is stored, so a panic cannot leave it half updated.
    source: Option<AssertUnwindSafe<Source>>,
}

type Source = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Copy, Debug)]
enum Place {
    Byte(u64),
    Line(usize),
    Column(usize, usize),
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self(Box::new(Details {
            kind,
            path: None,
            place: None,
            cause: cause.into(),
            hint: None,
            source: None,
        }))
    }

    pub(crate) fn malformed(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Malformed, cause)
    }

    pub(crate) fn usage(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, cause)
    }

    /// A failed system call, as in `cannot read it: No such file or directory`.
    pub(crate) fn io(action: &str, error: io::Error) -> Self {
        let kind = match error.kind() {
            io::ErrorKind::BrokenPipe => ErrorKind::BrokenPipe,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format!("cannot {action}: {error}")).with_source(error)
    }

    /// Keeps the error of the operating system or of another library that led to this one.
    pub(crate) fn with_source(mut self, source: impl Into<Source>) -> Self {
        self.0.source = Some(AssertUnwindSafe(source.into()));
        self
    }

    /// Sets the hint that says what would cure this error, in place of any earlier one.
    pub(crate) fn with_hint(mut self, hint: impl Into<Option<Hint>>) -> Self {
        self.0.hint = hint.into();
        self
    }

    /// Names the file, unless a nearer caller already has.
    pub(crate) fn in_file(mut self, path: impl AsRef<Path>) -> Self {
        self.0.path.get_or_insert_with(|| path.as_ref().to_owned());
        self
    }

    /// Adds a clause to the cause.
    pub(crate) fn and(mut self, more: impl fmt::Display) -> Self {
        let separator = if self.0.cause.ends_with('?') {
            " As it is,"
        } else {
            ";"
        };
        self.0.cause = format!("{}{separator} {more}", self.0.cause);
        self
    }

    pub(crate) fn at_byte(self, offset: u64) -> Self {
        self.at(Place::Byte(offset))
    }

    /// Sets the line that the error is at, counted from 1, unless it has a place already.
    pub(crate) fn at_line(self, line: usize) -> Self {
        self.at(Place::Line(line))
    }

    /// Sets the line and the column that the error is at, counted from 1, unless it has a place
    /// already.
    pub(crate) fn at_column(self, line: usize, column: usize) -> Self {
        self.at(Place::Column(line, column))
    }

    /// Sets the place in the file, unless a nearer caller already has.
    fn at(mut self, place: Place) -> Self {
        self.0.place.get_or_insert(place);
        self
    }

    /// The class of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The file that this error is about.
    pub fn path(&self) -> Option<&Path> {
        self.0.path.as_deref()
    }

    /// The line of a text file that this error is about, counted from 1.
    pub fn line(&self) -> Option<usize> {
        match self.0.place? {
            Place::Line(line) | Place::Column(line, _) => Some(line),
            Place::Byte(_) => None,
        }
    }

    /// The position in a binary file that this error is about, in bytes from its start.
    pub fn offset(&self) -> Option<u64> {
        match self.0.place? {
            Place::Byte(offset) => Some(offset),
            Place::Line(_) | Place::Column(..) => None,
        }
    }

    /// What would cure this error.
    pub fn hint(&self) -> Option<&Hint> {
        self.0.hint.as_ref()
    }
}

impl From<ParseHexError> for Error {
    fn from(error: ParseHexError) -> Self {
        Self::usage(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        let AssertUnwindSafe(source) = self.0.source.as_ref()?;
        Some(source.as_ref())
    }
}

impl fmt::Display for Details {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(f, "{}: ", path.display())?;
        }
        match self.place {
            Some(Place::Byte(offset)) => write!(f, "byte {offset}: ")?,
            Some(Place::Line(line)) => write!(f, "line {line}: ")?,
            Some(Place::Column(line, column)) => write!(f, "line {line}, column {column}: ")?,
            None => {}
        }
        f.write_str(&self.cause)
    }
}

/// An [`Error`] in spite of which the job went on, as a warning keeps it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Failure {
    pub cause: String,
    pub hint: Option<Hint>,
}

impl From<&Error> for Failure {
    fn from(error: &Error) -> Self {
        Self {
            cause: error.to_string(),
            hint: error.hint().cloned(),
        }
    }
}
