//! The collector that keeps each warning once.

use std::ops::Deref;

use foldhash::{HashMap, HashSet};

use super::{Facts, MoreOfAKind, Warning};

/// A thousand files may each have the same fault.
const MAX_OF_A_KIND: usize = 40;

/// Warnings in the order in which they came, without repeats.
#[derive(Clone, Debug, Default)]
pub(crate) struct Warnings {
    list: Vec<Warning>,
    said: HashSet<Identity>,
}

/// What two warnings have in common if one repeats the other: their code, and what they are about.
type Identity = (&'static str, String);

/// The key by which repeats are known: the warning's code and its message. For a gap it is the gap's
/// subject in place of the message, and a leak warning about the program has only its code.
fn identity(warning: &Warning) -> Identity {
    let subject = match (warning.gap_subject(), warning.facts()) {
        // A module's share differs from dump to dump, and its lack of names is still one fault.
        (Some(place), _) => place.to_owned(),
        (_, Facts::Leak(facts)) if facts.is_about_the_program() => String::new(),
        _ => warning.to_string(),
    };
    (warning.code(), subject)
}

impl Warnings {
    /// Adds `warning`, unless it repeats one that is here.
    pub(crate) fn push(&mut self, warning: Warning) {
        if self.said.insert(identity(&warning)) {
            self.list.push(warning);
        }
    }

    /// Removes the warnings that `keep` refuses. They may then be added again.
    pub(crate) fn retain(&mut self, mut keep: impl FnMut(&Warning) -> bool) {
        self.list.retain(|warning| {
            let is_kept = keep(warning);
            if !is_kept {
                self.said.remove(&identity(warning));
            }
            is_kept
        });
    }

    /// The warnings in order. Where very many have one code, a last one counts the rest.
    pub(crate) fn abridged(&self) -> Vec<Warning> {
        let mut totals = HashMap::<&str, usize>::default();
        for warning in &self.list {
            *totals.entry(warning.code()).or_default() += 1;
        }
        let (mut seen, mut shown) = (HashMap::<&str, usize>::default(), Vec::new());
        for warning in &self.list {
            let count = seen.entry(warning.code()).or_default();
            *count += 1;
            if *count <= MAX_OF_A_KIND {
                shown.push(warning.clone());
            } else if *count == MAX_OF_A_KIND + 1 {
                shown.push(Warning::new(MoreOfAKind {
                    count: totals[warning.code()] - MAX_OF_A_KIND,
                    first: warning.clone(),
                }));
            }
        }
        shown
    }
}

impl Deref for Warnings {
    type Target = [Warning];

    fn deref(&self) -> &[Warning] {
        &self.list
    }
}

impl Extend<Warning> for Warnings {
    fn extend<I: IntoIterator<Item = Warning>>(&mut self, warnings: I) {
        for warning in warnings {
            self.push(warning);
        }
    }
}

impl FromIterator<Warning> for Warnings {
    fn from_iter<I: IntoIterator<Item = Warning>>(warnings: I) -> Self {
        let mut collected = Self::default();
        collected.extend(warnings);
        collected
    }
}

impl IntoIterator for Warnings {
    type Item = Warning;
    type IntoIter = std::vec::IntoIter<Warning>;

    fn into_iter(self) -> Self::IntoIter {
        self.list.into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diagnostic::{DumpWarning, GapCause, NameWarning};

    fn not_utf8(file: impl std::fmt::Display) -> Warning {
        Warning::new(DumpWarning::NotUtf8).about(file)
    }

    #[test]
    fn a_repeat_is_dropped_until_the_first_is_removed() {
        let mut warnings = Warnings::from_iter(["a", "b", "a"].map(not_utf8));
        assert_eq!(*warnings, ["a", "b"].map(not_utf8));
        warnings.retain(|warning| *warning != not_utf8("a"));
        warnings.push(not_utf8("a"));
        assert_eq!(*warnings, ["b", "a"].map(not_utf8));
    }

    #[test]
    fn a_nameless_module_is_one_warning_whatever_its_figures() {
        let gap = |(place, frames): (&str, usize)| {
            Warning::new(NameWarning::Gap {
                place: place.to_owned(),
                frames,
                share: None,
                cause: GapCause::KernelCode,
            })
        };
        let warnings = Warnings::from_iter([("a", 1), ("a", 2), ("b", 2)].map(gap));
        assert_eq!(*warnings, [("a", 1), ("b", 2)].map(gap));
    }

    #[test]
    fn very_many_of_a_kind_end_in_one_that_counts_the_rest() {
        let shown = Warnings::from_iter((0..100).map(not_utf8)).abridged();
        assert_eq!(shown.len(), MAX_OF_A_KIND + 1);
        let last = &shown[MAX_OF_A_KIND];
        assert_eq!(last.code(), "not-utf8");
        let start = "and 60 more warnings like this: 40: it is not UTF-8";
        assert!(last.to_string().starts_with(start), "{last}");
    }
}
