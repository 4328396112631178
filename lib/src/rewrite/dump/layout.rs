//! Where each module of a rewritten dump goes. The answer depends on the modules' names and sizes
//! and not on where they were loaded, so dumps of different runs line up.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::frames::ModuleFrame;
use crate::address::{RuntimeAddress, Shift, StaticAddress, Width};
use crate::format::maps::Mapping;
use crate::locate::{AddressSpace, mappings_under};
use crate::text::file_name;

/// A part of the address space that loaders leave alone, in slots of equal size.
#[derive(Clone, Copy)]
struct SlotRegion {
    start: u64,
    slot: u64,
    slots: u64,
}

const REGION_64: SlotRegion = SlotRegion {
    start: 0x6000_0000_0000,
    slot: 1 << 32,
    slots: 1 << 12,
};
const REGION_32: SlotRegion = SlotRegion {
    start: 0x2000_0000,
    slot: 1 << 20,
    slots: 1 << 11,
};

/// The new place of each module of a process.
pub(super) struct Layout<'a> {
    space: &'a AddressSpace,
    /// For each module, what to subtract from its addresses.
    shifts: Vec<Option<Shift>>,
    /// The ends of the new ranges, by their starts.
    taken: BTreeMap<u64, u64>,
}

impl<'a> Layout<'a> {
    /// Finds a place for each module of `space`, where no two overlap.
    pub(super) fn new(space: &'a AddressSpace) -> Self {
        let mut layout = Self {
            space,
            shifts: vec![None; space.modules().len()],
            taken: BTreeMap::new(),
        };
        layout.place_at_static_addresses();
        layout.place_in_hashed_slots();
        layout
    }

    /// Gives their static addresses to the binaries that the user named, in that order, and then to
    /// those that ran at theirs. A module whose range is taken gets no place here.
    fn place_at_static_addresses(&mut self) {
        let space = self.space;
        let modules = space.modules();
        let placed = |index| {
            space
                .placed_binary(index)
                .ok()
                .map(|placed| (index, placed))
        };
        let wholes = (0..modules.len()).filter(|&index| !modules[index].is_copy());
        let placed: Vec<_> = wholes.filter_map(placed).collect();
        let given = space.binaries().given().iter().flat_map(|image| {
            placed
                .iter()
                .filter(|(_, placed)| Arc::ptr_eq(&placed.image, image))
        });
        let unmoved = placed.iter().filter(|(_, placed)| {
            placed.shift == Shift::ZERO && placed.image.base.is_some_and(|base| base.0 > 0)
        });
        for &(index, placed) in given.chain(unmoved) {
            self.claim(index, placed.shift);
        }
    }

    /// Puts each other module in the first free slot from the one that its name hashes to.
    /// A module that finds no room stays where it was.
    fn place_in_hashed_slots(&mut self) {
        let modules = self.space.modules();
        let is_wide = modules.iter().any(|module| module.range().end.0 > 1 << 32);
        let region = if is_wide { REGION_64 } else { REGION_32 };
        let mut others: Vec<usize> = (0..modules.len()).collect();
        others.sort_by_key(|&index| file_name(modules[index].path()));
        for index in others {
            if self.taken.len() >= region.slots as usize {
                return;
            }
            let first = u64::from(crc32fast::hash(file_name(modules[index].path()).as_bytes()));
            for slot in first..first + region.slots {
                let start = StaticAddress(region.start + slot % region.slots * region.slot);
                if self.claim(index, Shift::between(modules[index].range().start, start)) {
                    break;
                }
            }
        }
    }

    /// Moves a module, unless it has a place or that one is taken. Returns whether it now has one.
    fn claim(&mut self, module: usize, shift: Shift) -> bool {
        let Range { start, end } = moved(&self.space.modules()[module].range(), shift);
        if self.shifts[module].is_none() && start < end && !self.overlaps(start.0..end.0) {
            self.taken.insert(start.0, end.0);
            self.shifts[module] = Some(shift);
        }
        self.shifts[module].is_some()
    }

    /// Whether a module has been put anywhere in `range`.
    fn overlaps(&self, range: Range<u64>) -> bool {
        let before = self.taken.range(..range.end).next_back();
        before.is_some_and(|(_, &end)| end > range.start)
    }

    /// Whether `module` goes to its static addresses.
    pub(super) fn is_static(&self, module: usize) -> bool {
        self.space
            .placed_binary(module)
            .is_ok_and(|placed| self.shifts[module] == Some(placed.shift))
    }

    /// Whether a frame that is in no module would seem to be in one afterwards.
    pub(super) fn is_displaced(&self, frame: ModuleFrame) -> bool {
        let address = frame.code.address.0;
        self.shift_of(frame).is_none() && self.overlaps(address..address.saturating_add(1))
    }

    /// Where `frame` goes. One that is in no module stays, for the sake of a perf map, or becomes 0
    /// if it is displaced.
    pub(super) fn new_address(&self, frame: ModuleFrame) -> u64 {
        match self.shift_of(frame) {
            Some(shift) => shift.to_static(frame.code.address, Width::Bits64).0,
            None if self.is_displaced(frame) => 0,
            None => frame.code.address.0,
        }
    }

    /// What to subtract from the address of `frame`, if it is in a module that has a place.
    fn shift_of(&self, frame: ModuleFrame) -> Option<Shift> {
        self.shifts[frame.module?]
    }

    /// The mappings of every module at its new place, in order, under the canonical path at which
    /// its binary was found, if it was. Those that lack true file offsets are rebuilt from the
    /// binary's segments.
    pub(super) fn mappings(&self) -> Vec<Mapping> {
        let mut mappings = Vec::new();
        for (index, module) in self.space.modules().iter().enumerate() {
            let found = self
                .space
                .placed_binary(index)
                .ok()
                .filter(|placed| !placed.image.is_listing());
            let mut own = module.mappings.clone();
            // Readers need the true offset of code, which a list of FreeBSD's or a copy lacks.
            let lacks_offsets = own.iter().all(|mapping| mapping.offset == 0)
                || own.iter().any(|mapping| mapping.is_remapped);
            if let Some(placed) =
                found.filter(|placed| lacks_offsets && !placed.image.segments.is_empty())
            {
                own = mappings_under(&placed.image, placed.shift);
                own.retain(|mapping| module.range().contains(&mapping.range.start));
            }
            // google-pprof and jeprof know the main program by its canonical path.
            let found = found.and_then(|placed| placed.image.path().canonicalize().ok());
            let path = found.map_or_else(
                || module.path().to_owned(),
                |path| path.display().to_string(),
            );
            // Devices and inodes are left out, since they are those of the files that ran.
            mappings.extend(own.iter().map(|mapping| {
                let range = moved(&mapping.range, self.shifts[index].unwrap_or_default());
                Mapping::new(range, &mapping.permissions, mapping.offset, &path)
            }));
        }
        mappings.sort_by_key(|mapping| mapping.range.start);
        mappings
    }
}

/// `range`, less `shift`.
fn moved(range: &Range<RuntimeAddress>, shift: Shift) -> Range<RuntimeAddress> {
    let moved = |address: RuntimeAddress| RuntimeAddress(shift.to_static(address, Width::Bits64).0);
    moved(range.start)..moved(range.end)
}
