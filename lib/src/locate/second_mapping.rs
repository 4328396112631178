//! A sanitizer maps a binary a second time to read its symbols, and takes the copy for a module.
//! Where the copy has the addresses of an unloaded library, it is given that library's frames.

use foldhash::HashMap;

/// Says of each frame of one stack whether it is in a second mapping: most of the stack's frames in
/// its module have that module at another address. A frame is the path and the base of its module,
/// or `None` if the log lacks either.
pub(crate) fn in_second_mapping(frames: &[Option<(&str, u64)>]) -> Vec<bool> {
    let mut in_module = HashMap::<&str, usize>::default();
    let mut in_mapping = HashMap::<(&str, u64), usize>::default();
    for &(path, base) in frames.iter().flatten() {
        *in_module.entry(path).or_default() += 1;
        *in_mapping.entry((path, base)).or_default() += 1;
    }
    let is_in_minority = |(path, base)| in_mapping[&(path, base)] * 2 < in_module[path];
    frames
        .iter()
        .map(|frame| frame.is_some_and(is_in_minority))
        .collect()
}
