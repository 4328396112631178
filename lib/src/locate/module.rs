//! One module of a process: where it was, and whether a binary fits it.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::claim::StatedLocation;
use super::evidence::{Evidence, SAFETY_IF_KNOWN};
use super::placed::Placed;
use super::segments::shift_from_mappings;
use super::shift::{Addresses, infer_shift, within_code};
use crate::address::{CodeAddress, RuntimeAddress, Shift};
use crate::diagnostic::Missing;
use crate::format::frame::{ModulePosition, RawModule};
use crate::format::maps::Mapping;
use crate::image::{Image, Linkage};
use crate::text::{file_name, is_libc, is_library};

const SHIFT_UNKNOWN: &str =
    "the addresses do not fit it, or they are the process's own and need the module's runtime base";

/// One file as it was loaded once.
#[derive(Clone)]
pub(crate) struct LoadedModule {
    /// Its mappings, in order. Where a file does not say how large it was, there is one with no end.
    pub mappings: Vec<Mapping>,
    pub(super) origin: Origin,
    /// The addresses of the frames in it, by which a binary is checked.
    pub(super) addresses: Addresses,
    /// Whether the file has names for this module, so that it can do without the binary.
    pub(super) has_names: bool,
    /// Whether its binary has another name, and only the user's word shows that it is this module's.
    pub(super) is_binary_assumed: bool,
    /// For a second mapping of some of a module's code: where the first has the same bytes.
    pub(super) original: Option<RuntimeAddress>,
    /// The binaries whose calls lead to other functions than the file says.
    pub(super) other_builds: Vec<Arc<Image>>,
    /// Whether stacks have shown that an earlier library had its addresses.
    pub(super) has_had_other_library: bool,
    pub(super) placed: OnceCell<Result<Placed, Missing>>,
}

/// How a module is known.
#[derive(Clone, PartialEq)]
pub(super) enum Origin {
    /// A list of mappings has it.
    Mappings,
    /// Frames name it.
    Frames(Arc<RawModule>),
    /// It is a binary that the user placed, or that the addresses did.
    Binary,
}

impl LoadedModule {
    pub(super) fn new(mappings: Vec<Mapping>, origin: Origin) -> Self {
        Self {
            mappings,
            origin,
            addresses: Addresses::new(),
            has_names: false,
            is_binary_assumed: false,
            original: None,
            other_builds: Vec::new(),
            has_had_other_library: false,
            placed: OnceCell::new(),
        }
    }

    /// The module that some frames name. It has one mapping: the range that they state, or else an endless
    /// one from their base or from 0.
    pub(super) fn named_by_frames(named: &Arc<RawModule>) -> Self {
        let mut mapping = Mapping::unbounded(&named.path);
        mapping.build_id.clone_from(&named.build_id);
        match &named.position {
            ModulePosition::Base(base) => mapping.range.start = *base,
            ModulePosition::Mapped { range, offset } => {
                (mapping.range, mapping.offset) = (range.clone(), *offset);
            }
            ModulePosition::Unknown | ModulePosition::Unsure | ModulePosition::Symbol(..) => {}
        }
        Self::new(vec![mapping], Origin::Frames(Arc::clone(named)))
    }

    /// Groups mappings into one module for each time that a file was loaded, in order of address. A
    /// lone mapping that repeats another module's code is marked as its copy.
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
                    || a.offset == 0 && (b.permissions != a.permissions || is_split_between(a, b)))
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
            ..Self::new(group.to_vec(), Origin::Mappings)
        };
        groups().map(module).collect()
    }

    /// Whether this module only repeats code of another module, as V8 does with its built-in functions.
    pub(crate) fn is_copy(&self) -> bool {
        self.original.is_some()
    }

    /// Returns the shift of `image` if it is this module's binary, or else why not: its build ID differs, no
    /// shift is found, or the return addresses contradict it. `stated` is the user's location for it.
    /// `is_forced` skips the checks, and a matching build ID skips the last.
    pub(super) fn fit(
        &self,
        image: &Image,
        stated: Option<&StatedLocation>,
        is_forced: bool,
    ) -> Result<Shift, String> {
        let is_same_build = image.has_build_id(self.build_id());
        if is_same_build == Some(false) && !is_forced {
            return Err("its build ID differs".to_owned());
        }
        let shift = match self.position() {
            None | Some(ModulePosition::Mapped { .. }) => {
                self.mapped_shift(image, stated, is_forced)?
            }
            Some(position) => self.shift_from_frames(image, position, stated)?,
        };
        if is_forced || is_same_build == Some(true) {
            return Ok(shift);
        }
        if self
            .other_builds
            .iter()
            .any(|it| it.is_same_build_as(image))
        {
            return Err("its calls lead to other functions than those of the run did".to_owned());
        }
        match Evidence::of(image, shift, &self.addresses) {
            evidence if evidence.contradicts() => Err(format!("only {}", evidence.describe())),
            _ => Ok(shift),
        }
    }

    /// Whether `image` fits unless it is at the location that the user `stated`.
    pub(super) fn is_misplaced(&self, image: &Image, stated: Option<&StatedLocation>) -> bool {
        stated.is_some() && self.fit(image, None, false).is_ok()
    }

    /// The shift that the mappings give `image`, or why they give none. A stated one must agree unless it
    /// `is_forced`, when it wins, and serves where they give none.
    fn mapped_shift(
        &self,
        image: &Image,
        stated: Option<&StatedLocation>,
        is_forced: bool,
    ) -> Result<Shift, String> {
        let mapped = shift_from_mappings(&self.mappings, image);
        let Some(stated) = stated else { return mapped };
        let agreed = stated.shift_that(|shift| mapped == Ok(shift));
        match (
            agreed.or_else(|| stated.shift_for(image, &self.addresses)),
            mapped,
        ) {
            (Some(shift), Ok(mapped)) if shift != mapped && !is_forced => {
                Err(format!("the mappings give the shift {mapped}, not {shift}"))
            }
            (Some(shift), _) => Ok(shift),
            (None, mapped) => mapped,
        }
    }

    /// The shift of `image` for a module that frames name, from the base or the symbol in `position`. Without
    /// either, it is the `stated` one, a guess that the addresses bear out, or one inferred from them. The
    /// error says why there is none.
    fn shift_from_frames(
        &self,
        image: &Image,
        position: &ModulePosition,
        stated: Option<&StatedLocation>,
    ) -> Result<Shift, String> {
        let image_base = image.base.unwrap_or_default();
        // A tool prints either offsets or static addresses, and only the code shows which.
        let with_base = |base: RuntimeAddress| {
            [
                Shift::between(base, image_base),
                Shift(base.0.cast_signed()),
            ]
        };
        let stated = stated.and_then(|stated| stated.shift_for(image, &self.addresses));
        let shift = match position {
            ModulePosition::Base(base) => self.best_of(image, with_base(*base)),
            ModulePosition::Symbol(name, address) => {
                let start = image.find(name).ok().and_then(|symbol| symbol.address());
                let start = start.ok_or_else(|| format!("it has no symbol `{name}`"))?;
                Some(Shift::between(*address, start))
            }
            ModulePosition::Unsure => {
                let shifts = stated.into_iter().chain(with_base(RuntimeAddress(0)));
                self.confirm_or_infer(image, self.best_of(image, shifts))
            }
            ModulePosition::Unknown | ModulePosition::Mapped { .. } => stated.or_else(|| {
                // No loader leaves a position-independent binary at 0.
                let may_be_unmoved = image.base.is_none_or(|base| base.0 > 0);
                self.confirm_or_infer(image, may_be_unmoved.then_some(Shift::ZERO))
            }),
        };
        shift.ok_or_else(|| SHIFT_UNKNOWN.to_owned())
    }

    /// The first of `shifts` under which the fewest addresses are impossible, or outside the code.
    fn best_of(&self, image: &Image, shifts: impl IntoIterator<Item = Shift>) -> Option<Shift> {
        shifts.into_iter().min_by_key(|&shift| {
            let outside = self.addresses.len() - within_code(image, shift, &self.addresses).count();
            (
                Evidence::of(image, shift, &self.addresses).impossible,
                outside,
            )
        })
    }

    /// Returns `guess` if the addresses bear it out, and otherwise the shift that they prove. Nothing
    /// is inferred for a binary that cannot move.
    fn confirm_or_infer(&self, image: &Image, guess: Option<Shift>) -> Option<Shift> {
        let is_borne_out = |&shift: &Shift| {
            let evidence = Evidence::of(image, shift, &self.addresses);
            !evidence.contradicts() && (evidence.calls() > 0 || self.holds_all_calls(image, shift))
        };
        guess.filter(is_borne_out).or_else(|| {
            if image.linkage() == Linkage::Fixed {
                return None;
            }
            let inferred = infer_shift(image, &self.addresses, SAFETY_IF_KNOWN);
            inferred.filter(|&shift| self.holds_all_calls(image, shift))
        })
    }

    /// Whether `shift` puts every frame that is making a call into the code of `image`.
    fn holds_all_calls(&self, image: &Image, shift: Shift) -> bool {
        let inside = within_code(image, shift, &self.addresses);
        inside.filter(|code| code.kind.is_at_call()).count() == self.call_count()
    }

    /// How many of its addresses are those of frames that are making a call.
    pub(crate) fn call_count(&self) -> usize {
        let addresses = self.addresses.iter();
        addresses.filter(|code| code.kind.is_at_call()).count()
    }

    /// What frames say about where the module was, if it is one that they name.
    pub(crate) fn position(&self) -> Option<&ModulePosition> {
        match &self.origin {
            Origin::Frames(named) => Some(&named.position),
            Origin::Mappings | Origin::Binary => None,
        }
    }

    /// Whether any of the module's mappings is code, or does not say.
    pub(super) fn may_hold_code(&self) -> bool {
        self.mappings.iter().any(Mapping::may_hold_code)
    }

    /// Whether `address`, which is in this module, is in a mapping that holds no code.
    pub(crate) fn is_data(&self, address: RuntimeAddress) -> bool {
        let after = self
            .mappings
            .partition_point(|mapping| mapping.range.start <= address);
        let last = self.mappings[..after].last();
        last.is_some_and(|mapping| !mapping.may_hold_code())
    }

    /// Whether `image` has this module's build ID or its name. A module that is only a copy of
    /// another's code matches no image.
    pub(super) fn is_named_for(&self, image: &Image) -> bool {
        !self.is_copy() && image.is_named_for(self.path(), self.build_id())
    }

    /// Whether `image` has been found or chosen as this module's binary.
    pub(super) fn has_binary(&self, image: &Arc<Image>) -> bool {
        matches!(self.placed.get(), Some(Ok(placed)) if Arc::ptr_eq(&placed.image, image))
    }

    /// Takes `code` out of the evidence, as the address of another library. A binary that was ruled
    /// out gets another chance.
    pub(super) fn forget_address(&mut self, code: CodeAddress) {
        if self.addresses.remove(&code) && self.is_refuted() {
            self.placed.take();
        }
    }

    /// Whether files of the module's name have been found, and none of them fits.
    pub(super) fn is_refuted(&self) -> bool {
        matches!(self.placed.get(), Some(Err(missing)) if !missing.rejected.is_empty())
    }

    /// Whether the file said where the module starts and ends, and not only what it is called.
    pub(crate) fn has_extent(&self) -> bool {
        self.range().end.0 != u64::MAX
    }

    /// Whether its name is that of a shared library, which can be unloaded.
    pub(super) fn is_library(&self) -> bool {
        is_library(file_name(self.path()))
    }

    /// Whether the kernel made this module, such as `[vdso]`, so that it has no file.
    pub(crate) fn is_kernels(&self) -> bool {
        self.path().starts_with('[')
    }

    /// The path that the module's file had in the process.
    pub(crate) fn path(&self) -> &str {
        &self.mappings[0].path
    }

    /// Whether its name is that of the C library.
    pub(crate) fn is_libc(&self) -> bool {
        is_libc(file_name(self.path()))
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

/// Whether `next` continues the code of `mapping`, as it may in a list that gives no offsets.
fn is_split_between(mapping: &Mapping, next: &Mapping) -> bool {
    mapping.is_executable() && mapping.range.end == next.range.start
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
