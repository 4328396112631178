//! Libraries whose location the user has given, and that had their addresses in turn with others.
//! An address alone does not show that a frame is theirs, so each stack must be tested.

use super::address_space::AddressSpace;
use super::placed::Placed;
use crate::locate::code_address::CodeAddress;

impl AddressSpace<'_> {
    /// The libraries that are no modules of this space, since others had their addresses too.
    pub(crate) fn loaded_in_turn(&self) -> &[Placed] {
        &self.loaded_in_turn
    }

    /// The positions of the modules that `code` shows to have shared their addresses: it is in
    /// several of them, or in one that can have no such frame.
    pub(crate) fn shared_at(&self, code: CodeAddress) -> Vec<usize> {
        let mut holders = Vec::from_iter(0..self.modules.len());
        holders.retain(|&module| self.modules[module].range().contains(&code.address));
        if let [only] = holders[..] {
            let is_contradicted = self.place(only).is_ok_and(|placed| {
                let address = placed.to_static(code.address);
                code.kind.is_impossible_at(address, &placed.image)
            });
            if !is_contradicted {
                holders.clear();
            }
        }
        holders
    }

    /// Makes each module that one of `frames` shows to have shared its addresses a library that was
    /// [loaded in turn](Self::loaded_in_turn).
    pub(crate) fn set_aside_shared(&mut self, frames: impl Iterator<Item = CodeAddress>) {
        let mut shared = Vec::from_iter(frames.flat_map(|code| self.shared_at(code)));
        shared.sort_unstable();
        shared.dedup();
        for module in shared.into_iter().rev() {
            if let Ok(placed) = self.place(module).cloned() {
                self.loaded_in_turn.push(placed);
                self.modules.remove(module);
            }
        }
    }
}
