//! How far the binaries of a dump's modules can be trusted.

use std::path::Path;

use super::address_space::AddressSpace;
use super::module::LoadedModule;
use super::placed::Placed;
use super::returns::ReturnEvidence;
use crate::Warning;
use crate::diagnostic::{Doubt, ModuleWarning};
use crate::files::{is_newer, names_server};
use crate::image::Image;
use crate::locate::location::{Method, Placement};

impl AddressSpace<'_> {
    /// Where a module was and why we believe it, if it has a binary.
    pub(crate) fn placement(&self, index: usize) -> Option<Placement> {
        let module = &self.modules[index];
        let Placed { image, shift } = self.place(index).ok()?;
        let returns = ReturnEvidence::new(image, *shift, &module.returns);
        // A maps file may list only the code, which starts above the load address.
        let loaded_at = match (image.base, image.width()) {
            (Some(base), Some(width)) => shift.to_runtime(base, width),
            _ => module.range().start,
        };
        let mut evidence = format!("{} was at {loaded_at}", image.name());
        if returns.after_call > 0 {
            evidence = format!("{evidence}; {}", returns.describe());
        }
        Some(Placement {
            path: Some(image.path().display().to_string()),
            shift: *shift,
            method: module.method,
            verified: returns.confirms(),
            evidence,
        })
    }

    /// What was assumed, and what is doubtful about the binaries that have been found so far.
    pub(crate) fn warnings(&self) -> Vec<Warning> {
        self.warnings_with_unloaded(&[])
    }

    /// As [`warnings`](Self::warnings), where `unloaded` are known to have been modules too.
    pub(crate) fn warnings_with_unloaded(&self, unloaded: &[Placement]) -> Vec<Warning> {
        let mut warnings = self.warnings.clone();
        for (image, warning) in &self.unused_binaries {
            let path = Some(image.path().display().to_string());
            if !unloaded.iter().any(|module| module.path == path) {
                warnings.push(warning.clone());
            }
        }
        for (index, module) in self.modules.iter().enumerate() {
            let Some(Ok(placed)) = module.placed.get() else {
                continue;
            };
            if let Some(doubt) = self.doubt_about(module, placed) {
                let binary = placed.image.path().to_owned();
                warnings.push(Warning::new(ModuleWarning::DoubtfulBinary {
                    binary,
                    doubt,
                }));
            }
            if !self.is_given(index) {
                warnings.extend(placed.image.warnings.iter().cloned());
            }
        }
        warnings
    }

    /// The reason, if there is one, to think that a module's binary is not the build that ran.
    fn doubt_about(&self, module: &LoadedModule, placed: &Placed) -> Option<Doubt> {
        let returns = ReturnEvidence::new(&placed.image, placed.shift, &module.returns);
        // Without mappings, nothing has told the addresses in the module's data from those in its code.
        let has_only_strays =
            !module.has_extent() && module.has_only_strays(&placed.image, placed.shift);
        if returns.not_after_call > 0 && !has_only_strays {
            return Some(Doubt::StrayReturns {
                after_call: returns.after_call,
                returns: returns.after_call + returns.not_after_call,
            });
        }
        // A stripped copy has another time stamp too, so that counts only with no better evidence.
        let has_other_stamp = !returns.confirms() && has_other_time_stamp(module, &placed.image);
        // Similar functions have their calls at the same offsets, so a rebuild that adds one can
        // pass every check. The date of a copy says nothing, but that of the file that ran does.
        if module.build_id().is_some() || !is_at_mapped_path(module, &placed.image) {
            return has_other_stamp.then_some(Doubt::CopyHasOtherTimeStamp);
        }
        if is_newer(placed.image.path(), &self.dump) {
            return Some(Doubt::NewerThanDump);
        }
        if module.mappings.iter().any(|mapping| mapping.is_deleted) {
            return Some(Doubt::ReplacedDuringRun);
        }
        // The file has not changed, and yet it did not run. Wine gives its own DLL the path of the
        // one that it stands in for.
        has_other_stamp.then_some(Doubt::FileHasOtherTimeStamp)
    }
}

/// Whether a Windows module and `image` both have a time stamp, and the two differ.
fn has_other_time_stamp(module: &LoadedModule, image: &Image) -> bool {
    let both = module.mappings[0].time_stamp.zip(image.time_stamp);
    both.is_some_and(|(mapped, own)| mapped != own)
}

/// Whether `image` is the very file that the module's mappings name.
fn is_at_mapped_path(module: &LoadedModule, image: &Image) -> bool {
    let mapped = Path::new(module.path());
    module.method == Method::Maps
        && mapped.is_absolute()
        && !names_server(module.path())
        && mapped.is_file()
        && same_file::is_same_file(mapped, image.path()).unwrap_or(false)
}
