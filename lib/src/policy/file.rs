//! A policy file in either of its two forms.

use std::path::{Path, PathBuf};

use indexmap::IndexSet;

use super::rule::{Rule, RuleList};
use super::{json, text};
use crate::files::{self, Input};
use crate::{Error, ErrorKind, Result, Warning};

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

impl Policy {
    /// Reads a policy in either of dmprof's forms, text or JSON. One that is over 16 MiB, or names
    /// no group or figure, is an error.
    pub fn parse(input: &Input) -> Result<Self> {
        let path = input.path();
        if input.bytes().len() > MAX_SIZE {
            let cause = "it is larger than the limit of 16 MiB for a policy";
            return Err(Error::new(ErrorKind::Limit, cause).in_file(path));
        }
        let mut warnings = Vec::new();
        let list = files::text::parse(input, &mut warnings, read_either_form)?;
        let about_rules = list.warnings.into_iter();
        warnings.extend(about_rules.map(|warning| warning.about(path.display())));
        Ok(Self {
            path: path.to_owned(),
            rules: list.rules,
            columns: list.columns,
            warnings,
        })
    }

    /// The file that the policy was read from.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether a rule looks at source files, which only profiles read with their lines have.
    pub fn needs_lines(&self) -> bool {
        self.rules.iter().any(|rule| rule.patterns.files.is_some())
    }
}

/// Reads the JSON form if `source` starts with a brace, and the text form otherwise. A policy that
/// names no group or figure is an error.
fn read_either_form(source: &str) -> Result<RuleList> {
    let list = if source.trim_start().starts_with('{') {
        json::read(source)?
    } else {
        text::read(source)?
    };
    if list.columns.is_empty() {
        let cause = "it has no rules; a rule is a line such as `fonts malloc .*font::.*`";
        return Err(Error::malformed(cause));
    }
    Ok(list)
}
