//! A module that a log names, and its binary.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::Warning;
use crate::address::{Shift, StaticAddress, Width};
use crate::diagnostic::{Missing, ModuleWarning, NameWarning};
use crate::files::is_newer;
use crate::format::log::{LogFrame, ModuleOffset};
use crate::image::{Binaries, Image, Wanted};
use crate::locate::code_address::AddressKind;
use crate::locate::location::{Method, Placement};
use crate::locate::space::ReturnEvidence;
use crate::locate::unloaded::UnloadedModules;

/// What a log calls a module.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct ModuleName {
    pub path: String,
    pub build_id: Option<Vec<u8>>,
}

impl ModuleName {
    pub(super) fn of(frame: &LogFrame<'_>) -> Option<Self> {
        Some(Self {
            path: frame.module?.to_owned(),
            build_id: frame.build_id.clone(),
        })
    }

    fn has_build_id_of(&self, image: &Image) -> bool {
        self.build_id.is_some() && self.build_id == image.build_id
    }
}

/// A frame of a log, and what its address points at.
pub(super) type FrameWithKind<'a> = (&'a LogFrame<'a>, AddressKind);

/// A module that a log names, and what its frames have shown so far.
pub(super) struct LogModule {
    name: ModuleName,
    pub binary: Result<Arc<Image>, Missing>,
    /// Finds its shift where the log gives no offsets, as Valgrind's does not.
    pub shift_finder: Option<UnloadedModules>,
    /// The shifts that frames with both an address and an offset have shown.
    shifts: IndexSet<Shift>,
    returns: ReturnEvidence,
    /// How many of its frames have no name, and no place in its binary.
    pub frames_left: u64,
}

impl LogModule {
    /// Looks for a binary that has the module's name and build ID, and that `frames` do not contradict.
    pub(super) fn find(
        name: ModuleName,
        frames: &[FrameWithKind<'_>],
        binaries: &Binaries,
        log: &Path,
    ) -> Self {
        let wanted = Wanted {
            path: &name.path,
            build_id: name.build_id.as_deref(),
            dump: log,
            mapped_file: None,
        };
        let found = binaries.find(&wanted, |image| {
            check_returns(image, frames, wanted.build_id.is_some())
        });
        let returns = found
            .as_ref()
            .map(|&(_, returns)| returns)
            .unwrap_or_default();
        Self {
            name,
            binary: found.map(|(image, _)| image),
            shift_finder: None,
            shifts: IndexSet::new(),
            returns,
            frames_left: 0,
        }
    }

    /// Whether every file that has the module's name was ruled out by the log's return addresses.
    pub(super) fn is_refuted(&self) -> bool {
        let has_rejected = self
            .binary
            .as_ref()
            .is_err_and(|missing| !missing.rejected.is_empty());
        has_rejected && self.name.build_id.is_none()
    }

    /// Whether so many return addresses fit the binary that those which do not are another library's.
    pub(super) fn is_mostly_confirmed(&self) -> bool {
        /// How many must follow a call for each that does not.
        const RATIO: usize = 16;
        self.returns.after_call >= RATIO * self.returns.not_after_call.max(1)
    }

    /// Whether the binary contradicts `frames`, which are the module's in one stack.
    pub(super) fn contradicts(&self, frames: &[FrameWithKind<'_>]) -> bool {
        let Ok(image) = &self.binary else {
            return self.is_refuted();
        };
        let is_outside_code = |(frame, _): &FrameWithKind<'_>| {
            let address = static_address(frame, image);
            address.is_some_and(|address| AddressKind::Instruction.is_impossible_at(address, image))
        };
        check_returns(image, frames, false).is_err() || frames.iter().all(is_outside_code)
    }

    /// The binary and the static address of a frame that has an offset.
    pub(super) fn locate(
        &mut self,
        frame: &LogFrame<'_>,
        kind: AddressKind,
    ) -> Option<(Arc<Image>, StaticAddress)> {
        let image = self.binary.as_ref().ok()?;
        let address = static_address(frame, image)?;
        let is_same_build = self.name.has_build_id_of(image);
        if !is_same_build && kind.is_impossible_at(address, image) {
            return None;
        }
        self.shifts.extend(
            frame
                .address
                .map(|runtime| Shift::between(runtime, address)),
        );
        Some((Arc::clone(image), address))
    }

    /// Where the module was, in each process that wrote to the log.
    pub(super) fn placements(&self) -> Vec<Placement> {
        let Ok(image) = &self.binary else {
            return Vec::new();
        };
        let is_same_build = self.name.has_build_id_of(image);
        let stated = self.shifts.iter().map(|&shift| {
            let address = shift.to_runtime(image.base.unwrap_or_default(), Width::Bits64);
            let mut evidence = format!("{} was at {address}, as the log says", image.name());
            if is_same_build {
                evidence += "; it has the log's build ID";
            } else if self.returns.after_call > 0 {
                evidence += &format!("; {}", self.returns.describe());
            }
            Placement {
                path: Some(image.path().display().to_string()),
                shift,
                method: Method::Maps,
                verified: is_same_build || self.returns.confirms(),
                evidence,
            }
        });
        let inferred = self
            .shift_finder
            .iter()
            .flat_map(UnloadedModules::placements);
        stated.chain(inferred).collect()
    }

    /// Says why frames were left, or why the names of the others may be wrong.
    pub(super) fn warning(&self, log: &Path) -> Option<Warning> {
        let (frames, module) = (self.frames_left, self.name.path.to_string());
        let image = match &self.binary {
            Ok(image) => image,
            Err(_) if frames == 0 => return None,
            Err(missing) => {
                let missing = missing.clone();
                return Some(Warning::new(NameWarning::NoBinary {
                    frames,
                    module,
                    missing,
                }));
            }
        };
        let binary = image.path().to_owned();
        if frames > 0 && self.shift_finder.is_some() {
            return Some(Warning::new(NameWarning::NotLocated {
                frames,
                module,
                binary,
            }));
        }
        if frames > 0 {
            return Some(Warning::new(ModuleWarning::NoCallAtFrames {
                frames,
                module,
                binary,
            }));
        }
        // The date of a copy says nothing, but that of the file that ran does.
        let is_file_that_ran =
            image.path() == Path::new(&self.name.path) && image.path().is_absolute();
        let may_be_rebuilt =
            self.name.build_id.is_none() && is_file_that_ran && is_newer(image.path(), log);
        may_be_rebuilt.then(|| Warning::new(ModuleWarning::NewerThanLog { binary }))
    }
}

/// Tests the return addresses among `frames` against `image`. The error says why they rule it out.
fn check_returns(
    image: &Image,
    frames: &[FrameWithKind<'_>],
    has_build_id: bool,
) -> Result<ReturnEvidence, String> {
    let mut returns = IndexSet::new();
    for (frame, kind) in frames {
        let address = static_address(frame, image);
        returns.extend(address.and_then(|address| kind.return_address(address.0, image)));
    }
    let evidence = ReturnEvidence::of_static(image, returns.into_iter().map(StaticAddress));
    // A build ID that differs has ruled the binary out before now.
    if evidence.contradicts() && !(has_build_id && image.build_id.is_some()) {
        return Err(format!("only {}", evidence.describe()));
    }
    Ok(evidence)
}

/// The address that `image` has for `frame`, if the log gives an offset.
fn static_address(frame: &LogFrame<'_>, image: &Image) -> Option<StaticAddress> {
    let base = image.base.unwrap_or_default();
    match frame.offset? {
        // Sanitizers on Windows have printed both kinds of offset.
        ModuleOffset::Static(address) if address >= base.0 => Some(StaticAddress(address)),
        ModuleOffset::Static(distance) | ModuleOffset::FromBase(distance) => {
            base.0.checked_add(distance).map(StaticAddress)
        }
        ModuleOffset::FromSymbol(symbol, distance) => {
            let start = image.find(symbol).ok()?.address()?;
            start.0.checked_add(distance).map(StaticAddress)
        }
    }
}
