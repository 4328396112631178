//! What the profiles of a report say about themselves, each thing once.

use std::path::PathBuf;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::Warning;
use crate::diagnostic::Warnings;
use crate::profile::Profile;

#[derive(Default)]
pub(super) struct Remarks {
    warnings: Warnings,
    pub notes: IndexSet<String, RandomState>,
    pub inputs: IndexSet<PathBuf, RandomState>,
}

impl Remarks {
    pub(super) fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }

    /// Adds the warnings, notes and inputs of `profile` that are new.
    pub(super) fn add_profile(&mut self, profile: &Profile) {
        self.warnings.extend(profile.warnings.iter().cloned());
        self.notes.extend(profile.notes.iter().cloned());
        self.inputs.extend(profile.inputs.iter().cloned());
    }

    /// Adds those of `other` that are new.
    pub(super) fn append(&mut self, other: Self) {
        self.warnings.extend(other.warnings);
        self.notes.extend(other.notes);
        self.inputs.extend(other.inputs);
    }

    /// The warnings in order. Where there are very many of one kind, a last one counts the rest.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        self.warnings.abridged()
    }
}
