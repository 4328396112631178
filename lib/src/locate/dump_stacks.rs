//! The frames of a dump that its mappings do not account for, since their library was unloaded.

use std::sync::Arc;

use super::code_address::CodeAddress;
use super::location::Placement;
use super::space::{AddressSpace, Placed};
use super::unloaded::{Callee, UnknownFrame, UnloadedModules, unknown_frames};
use crate::Warning;
use crate::address::RuntimeAddress;
use crate::format::perf_map::PerfMap;

/// The addresses of one stack, innermost first.
pub(crate) struct CallStack {
    pub addresses: Vec<CodeAddress>,
    /// What the innermost frame had called.
    callee: Callee,
}

impl CallStack {
    /// The stack of an allocation, from the caller of the allocator on.
    pub(crate) fn of_allocation(returns: impl Iterator<Item = RuntimeAddress>) -> Self {
        Self {
            addresses: returns.map(CodeAddress::of_return).collect(),
            callee: Callee::Allocator,
        }
    }

    /// The stack of a sample of time, which was taken at `leaf`.
    pub(crate) fn of_sample(
        leaf: RuntimeAddress,
        returns: impl Iterator<Item = RuntimeAddress>,
    ) -> Self {
        let mut addresses = vec![CodeAddress::of_instruction(leaf)];
        addresses.extend(returns.map(CodeAddress::of_return));
        Self {
            addresses,
            callee: Callee::Unknown,
        }
    }
}

/// Finds the libraries of those frames of a dump that no mapped module can have.
pub(crate) struct UnloadedFrames<'a> {
    space: &'a AddressSpace<'a>,
    /// Code that has a name here is in no library.
    perf_map: Arc<PerfMap>,
    /// The finder is made once a frame needs it, since making it reads every binary in the folders to search.
    finder: Option<UnloadedModules>,
}

impl<'a> UnloadedFrames<'a> {
    pub(crate) fn new(space: &'a AddressSpace<'a>, perf_map: Arc<PerfMap>) -> Self {
        Self {
            space,
            perf_map,
            finder: None,
        }
    }

    /// Whether no module that is still mapped can have `code`, and some binary at hand might.
    pub(crate) fn is_suspect(&self, code: CodeAddress) -> bool {
        if !self.space.binaries().has_candidates() {
            return false;
        }
        let Some(module) = self.space.module_at(code.address) else {
            return self.perf_map.name_at(code.address).is_none();
        };
        match self.space.place(module) {
            Ok(placed) => code
                .kind
                .is_impossible_at(placed.to_static(code.address), &placed.image),
            // The frames of an earlier library at the same address make a binary seem the wrong one.
            Err(missing) => !missing.rejected.is_empty(),
        }
    }

    pub(crate) fn identify(&mut self, stacks: impl Iterator<Item = CallStack>) {
        let unknown = stacks.map(|stack| self.unknown_frames(&stack, &self.suspect_depths(&stack)));
        let unknown: Vec<_> = unknown.filter(|frames| !frames.is_empty()).collect();
        if !unknown.is_empty() {
            self.finder().identify(unknown);
        }
    }

    /// The unloaded module of each frame of `stack` that is found to have one.
    pub(crate) fn modules_of(&mut self, stack: &CallStack) -> Vec<Option<Placed>> {
        let mut modules = vec![None; stack.addresses.len()];
        let depths = self.suspect_depths(stack);
        if depths.is_empty() {
            return modules;
        }
        let frames = self.unknown_frames(stack, &depths);
        let finder = self.finder();
        finder.identify([frames.clone()]);
        for (depth, module) in depths.into_iter().zip(finder.modules_of(&frames)) {
            modules[depth] = module;
        }
        modules
    }

    pub(crate) fn placements(&self) -> Vec<Placement> {
        self.finder
            .iter()
            .flat_map(UnloadedModules::placements)
            .collect()
    }

    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.finder
            .iter()
            .flat_map(UnloadedModules::warnings)
            .collect()
    }

    fn finder(&mut self) -> &mut UnloadedModules {
        self.finder.get_or_insert_with(|| {
            let mut finder = UnloadedModules::among(self.space.binaries(), &[]);
            finder.assume(self.space.loaded_in_turn());
            finder
        })
    }

    /// The depths of the suspect frames. Where one is at the addresses of a mapped module, so are
    /// the stack's other frames there, which fit that module only by chance.
    fn suspect_depths(&self, stack: &CallStack) -> Vec<usize> {
        if !self.space.binaries().has_candidates() {
            return Vec::new();
        }
        let module_of = |code: &CodeAddress| self.space.module_at(code.address);
        let suspects = stack
            .addresses
            .iter()
            .filter(|&&code| self.is_suspect(code));
        let mut suspect_modules: Vec<Option<usize>> = suspects.map(module_of).collect();
        suspect_modules.sort_unstable();
        suspect_modules.dedup();
        let depths = 0..stack.addresses.len();
        depths
            .filter(|&depth| suspect_modules.contains(&module_of(&stack.addresses[depth])))
            .collect()
    }

    /// The frames at `depths`, each with what it had called.
    fn unknown_frames(&self, stack: &CallStack, depths: &[usize]) -> Vec<UnknownFrame> {
        let callee_of = |depth: usize| match depth.checked_sub(1) {
            Some(inner) => self
                .callee_at(stack.addresses[inner])
                .unwrap_or(Callee::Unknown),
            None => stack.callee.clone(),
        };
        unknown_frames(depths, |depth| Some(stack.addresses[depth]), callee_of)
    }

    /// The function at `code`, which is in a mapped module.
    fn callee_at(&self, code: CodeAddress) -> Option<Callee> {
        let placed = self.space.place(self.space.module_at(code.address)?).ok()?;
        Some(Callee::at(code, placed))
    }
}
