//! What qualifies a result.

use std::fmt;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use super::{Advisor, BinaryWarning, Facts, Hint, ModuleWarning, NameWarning};

/// Something that the user should know about a result: what was dropped, guessed or left unchecked.
///
/// It displays as an explanation for a person, whose wording may change. It serializes as
/// `{code, message}`.
#[derive(Clone, Debug, PartialEq)]
pub struct Warning(Box<Details>);

#[derive(Clone, Debug, PartialEq)]
struct Details {
    /// The files or processes that the warning is about, the outermost first.
    subjects: Vec<String>,
    facts: Facts,
    /// The hint in the words of an [`Advisor`], once one has been asked.
    advice: Option<String>,
}

impl Warning {
    pub(crate) fn new(facts: impl Into<Facts>) -> Self {
        Self(Box::new(Details {
            subjects: Vec::new(),
            facts: facts.into(),
            advice: None,
        }))
    }

    /// Starts the message with the name of the file or process that it is about.
    pub(crate) fn about(mut self, subject: impl fmt::Display) -> Self {
        self.0.subjects.insert(0, subject.to_string());
        self
    }

    pub(crate) fn facts(&self) -> &Facts {
        &self.0.facts
    }

    /// A stable name for the kind of warning, such as `few-samples`.
    pub fn code(&self) -> &'static str {
        self.facts().topic().code()
    }

    /// What would cure it.
    pub fn hint(&self) -> Option<Hint> {
        self.facts().topic().hint()
    }

    /// A copy whose message ends with its hint, in the words of `advisor`.
    #[must_use]
    pub fn advised(&self, advisor: Advisor) -> Self {
        let mut advised = self.clone();
        if advised.0.advice.is_none() {
            advised.0.advice = self.hint().and_then(|hint| advisor.advice(&hint));
        }
        advised
    }

    /// The binary that the user gave, if it says that no frame of a stack is in it.
    pub(crate) fn unused_binary(&self) -> Option<&std::path::Path> {
        match self.facts() {
            Facts::Module(ModuleWarning::UnusedBinary { binary, .. }) => Some(binary),
            _ => None,
        }
    }

    /// Whether it says that a binary which the user gave is none of the modules, of a dump or of a
    /// gmon.out.
    pub(crate) fn is_unused_binary(&self) -> bool {
        matches!(
            self.facts(),
            Facts::Module(ModuleWarning::UnusedBinary { .. } | ModuleWarning::NotInProfile { .. })
        )
    }

    /// Whether it says that source lines were asked for and are not there.
    pub(crate) fn is_lack_of_lines(&self) -> bool {
        matches!(self.facts(), Facts::Binary(BinaryWarning::NoLines(_)))
    }

    /// If it gives the share of a gap in a profile's names, what that gap is in, such as the path
    /// of a module. That is empty for the warning that counts further gaps.
    pub(crate) fn gap_subject(&self) -> Option<&str> {
        match self.facts() {
            Facts::Name(NameWarning::Gap { place, .. }) => Some(place),
            Facts::Name(NameWarning::MoreGaps { .. }) => Some(""),
            _ => None,
        }
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for subject in &self.0.subjects {
            write!(f, "{subject}: ")?;
        }
        f.write_str(&self.facts().topic().words())?;
        match &self.0.advice {
            Some(advice) => write!(f, "; {advice}"),
            None => Ok(()),
        }
    }
}

impl Serialize for Warning {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_struct("Warning", 2)?;
        object.serialize_field("code", self.code())?;
        object.serialize_field("message", &self.to_string())?;
        object.end()
    }
}
