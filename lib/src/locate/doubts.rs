//! The signs that a binary which fits a module is still not the build that ran.

use std::path::Path;

use super::evidence::Evidence;
use super::module::{LoadedModule, Origin};
use super::placed::Placed;
use super::shift::within_code;
use crate::diagnostic::Doubt;
use crate::files::is_newer;
use crate::image::{Image, local_path};

/// The reason, if there is one, to think that a module's binary is not the build that ran: return
/// addresses that follow no call, another time stamp, or a file that was replaced or is newer than the
/// `dump`. A matching build ID settles all doubt.
pub(super) fn doubt_about(module: &LoadedModule, placed: &Placed, dump: &Path) -> Option<Doubt> {
    let Placed { image, shift } = placed;
    if image.has_build_id(module.build_id()) == Some(true) {
        return None;
    }
    // An unwinder that follows frame pointers may end a stack with a pointer to data.
    let in_code = Evidence::of(image, *shift, within_code(image, *shift, &module.addresses));
    if in_code.impossible > 0 && !module.has_had_other_library {
        return Some(Doubt::StrayReturns {
            after_call: in_code.calls(),
            returns: in_code.checked(),
        });
    }
    // A stripped copy has another time stamp too, but the same calls.
    sign_of_other_build(module, image, dump).filter(|doubt| {
        !in_code.confirms() || matches!(doubt, Doubt::NewerThanDump | Doubt::ReplacedDuringRun)
    })
}

/// The sign, apart from its code, that `image` is not the build of `module` that ran: another time
/// stamp, or a file that was replaced or is newer than the `dump`. Such a binary is used only if
/// the calls in its code bear it out.
pub(super) fn sign_of_other_build(
    module: &LoadedModule,
    image: &Image,
    dump: &Path,
) -> Option<Doubt> {
    if image.has_build_id(module.build_id()) == Some(true) {
        return None;
    }
    let stamps = module.mappings[0].time_stamp.zip(image.time_stamp);
    let has_other_stamp = stamps.is_some_and(|(mapped, own)| mapped != own);
    // The date of a copy says nothing, but that of the file that ran does.
    if module.build_id().is_some() || !is_file_that_ran(module, image) {
        return has_other_stamp.then_some(Doubt::CopyHasOtherTimeStamp);
    }
    // The linker's stamp says more than the file's date, which every copy changes. Some linkers leave it 0.
    let has_same_stamp = stamps.is_some_and(|(mapped, own)| mapped == own && own != 0);
    if !has_same_stamp && is_newer(image.path(), dump) {
        return Some(Doubt::NewerThanDump);
    }
    if module.mappings.iter().any(|mapping| mapping.is_deleted) {
        return Some(Doubt::ReplacedDuringRun);
    }
    // The file has not changed, and yet it did not run. Wine gives its own DLL the path of the
    // one that it stands in for.
    has_other_stamp.then_some(Doubt::FileHasOtherTimeStamp)
}

/// Whether `image` is the very file that the module's path leads to.
pub(super) fn is_file_that_ran(module: &LoadedModule, image: &Image) -> bool {
    let is_same = |path: &Path| same_file::is_same_file(path, image.path()).unwrap_or(false);
    module.origin != Origin::Binary
        && local_path(module.path())
            .is_some_and(|path| path.is_absolute() && path.is_file() && is_same(&path))
}
