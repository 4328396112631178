//! Rules that sort samples into named groups, with the meaning that they have in dmprof.
//!
//! A sample belongs to the first rule, from the top, of its own region type whose patterns all
//! match. A pattern is a Python regular expression for the whole of a stack's function names,
//! innermost first, joined by spaces.
//!
//! ```
//! use gmonfix::{files::Input, policy::Policy};
//!
//! let text = "fonts    malloc  .*cache::add_entry font::load.*
//!             strings  malloc  .*(text::|std::basic_string).*";
//! let policy = Policy::parse(&Input::from_bytes("parts.policy", text)?)?;
//! # Ok::<(), gmonfix::Error>(())
//! ```

mod classify;
mod clues;
mod json;
mod names;
mod pattern;
mod python;
mod sieve;
mod text;

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

pub(crate) use classify::{Classified, Verdict};
use pattern::Pattern;

use crate::files::{self, Input};
use crate::text::shortened;
use crate::{Error, ErrorKind, Result, Warning};

const MAX_RULES: usize = 10_000;
const MAX_SIZE: usize = 16 << 20;

/// A policy file, ready to classify samples.
#[derive(Clone, Debug)]
pub struct Policy {
    path: PathBuf,
    pub(crate) rules: Vec<Rule>,
    /// The names of groups and figures, in the order in which to show them.
    pub(crate) columns: IndexSet<String>,
    pub(crate) warnings: Vec<Warning>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    /// The position of its group in [`Policy::columns`].
    pub column: usize,
    pub region: Region,
    pub line: usize,
    /// The rule as its file has it, on one line.
    pub text: String,
    patterns: Patterns,
}

/// A pattern that is missing matches anything.
#[derive(Clone, Debug, Default)]
struct Patterns {
    functions: Option<Pattern>,
    files: Option<Pattern>,
    type_name: Option<Pattern>,
    mapped_path: Option<Pattern>,
    mapped_permissions: Option<Pattern>,
}

/// How memory was obtained.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    Malloc,
    Mmap,
    /// Mapped in a way that the profiler did not see, so it has no stack.
    Unhooked,
}

impl Region {
    /// `None` for the two types that classify nothing and ask for a figure.
    fn parse(name: &str) -> Result<Option<Self>> {
        match &*name.trim().to_ascii_lowercase() {
            "malloc" => Ok(Some(Self::Malloc)),
            "mmap" => Ok(Some(Self::Mmap)),
            "unhooked" => Ok(Some(Self::Unhooked)),
            "default" | "optional" => Ok(None),
            _ => Err(Error::malformed(format!(
                "`{}` is not a region type: malloc, mmap, unhooked, default or optional",
                shortened(name, 40)
            ))),
        }
    }
}

impl Policy {
    /// Reads a policy in either of dmprof's forms, text or JSON.
    pub fn parse(input: &Input) -> Result<Self> {
        let mut policy = Self {
            path: input.path().to_owned(),
            rules: Vec::new(),
            columns: IndexSet::new(),
            warnings: Vec::new(),
        };
        match policy.read(input.bytes()) {
            Ok(()) => Ok(policy),
            Err(error) => Err(error.in_file(input.path())),
        }
    }

    fn read(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() > MAX_SIZE {
            let cause = "it is larger than the limit of 16 MiB for a policy";
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let source = files::text::decode(bytes);
        if source.trim_start().starts_with('{') {
            self.read_json(&source)?;
        } else {
            self.read_text(&source)?;
        }
        if self.columns.is_empty() {
            let cause = "it has no rules; a rule is a line such as `fonts malloc .*font::.*`";
            return Err(Error::malformed(cause));
        }
        Ok(())
    }

    /// The file that it was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a rule looks at source files, which only profiles read with their lines have.
    pub fn needs_lines(&self) -> bool {
        self.rules.iter().any(|rule| rule.patterns.files.is_some())
    }

    fn column(&mut self, name: &str) -> usize {
        self.columns.insert_full(name.to_owned()).0
    }
}

/// Called before any rule is compiled, so that the refusal is quick.
fn check_rule_count(count: usize) -> Result<()> {
    if count > MAX_RULES {
        let cause = "it has more rules than the limit of 10,000";
        return Err(Error::new(ErrorKind::Limit, cause));
    }
    Ok(())
}
