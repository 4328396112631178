//! What a profile knows of source lines, where that must be the same in two profiles.

use crate::profile::Profile;

/// What a frame says about its source line, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum LineKnowledge {
    /// It has only a function, as in an export that was made without lines.
    Absent,
    /// Its binary can be asked. Inlined functions have no frames.
    Unread,
    /// It has its line, and inlined functions have frames of their own.
    Read,
}

/// Whether any frame has its source line.
pub(super) fn has_read_lines(profile: &Profile) -> bool {
    profile.frames.iter().any(|frame| frame.line.is_some())
}

/// Whether `profile` and `other`, which is aligned with it, were made with different detail,
/// so that the same address would have another line or function in each.
pub(super) fn differs_in_lines(profile: &Profile, other: &Profile) -> bool {
    let both_have_lines = has_read_lines(profile) && has_read_lines(other);
    // Only a function that both have can tell, since some code has no DWARF.
    let pairs = line_knowledge(profile)
        .into_iter()
        .zip(line_knowledge(other));
    let mut pairs = pairs.filter_map(|(own, other)| own.zip(other));
    if both_have_lines {
        // A log states some lines itself, even where those of the binaries are left unread.
        use LineKnowledge::{Read, Unread};
        return pairs.any(|pair| matches!(pair, (Read, Unread) | (Unread, Read)));
    }
    pairs.any(|(own, other)| own != other)
}

/// Forgets all lines, and gives the cost of inlined code to the function that it is in.
pub(super) fn forget_lines(profile: &mut Profile) {
    let is_inlined: Vec<bool> = profile.frames.iter().map(|frame| frame.inlined).collect();
    if is_inlined.contains(&true) {
        profile.replace_samples(|_, sample, keep| {
            sample.stack.retain(|frame| !is_inlined[frame.index()]);
            keep(sample);
        });
    }
    for frame in &mut profile.frames {
        frame.file = profile.functions[frame.function.index()].file.clone();
        frame.line = None;
        frame.lines_in = None;
    }
}

/// For each function, the most that one of its frames says, or `None` if it has no frame.
fn line_knowledge(profile: &Profile) -> Vec<Option<LineKnowledge>> {
    let mut most = vec![None; profile.functions.len()];
    for frame in &profile.frames {
        let knowledge = if frame.line.is_some() {
            LineKnowledge::Read
        } else if frame.lines_in.is_some() {
            LineKnowledge::Unread
        } else {
            LineKnowledge::Absent
        };
        let function = frame.function.index();
        most[function] = most[function].max(Some(knowledge));
    }
    most
}
