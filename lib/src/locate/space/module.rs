//! One module of a process: its mappings, and whether a binary fits them.

use std::cell::OnceCell;
use std::ops::Range;

use foldhash::HashMap;

use super::placed::Placed;
use super::returns::{self, Tally};
use super::segments::shift_from_mappings;
use crate::address::{RuntimeAddress, Shift};
use crate::format::maps::Mapping;
use crate::image::{Image, Missing};
use crate::locate::Method;

/// The mappings of one file.
pub(crate) struct LoadedModule {
    pub mappings: Vec<Mapping>,
    /// The return addresses in it, in order, by which a binary is checked.
    pub(super) returns: Vec<RuntimeAddress>,
    pub(super) method: Method,
    /// For a second mapping of some of a module's code: where the first has the same bytes.
    pub(super) original: Option<RuntimeAddress>,
    pub(super) placed: OnceCell<Result<Placed, Missing>>,
}

impl Mapping {
    /// For a module of which only the path is known. Its addresses may be relative to its start.
    pub(crate) fn unbounded(path: &str) -> Self {
        Self {
            range: RuntimeAddress(0)..RuntimeAddress(u64::MAX),
            path: path.to_owned(),
            ..Self::default()
        }
    }

    pub(super) fn may_hold_code(&self) -> bool {
        self.is_executable() || self.permissions.is_empty()
    }
}

impl LoadedModule {
    pub(super) fn new(mappings: Vec<Mapping>) -> Self {
        Self {
            mappings,
            returns: Vec::new(),
            method: Method::Maps,
            original: None,
            placed: OnceCell::new(),
        }
    }

    /// Groups mappings into one module for each time that a file was loaded, in order of address.
    pub(super) fn group(mut mappings: Vec<Mapping>) -> Vec<Self> {
        /// No linker leaves more between two segments; V8 maps its own code again further away.
        const WIDEST_GAP: u64 = 64 << 20;
        mappings.sort_by_key(|mapping| mapping.range.start);
        let origin = |mapping: &Mapping| mapping.range.start.0.wrapping_sub(mapping.offset);
        let same_module = |a: &Mapping, b: &Mapping| {
            // Code that starts over in the file is that of a library that was loaded again.
            let starts_over = a.is_executable() && b.is_executable() && b.offset <= a.offset;
            a.path == b.path
                && !starts_over
                && origin(a).abs_diff(origin(b)) <= WIDEST_GAP
                && (b.offset > 0 || a.offset == 0 && b.permissions != a.permissions)
        };
        let groups = || mappings.chunk_by(same_module);
        let whole: HashMap<&str, &[Mapping]> = groups()
            .filter(|group| group.len() > 1)
            .map(|group| (&*group[0].path, group))
            .collect();
        let module = |group: &[Mapping]| Self {
            original: match group {
                [copy] => whole.get(&*copy.path).and_then(|its| original(copy, its)),
                _ => None,
            },
            ..Self::new(group.to_vec())
        };
        groups().map(module).collect()
    }

    /// Whether this module only repeats code of another module, as V8 does with its built-in functions.
    pub(crate) fn is_copy(&self) -> bool {
        self.original.is_some()
    }

    /// Returns the shift of `image` if it is this module's binary, or else why it is not.
    pub(super) fn fit(&self, image: &Image) -> Result<Shift, String> {
        self.check(image, self.shift_of(image)?)
    }

    /// Returns `shift` unless the return addresses in this module contradict it.
    pub(super) fn check(&self, image: &Image, shift: Shift) -> Result<Shift, String> {
        match Tally::new(image, shift, &self.returns) {
            tally if tally.contradicts() => Err(format!("only {}", tally.describe())),
            _ => Ok(shift),
        }
    }

    /// Works out the shift of `image` from the mappings or, where those give no extent, from the
    /// return addresses.
    pub(super) fn shift_of(&self, image: &Image) -> Result<Shift, String> {
        if self.has_extent() {
            return shift_from_mappings(&self.mappings, image);
        }
        let start = self.range().start.0.wrapping_sub(self.mappings[0].offset);
        let relative = Shift::between(RuntimeAddress(start), image.base.unwrap_or_default());
        let holds_all = |&shift: &Shift| {
            returns::inside(image, shift, &self.returns).len() == self.returns.len()
        };
        let plain = [relative, Shift::ZERO].into_iter().filter(holds_all);
        let inferred = || returns::infer(image, &self.returns).filter(holds_all);
        let best = plain.min_by_key(|&shift| Tally::new(image, shift, &self.returns).misses);
        best.or_else(inferred).ok_or_else(|| {
            "the addresses do not fit it, or they are the process's own and need the module's runtime base".to_owned()
        })
    }

    /// Whether the file said where the module starts and ends, and not only what it is called.
    pub(super) fn has_extent(&self) -> bool {
        self.range().end.0 != u64::MAX
    }

    #[cfg(feature = "policy")]
    pub(crate) fn has_addresses(&self) -> bool {
        !self.returns.is_empty()
    }

    /// The path that the module's file had in the process.
    pub(crate) fn path(&self) -> &str {
        &self.mappings[0].path
    }

    pub(crate) fn build_id(&self) -> Option<&[u8]> {
        self.mappings
            .iter()
            .find_map(|mapping| mapping.build_id.as_deref())
    }

    pub(crate) fn range(&self) -> Range<RuntimeAddress> {
        self.mappings[0].range.start..self.mappings[self.mappings.len() - 1].range.end
    }

    /// How far `address` is into the module, for when there is no binary to give a static address.
    pub(crate) fn offset(&self, address: RuntimeAddress) -> u64 {
        let first = &self.mappings[0];
        address
            .0
            .wrapping_sub(first.range.start.0)
            .wrapping_add(first.offset)
    }
}

/// The address at which `whole` has the first byte of `copy`, if both map it as code.
fn original(copy: &Mapping, whole: &[Mapping]) -> Option<RuntimeAddress> {
    const MOST_SEGMENTS: usize = 64;
    whole.iter().take(MOST_SEGMENTS).find_map(|mapping| {
        let distance = copy.offset.checked_sub(mapping.offset)?;
        (copy.offset > 0
            && copy.is_executable()
            && mapping.is_executable()
            && distance < mapping.len())
        .then(|| RuntimeAddress(mapping.range.start.0 + distance))
    })
}
