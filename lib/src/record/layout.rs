//! Gives each binary of a program a range of its own in the profile.
//!
//! Plugins that are loaded in turn often get one address. The first keeps it in the profile, and the
//! others get ranges that no binary has. A plugin that is loaded again gets its earlier range.

use std::ops::Range;
use std::rc::Rc;

use super::binaries::Loaded;
use crate::address::{RuntimeAddress, Width};
use crate::format::maps::Mapping;

/// No system maps code this low, so the address can stand for generated code that was where the
/// profile has a binary.
const DISPLACED_CODE: RuntimeAddress = RuntimeAddress(0x2000);
/// A binary is moved by a multiple of this, as every loader would.
const ALIGNMENT: u64 = 0x10000;

/// The binaries of one program, each with its base in the profile.
#[derive(Default)]
pub(super) struct Layout(Vec<Loaded>);

impl Layout {
    /// The profile's address for `address`, which is in `loaded`.
    pub(super) fn address_in(&mut self, loaded: &Loaded, address: u64) -> RuntimeAddress {
        let mut placed = self.0.iter();
        let base = match placed.find(|it| Rc::ptr_eq(&it.binary, &loaded.binary)) {
            Some(known) => known.base,
            None => self.place(loaded),
        };
        RuntimeAddress(base.wrapping_add(address.wrapping_sub(loaded.base)))
    }

    /// The profile's address for code that is in no binary.
    pub(super) fn address_of_generated(&self, address: u64) -> RuntimeAddress {
        match self.end_of_overlap(address..address.saturating_add(1)) {
            Some(_) => DISPLACED_CODE,
            None => RuntimeAddress(address),
        }
    }

    /// The mappings of all code. Those of the binary at `executable` come first.
    pub(super) fn mappings(&self, executable: Option<&str>) -> Vec<Mapping> {
        let of_binaries = self.0.iter().map(|it| it.binary.mappings_at(it.base));
        let mut mappings: Vec<_> = of_binaries.flatten().collect();
        mappings.sort_by_key(|it| (Some(&*it.path) != executable, it.range.start));
        mappings
    }

    /// The size of the program's addresses.
    pub(super) fn width(&self) -> Width {
        let is_narrow = |it: &Loaded| it.binary.header.width == Width::Bits32;
        if !self.0.is_empty() && self.0.iter().all(is_narrow) {
            Width::Bits32
        } else {
            Width::Bits64
        }
    }

    /// Adds a binary, and returns its base: its own if that is free.
    fn place(&mut self, loaded: &Loaded) -> u64 {
        let header = &loaded.binary.header;
        let taken_until = |base: u64| self.end_of_overlap(base..base.saturating_add(header.size));
        let mut base = loaded.base;
        if taken_until(base).is_some() {
            // Few programs have code in the upper half of their addresses.
            let upper_half: u64 = match header.width {
                Width::Bits32 => 1 << 31,
                Width::Bits64 => 1 << 48,
            };
            base = upper_half + loaded.base % ALIGNMENT;
            while let Some(end) = taken_until(base) {
                base = end.next_multiple_of(ALIGNMENT) + loaded.base % ALIGNMENT;
            }
        }
        let binary = Rc::clone(&loaded.binary);
        self.0.push(Loaded { binary, base });
        base
    }

    /// The end of a binary that has some of `range`.
    fn end_of_overlap(&self, range: Range<u64>) -> Option<u64> {
        self.0.iter().find_map(|it| {
            let end = it.base.saturating_add(it.binary.header.size);
            (it.base < range.end && range.start < end).then_some(end)
        })
    }
}
