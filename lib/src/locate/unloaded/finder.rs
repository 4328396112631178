//! Decides which fits of a stack to believe.

use std::cmp::Reverse;
use std::sync::Arc;

use indexmap::IndexMap;

use super::callee::Callee;
use super::candidate::Candidate;
use super::evidence::{self, Bits, MARGIN};
use super::fit::{Calls, Fit, Hypothesis, UnknownFrame};
use super::outcome::{self, Outcome};
use super::search::fits_of;
use crate::Warning;
use crate::image::{Binaries, Image};
use crate::locate::location::Placement;
use crate::locate::space::Placed;

/// The modules of frames that have none, as far as some binaries show them.
pub(crate) struct UnloadedModules {
    candidates: Vec<Candidate>,
    /// The evidence that proves a hypothesis with no other help.
    needed: Bits,
    stacks: IndexMap<Vec<UnknownFrame>, Outcome>,
    /// The hypotheses that have been proved. Each is mapped to whether it fits every stack that has
    /// one of its addresses, so that no other module seems ever to have been there.
    proved: IndexMap<Hypothesis, bool>,
}

impl UnloadedModules {
    /// Chooses among the binaries that were named, and those in the folders to search. It passes
    /// over any that has the name of one of the modules `refuted`, and so is known to be another build.
    pub(crate) fn among(binaries: &Binaries, refuted: &[&str]) -> Self {
        let mut images = binaries.given_and_in_folders();
        images.retain(|image| !refuted.iter().any(|module| image.is_called(module)));
        let candidates: Vec<_> = images.into_iter().filter_map(Candidate::new).collect();
        let pages = candidates.iter().map(Candidate::page_count).sum();
        Self::new(evidence::needed_among(candidates.len(), pages), candidates)
    }

    /// For frames that are known to be in `image`, though not where that was loaded.
    pub(crate) fn of_known_binary(image: &Arc<Image>) -> Self {
        let candidate = Candidate::new(Arc::clone(image));
        let pages = candidate.as_ref().map_or(0, Candidate::page_count);
        Self::new(evidence::needed_with_name(pages), Vec::from_iter(candidate))
    }

    fn new(needed: Bits, candidates: Vec<Candidate>) -> Self {
        Self {
            candidates,
            needed,
            stacks: IndexMap::new(),
            proved: IndexMap::new(),
        }
    }

    /// Decides those of `stacks` that are new. They support each other, and any that come later.
    pub(crate) fn identify(&mut self, stacks: impl IntoIterator<Item = Vec<UnknownFrame>>) {
        let mut first = self.stacks.len();
        for stack in stacks.into_iter().filter(|stack| !stack.is_empty()) {
            self.stacks.entry(stack).or_default();
        }
        while first < self.stacks.len() {
            let decided = first..self.stacks.len();
            self.decide_from(first);
            first = decided.end;
            decided.for_each(|stack| self.add_remainder(stack));
        }
    }

    /// The module of each frame of `stack`, which has been [identified](Self::identify).
    pub(crate) fn modules_of(&self, stack: &[UnknownFrame]) -> Vec<Option<Placed>> {
        let mut modules = vec![None; stack.len()];
        let Some(outcome) = self.stacks.get(stack) else {
            return modules;
        };
        for fit in &outcome.accepted {
            for &position in &fit.positions {
                modules[position] = Some(self.placed(fit.hypothesis));
            }
        }
        if let Some((remainder, _)) = outcome
            .remainder
            .and_then(|index| self.stacks.get_index(index))
        {
            let left = modules.iter_mut().filter(|module| module.is_none());
            for (module, found) in left.zip(self.modules_of(remainder)) {
                *module = found;
            }
        }
        modules
    }

    /// How many binaries there are to choose from.
    pub(crate) fn candidate_count(&self) -> usize {
        self.candidates.len()
    }

    /// Which module was where, and the evidence.
    pub(crate) fn placements(&self) -> Vec<Placement> {
        outcome::placements(self.stacks.values(), &self.candidates)
    }

    /// Says which binaries might be those of the frames that were left.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        outcome::warnings(&self.stacks, &self.candidates, self.needed)
    }

    /// Decides the stacks from the position `first` on.
    fn decide_from(&mut self, first: usize) {
        let new_stacks = Vec::from_iter(self.stacks[first..].keys().map(Vec::as_slice));
        let fits = fits_of(&mut self.candidates, &new_stacks);
        for (hypothesis, is_alone) in &mut self.proved {
            let candidate = &mut self.candidates[hypothesis.candidate];
            *is_alone = *is_alone
                && candidate.fits_all_that_it_covers(*hypothesis, new_stacks.iter().copied());
        }
        for (stack, fits) in (first..).zip(&fits) {
            self.accept_proved_by_stack(stack, fits);
        }
        self.prove_by_several_stacks(&fits);
        for (stack, fits) in (first..).zip(&fits) {
            self.accept_proved_elsewhere(stack, fits);
            // Among many binaries some always fit a frame or two, and to list them would mislead.
            let notable = fits.iter().filter(|fit| {
                fit.bits() + MARGIN >= self.needed || self.proved.contains_key(&fit.hypothesis)
            });
            self.stacks[stack].keep_doubts(notable);
            self.stacks[stack].has_fits = !fits.is_empty();
        }
    }

    /// Where a stack has frames of several modules and only some were placed, adds the others as a
    /// stack of their own. What they had called now has a name, which is more evidence.
    fn add_remainder(&mut self, stack: usize) {
        let (frames, _) = self.stacks.get_index(stack).expect("it is in range");
        let modules = self.modules_of(frames);
        let mut remainder = Vec::new();
        for (position, frame) in frames.iter().enumerate() {
            if modules[position].is_some() {
                continue;
            }
            let mut frame = frame.clone();
            if frame.callee == Callee::PreviousFrame
                && let Some(inner) = position.checked_sub(1)
                && let Some(placed) = &modules[inner]
            {
                frame.callee = Callee::at(frames[inner].code, placed);
            }
            remainder.push(frame);
        }
        if !remainder.is_empty() && remainder.len() < frames.len() {
            let entry = self.stacks.entry(remainder);
            let index = entry.index();
            entry.or_default();
            self.stacks[stack].remainder = Some(index);
        }
    }

    fn placed(&self, Hypothesis { candidate, shift }: Hypothesis) -> Placed {
        let image = Arc::clone(&self.candidates[candidate].image);
        Placed { image, shift }
    }

    /// Accepts each of `fits` that has enough evidence of its own, and no close rival.
    fn accept_proved_by_stack(&mut self, stack: usize, fits: &[Fit]) {
        let needed = self.needed;
        for fit in fits.iter().take_while(|fit| fit.bits() >= needed) {
            if !has_close_rival(fit, fits) && self.stacks[stack].accept(fit) {
                self.prove(fit.hypothesis);
            }
        }
    }

    /// Proves each hypothesis that has enough evidence in all stacks together. It must fit every
    /// stack at its addresses: among many stacks, a few always fit by chance.
    fn prove_by_several_stacks(&mut self, fits: &[Vec<Fit>]) {
        let mut pooled = IndexMap::<Hypothesis, Calls>::new();
        for fit in fits.iter().flatten() {
            pooled
                .entry(fit.hypothesis)
                .or_default()
                .add_all(&fit.calls);
        }
        for (hypothesis, calls) in pooled {
            if calls.bits() >= self.needed
                && !self.proved.contains_key(&hypothesis)
                && self.fits_every_stack(hypothesis)
            {
                self.proved.insert(hypothesis, true);
            }
        }
    }

    /// Gives the frames that are left to a module that other stacks have proved to be there.
    /// `searched` are the stack's fits in all candidates.
    fn accept_proved_elsewhere(&mut self, stack: usize, searched: &[Fit]) {
        let (frames, outcome) = self.stacks.get_index_mut(stack).expect("it is in range");
        if outcome.has_placed_all(frames) {
            return;
        }
        let (mut fits, mut modules_there) = (Vec::new(), 0);
        for &hypothesis in self.proved.keys() {
            let candidate = &mut self.candidates[hypothesis.candidate];
            if candidate.covers_any(frames, hypothesis.shift) {
                modules_there += 1;
                fits.extend(candidate.fit(hypothesis, frames));
            }
        }
        fits.sort_by_cached_key(|fit| Reverse(fit.bits()));
        let load_address = |fit: &Fit| {
            let Hypothesis { candidate, shift } = fit.hypothesis;
            self.candidates[candidate].load_address(shift)
        };
        for fit in &fits {
            let is_alone = self.proved[&fit.hypothesis];
            let needed = if is_alone {
                0
            } else {
                evidence::needed_among(modules_there, 0)
            };
            // A binary that fits as well, and not just by chance, may have had its turn there too.
            let has_twin = rivals(fit, searched).any(|rival| {
                let is_no_chance =
                    rival.bits() >= self.needed || load_address(rival) == load_address(fit);
                rival.bits() >= fit.bits() && is_no_chance
            });
            if fit.bits() >= needed && !has_twin && !has_close_rival(fit, &fits) {
                outcome.accept(fit);
            }
        }
    }

    fn prove(&mut self, hypothesis: Hypothesis) {
        if !self.proved.contains_key(&hypothesis) {
            let is_alone = self.fits_every_stack(hypothesis);
            self.proved.insert(hypothesis, is_alone);
        }
    }

    fn fits_every_stack(&mut self, hypothesis: Hypothesis) -> bool {
        let stacks = self.stacks.keys().map(Vec::as_slice);
        self.candidates[hypothesis.candidate].fits_all_that_it_covers(hypothesis, stacks)
    }
}

/// The others among `fits` that claim a frame of `fit`.
fn rivals<'a>(fit: &'a Fit, fits: &'a [Fit]) -> impl Iterator<Item = &'a Fit> {
    fits.iter()
        .filter(|other| other.hypothesis != fit.hypothesis && other.overlaps(fit))
}

fn has_close_rival(fit: &Fit, fits: &[Fit]) -> bool {
    rivals(fit, fits).any(|rival| rival.bits() + MARGIN > fit.bits())
}
