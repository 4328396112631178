//! Decides which fits of a stack to believe.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use indexmap::IndexMap;

use super::callee::Callee;
use super::candidate::Candidate;
use super::fit::{CallTally, Fit, Hypothesis, UnknownFrame};
use super::outcome::{self, StackOutcome};
use super::search::fits_of;
use super::thresholds;
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::image::Image;
use crate::locate::evidence::{Bits, MARGIN};
use crate::locate::location::Placement;
use crate::locate::placed::Placed;

const STACK_EXISTS: &str = "stacks are only ever added, so a position stays valid";

/// Infers the module of frames that have none, by testing their stacks against some binaries.
#[derive(Clone)]
pub(crate) struct UnloadedModules {
    candidates: Vec<Candidate>,
    /// The evidence that proves a hypothesis with no other help.
    needed: Bits,
    /// The evidence that proves one which fits every stack at its addresses.
    needed_if_undisputed: Bits,
    stacks: IndexMap<Vec<UnknownFrame>, StackOutcome>,
    /// The hypotheses that have been proved. Each is mapped to whether it fits every stack that has
    /// one of its addresses, so that no other module seems ever to have been there.
    proved: IndexMap<Hypothesis, bool>,
    /// Those of the proved hypotheses that the user has stated.
    stated: Vec<Hypothesis>,
    /// The addresses of the frames that fit no proved hypothesis. An unknown module was at each.
    unexplained: BTreeSet<RuntimeAddress>,
}

impl UnloadedModules {
    /// For frames that may be in any of `images`, or in none.
    pub(crate) fn among(images: impl IntoIterator<Item = Arc<Image>>) -> Self {
        let candidates: Vec<_> = images.into_iter().filter_map(Candidate::new).collect();
        let needed = thresholds::needed_among(candidates.len(), page_count(&candidates));
        Self {
            candidates,
            needed,
            needed_if_undisputed: needed,
            stacks: IndexMap::new(),
            proved: IndexMap::new(),
            stated: Vec::new(),
            unexplained: BTreeSet::new(),
        }
    }

    /// For frames that are known to be in `image`, if there is one, though not where that was loaded.
    pub(crate) fn of_known_binary(image: Option<Arc<Image>>) -> Self {
        let finder = Self::among(image);
        Self {
            needed_if_undisputed: thresholds::needed_if_known(page_count(&finder.candidates)),
            ..finder
        }
    }

    /// Takes the user's word that each of `modules` was at its place for a time: each counts as proved there,
    /// and its binary becomes a candidate. One that no loader maps is ignored.
    pub(crate) fn assume<'a>(&mut self, modules: impl IntoIterator<Item = &'a Placed>) {
        for Placed { image, shift } in modules {
            let Some(candidate) = self.position_of(image) else {
                continue;
            };
            let shift = *shift;
            let hypothesis = Hypothesis { candidate, shift };
            if !self.stated.contains(&hypothesis) {
                self.stated.push(hypothesis);
                self.prove(hypothesis);
            }
        }
    }

    /// The position of `image` among the candidates. It is added if it is none, and can be one.
    fn position_of(&mut self, image: &Arc<Image>) -> Option<usize> {
        let is_same_build = |other: &Candidate| other.image.is_same_build_as(image);
        if let Some(position) = self.candidates.iter().position(is_same_build) {
            return Some(position);
        }
        self.candidates.push(Candidate::new(Arc::clone(image))?);
        Some(self.candidates.len() - 1)
    }

    /// Decides which binary, at which shift, has the frames of each of `stacks` that is new. The frames
    /// that are left of a partly placed stack are then tried as a stack of their own. Stacks support
    /// each other, and any that come later.
    pub(crate) fn identify(&mut self, stacks: impl IntoIterator<Item = Vec<UnknownFrame>>) {
        let mut first = self.stacks.len();
        for stack in stacks.into_iter().filter(|stack| !stack.is_empty()) {
            self.stacks.entry(stack).or_default();
        }
        while first < self.stacks.len() {
            let decided = first..self.stacks.len();
            self.decide_from(first);
            first = decided.end;
            for stack in decided {
                self.add_remainder(stack);
            }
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

    /// The binaries in which some frames are believed to be.
    pub(crate) fn images_in_use(&self) -> impl Iterator<Item = &Image> {
        let accepted = self.stacks.values().flat_map(|outcome| &outcome.accepted);
        let positions = BTreeSet::from_iter(accepted.map(|fit| fit.hypothesis.candidate));
        positions.into_iter().map(|it| &*self.candidates[it].image)
    }

    /// Each binary in which some frames are believed to be, at each of its places.
    pub(crate) fn placed_modules(&self) -> impl Iterator<Item = Placed> {
        let accepted = self.stacks.values().flat_map(|outcome| &outcome.accepted);
        let hypotheses = BTreeSet::from_iter(accepted.map(|fit| fit.hypothesis));
        hypotheses.into_iter().map(|it| self.placed(it))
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
        let is_proved = |hypothesis: &Hypothesis| self.proved.contains_key(hypothesis);
        outcome::warnings(&self.stacks, &self.candidates, self.needed, is_proved)
    }

    /// Searches all candidates for fits to the stacks from the position `first` on, and accepts those
    /// that one stack or several together prove. The best of the other fits are kept as doubts, for the
    /// warnings.
    fn decide_from(&mut self, first: usize) {
        let new_stacks = Vec::from_iter(self.stacks[first..].keys().map(Vec::as_slice));
        let fits = fits_of(&mut self.candidates, &new_stacks);
        for (hypothesis, fits_every_stack) in &mut self.proved {
            let candidate = &mut self.candidates[hypothesis.candidate];
            *fits_every_stack = *fits_every_stack
                && candidate.fits_all_that_it_covers(*hypothesis, new_stacks.iter().copied());
        }
        for (stack, fits) in (first..).zip(&fits) {
            self.accept_proved_by_stack(stack, fits);
        }
        self.prove_by_all_stacks(&fits);
        self.prove_by_some_stacks(first, &fits);
        let proved_fits = (first..self.stacks.len()).map(|stack| self.fits_of_proved(stack));
        let proved_fits = Vec::from_iter(proved_fits);
        for (stack, fits) in (first..).zip(&proved_fits) {
            self.note_unexplained(stack, fits);
        }
        for ((stack, fits), proved_fits) in (first..).zip(&fits).zip(&proved_fits) {
            self.accept_proved_elsewhere(stack, proved_fits, fits);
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
        let (frames, _) = self.stacks.get_index(stack).expect(STACK_EXISTS);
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
                let callee = placed.locate(frames[inner].code);
                frame.callee = callee.symbol().map_or(Callee::Unknown, Callee::named);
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

    /// Accepts each of `fits` that has enough evidence of its own, and no close rival. Its hypothesis
    /// then counts as proved for other stacks too.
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
    fn prove_by_all_stacks(&mut self, fits: &[Vec<Fit>]) {
        let mut pooled = IndexMap::<Hypothesis, CallTally>::new();
        for fit in fits.iter().flatten() {
            pooled
                .entry(fit.hypothesis)
                .or_default()
                .add_all(&fit.calls);
        }
        for (hypothesis, calls) in pooled {
            if calls.total().bits() >= self.needed_if_undisputed
                && !self.proved.contains_key(&hypothesis)
                && self.fits_every_stack(hypothesis)
            {
                self.proved.insert(hypothesis, true);
            }
        }
    }

    /// Proves each hypothesis that only some of the stacks at its addresses fit, as those of plugins
    /// that were loaded in turn do, if far more fit than would by chance. `fits` are those of the
    /// stacks from the position `first` on.
    fn prove_by_some_stacks(&mut self, first: usize, fits: &[Vec<Fit>]) {
        let mut stacks_left = Vec::new();
        let mut pooled = IndexMap::<Hypothesis, (usize, CallTally)>::new();
        for ((frames, outcome), fits) in self.stacks[first..].iter().zip(fits) {
            if outcome.has_placed_all(frames) {
                continue;
            }
            stacks_left.push(frames);
            for fit in fits.iter().filter(|fit| outcome.is_free(fit)) {
                let (stacks, calls) = pooled.entry(fit.hypothesis).or_default();
                *stacks += 1;
                calls.add_all(&fit.calls);
            }
        }
        let mut proved = Vec::new();
        for (hypothesis, (fitting, calls)) in pooled {
            let spare = calls.total().bits() - self.needed;
            if spare < 0 || fitting == 1 {
                continue;
            }
            let candidate = &self.candidates[hypothesis.candidate];
            let stacks = stacks_left.iter();
            let there = stacks.filter(|frames| candidate.covers_any(frames, hypothesis.shift));
            if thresholds::outweighs_choice(spare, fitting, there.count()) {
                proved.push(hypothesis);
            }
        }
        for hypothesis in proved {
            self.prove(hypothesis);
        }
    }

    /// The fits of the proved hypotheses to a stack that has frames left, the best first.
    fn fits_of_proved(&mut self, stack: usize) -> Vec<Fit> {
        let (frames, outcome) = self.stacks.get_index(stack).expect(STACK_EXISTS);
        let mut fits = Vec::new();
        if !outcome.has_placed_all(frames) {
            for &hypothesis in self.proved.keys() {
                fits.extend(self.candidates[hypothesis.candidate].fit(hypothesis, frames));
            }
        }
        fits.sort_by_cached_key(|fit| Reverse(fit.bits()));
        fits
    }

    /// Records as unexplained the address of each frame of a stack that no accepted fit accounts for, nor any
    /// of `proved_fits` whose evidence is not negative.
    fn note_unexplained(&mut self, stack: usize, proved_fits: &[Fit]) {
        let (frames, outcome) = self.stacks.get_index(stack).expect(STACK_EXISTS);
        let plausible = proved_fits.iter().filter(|fit| fit.bits() >= 0);
        let fits = Vec::from_iter(plausible.chain(&outcome.accepted));
        for (position, frame) in frames.iter().enumerate() {
            if !fits
                .iter()
                .any(|fit| fit.positions.binary_search(&position).is_ok())
            {
                self.unexplained.insert(frame.code.address);
            }
        }
    }

    /// The evidence that `frames` need for a proved `hypothesis`: none if it fits every stack at its
    /// addresses, and a fixed amount if the user stated it. Otherwise it grows with the proved modules there,
    /// and is higher if an unknown one was there too.
    fn needed_for_proved(&self, hypothesis: Hypothesis, frames: &[UnknownFrame]) -> Bits {
        let fits_every_stack = self.proved[&hypothesis];
        if fits_every_stack {
            return 0;
        }
        if self.stated.contains(&hypothesis) {
            return thresholds::NEEDED_IF_STATED;
        }
        let is_there =
            |other: &&Hypothesis| self.candidates[other.candidate].covers_any(frames, other.shift);
        let modules_there = self.proved.keys().filter(is_there).count();
        let span = self.candidates[hypothesis.candidate].runtime_span(hypothesis.shift);
        if self.unexplained.range(span).next().is_none() {
            thresholds::needed_among_proved(modules_there)
        } else {
            thresholds::needed_among(modules_there, 0)
        }
    }

    /// Gives the frames that are left to a module that other stacks have proved to be there. `fits` are
    /// the stack's fits in such modules, and `searched` those in all candidates. A fit needs enough
    /// evidence, and no rival that is as good or nearly so.
    fn accept_proved_elsewhere(&mut self, stack: usize, fits: &[Fit], searched: &[Fit]) {
        let load_address = |fit: &Fit| {
            let Hypothesis { candidate, shift } = fit.hypothesis;
            self.candidates[candidate].load_address(shift)
        };
        for fit in fits {
            let (frames, _) = self.stacks.get_index(stack).expect(STACK_EXISTS);
            let needed = self.needed_for_proved(fit.hypothesis, frames);
            // A binary that fits as well, and not just by chance, may have had its turn there too.
            let has_equal_rival = rivals(fit, searched).any(|rival| {
                let is_significant =
                    rival.bits() >= self.needed || load_address(rival) == load_address(fit);
                rival.bits() >= fit.bits() && is_significant
            });
            if fit.bits() >= needed && !has_equal_rival && !has_close_rival(fit, fits) {
                self.stacks[stack].accept(fit);
            }
        }
    }

    /// Records `hypothesis` as proved, unless it is already.
    fn prove(&mut self, hypothesis: Hypothesis) {
        if !self.proved.contains_key(&hypothesis) {
            let fits_every_stack = self.fits_every_stack(hypothesis);
            self.proved.insert(hypothesis, fits_every_stack);
        }
    }

    /// Whether `hypothesis` fits each stack so far that has a frame at its addresses.
    fn fits_every_stack(&mut self, hypothesis: Hypothesis) -> bool {
        let stacks = self.stacks.keys().map(Vec::as_slice);
        self.candidates[hypothesis.candidate].fits_all_that_it_covers(hypothesis, stacks)
    }
}

/// The pages of code that `candidates` have, added up.
fn page_count(candidates: &[Candidate]) -> usize {
    candidates.iter().map(Candidate::page_count).sum()
}

/// The others among `fits` that claim a frame of `fit`.
fn rivals<'a>(fit: &'a Fit, fits: &'a [Fit]) -> impl Iterator<Item = &'a Fit> {
    fits.iter()
        .filter(|other| other.hypothesis != fit.hypothesis && other.overlaps(fit))
}

/// Whether another of `fits` claims a frame of `fit`, and is better or less than `MARGIN` behind.
fn has_close_rival(fit: &Fit, fits: &[Fit]) -> bool {
    rivals(fit, fits).any(|rival| rival.bits() + MARGIN > fit.bits())
}
