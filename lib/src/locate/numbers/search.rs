//! Proves where binaries were from bare numbers alone, as is done for libraries that were unloaded.

use crate::address::{AddressKind, CodeAddress};
use crate::image::Binaries;
use crate::locate::unloaded::{Callee, UnknownFrame, UnloadedModules};

/// Numbers that are further apart are not in the code of one module.
const MAX_DISTANCE: u64 = 256 << 20;
/// The most numbers that are tested together.
const MAX_TOGETHER: usize = 64;

/// A search for each kind of address that programs print for a caller.
#[derive(Default)]
pub(super) struct Searches(Vec<(AddressKind, UnloadedModules)>);

impl Searches {
    /// Tests the binaries at hand against the numbers of each of `stacks`.
    pub(super) fn add(&mut self, stacks: impl Iterator<Item = Vec<u64>>, binaries: &Binaries) {
        let groups = Vec::from_iter(stacks.flat_map(|stack| neighbours(&stack)));
        if groups.is_empty() || !binaries.has_candidates() {
            return;
        }
        if self.0.is_empty() {
            let finder = UnloadedModules::among(binaries.given_and_in_folders());
            self.0 = vec![
                (AddressKind::Return, finder.clone()),
                (AddressKind::InCall, finder),
            ];
        }
        for (kind, finder) in &mut self.0 {
            let frame = |&number: &u64| UnknownFrame {
                code: CodeAddress::new(number, *kind),
                callee: Callee::PreviousFrame,
                is_mere_number: true,
            };
            finder.identify(groups.iter().map(|group| group.iter().map(frame).collect()));
        }
    }

    pub(super) fn finders(&self) -> impl Iterator<Item = &UnloadedModules> {
        self.0.iter().map(|(_, finder)| finder)
    }
}

/// The groups of `numbers` that are near enough to each other to be frames of one module, each in the
/// order of the log. Groups of nothing but aligned pointers are left out.
fn neighbours(numbers: &[u64]) -> Vec<Vec<u64>> {
    let mut by_value = Vec::from_iter(0..numbers.len());
    by_value.sort_by_key(|&it| numbers[it]);
    let mut groups = Vec::new();
    for near in by_value.chunk_by_mut(|&a, &b| numbers[b] - numbers[a] <= MAX_DISTANCE) {
        near.sort_unstable();
        for positions in near.chunks(MAX_TOGETHER) {
            let group = Vec::from_iter(positions.iter().map(|&it| numbers[it]));
            if group.iter().any(|&it| it != group[0]) && group.iter().any(|it| it % 8 != 0) {
                groups.push(group);
            }
        }
    }
    groups
}
