//! Keeps track of the frames that have no names, and says what would name them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use indexmap::IndexMap;

use super::libraries::is_standard_module;
use crate::diagnostic::GapCause;
use crate::format::frame::ModulePosition;
use crate::image::Image;
use crate::locate::{AddressSpace, Place, Resolver};
use crate::profile::{FrameId, Gap, GapKind};
use crate::text::file_name;

/// The frames that have been looked up in vain, by where they are.
#[derive(Default)]
pub(super) struct NamelessFrames(BTreeMap<Holder, Lookups>);

/// What holds a frame.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Holder {
    NoModule,
    /// The module at this position in the address space.
    Module(usize),
    /// The unloaded library with this binary.
    Unloaded(PathBuf),
}

/// How the frames of one holder have fared.
#[derive(Default)]
struct Lookups {
    nameless: HashSet<FrameId>,
    has_named: bool,
    /// The binary in which no symbol covers some frame.
    without_symbol: Option<Arc<Image>>,
    /// The binary that contradicts some frame.
    contradicting: Option<Arc<Image>>,
}

impl NamelessFrames {
    /// Notes, for the gaps, whether a `frame` that was looked up got a name. It counts toward `module`, or
    /// else its unloaded library or no module. For a nameless one, the binary that lacks its symbol or
    /// contradicts it is kept too.
    pub(super) fn record(
        &mut self,
        module: Option<usize>,
        place: &Place,
        frame: FrameId,
        has_name: bool,
    ) {
        let holder = match (module, place.in_binary()) {
            (Some(module), _) => Holder::Module(module),
            (None, Some(address)) => Holder::Unloaded(address.image.path().to_owned()),
            (None, None) if has_name => return,
            (None, None) => Holder::NoModule,
        };
        let lookups = self.0.entry(holder).or_default();
        if has_name {
            lookups.has_named = true;
            return;
        }
        lookups.nameless.insert(frame);
        match place {
            Place::InBinary(at) => lookups.without_symbol = Some(Arc::clone(&at.image)),
            Place::Contradicted(at) => lookups.contradicting = Some(Arc::clone(&at.image)),
            Place::Unknown | Place::Unneeded => {}
        }
    }

    /// Forgets the frames of the standard libraries.
    pub(super) fn forget_standard_modules(&mut self, space: &AddressSpace) {
        self.0.retain(|holder, _| match holder {
            Holder::Module(module) => {
                !is_standard_module(file_name(space.modules()[*module].path()))
            }
            Holder::NoModule | Holder::Unloaded(_) => true,
        });
    }

    /// Forgets `frames`, which are outside every module.
    pub(super) fn forget(&mut self, frames: &[FrameId]) {
        if let Some(lookups) = self.0.get_mut(&Holder::NoModule) {
            for frame in frames {
                lookups.nameless.remove(frame);
            }
        }
    }

    /// A gap for each module or unloaded library that has nameless frames, however often it was loaded, and
    /// one for those outside every module.
    pub(super) fn gaps(&self, resolver: &Resolver) -> Vec<Gap> {
        let mut gaps = IndexMap::<String, Gap>::new();
        for (holder, lookups) in self.0.iter().filter(|(_, it)| !it.nameless.is_empty()) {
            let subject = match holder {
                Holder::NoModule => "outside every module".to_owned(),
                Holder::Module(module) => resolver.space.modules()[*module].path().to_owned(),
                Holder::Unloaded(path) => path.display().to_string(),
            };
            let gap = gaps.entry(subject).or_insert_with_key(|subject| Gap {
                kind: lookups.kind(subject),
                cause: lookups.cause(holder, subject, resolver),
                subject: subject.clone(),
                frames: Vec::new(),
            });
            gap.frames.extend(&lookups.nameless);
        }
        for gap in gaps.values_mut() {
            gap.frames.sort_unstable();
            gap.frames.dedup();
        }
        gaps.into_values().collect()
    }
}

impl Lookups {
    /// Whether the module at `path` lacks all its names, or only some. A standard library whose binary was
    /// found lacks only some, even if no frame in it has a name.
    fn kind(&self, path: &str) -> GapKind {
        // A standard library has the names that it exports, even if no stack happens to have one.
        let has_binary = self.without_symbol.is_some() || self.contradicting.is_some();
        if self.has_named || has_binary && is_standard_module(file_name(path)) {
            GapKind::PartlyNameless
        } else {
            GapKind::Nameless
        }
    }

    /// Why the frames of `holder`, whose path is `path`, have no names.
    fn cause(&self, holder: &Holder, path: &str, resolver: &Resolver) -> GapCause {
        let found =
            |image: &Image| (image.path() != Path::new(path)).then(|| image.path().to_owned());
        if let Some(image) = &self.without_symbol {
            let found = found(image);
            if !image.is_stripped() {
                return GapCause::NoSymbol { found };
            }
            let debug_file = image.debug_file_hint();
            return GapCause::Stripped { found, debug_file };
        }
        if let Some(image) = &self.contradicting {
            return GapCause::NoCall {
                found: found(image),
            };
        }
        match holder {
            Holder::Module(module) => why_no_binary(resolver, *module),
            _ if resolver.is_program_known() || !resolver.space.modules().is_empty() => {
                let candidates = resolver.candidate_count();
                GapCause::OutsideMappings { candidates }
            }
            _ => GapCause::NoMappings,
        }
    }
}

/// Why the frames of `module` are in no binary: it is the kernel's, its binary is missing or was rejected, or
/// the file does not say where it was and its binary fits nowhere.
fn why_no_binary(resolver: &Resolver, module: usize) -> GapCause {
    let loaded = &resolver.space.modules()[module];
    let is_unplaced = loaded.position() == Some(&ModulePosition::Unknown);
    match resolver.space.placed_binary(module) {
        _ if loaded.is_kernels() => GapCause::KernelCode,
        Err(missing) if missing.rejected.is_empty() || !is_unplaced => {
            GapCause::MissingBinary(missing.clone())
        }
        _ => GapCause::FitNowhere,
    }
}
