//! Takes the place of the module `microsoft` in a build without the feature `pdb`.

/// Leaves the name as it is.
pub(super) fn demangle(_: &str, _: bool) -> Option<String> {
    None
}
