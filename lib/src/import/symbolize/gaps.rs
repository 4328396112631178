//! Keeps track of the frames that have no names, and says what would name them.

use std::collections::BTreeMap;
use std::path::Path;

use foldhash::HashSet;

use crate::diagnostic::GapCause;
use crate::locate::{AddressSpace, Placed};
use crate::profile::libraries::is_standard_module;
use crate::profile::{FrameId, Gap, GapKind};
use crate::text::file_name;

/// A position among the address space's modules; `None` for what is outside all of them.
type Place = Option<usize>;

#[derive(Default)]
pub(super) struct NamelessFrames {
    by_place: BTreeMap<Place, HashSet<FrameId>>,
    /// The modules in which some frame has a name.
    partly_named: HashSet<usize>,
}

impl NamelessFrames {
    /// Takes note of one frame that has been looked up.
    pub(super) fn record(&mut self, place: Place, frame: FrameId, has_name: bool) {
        if has_name {
            self.partly_named.extend(place);
        } else {
            self.by_place.entry(place).or_default().insert(frame);
        }
    }

    /// A gap for each place that has nameless frames.
    pub(super) fn into_gaps(self, space: &AddressSpace<'_>) -> impl Iterator<Item = Gap> {
        self.by_place.into_iter().map(move |(place, frames)| {
            let (subject, cause) = explain(space, place);
            let kind = if place.is_some_and(|module| {
                self.partly_named.contains(&module) || is_standard_and_found(space, module)
            }) {
                GapKind::PartlyNameless
            } else {
                GapKind::Nameless
            };
            Gap {
                kind,
                subject: subject.to_owned(),
                frames: frames.into_iter().collect(),
                cause,
            }
        })
    }
}

/// Whether the module is a standard library whose binary was found. Such a one has the names that
/// it exports, even if no stack happens to have one.
fn is_standard_and_found(space: &AddressSpace<'_>, module: usize) -> bool {
    is_standard_module(file_name(space.modules()[module].path())) && space.place(module).is_ok()
}

/// What to call the place, and why it has no names.
fn explain<'a>(space: &'a AddressSpace<'_>, place: Place) -> (&'a str, GapCause) {
    let Some(module) = place else {
        let cause = match space.modules() {
            [] => GapCause::NoMappings,
            _ => GapCause::OutsideMappings,
        };
        return ("outside every module", cause);
    };
    let path = space.modules()[module].path();
    let found = |placed: &Placed| {
        let found = placed.image.path();
        (found != Path::new(path)).then(|| found.to_owned())
    };
    let cause = match space.place(module) {
        Err(_) if space.modules()[module].is_kernels() => GapCause::KernelCode,
        Err(missing) => GapCause::MissingBinary(missing.clone()),
        Ok(placed) if placed.image.is_stripped() => GapCause::Stripped {
            found: found(placed),
            debug_file: placed.image.debug_file_hint(),
        },
        Ok(placed) => GapCause::NoSymbol {
            found: found(placed),
        },
    };
    (path, cause)
}
