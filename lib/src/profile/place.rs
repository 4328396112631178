//! A place in the source, by which frames of different profiles are compared.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::{Frame, Profile};
use crate::text::file_name;

/// A function, and a line in it if that is known.
///
/// Two are equal whatever the folders of their files, since a baseline may have been built elsewhere.
#[derive(Clone, Debug, Eq)]
#[non_exhaustive]
pub struct SourcePlace {
    /// The demangled name of the function.
    pub function: Arc<str>,
    /// The source file of the line.
    pub file: Option<Arc<str>>,
    /// The source line.
    pub line: Option<u32>,
}

impl SourcePlace {
    /// The place of a whole function, or of something that stands for one.
    pub(crate) fn named(function: Arc<str>) -> Self {
        Self {
            function,
            file: None,
            line: None,
        }
    }

    /// The function and the line of `frame`.
    pub fn of(profile: &Profile, frame: &Frame) -> Self {
        Self {
            function: Arc::clone(&profile[frame.function].name),
            file: frame.file.clone(),
            line: frame.line,
        }
    }

    /// What places are compared by: the function, the file's name without its folder, and the line.
    fn identity(&self) -> (&str, Option<&str>, Option<u32>) {
        (
            &self.function,
            self.file.as_deref().map(file_name),
            self.line,
        )
    }
}

impl PartialEq for SourcePlace {
    /// Compares the function, the line and the file's name, but not its folder.
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Ord for SourcePlace {
    /// Orders by function, then by the file's name without its folder, then by line.
    fn cmp(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialOrd for SourcePlace {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Hash for SourcePlace {
    /// Hashes the function, the line and the file's name, but not its folder.
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
