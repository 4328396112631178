//! What is kept from one gmon.out of a job to the next.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::binary::BinaryFacts;
use super::checks::forks::ForkDetector;
use super::nearby;
use crate::Warning;
use crate::diagnostic::{ModuleWarning, WhyNotCovered};
use crate::image::{Binaries, Image};

/// The state that the gmon.out files of one job share. It stays small however many there are.
#[derive(Debug, Default)]
pub(crate) struct Batch {
    /// Whether the job has several files.
    pub(super) has_several: bool,
    facts: Vec<Arc<BinaryFacts>>,
    /// The binaries in each folder that has been searched.
    folders: Vec<(PathBuf, Vec<Arc<BinaryFacts>>)>,
    /// The binaries that some file covers.
    used: Vec<Arc<Image>>,
    /// Why the first file that left binaries unused did not cover them.
    pub(super) reason_unused: Option<WhyNotCovered>,
    pub(super) forks: ForkDetector,
}

impl Batch {
    /// Starts a job of so many `files`.
    pub(crate) fn new(files: usize) -> Self {
        Self {
            has_several: files > 1,
            ..Self::default()
        }
    }

    /// Returns what the symbols of `image` show of its profiling. They are scanned only once for
    /// the whole job.
    pub(super) fn binary_facts(&mut self, image: &Arc<Image>) -> Arc<BinaryFacts> {
        let mut known = self.facts.iter();
        if let Some(facts) = known.find(|facts| Arc::ptr_eq(&facts.image, image)) {
            return Arc::clone(facts);
        }
        let facts = Arc::new(BinaryFacts::of(image));
        self.facts.push(Arc::clone(&facts));
        facts
    }

    /// The facts of the binaries in the folder of `profile`, the current one and those that the
    /// user named. Each folder is read once, and kept for the job's other files.
    pub(super) fn binaries_near(
        &mut self,
        profile: &Path,
        binaries: &Binaries,
    ) -> Vec<Arc<BinaryFacts>> {
        let mut found = Vec::new();
        for folder in nearby::folders_near(profile, binaries) {
            if let Some((_, known)) = self.folders.iter().find(|(known, _)| *known == folder) {
                found.extend_from_slice(known);
                continue;
            }
            let images = nearby::binaries_in(&folder, binaries);
            let facts: Vec<_> = images
                .iter()
                .map(|image| self.binary_facts(image))
                .collect();
            found.extend_from_slice(&facts);
            self.folders.push((folder, facts));
        }
        found
    }

    /// Records that some file covers `image`, so that it is not reported as unused.
    pub(super) fn mark_used(&mut self, image: &Arc<Image>) {
        if !self.is_used(image) {
            self.used.push(Arc::clone(image));
        }
    }

    /// Whether some file of the job covers `image`.
    fn is_used(&self, image: &Arc<Image>) -> bool {
        self.used.iter().any(|used| Arc::ptr_eq(used, image))
    }

    /// Whether the file at `path` has been found to repeat the counts of another.
    pub(crate) fn is_forked(&self, path: &Path) -> bool {
        self.forks.is_related(path)
    }

    /// Warns if some files are of a process and its forked children.
    pub(crate) fn warning_of_forks(&self) -> Option<Warning> {
        self.forks.warning()
    }

    /// Once all files have been located, returns the warnings that are about them together: that
    /// some are of forked processes, and that none covers a binary that the user gave.
    pub(crate) fn warnings(&self, binaries: &Binaries) -> Vec<Warning> {
        let forked = self.warning_of_forks();
        forked
            .into_iter()
            .chain(self.unused_binaries(binaries))
            .collect()
    }

    /// Warns of the binaries that the user gave and that no file covers.
    fn unused_binaries(&self, binaries: &Binaries) -> Option<Warning> {
        let reason = self.reason_unused?;
        let given = binaries.given().iter();
        let unused = given.filter(|image| !self.is_used(image));
        let binaries = Vec::from_iter(unused.map(|image| image.path().to_owned()));
        (!binaries.is_empty())
            .then(|| Warning::new(ModuleWarning::NotInProfile { binaries, reason }))
    }
}
