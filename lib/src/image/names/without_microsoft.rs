//! Takes the place of the module `microsoft` in a build without the feature `pdb`.

/// Always `None`, since this build cannot demangle Microsoft's names.
pub(super) fn demangle(_: &str, _: bool) -> Option<String> {
    None
}
