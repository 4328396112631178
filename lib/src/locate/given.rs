//! Finds a module for each binary that the user gave, or says why it has none.
//!
//! A binary goes to the module that has its name or its build ID, which [`AddressSpace::placed_binary`] sees
//! to. Failing that, it goes to a module whose addresses show it to be that one, or becomes a module
//! of its own among the addresses that are in none.

use std::sync::Arc;

use foldhash::HashSet;

use super::evidence::{Bits, Evidence, SAFETY, SAFETY_IF_KNOWN, bits_of_tries};
use super::module::Origin;
use super::placed::Placed;
use super::segments::mappings_under;
use super::shift::{Addresses, explains, infer_shift};
use super::space::AddressSpace;
use crate::address::{CodeAddress, Shift};
use crate::diagnostic::{ModuleWarning, WhyUnused};
use crate::image::Image;
use crate::{Error, ErrorKind, Hint, Warning};

/// What is known about the user's binaries in one file.
#[derive(Clone, Default)]
pub(super) struct GivenBinaries {
    /// The addresses of the nameless frames that the file puts in no module.
    pub unmapped: Addresses,
    /// Whether the file names modules or functions. An address outside those is then in a library
    /// that was unloaded, which others may have followed. Otherwise it is the program's own.
    pub is_program_known: bool,
    /// The modules that were made of binaries, and whose addresses another library has had too.
    pub reused: HashSet<usize>,
    /// Those of `reused` that overlap another module.
    overlapping: HashSet<usize>,
}

/// A binary that is used for no frame.
pub(super) struct UnusedBinary {
    image: Arc<Image>,
    reason: WhyUnused,
    /// Whether the user's word and the file contradict each other.
    is_refused: bool,
    /// A shift that fits, where the user's does not.
    better_shift: Option<Shift>,
}

impl GivenBinaries {
    /// Finds a module for each of the user's binaries that has none yet: a listed one that has its name
    /// or that its code fits, or else a new one at its stated or inferred shift. Binaries whose
    /// inferred places overlap get none.
    pub(super) fn assign(&mut self, space: &mut AddressSpace) {
        let mut inferred = Vec::new();
        for image in space.binaries().given().to_vec() {
            if own_module(space, &image).is_some() {
                continue;
            }
            let mut modules = modules_for(space, &image);
            if modules.is_empty() {
                modules.extend(assign_by_code(space, &image));
            }
            let mut origins = modules.iter().map(|&it| &space.modules()[it].origin);
            if origins.any(|origin| *origin == Origin::Mappings) {
                continue;
            }
            // A stated location also serves the frames that name no module.
            if let Some(stated) = space.stated_location(&image) {
                if let Some(shift) = stated.shift_for(&image, &self.unmapped) {
                    self.add_module(space, Placed { image, shift });
                }
            } else if modules.is_empty()
                && let Some(shift) = self.inferred_shift(space, &image)
            {
                inferred.push(Placed { image, shift });
            }
        }
        // Two builds with the same calls both fit, and neither is proved.
        for placed in &inferred {
            let overlapping = inferred.iter().filter(|other| overlap(placed, other));
            if overlapping.count() == 1 {
                self.add_module(space, placed.clone());
            }
        }
    }

    /// Marks `module`, which was made of a binary, as reused by another library if a frame cannot be at
    /// `code` in it. It does not if the location is forced, or the program is unknown, so that the
    /// frame may be a stray.
    pub(super) fn check_frame(&mut self, space: &AddressSpace, module: usize, code: CodeAddress) {
        let Ok(placed) = space.placed_binary(module) else {
            return;
        };
        if self.is_program_known && !space.is_forced && placed.locate(code).is_impossible() {
            self.reused.insert(module);
        }
    }

    /// The user's binaries that are used for no frame, each with the reason: it does not fit the module of
    /// its name, its place is wrong, or it has no module. `is_proved` says whether inference has given a
    /// binary some frames: those of one module or, for `None`, of any.
    pub(super) fn unused(
        &self,
        space: &AddressSpace,
        is_proved: impl Fn(&Image, Option<usize>) -> bool,
    ) -> Vec<UnusedBinary> {
        let mut unused = Vec::new();
        for image in space.binaries().given() {
            let modules = modules_for(space, image);
            let has_it = |&module: &usize| {
                let placed = space.placed_binary(module);
                placed.is_ok_and(|it| Arc::ptr_eq(&it.image, image))
                    || is_proved(image, Some(module))
            };
            if modules.iter().any(has_it) {
                continue;
            }
            let was_unloaded = self.is_program_known && is_proved(image, None);
            if !modules.is_empty() {
                unused.extend(misfit(space, image, &modules));
            } else if was_unloaded {
                continue;
            } else if let Some(module) = own_module(space, image) {
                unused.extend(self.misplaced(space, module));
            } else {
                unused.push(UnusedBinary::new(image, self.why_no_module(space, image)));
            }
        }
        unused
    }

    /// The shift of `image` that the unmapped addresses prove. If the file names no modules or
    /// functions, less evidence is needed, and a shift of 0 is taken if it fits.
    fn inferred_shift(&self, space: &AddressSpace, image: &Image) -> Option<Shift> {
        if self.is_program_known {
            return infer_shift(image, &self.unmapped, SAFETY + bits_of_choice(space));
        }
        if explains(image, Shift::ZERO, &self.unmapped) {
            return Some(Shift::ZERO);
        }
        infer_shift(
            image,
            &self.unmapped,
            SAFETY_IF_KNOWN + bits_of_choice(space),
        )
    }

    /// Makes a module of a binary that the file does not list. If it overlaps another module it is
    /// marked as reused, and so is the other if that was made of a binary too and is not forced.
    fn add_module(&mut self, space: &mut AddressSpace, placed: Placed) {
        let mappings = mappings_under(&placed.image, placed.shift);
        let Some((first, last)) = mappings.first().zip(mappings.last()) else {
            return;
        };
        let other = space.module_overlapping(&(first.range.start..last.range.end));
        let module = space.add_module(mappings, Ok(placed));
        if let Some(other) = other {
            self.overlapping.insert(module);
            if space.modules()[other].origin == Origin::Binary && !space.is_forced {
                self.overlapping.insert(other);
            }
            self.reused.extend(&self.overlapping);
        }
    }

    /// Reports the binary that `module` was made of as wrongly shifted, with a better shift if one is proved,
    /// and decides whether that is a refusal. `None` if the addresses bear its place out, the file has none,
    /// or the place is forced.
    fn misplaced(&self, space: &AddressSpace, module: usize) -> Option<UnusedBinary> {
        let Placed { image, shift } = space.placed_binary(module).ok()?;
        let addresses = &space.modules()[module].addresses;
        let is_in_use = !self.reused.contains(&module) && explains(image, *shift, addresses);
        let has_no_address = self.unmapped.is_empty() && !self.is_program_known;
        if is_in_use || has_no_address || space.is_forced {
            return None;
        }
        let evidence = Evidence::of(image, *shift, addresses);
        let better_shift = self.inferred_shift(space, image).filter(|it| it != shift);
        // The addresses that do not fit a library which was unloaded may be those of another.
        let may_be_right =
            self.is_program_known && (evidence.calls() > 0 || evidence.impossible == 0);
        Some(UnusedBinary {
            image: Arc::clone(image),
            reason: WhyUnused::WrongShift {
                shift: *shift,
                after_call: evidence.calls(),
                returns: evidence.checked(),
            },
            is_refused: better_shift.is_some()
                || !may_be_right && !self.overlapping.contains(&module),
            better_shift,
        })
    }

    /// Why `image`, whose name is no module's, has not become a module of its own.
    fn why_no_module(&self, space: &AddressSpace, image: &Image) -> WhyUnused {
        if space.stated_location(image).is_some() {
            WhyUnused::AmbiguousAddress
        } else if !self.unmapped.is_empty() {
            WhyUnused::NotLocated
        } else if space.modules().is_empty() {
            WhyUnused::NoAddresses
        } else {
            WhyUnused::FitsNoModule
        }
    }
}

impl UnusedBinary {
    /// An unused binary with its `reason`. It counts as refused if it does not fit the module of its
    /// name, or if its stated address is ambiguous.
    fn new(image: &Arc<Image>, reason: WhyUnused) -> Self {
        Self {
            image: Arc::clone(image),
            is_refused: matches!(
                reason,
                WhyUnused::Misfit { .. }
                    | WhyUnused::Misplaced { .. }
                    | WhyUnused::AmbiguousAddress
            ),
            reason,
            better_shift: None,
        }
    }

    pub(super) fn warning(&self) -> Warning {
        Warning::new(ModuleWarning::UnusedBinary {
            binary: self.image.path().to_owned(),
            reason: self.reason.clone(),
        })
    }

    /// The error for a job that cannot go on, if the binary contradicts the file.
    pub(super) fn refusal(&self) -> Option<Error> {
        let warning = self.warning();
        let hint = self.better_shift.map(Hint::UseShift).or(warning.hint());
        let error = Error::new(ErrorKind::Mismatch, warning.to_string());
        self.is_refused.then(|| error.with_hint(hint))
    }
}

/// The modules of the file that have the name of `image`, or have been given it.
fn modules_for(space: &AddressSpace, image: &Arc<Image>) -> Vec<usize> {
    let modules = space.modules().iter().enumerate();
    let listed = modules.filter(|(_, module)| module.origin != Origin::Binary);
    let own = listed.filter(|(_, module)| module.has_binary(image) || module.is_named_for(image));
    own.map(|(position, _)| position).collect()
}

/// The module that was made of `image`, if there is one.
fn own_module(space: &AddressSpace, image: &Arc<Image>) -> Option<usize> {
    let mut modules = space.modules().iter();
    modules.position(|module| module.origin == Origin::Binary && module.has_binary(image))
}

/// Says why `image` does not fit one of `modules`, which have its name. Of two builds with one
/// name it is enough that one fits.
fn misfit(space: &AddressSpace, image: &Arc<Image>, modules: &[usize]) -> Option<UnusedBinary> {
    let mut without_given = modules.iter().filter(|&&module| !space.is_given(module));
    let (loaded, misfit) = without_given
        .find_map(|&module| Some((&space.modules()[module], space.fit(module, image).err()?)))?;
    let module = loaded.path().to_owned();
    let reason = if loaded.has_names {
        WhyUnused::HasOwnNames { module, misfit }
    } else if loaded.is_misplaced(image, space.stated_location(image)) {
        WhyUnused::Misplaced { misfit }
    } else if !loaded.has_extent() && loaded.build_id().is_none() && loaded.call_count() == 0 {
        WhyUnused::NotLocated
    } else {
        WhyUnused::Misfit { module, misfit }
    };
    Some(UnusedBinary::new(image, reason))
}

/// Gives `image` to the module of another name in which it fits the most calls, and returns that module. If
/// no call supports it and the module had no binary, it is marked as only assumed.
fn assign_by_code(space: &mut AddressSpace, image: &Arc<Image>) -> Option<usize> {
    let fits = (0..space.modules().len()).filter_map(|module| {
        let (shift, evidence) = fit_under_other_name(space, module, image)?;
        Some((evidence.calls(), module, shift))
    });
    let (calls, module, shift) = fits.max()?;
    space.module_mut(module).is_binary_assumed = calls == 0 && space.placed_binary(module).is_err();
    let image = Arc::clone(image);
    space.set_binary(module, Placed { image, shift });
    Some(module)
}

/// The shift of `image` as the binary of a module with another name, if something shows that it
/// is that: its build ID or, for a module with no binary, the return addresses. Where those
/// cannot tell, it may be the main program, as jeprof takes its argument to be.
fn fit_under_other_name(
    space: &AddressSpace,
    module: usize,
    image: &Image,
) -> Option<(Shift, Evidence)> {
    let loaded = &space.modules()[module];
    let is_main = match &loaded.origin {
        Origin::Mappings => module == 0,
        Origin::Frames(named) => named.is_main,
        Origin::Binary => return None,
    };
    if loaded.is_copy() {
        return None;
    }
    let shift = loaded
        .fit(image, space.stated_location(image), false)
        .ok()?;
    let evidence = Evidence::of(image, shift, &loaded.addresses);
    let is_proved =
        evidence.confirms() && evidence.bits() >= SAFETY_IF_KNOWN + bits_of_choice(space);
    let is_shown = match space.placed_binary(module) {
        Ok(found) => image.has_build_id(found.image.build_id.as_deref()) == Some(true),
        Err(_) => is_proved || is_main && !loaded.has_names && evidence.impossible == 0,
    };
    is_shown.then_some((shift, evidence))
}

/// The evidence that makes up for trying each of the user's binaries.
fn bits_of_choice(space: &AddressSpace) -> Bits {
    bits_of_tries(space.binaries().given().len())
}

/// Whether two binaries have any address in common.
fn overlap(one: &Placed, other: &Placed) -> bool {
    let [ones, others] = [one, other].map(|placed| mappings_under(&placed.image, placed.shift));
    ones.iter().any(|one| {
        let mut others = others.iter().map(|other| &other.range);
        others.any(|other| one.range.start < other.end && other.start < one.range.end)
    })
}
