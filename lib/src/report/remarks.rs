//! What the profiles of a report say about themselves, each thing once.

use std::path::PathBuf;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use crate::Warning;
use crate::profile::Profile;
use crate::text::counted;

/// A thousand files may each have the same fault.
const MAX_WARNINGS_OF_A_KIND: usize = 40;

#[derive(Default)]
pub(super) struct Remarks {
    /// Each warning by its code and its subject. A module's share differs from dump to dump, so
    /// the subject of such a warning is the module, and that of any other is its whole message.
    warnings: IndexMap<(&'static str, String), Warning, RandomState>,
    pub notes: IndexSet<String, RandomState>,
    pub inputs: IndexSet<PathBuf, RandomState>,
}

impl Remarks {
    pub(super) fn warn(&mut self, warning: Warning) {
        let key = (warning.code, warning.message.clone());
        self.warnings.entry(key).or_insert(warning);
    }

    /// Adds the warnings, notes and inputs of `profile` that are new.
    pub(super) fn add_profile(&mut self, profile: &Profile) {
        for warning in &profile.warnings {
            let subject = profile.gap_subject(warning).unwrap_or(&warning.message);
            let entry = self.warnings.entry((warning.code, subject.to_owned()));
            entry.or_insert_with(|| warning.clone());
        }
        self.notes.extend(profile.notes.iter().cloned());
        self.inputs.extend(profile.inputs.iter().cloned());
    }

    /// Adds those of `other` that are new.
    pub(super) fn append(&mut self, other: Self) {
        for (key, warning) in other.warnings {
            self.warnings.entry(key).or_insert(warning);
        }
        self.notes.extend(other.notes);
        self.inputs.extend(other.inputs);
    }

    /// The warnings in order. Where there are very many of one kind, a last one counts the rest.
    pub(super) fn warnings(&self) -> Vec<Warning> {
        let mut totals = HashMap::<&str, usize>::default();
        for warning in self.warnings.values() {
            *totals.entry(warning.code).or_default() += 1;
        }
        let (mut seen, mut shown) = (HashMap::<&str, usize>::default(), Vec::new());
        for warning in self.warnings.values() {
            let count = seen.entry(warning.code).or_default();
            *count += 1;
            if *count <= MAX_WARNINGS_OF_A_KIND {
                shown.push(warning.clone());
            } else if *count == MAX_WARNINGS_OF_A_KIND + 1 {
                let more = (totals[warning.code] - MAX_WARNINGS_OF_A_KIND) as u64;
                let message = format!("and {} like this: {warning}", counted(more, "more warning"));
                shown.push(Warning::new(warning.code, message));
            }
        }
        shown
    }
}
