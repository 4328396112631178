//! Files of a parent and its forked children.
//!
//! A child inherits its parent's counters but not its timer. So its file has the parent's samples
//! and calls up to the fork, its own calls on top, and no sample of its own.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;

use crate::Warning;
use crate::address::{RuntimeAddress, Shift};
use crate::diagnostic::GmonWarning;
use crate::format::gmon::{Gmon, Hit};
use crate::image::Image;

/// Separate runs may have equal counts in fewer bins than this, or fewer samples, by chance.
const CONVINCING_BINS: usize = 3;
const CONVINCING_SAMPLES: u64 = 10;

/// Finds the files that repeat another's counts, among those of programs that fork.
#[derive(Debug, Default)]
pub(crate) struct ForkDetector {
    /// For each program and shift, the file with the most samples so far: the parent, or else the
    /// child that was forked last.
    fullest: Vec<ProcessCounts>,
    /// The files that have been found to be related.
    related: Vec<PathBuf>,
}

/// What one process counted.
#[derive(Debug)]
struct ProcessCounts {
    path: PathBuf,
    image: Arc<Image>,
    shift: Shift,
    samples: u64,
    bins: HashMap<usize, u16>,
    arcs: HashMap<(RuntimeAddress, RuntimeAddress), u64>,
}

impl ForkDetector {
    /// Compares one more file, whose only histogram has `hits`, with the fullest earlier file of the
    /// same binary and shift, and records both as related if one looks forked from the other. It is
    /// kept for later comparisons if it has the most samples.
    pub(crate) fn add(
        &mut self,
        path: &Path,
        gmon: &Gmon<'_>,
        hits: &[Hit],
        image: &Arc<Image>,
        shift: Shift,
    ) {
        let arcs = gmon.arcs.iter();
        let new = ProcessCounts {
            path: path.to_owned(),
            image: Arc::clone(image),
            shift,
            samples: hits.iter().map(|hit| u64::from(hit.1)).sum(),
            bins: hits.iter().copied().collect(),
            arcs: arcs.map(|arc| ((arc.from, arc.to), arc.count)).collect(),
        };
        let is_same_program =
            |old: &&mut ProcessCounts| Arc::ptr_eq(&old.image, image) && old.shift == shift;
        let Some(fullest) = self.fullest.iter_mut().find(is_same_program) else {
            self.fullest.push(new);
            return;
        };
        if new.path != fullest.path
            && (new.is_child_or_sibling_of(fullest) || fullest.is_child_or_sibling_of(&new))
        {
            if !self.related.contains(&fullest.path) {
                self.related.push(fullest.path.clone());
            }
            self.related.push(new.path.clone());
        }
        if new.samples > fullest.samples {
            *fullest = new;
        }
    }

    /// Whether the file at `path` is among those that have been found to be related.
    pub(crate) fn is_related(&self, path: &Path) -> bool {
        self.related.iter().any(|related| related == path)
    }

    /// Warns if any of the files so far are from a process and its children.
    pub(crate) fn warning(&self) -> Option<Warning> {
        if self.related.is_empty() {
            return None;
        }
        let files = self.related.clone();
        Some(Warning::new(GmonWarning::Forked(files)))
    }
}

impl ProcessCounts {
    /// Whether these look like the counts of a child of `other`, or of its earlier sibling: no bin is
    /// above that of `other`, and either enough samples are exactly the same, or some arc has more
    /// calls on top of inherited counts.
    fn is_child_or_sibling_of(&self, other: &Self) -> bool {
        let others_bin = |bin| other.bins.get(bin).copied().unwrap_or(0);
        let others_arc = |ends| other.arcs.get(ends).copied().unwrap_or(0);
        if self
            .bins
            .iter()
            .any(|(bin, &count)| count > others_bin(bin))
        {
            return false;
        }
        let repeats_samples = self.samples >= CONVINCING_SAMPLES
            && (self.bins.len() >= CONVINCING_BINS || self.arcs != other.arcs)
            && self
                .bins
                .iter()
                .all(|(bin, &count)| count == others_bin(bin));
        let repeats_calls = self
            .arcs
            .iter()
            .any(|(ends, &count)| count == others_arc(ends));
        let has_own_calls = self
            .arcs
            .iter()
            .any(|(ends, &count)| count > others_arc(ends));
        repeats_samples || has_own_calls && (repeats_calls || self.samples > 0)
    }
}
