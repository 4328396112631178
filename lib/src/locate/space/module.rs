//! One module of a process: its mappings, and whether a binary fits them.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::placed::Placed;
use super::returns::{self, ReturnEvidence};
use super::segments::shift_from_mappings;
use crate::address::{RuntimeAddress, Shift};
use crate::diagnostic::Missing;
use crate::format::maps::Mapping;
use crate::image::Image;
use crate::locate::location::Method;
use crate::text::file_name;

/// The mappings of one file.
pub(crate) struct LoadedModule {
    pub mappings: Vec<Mapping>,
    /// The return addresses in it, in order, by which a binary is checked.
    pub(super) returns: Vec<RuntimeAddress>,
    /// Other addresses of its code, in order, where the file does not say where the module was.
    pub(super) instructions: Vec<RuntimeAddress>,
    /// Whether the file has names for this module, so that it can do without the binary.
    pub(super) has_names: bool,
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

    /// Whether `next` continues this mapping's code, as it may in a list that gives no offsets.
    fn is_split_at(&self, next: &Self) -> bool {
        self.is_executable() && self.range.end == next.range.start
    }
}

impl LoadedModule {
    pub(super) fn new(mappings: Vec<Mapping>) -> Self {
        Self {
            mappings,
            returns: Vec::new(),
            instructions: Vec::new(),
            has_names: false,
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
                && (b.offset > 0
                    || a.offset == 0 && (b.permissions != a.permissions || a.is_split_at(b)))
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
        match ReturnEvidence::new(image, shift, &self.returns) {
            evidence if evidence.contradicts() => Err(format!("only {}", evidence.describe())),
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
        // Addresses are relative to the module's start or static, whichever the code bears out.
        let plain = [relative, Shift::ZERO].into_iter();
        let best = plain
            .filter(|&shift| {
                self.holds_all_returns(image, shift) || self.has_only_strays(image, shift)
            })
            .min_by_key(|&shift| {
                let outside = self.instructions.len()
                    - returns::within_code(image, shift, &self.instructions).len();
                (
                    ReturnEvidence::new(image, shift, &self.returns).not_after_call,
                    outside,
                )
            });
        let infer = || {
            returns::infer_shift(image, &self.returns, 1)
                .filter(|&shift| self.holds_all_returns(image, shift))
        };
        best.or_else(infer).ok_or_else(|| {
            "the addresses do not fit it, or they are the process's own and need the module's runtime base".to_owned()
        })
    }

    /// Whether `shift` puts every return address of this module into the code of `image`.
    fn holds_all_returns(&self, image: &Image, shift: Shift) -> bool {
        returns::within_code(image, shift, &self.returns).len() == self.returns.len()
    }

    /// Whether the return addresses all follow calls under `shift`, but for a few that are outside the
    /// code of `image`. An unwinder that follows frame pointers may end a stack with a pointer to data.
    pub(super) fn has_only_strays(&self, image: &Image, shift: Shift) -> bool {
        /// Each stray must be outweighed by this many addresses that follow a call.
        const CALLS_PER_STRAY: usize = 3;
        let inside = returns::within_code(image, shift, &self.returns);
        let strays = self.returns.len() - inside.len();
        let evidence = ReturnEvidence::new(image, shift, inside);
        evidence.confirms() && evidence.after_call >= strays * CALLS_PER_STRAY
    }

    /// Whether any of the module's mappings is code, or does not say.
    pub(super) fn may_hold_code(&self) -> bool {
        self.mappings.iter().any(Mapping::may_hold_code)
    }

    /// Whether `address`, which is in this module, is in a mapping that holds no code.
    pub(super) fn is_data(&self, address: RuntimeAddress) -> bool {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.range.start <= address);
        let last = self.mappings[..after].last();
        last.is_some_and(|mapping| !mapping.may_hold_code())
    }

    /// Whether the module and `image` both have a build ID, and the two differ.
    pub(super) fn has_other_build_id(&self, image: &Image) -> bool {
        let both = self.build_id().zip(image.build_id.as_deref());
        both.is_some_and(|(mapped, own)| mapped != own)
    }

    /// Whether `image` has this module's build ID or its name. `libz.so` and `libz.nm` have the
    /// name of `libz.so.1.3`.
    pub(super) fn is_named_for(&self, image: &Image) -> bool {
        let (mapped, own) = (file_name(self.path()), image.name());
        let stem = own.strip_suffix(".nm").unwrap_or(&own);
        image.is_called(mapped)
            || mapped
                .strip_prefix(stem)
                .is_some_and(|rest| rest.starts_with('.'))
            || self.build_id().is_some() && self.build_id() == image.build_id.as_deref()
    }

    /// Whether `image` has been found or chosen as this module's binary.
    pub(super) fn has_binary(&self, image: &Arc<Image>) -> bool {
        matches!(self.placed.get(), Some(Ok(placed)) if Arc::ptr_eq(&placed.image, image))
    }

    /// Makes `image` this module's binary, with no check.
    pub(super) fn set_binary(&mut self, image: &Arc<Image>, shift: Shift) {
        let image = Arc::clone(image);
        self.placed = OnceCell::from(Ok(Placed { image, shift }));
    }

    /// Whether the file said where the module starts and ends, and not only what it is called.
    pub(super) fn has_extent(&self) -> bool {
        self.range().end.0 != u64::MAX
    }

    #[cfg(feature = "policy")]
    pub(crate) fn has_addresses(&self) -> bool {
        !self.returns.is_empty()
    }

    /// The return addresses that a dump has in this module.
    pub(crate) fn returns(&self) -> &[RuntimeAddress] {
        &self.returns
    }

    /// Whether the kernel made this module, such as `[vdso]`, so that it has no file.
    pub(crate) fn is_kernels(&self) -> bool {
        self.path().starts_with('[')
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
